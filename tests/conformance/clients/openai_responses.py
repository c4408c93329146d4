"""A client of OpenAI's Responses."""

import openai

from tests.conformance.clients.base import QUESTION, SDK_URL, Client, Seen, parse_arguments
from tests.conformance.faults import Malformed
from tests.conformance.outline import Call
from tests.support.conversations import CLIENT_KEY

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesClient(Client):
    headers = {"authorization": f"Bearer {CLIENT_KEY}"}

    def __init__(self):
        super().__init__()
        self._sdk = openai.OpenAI(
            api_key=CLIENT_KEY, base_url=SDK_URL, http_client=self.http, max_retries=0
        )

    def address(self, body, model, stream):
        return "/v1/responses", {**body, "model": model, "stream": stream}

    def question(self, tools, choice):
        body = {
            "input": [{"role": "user", "content": QUESTION}],
            "store": False,
            "include": ["reasoning.encrypted_content"],
        }
        if tools:
            body["tools"] = [{"type": "function", "strict": False, **tool} for tool in tools]
            body["tool_choice"] = choice
        return body

    def with_results(self, body, seen, results):
        outputs = [
            {"type": "function_call_output", "call_id": call.id, "output": result}
            for call, result in zip(seen.calls, results, strict=True)
        ]
        return {**body, "input": [*body["input"], *seen.turn, *outputs]}

    def parse(self, reply, stream):
        response = self._parse_stream(reply) if stream else self._parse_whole()
        Malformed.unless(response["status"] != "failed", "a failure that the SDK does not raise")
        seen = Seen(turn=response["output"])
        for item in response["output"]:
            _add_item(seen, item)
        if response["status"] == "completed":
            seen.finish = "tool_calls" if seen.calls else "stop"
        else:
            reason = (response.get("incomplete_details") or {}).get("reason")
            seen.finish = "length" if reason == "max_output_tokens" else reason
        if usage := response.get("usage"):
            seen.usage = {"input": usage["input_tokens"], "output": usage["output_tokens"]}
        return seen

    def _parse_whole(self):
        return self._sdk.responses.create(model="m", input="").to_dict()

    def _parse_stream(self, reply):
        """The final response, with the items that were streamed as its output."""
        try:
            with self._sdk.responses.stream(model="m", input="") as stream:
                stream.until_done()
        except openai.APIError:
            if reply.status == 200:  # Codex sees an error only in this event
                types = [event["type"] for event in reply.typed_events()]
                Malformed.unless("response.failed" in types, "an error with no response.failed")
            raise
        events = reply.typed_events()
        last = events[-1]
        Malformed.unless(last["type"] in _LAST_EVENTS, f"the stream ends with {last['type']}")
        response = last["response"]
        if response["status"] == "failed":
            return response
        done = [event for event in events if event["type"] == "response.output_item.done"]
        done.sort(key=lambda event: event["output_index"])
        _check_stream(events, done, response["output"])
        return {**response, "output": [event["item"] for event in done]}


def _add_item(seen, item):
    parts = item.get("content") or []
    if item["type"] == "message":
        seen.text += "".join(part.get("text") or part.get("refusal") or "" for part in parts)
    elif item["type"] == "reasoning":
        seen.reasoning += "".join(part["text"] for part in item.get("summary") or parts)
    elif item["type"] == "function_call":
        seen.calls.append(Call(item["call_id"], item["name"], parse_arguments(item["arguments"])))


def _check_stream(events, done, output):
    numbers = [event.get("sequence_number") for event in events]
    rising = None not in numbers and numbers == sorted(set(numbers))
    Malformed.unless(rising, f"sequence numbers {numbers}")
    streamed = [event["item"]["type"] for event in done]
    Malformed.unless_equal("items of the final output", [item["type"] for item in output], streamed)
    for closing, item in zip(done, output, strict=True):
        _check_item([e for e in events if e.get("output_index") == closing["output_index"]], item)


def _check_item(events, item):
    Malformed.unless_equal("an item's first event", events[0]["type"], "response.output_item.added")
    if item["type"] == "function_call":
        delta, whole = "response.function_call_arguments.delta", item["arguments"]
    elif item["type"] == "message":
        delta = "response.output_text.delta"
        whole = "".join(part.get("text") or "" for part in item["content"])
    else:
        return
    joined = "".join(event["delta"] for event in events if event["type"] == delta)
    Malformed.unless_equal(f"{delta} events, joined", joined, whole)
