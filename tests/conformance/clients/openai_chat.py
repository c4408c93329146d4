"""A client of OpenAI's Chat Completions."""

import json

import openai

from tests.conformance.clients.base import QUESTION, SDK_URL, Client, Seen, parse_arguments
from tests.conformance.faults import Malformed
from tests.conformance.outline import Call
from tests.support.conversations import CLIENT_KEY


class ChatClient(Client):
    headers = {"authorization": f"Bearer {CLIENT_KEY}"}

    def __init__(self):
        super().__init__()
        self._sdk = openai.OpenAI(
            api_key=CLIENT_KEY, base_url=SDK_URL, http_client=self.http, max_retries=0
        )

    def address(self, body, model, stream):
        body = {**body, "model": model, "stream": stream}
        body.pop("stream_options", None)
        if stream:
            body["stream_options"] = {"include_usage": True}
        return "/v1/chat/completions", body

    def question(self, tools, choice):
        body = {"messages": [{"role": "user", "content": QUESTION}]}
        if tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in tools]
            body["tool_choice"] = choice
        return body

    def with_results(self, body, seen, results):
        messages = [
            {"role": "tool", "tool_call_id": call.id, "content": result}
            for call, result in zip(seen.calls, results, strict=True)
        ]
        return {**body, "messages": [*body["messages"], seen.turn, *messages]}

    def parse(self, reply, stream):
        if stream:
            with self._sdk.chat.completions.stream(model="m", messages=[]) as events:
                completion = events.until_done().current_completion_snapshot
            _check_stream(reply)
        else:
            completion = self._sdk.chat.completions.create(model="m", messages=[])
        choice, usage = completion.choices[0], completion.usage
        message = choice.message
        calls, extra = message.tool_calls or [], message.model_extra or {}
        Malformed.unless_equal("role", message.role, "assistant")
        for call in calls:
            Malformed.unless_equal("type of a call", call.type, "function")
        return Seen(
            text=(message.content or "") + (message.refusal or ""),
            reasoning=extra.get("reasoning_content") or extra.get("reasoning") or "",
            calls=[
                Call(call.id, call.function.name, parse_arguments(call.function.arguments))
                for call in calls
            ],
            finish=choice.finish_reason,
            usage=usage and {"input": usage.prompt_tokens, "output": usage.completion_tokens},
            turn={
                "role": "assistant",
                "content": message.content,
                "tool_calls": [_standard_fields(call) for call in calls],
            },
        )


def _standard_fields(call):
    function = {"name": call.function.name, "arguments": call.function.arguments}
    return {"id": call.id, "type": "function", "function": function}


def _check_stream(reply):
    *chunks, last = [data for _, data in reply.events()]
    Malformed.unless_equal("last event", last, "[DONE]")
    choices = [c for chunk in chunks for c in json.loads(chunk)["choices"] if c["index"] == 0]
    finishes = [c["finish_reason"] for c in choices if c.get("finish_reason") is not None]
    Malformed.unless_equal("number of finish reasons", len(finishes), 1)
    indexes = {call["index"] for c in choices for call in c["delta"].get("tool_calls") or []}
    Malformed.unless_equal("call indexes", indexes, set(range(len(indexes))))
