"""A provider's reply with a web search in it, on each wire that has one."""

from tests.support.provider import Raw
from tests.support.replies import candidate, event, message_events, response_of, typed

QUERY, URL, TITLE = "tides in Tromsø", "https://example.org/tides", "Tide tables"
# The first sentence has more bytes than characters, and only the second is cited.
LEAD, CITED = "Tromsø ☂ is wet. ", "High water is at noon."
ANSWER = LEAD + CITED
SEAL = "c2VhbGVkIHJlc3VsdA=="  # what only the provider can read


def searched(request):
    write = {"openai-responses": _responses, "anthropic": _messages, "gemini": _gemini}
    return Raw(write[request.wire](request.streams))


def _responses(stream):
    action = {"type": "search", "query": QUERY, "sources": [{"type": "url", "url": URL}]}
    search = {"type": "web_search_call", "id": "ws_own", "status": "completed", "action": action}
    span = {"start_index": len(LEAD), "end_index": len(ANSWER)}
    note = {"type": "url_citation", "url": URL, "title": TITLE, **span}
    part = {"type": "output_text", "text": ANSWER, "annotations": [note]}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}
    final = response_of([search, message])
    if not stream:
        return [final]
    place = {"output_index": 1, "item_id": "msg_1", "content_index": 0}
    return [
        typed("response.created", response=response_of([], "in_progress")),
        typed("response.output_item.added", output_index=0, item={**search, "action": None}),
        typed("response.output_item.done", output_index=0, item=search),
        typed("response.output_item.added", output_index=1, item={**message, "content": []}),
        *(typed("response.output_text.delta", **place, delta=text) for text in (LEAD, CITED)),
        typed("response.output_text.annotation.added", **place, annotation=note),
        typed("response.output_item.done", output_index=1, item=message),
        typed("response.completed", response=final),
    ]


def _messages(stream):
    page = {"url": URL, "title": TITLE}
    use = {"type": "server_tool_use", "id": "srvtoolu_own", "name": "web_search", "input": {}}
    found = [{"type": "web_search_result", **page, "encrypted_content": SEAL}]
    result = {"type": "web_search_tool_result", "tool_use_id": use["id"], "content": found}
    note = {
        "type": "web_search_result_location",
        **page,
        "cited_text": "12:00",
        "encrypted_index": SEAL,
    }
    lead, empty = {"type": "text", "text": LEAD}, {"type": "text", "text": ""}
    if not stream:
        cited = {"type": "text", "text": CITED, "citations": [note]}
        content = [{**use, "input": {"query": QUERY}}, result, lead, cited]
        usage = {"input_tokens": 100, "output_tokens": 30}
        message = {"id": "msg_1", "type": "message", "role": "assistant", "content": content}
        return [{**message, "stop_reason": "end_turn", "usage": usage}]
    pieces = ('{"query": ', f'"{QUERY}"}}')
    asking = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    citing = [{"type": "citations_delta", "citation": note}, {"type": "text_delta", "text": CITED}]
    return message_events([(use, asking), (result, []), (lead, []), (empty, citing)])


def _gemini(stream):
    segment = {"startIndex": len(LEAD.encode()), "endIndex": len(ANSWER.encode()), "text": CITED}
    grounding = {
        "webSearchQueries": [QUERY],
        "groundingChunks": [{"web": {"uri": URL, "title": TITLE}}],
        "groundingSupports": [{"segment": segment, "groundingChunkIndices": [0]}],
    }
    last = {"text": CITED if stream else ANSWER, "thoughtSignature": SEAL}
    end = candidate(last, finish="STOP", groundingMetadata=grounding)
    return [event(candidate({"text": LEAD})), 0.01, event(end)] if stream else [end]
