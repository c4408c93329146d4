"""A client of Gemini's generateContent."""

from google import genai

from tests.conformance.clients.base import QUESTION, SDK_URL, Client, Seen
from tests.conformance.faults import Failed
from tests.conformance.outline import Call
from tests.support.conversations import CLIENT_KEY

_BLOCKED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR")
_FINISHES = {"STOP": "stop", "MAX_TOKENS": "length", **dict.fromkeys(_BLOCKED, "content_filter")}
_FAILURES = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")


class GeminiClient(Client):
    headers = {"x-goog-api-key": CLIENT_KEY}
    needs_call_ids = False

    def __init__(self):
        super().__init__()
        options = {"base_url": SDK_URL, "httpx_client": self.http}
        self._sdk = genai.Client(api_key=CLIENT_KEY, http_options=options)

    def address(self, body, model, stream):
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"/v1beta/models/{model}:{method}", body

    def question(self, tools, choice):
        body = {
            "contents": [{"role": "user", "parts": [{"text": QUESTION}]}],
            "generationConfig": {"thinkingConfig": {"includeThoughts": True}},
        }
        if tools:
            declared = [{"name": t["name"], "parametersJsonSchema": t["parameters"]} for t in tools]
            body["tools"] = [{"functionDeclarations": declared}]
            body["toolConfig"] = {"functionCallingConfig": {"mode": choice.upper()}}
        return body

    def with_results(self, body, seen, results):
        parts = []
        for call, result in zip(seen.calls, results, strict=True):
            response = {"name": call.name, "response": {"output": result}}
            parts.append({"functionResponse": response | ({"id": call.id} if call.id else {})})
        return {
            **body,
            "contents": [*body["contents"], seen.turn, {"role": "user", "parts": parts}],
        }

    def parse(self, reply, stream):
        if stream:
            chunks = list(self._sdk.models.generate_content_stream(model="m", contents="x"))
        else:
            chunks = [self._sdk.models.generate_content(model="m", contents="x")]
        seen = Seen(turn={"role": "model", "parts": []})
        for chunk in chunks:
            _add_chunk(seen, chunk)
        return seen


def _add_chunk(seen, chunk):
    if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
        seen.finish = "content_filter"
    if usage := chunk.usage_metadata:
        output = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
        seen.usage = {"input": usage.prompt_token_count, "output": output}
    if not chunk.candidates:
        return
    candidate = chunk.candidates[0]
    for part in (candidate.content and candidate.content.parts) or []:
        _add_part(seen, part)
    if candidate.finish_reason:
        reason = candidate.finish_reason.value
        Failed.unless(reason not in _FAILURES, reason)
        called = reason == "STOP" and seen.calls
        seen.finish = "tool_calls" if called else _FINISHES.get(reason, reason)


def _add_part(seen, part):
    seen.turn["parts"].append(part.model_dump(mode="json", by_alias=True, exclude_none=True))
    if call := part.function_call:
        seen.calls.append(Call(call.id, call.name, call.args or {}))
    elif part.thought:
        seen.reasoning += part.text or ""
    else:
        seen.text += part.text or ""
