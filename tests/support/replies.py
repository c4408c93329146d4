"""Well-formed provider replies in every wire, made from one description."""

import json
import struct
import zlib
from dataclasses import dataclass, field

WIRES = ("openai-chat", "openai-responses", "anthropic", "gemini", "bedrock")
DIALECTS = WIRES[:4]
# Ollama has no signed state and takes no documents, so tests that need those use the lists above.
EVERY_WIRE, EVERY_DIALECT = (*WIRES, "ollama"), (*DIALECTS, "ollama")


@dataclass
class Turn:
    text: str = ""
    reasoning: str = ""
    signature: str = ""
    calls: list = field(default_factory=list)  # (id, name, arguments)
    cut: bool = False  # by the token limit
    piece: int = 5  # characters in each streamed piece
    response_fields: dict = field(default_factory=dict)  # on the Responses wire

    def pieces(self, text):
        return [text[at : at + self.piece] for at in range(0, len(text), self.piece)]

    def finish(self, stop, calls, length):
        return length if self.cut else calls if self.calls else stop


# Every reply reports 100 input tokens, 60 of them cached, and 30 output, 10 of them reasoning.


def as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def event(document, name=None):
    data = document if isinstance(document, str) else json.dumps(document, separators=(",", ":"))
    return (f"event: {name}\n" if name else "").encode() + f"data: {data}\n\n".encode()


def typed(kind, **fields):
    return event({"type": kind, **fields}, kind)


DONE = event("[DONE]")
CHAT_HEAD = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
CHAT_USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 30,
    "total_tokens": 130,
    "prompt_tokens_details": {"cached_tokens": 60},
    "completion_tokens_details": {"reasoning_tokens": 10},
}


def chunk(finish=None, choice=0, top=None, **delta):
    choices = [{"index": choice, "delta": delta, "finish_reason": finish}]
    return event({**CHAT_HEAD, "choices": choices, **(top or {})})


def fragment(index=0, id=None, name=None, arguments=None, **more):
    function = {
        key: value for key, value in (("name", name), ("arguments", arguments)) if value is not None
    }
    head = {key: value for key, value in (("index", index), ("id", id)) if value is not None}
    return chunk(tool_calls=[{**head, "function": function, **more}])


def completion(message, finish="stop", **top):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    return {**CHAT_HEAD, "object": "chat.completion", "choices": [choice], **top}


def chat(turn, stream):
    finish = turn.finish("stop", "tool_calls", "length")
    details = [{"type": "reasoning.encrypted", "data": turn.signature, "index": 0}]
    signed = {"reasoning_details": details} if turn.signature else {}
    if not stream:
        calls = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": as_text(given)}}
            for id, name, given in turn.calls
        ]
        message = {"content": turn.text, "reasoning_content": turn.reasoning, "tool_calls": calls}
        return completion({**message, **signed}, finish, usage=CHAT_USAGE)
    out = [chunk(role="assistant", content="")]
    out += [chunk(reasoning_content=piece) for piece in turn.pieces(turn.reasoning)]
    out += [chunk(content=piece) for piece in turn.pieces(turn.text)]
    for index, (id, name, given) in enumerate(turn.calls):
        out.append(fragment(index, id, name, "", type="function"))
        out += [fragment(index, arguments=piece) for piece in turn.pieces(as_text(given))]
    out += [chunk(**signed)] if signed else []
    return [*out, chunk(finish), event({**CHAT_HEAD, "choices": [], "usage": CHAT_USAGE}), DONE]


def response_of(output, status="completed", **more):
    usage = {
        "input_tokens": 100,
        "output_tokens": 30,
        "total_tokens": 130,
        "input_tokens_details": {"cached_tokens": 60},
        "output_tokens_details": {"reasoning_tokens": 10},
    }
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m"}
    return {**head, "status": status, "output": output, "usage": usage, **more}


def responses(turn, stream):
    items = []
    if turn.reasoning or turn.signature:
        summary = [{"type": "summary_text", "text": turn.reasoning}] if turn.reasoning else []
        blob = {"encrypted_content": turn.signature or None}
        items.append({"type": "reasoning", "id": "rs_1", "summary": summary, **blob})
    if turn.text:
        part = {"type": "output_text", "text": turn.text, "annotations": []}
        items.append({"type": "message", "id": "msg_1", "role": "assistant", "content": [part]})
    for id, name, given in turn.calls:
        call = {"call_id": id, "name": name, "arguments": as_text(given)}
        items.append({"type": "function_call", "id": f"fc_{id}", **call})
    cut = {"incomplete_details": {"reason": "max_output_tokens"}} if turn.cut else {}
    final = response_of(
        items, "incomplete" if turn.cut else "completed", **cut | turn.response_fields
    )
    if not stream:
        return final
    begun = response_of([], "in_progress", **turn.response_fields)
    out = [typed("response.created", response={**begun, "usage": None})]
    for index, item in enumerate(items):
        place = {"output_index": index, "item_id": item["id"]}
        empty, name, text = {
            "reasoning": ({"summary": []}, "reasoning_summary_text", turn.reasoning),
            "message": ({"content": []}, "output_text", turn.text),
            "function_call": ({"arguments": ""}, "function_call_arguments", item.get("arguments")),
        }[item["type"]]
        out.append(typed("response.output_item.added", output_index=index, item={**item, **empty}))
        out += [typed(f"response.{name}.delta", **place, delta=p) for p in turn.pieces(text)]
        out.append(typed("response.output_item.done", output_index=index, item=item))
    return [*out, typed(f"response.{final['status']}", response=final)]


def block_events(index, block, deltas=()):
    return [
        typed("content_block_start", index=index, content_block=block),
        *(typed("content_block_delta", index=index, delta=delta) for delta in deltas),
        typed("content_block_stop", index=index),
    ]


def message_events(blocks, stop_reason="end_turn", **delta):
    """`blocks` holds (block, deltas) pairs."""
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    usage = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1}
    last_usage = {"output_tokens": 30, "output_tokens_details": {"thinking_tokens": 10}}
    return [
        typed("message_start", message={**message, "usage": usage}),
        *(frame for index, pair in enumerate(blocks) for frame in block_events(index, *pair)),
        typed("message_delta", delta={"stop_reason": stop_reason, **delta}, usage=last_usage),
        typed("message_stop"),
    ]


def anthropic(turn, stream):
    def deltas(kind, name, text):
        return [{"type": kind, name: piece} for piece in turn.pieces(text)]

    blocks = []  # whole, as it starts, and its deltas
    if turn.reasoning or turn.signature:
        start = {"type": "thinking", "thinking": "", "signature": ""}
        signing = {"type": "signature_delta", "signature": turn.signature}
        whole = {**start, "thinking": turn.reasoning, "signature": turn.signature}
        blocks.append(
            (whole, start, [*deltas("thinking_delta", "thinking", turn.reasoning), signing])
        )
    if turn.text:
        start = {"type": "text", "text": ""}
        blocks.append(
            ({**start, "text": turn.text}, start, deltas("text_delta", "text", turn.text))
        )
    for id, name, given in turn.calls:
        start = {"type": "tool_use", "id": id, "name": name, "input": {}}
        pieces = deltas("input_json_delta", "partial_json", as_text(given))
        blocks.append(({**start, "input": given}, start, pieces))
    stop_reason = turn.finish("end_turn", "tool_use", "max_tokens")
    if stream:
        return message_events([block[1:] for block in blocks], stop_reason)
    usage = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 30}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [block[0] for block in blocks],
        "stop_reason": stop_reason,
        "usage": {**usage, "output_tokens_details": {"thinking_tokens": 10}},
    }


def candidate(*parts, finish=None, **more):
    ending = {"finishReason": finish} if finish else {}
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **ending, **more}]}


def gemini(turn, stream):
    cut = turn.pieces if stream else lambda text: [text] if text else []
    parts = [{"text": piece, "thought": True} for piece in cut(turn.reasoning)]
    parts += [{"text": piece} for piece in cut(turn.text)]
    calls = [{"functionCall": {"id": id, "name": name, "args": a}} for id, name, a in turn.calls]
    if turn.signature:
        calls = calls or [{"text": ""}]
        calls[0]["thoughtSignature"] = turn.signature
    usage = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "totalTokenCount": 130}
    usage = {"usageMetadata": {**usage, "candidatesTokenCount": 20, "thoughtsTokenCount": 10}}
    finish = turn.finish("STOP", "STOP", "MAX_TOKENS")
    if not stream:
        return {**candidate(*parts, *calls, finish=finish), **usage}
    last = {**candidate({"text": ""}, finish=finish), **usage}
    return [*(event(candidate(part)) for part in parts + calls), event(last)]


def aws_frame(kind, payload, message_type="event"):
    name = ":event-type" if message_type == "event" else ":exception-type"
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in ((":message-type", message_type), (name, kind))
    )
    body = headers + json.dumps(payload).encode()
    lengths = struct.pack(">II", len(body) + 16, len(headers))
    frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def bedrock(turn, stream):
    blocks = []  # whole, its start if it has one, and its deltas
    if turn.reasoning or turn.signature:
        signed = {"text": turn.reasoning, "signature": turn.signature}
        pieces = [
            *({"text": p} for p in turn.pieces(turn.reasoning)),
            {"signature": turn.signature},
        ]
        deltas = [{"reasoningContent": piece} for piece in pieces]
        blocks.append(({"reasoningContent": {"reasoningText": signed}}, None, deltas))
    if turn.text:
        blocks.append(({"text": turn.text}, None, [{"text": p} for p in turn.pieces(turn.text)]))
    for id, name, given in turn.calls:
        use = {"toolUseId": id, "name": name}
        deltas = [{"toolUse": {"input": piece}} for piece in turn.pieces(as_text(given))]
        blocks.append(({"toolUse": {**use, "input": given}}, {"toolUse": use}, deltas))
    stop = {"stopReason": turn.finish("end_turn", "tool_use", "max_tokens")}
    usage = {"usage": {"inputTokens": 40, "cacheReadInputTokens": 60, "outputTokens": 30}}
    if not stream:
        message = {"role": "assistant", "content": [block[0] for block in blocks]}
        return {"output": {"message": message}, **stop, **usage}
    out = [aws_frame("messageStart", {"role": "assistant"})]
    for index, (_, start, deltas) in enumerate(blocks):
        place = {"contentBlockIndex": index}
        out += [aws_frame("contentBlockStart", {**place, "start": start})] if start else []
        out += [aws_frame("contentBlockDelta", {**place, "delta": delta}) for delta in deltas]
        out.append(aws_frame("contentBlockStop", place))
    return [*out, aws_frame("messageStop", stop), aws_frame("metadata", usage)]


def ollama_line(done=False, top=None, **message):
    said = {"role": "assistant", "content": "", **message}
    return {
        "model": "m",
        "created_at": "2026-01-01T00:00:00Z",
        "message": said,
        "done": done,
        **(top or {}),
    }


def ollama(turn, stream):
    calls = [
        {"id": id, "function": {"index": index, "name": name, "arguments": given}}
        for index, (id, name, given) in enumerate(turn.calls)
    ]
    usage = {"prompt_eval_count": 100, "prompt_eval_cached_count": 60, "eval_count": 30}
    last = {"done_reason": turn.finish("stop", "stop", "length"), "total_duration": 9, **usage}
    if not stream:
        return ollama_line(True, last, content=turn.text, thinking=turn.reasoning, tool_calls=calls)
    lines = [ollama_line(thinking=piece) for piece in turn.pieces(turn.reasoning)]
    lines += [ollama_line(content=piece) for piece in turn.pieces(turn.text)]
    lines += [ollama_line(tool_calls=[call]) for call in calls]
    return [json.dumps(line).encode() + b"\n" for line in (*lines, ollama_line(True, last))]


_MAKERS = dict(zip(EVERY_WIRE, (chat, responses, anthropic, gemini, bedrock, ollama), strict=True))


def frames(wire, turn, stream=True):
    """The reply as a list of byte strings: one for each event, or one in all."""
    made = _MAKERS[wire](turn, stream)
    return made if stream else [json.dumps(made).encode()]
