"""A client of Anthropic's Messages."""

import re

import anthropic

from tests.conformance.clients.base import QUESTION, SDK_URL, Client, Seen
from tests.conformance.faults import Malformed
from tests.conformance.outline import Call
from tests.support.conversations import CLIENT_KEY

_FINISHES = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}
_BLOCK_EDGES = ("content_block_start", "content_block_stop")


class AnthropicClient(Client):
    headers = {"x-api-key": CLIENT_KEY, "anthropic-version": "2023-06-01"}

    def __init__(self):
        super().__init__()
        self._sdk = anthropic.Anthropic(
            api_key=CLIENT_KEY, base_url=SDK_URL, http_client=self.http, max_retries=0
        )

    def address(self, body, model, stream):
        return "/v1/messages", {"max_tokens": 4096, **body, "model": model, "stream": stream}

    def question(self, tools, choice):
        body = {"messages": [{"role": "user", "content": QUESTION}]}
        if tools:
            body["tools"] = [{"name": t["name"], "input_schema": t["parameters"]} for t in tools]
            body["tool_choice"] = {"type": choice}
        return body

    def with_results(self, body, seen, results):
        blocks = [
            {"type": "tool_result", "tool_use_id": call.id, "content": result}
            for call, result in zip(seen.calls, results, strict=True)
        ]
        return {
            **body,
            "messages": [*body["messages"], seen.turn, {"role": "user", "content": blocks}],
        }

    def parse(self, reply, stream):
        if stream:
            with self._sdk.messages.stream(model="m", messages=[], max_tokens=9) as events:
                message = events.get_final_message()
            _check_stream(reply)
        else:
            message = self._sdk.messages.create(model="m", messages=[], max_tokens=9)
        blocks = [block.model_dump(mode="json", exclude_none=True) for block in message.content]
        calls = [Call(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
        for call in calls:
            Malformed.unless(re.fullmatch(r"[\w-]+", call.id, re.ASCII), f"call id {call.id!r}")
        usage = message.usage
        cached = (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
        return Seen(
            text="".join(block["text"] for block in blocks if block["type"] == "text"),
            reasoning="".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
            calls=calls,
            finish=_FINISHES.get(message.stop_reason, message.stop_reason),
            usage={"input": usage.input_tokens + cached, "output": usage.output_tokens},
            turn={"role": "assistant", "content": blocks},
        )


def _check_stream(reply):
    events = [event for event in reply.typed_events() if event["type"] != "ping"]
    last = [event["type"] for event in events[-2:]]
    Malformed.unless_equal("last events", last, ["message_delta", "message_stop"])
    edges = [(event["type"], event["index"]) for event in events if event["type"] in _BLOCK_EDGES]
    in_order = [(edge, index) for index in range((len(edges) + 1) // 2) for edge in _BLOCK_EDGES]
    Malformed.unless_equal("starts and stops of blocks", edges, in_order)
