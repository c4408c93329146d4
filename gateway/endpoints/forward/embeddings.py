"""Gets embeddings from a provider whose API for them is not the client's."""

import asyncio
import re
import secrets
from functools import cached_property

from msgspec.structs import replace

from gateway.core.errors import GatewayError, unsupported
from gateway.core.events import Usage
from gateway.core.fields import count
from gateway.core.jsontext import Json, dumps
from gateway.endpoints.prompts import find_route
from gateway.endpoints.window import Window
from gateway.pipeline.endings import Complete, Failed, Tally
from gateway.pipeline.estimate import BYTES_PER_TOKEN, utf8_size
from gateway.policy.keys import fields_of, permit_other_models
from gateway.proxy.bodies import parse_json
from gateway.proxy.exchange import Attempt, Exchange, Operation
from gateway.proxy.runtime import Setup
from gateway.proxy.sending import read_json, send
from gateway.proxy.servers import confirm_wire, settle_wire
from gateway.routing.balance import Conversation
from gateway.routing.table import Route, Target
from gateway.upstream.transport import UpstreamResponse
from gateway.upstream.urls import endpoints_of
from gateway.wires import WIRES
from gateway.wires.interface import Wire
from gateway.wires.shared import embeddings
from gateway.wires.shared.embeddings import Embedder, EmbeddingForm, EmbeddingRequest, LengthCheck

_MOST_AT_ONCE = 8
_COPIES_OF_A_VECTOR = 2  # by itself, and in the reply
_FIRST_VECTOR = re.compile(rb'"embedding"\s*:\s*(["\[])')
_LONGEST_HEAD = 2**12  # of a reply, before its first vector


async def embed(form: EmbeddingForm, exchange: Exchange, setup: Setup) -> "Embed":
    """The endpoint of a dialect that has its own form for embeddings."""
    body = await parse_json(await exchange.read_body(), exchange)
    route = await find_route(exchange, setup, body.get("model"))
    if exchange.caller.client.models is not None:
        permit_other_models(exchange.caller.client, fields_of(body, "model"), route.providers)
    embedding = Embedding(body, form, exchange)
    return Embed(embedding, sum(map(_estimate, embedding.asked.texts)), route, exchange)


class Embed(Operation):
    """The operation that has every attempt's target embed the texts, whichever API it has."""

    name = "embeddings"

    def __init__(
        self, embedding: "Embedding", tokens: int, route: Route, exchange: Exchange
    ) -> None:
        super().__init__(exchange, route, Conversation(secrets.token_bytes(8)))
        self._embedding = embedding
        self._tokens = tokens

    async def _run(self, attempt: Attempt) -> Complete | Failed:
        await self._embedding.prepare(attempt)
        return await self._embedding.run(attempt)

    def tally(self) -> Tally:
        return self._embedding.tally

    def expected_usage(self) -> Usage:
        return Usage(self._tokens)


class Embedding:
    """One request's texts, sent in batches. A retry at the same target sends only what is missing."""

    def __init__(self, body: Json, form: EmbeddingForm, exchange: Exchange) -> None:
        self._body = body
        self._form = form
        self._window = Window(exchange)
        self._exchange = exchange
        self._target = ""
        self._vectors: dict[int, list[bytes]] = {}  # by the index of their batch's first text
        self._tokens = 0
        self.tally = Tally()  # of the latest attempt

    @cached_property
    def asked(self) -> EmbeddingRequest:
        """Read only when it is needed, as a target of the client's own API may take more."""
        return self._form.read_request(self._body)

    async def prepare(self, attempt: Attempt) -> None:
        """Begins an attempt. Its target's wire is then known."""
        self.tally = Tally()
        await settle_wire(self._exchange, attempt.target.provider)

    async def run(self, attempt: Attempt) -> Complete | Failed:
        wire, embedder = _embedder_of(attempt.target)
        asked = self.asked
        if wire.server:
            longest = max(map(_estimate, asked.texts), default=0)
            wish = wire.server.fixed_window(asked.server_fields)
            size = await self._window.choose(attempt, longest, 0, wish)
            fixed = wire.server.fixed_window(attempt.target.extra_body)
            asked = replace(asked, window=fixed or size.window)
        try:
            return await self._embed(attempt, wire, embedder, asked)
        except GatewayError as error:
            return self._window.review(Failed(error=error.changed(), tally=self.tally))

    async def _embed(
        self, attempt: Attempt, wire: Wire, embedder: Embedder, asked: EmbeddingRequest
    ) -> Complete:
        size = embedder.most_texts
        if self._target != attempt.target.name:  # two models' vectors cannot be compared
            self._target, self._vectors, self._tokens = attempt.target.name, {}, 0
        starts = range(0, len(asked.texts), size)
        missing = [start for start in starts if start not in self._vectors]
        at_once = 1 if attempt.target.provider.max_concurrent else _MOST_AT_ONCE
        for at in range(0, len(missing), at_once):
            fetches = [
                self._fetch(attempt, wire, embedder, asked, start)
                for start in missing[at : at + at_once]
            ]
            for failure in await asyncio.gather(*fetches, return_exceptions=True):
                if failure:
                    raise failure
            await self._reserve_for(missing[at : at + at_once])
        vectors = [vector for start in starts for vector in self._vectors[start]]
        reply = self._form.write_reply(str(self._body["model"]), vectors, self._tokens)
        return Complete(last=dumps(reply), tally=self.tally)

    async def _reserve_for(self, starts: list[int]) -> None:
        """Vectors count with the prompt, as a reply's memory must not wait in a provider's queue."""
        memory, size = self._exchange.memory, sum(len(v) for s in starts for v in self._vectors[s])
        memory.reply.release()
        await memory.prompt.resize(memory.prompt.size + _COPIES_OF_A_VECTOR * size)

    async def _fetch(
        self, attempt: Attempt, wire: Wire, embedder: Embedder, asked: EmbeddingRequest, start: int
    ) -> None:
        exchange = self._exchange
        batch = replace(asked, texts=asked.texts[start : start + embedder.most_texts])
        if check := embedder.length_check:
            for text in filter(check.may_exceed, batch.texts):
                if await self._count(attempt, wire, check, text) > check.most_tokens:
                    raise embeddings.text_too_long()
        path, body = embedder.write(attempt.target.model, batch)
        response = await send(exchange, attempt, wire, path, dumps(body), runs_model=True)
        response = await confirm_wire(exchange, attempt, wire, response)
        vectors, tokens = embedder.read(await read_json(response, exchange))
        attempt.accepted = True
        counted = response.headers.get(embedder.tokens_header, "")
        tokens = tokens or (int(counted) if counted.isdecimal() and len(counted) < 12 else 0)
        is_estimate, used = self.tally.is_estimate or not tokens, self.tally.usage or Usage()
        tokens = tokens or -(-sum(map(utf8_size, batch.texts)) // BYTES_PER_TOKEN)
        self.tally = Tally(usage=Usage(used.input + tokens), is_estimate=is_estimate)
        self._vectors[start] = embeddings.written_vectors(vectors, batch)
        self._tokens += tokens

    async def _count(self, attempt: Attempt, wire: Wire, check: LengthCheck, text: str) -> int:
        """The provider's count of a text's tokens, or an estimate if it has none for this model."""
        path, body = check.write(attempt.target.model, text)
        try:
            response = await send(self._exchange, attempt, wire, path, dumps(body))
            counted = count((await read_json(response, self._exchange)).get(check.field))
        except GatewayError as error:
            if error.upstream_status not in (400, 404):
                raise
            counted = 0
        return counted or _estimate(text)


async def in_encoding(
    start: bytes, response: UpstreamResponse, exchange: Exchange, as_base64: bool
) -> bytes:
    """The next bytes of an OpenAI-compatible reply. Many servers ignore `encoding_format`.

    If its first vector has the wrong encoding, they are all of the reply, rewritten.
    """
    data = bytearray(start)
    while not (first := _FIRST_VECTOR.search(data)) and len(data) < _LONGEST_HEAD:
        if not (more := await response.read()):
            break
        data += more
    if first is None or (first[1] == b'"') == as_base64:
        return bytes(data)
    reply = await read_json(response, exchange, start=bytes(data))
    embeddings.reencode(reply, as_base64)
    return dumps(reply)


def _estimate(text: str) -> int:
    return utf8_size(text) // BYTES_PER_TOKEN


def _embedder_of(target: Target) -> tuple[Wire, Embedder]:
    for name in target.provider.base_urls:
        find = endpoints_of(target.provider, WIRES[name]).embedder
        if find and (embedder := find(target.model)):
            return WIRES[name], embedder
    if wire := target.provider.wire_for_other_routes:
        return wire, embeddings.OPENAI_EMBEDDER
    raise unsupported("/embeddings for this model: the gateway knows no API for that")
