"""One request in the feed: its record, and what each side sent."""

import time
from collections.abc import Callable, Mapping

from gateway.core import prompt
from gateway.core.errors import GatewayError
from gateway.core.jsontext import Json, as_json, dumps
from gateway.core.mask import Hide
from gateway.telemetry.captures.format import Capture
from gateway.telemetry.captures.recorder import Recorder
from gateway.telemetry.feed.masking import KeyPrints, StandIn, hidden
from gateway.telemetry.feed.message import Message, Reserve
from gateway.telemetry.feed.report import (
    describe_attempt,
    describe_calls,
    describe_loop,
    describe_request,
)
from gateway.telemetry.record import RequestRecord


class Trip:
    """What one attempt sent to its provider, and what came back."""

    def __init__(self, reserve: Reserve) -> None:
        self.request, self.reply = Message(reserve), Message(reserve)
        self.capture = Message(reserve)  # a capture's fields, without any body
        self.refusal = Message(reserve)  # the body of an error status, as a capture holds it
        self.recorded: Capture | None = None  # while the request is open
        self.continues: list[int] = []  # for a re-ask, the attempts whose replies it continues
        self.calls: list[Json] = []  # that the client got, in short
        self.error = ""


class Entry:
    """Follows a request while it is open. Then it keeps only what is safe to show."""

    def __init__(
        self,
        name: str,
        record: RequestRecord,
        hide: Hide,
        reserve: Reserve,
        on_end: Callable[["Entry"], None],
    ) -> None:
        self.name = name  # unlike a request's id, which a client may choose, it is unique
        self.request, self.reply = Message(reserve), Message(reserve)  # the client's side
        self.trips: list[Trip] = []  # one for each attempt
        self.hide = hide
        self.dialect = record.dialect  # the record may later name a group of routes instead
        self.presented = KeyPrints(())  # the keys that came with the request
        self.stand_ins: list[StandIn] = []
        self.loop: Json | None = None  # the cycle that its history ends with
        self._record: RequestRecord | None = record
        self._report: Json = {}
        self._arrived = time.time()
        self._reserve = reserve
        self._replaced_bytes = 0  # reserved for messages that others have replaced
        self._on_end = on_end

    def note_history(self, messages: list[prompt.Message]) -> None:
        self.loop = describe_loop(messages)

    def attempt_began(self) -> None:
        self.trips.append(Trip(self._reserve))

    def sending(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes,
    ) -> Message | None:
        """Keeps the latest attempt's request, and returns the place for its reply.

        Of an attempt that sends several, it keeps the first that was not refused.
        """
        trip = self.trips[-1]
        if trip.reply.status >= 400:
            self._replaced_bytes += trip.request.kept + trip.reply.kept
            trip = self.trips[-1] = Trip(self._reserve)
        elif trip.request.method:
            return None
        trip.request.begin_request(method, url, headers)
        trip.request.add(body)
        trip.request.seal(self.hide)
        return trip.reply

    def attempt_ended(self, error: GatewayError | None, recorder: Recorder | None) -> None:
        trip = self.trips[-1]
        trip.error = error.message if error else ""
        trip.reply.seal(self.hide)
        if recorder and self._record:
            self._keep_capture(trip, recorder, self._record.attempts[-1].outcome, error)

    def _keep_capture(
        self, trip: Trip, recorder: Recorder, outcome: str, error: GatewayError | None
    ) -> None:
        if outcome == "cancelled":
            recorder.abandon()
        else:
            recorder.finish(error)
        capture = trip.recorded = recorder.capture
        trip.continues = [
            number
            for number, other in enumerate(self.trips, 1)
            if any(other.recorded is earlier for earlier in capture.earlier)
        ]
        fields = hidden(as_json(capture), self.hide)
        trip.calls = describe_calls(fields["outcome"]["calls"])
        trip.capture.add(dumps(fields))
        trip.capture.seal(_as_it_is)
        trip.refusal.add(recorder.refusal)

    def request_ended(self) -> None:
        """Freezes the report, and lets go of all that could hold a key."""
        self._report = self.report()
        for message in self._messages():
            message.seal(self.hide)
            message.forget_head()
        for trip in self.trips:
            trip.error, trip.recorded = "", None
        self._record, self.hide, self.stand_ins = None, _as_it_is, []
        self._on_end(self)

    def row(self) -> Json:
        """What the list shows."""
        row: Json = (
            hidden(self._row(self._record), self.hide) if self._record else self._report["row"]
        )
        return row

    def report(self) -> Json:
        """The row, the attempts and the heads of the messages, with no key in them."""
        record = self._record
        if record is None:
            return self._report
        attempts = [
            {
                **describe_attempt(attempt, record, trip.error),
                "request": trip.request.head(),
                "reply": trip.reply.head(),
                "has_capture": self._has_capture(trip),
            }
            for attempt, trip in zip(record.attempts, self.trips, strict=True)
        ]
        request = {**self.request.head(), "stand_ins": as_json(self.stand_ins)}
        heads = {"request": request, "reply": self.reply.head()}
        report: Json = hidden({"row": self._row(record), "attempts": attempts, **heads}, self.hide)
        return report

    @property
    def body_bytes(self) -> int:
        return self._replaced_bytes + sum(message.kept for message in self._messages())

    def _has_capture(self, trip: Trip) -> bool:
        replies = [self.trips[number - 1].reply for number in trip.continues]
        needed = (trip.capture, trip.refusal, trip.reply, *replies)
        is_whole = all(message.kept == message.size for message in needed)
        return is_whole and trip.capture.size > 0 and trip.reply.status > 0

    def _row(self, record: RequestRecord) -> Json:
        own = {"calls": self.trips[-1].calls if self.trips else [], "loop": self.loop}
        return {"name": self.name, "time": self._arrived, **describe_request(record), **own}

    def _messages(self) -> list[Message]:
        of_trips = [
            m for trip in self.trips for m in (trip.request, trip.reply, trip.capture, trip.refusal)
        ]
        return [self.request, self.reply, *of_trips]


def _as_it_is(data: bytes) -> bytes:
    return data
