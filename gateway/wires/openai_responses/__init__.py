"""OpenAI Responses."""

import re

from gateway.core.prompt import HistoryRules
from gateway.wires.interface import Dialect, Endpoints, Wire
from gateway.wires.openai_responses.compaction import ResponsesCompacting
from gateway.wires.openai_responses.edit_request import apply_edits
from gateway.wires.openai_responses.read_reply import ResponsesReader
from gateway.wires.openai_responses.read_request import SETTINGS, read_request
from gateway.wires.openai_responses.references import ResponsesReferences
from gateway.wires.openai_responses.socket import ResponsesSocket
from gateway.wires.openai_responses.write_reply import ResponsesWriter
from gateway.wires.openai_responses.write_request import count_request, write_request
from gateway.wires.shared import openai

WIRE = Wire(
    name="openai-responses",
    rules=HistoryRules(
        call_id=re.compile(r"[ -~]{1,64}"),
        tool_name=re.compile(r"[A-Za-z0-9_-]{1,128}"),
        unsigned_reasoning=True,
        late_system=True,
        carries=frozenset(
            (
                *(*SETTINGS, "service_tier", "metadata", "store", "logprobs", "reasoning_summary"),
                *("web_search", "search_choice", "allowed_domains"),
            )
        ),
    ),
    write_request=write_request,
    reader=ResponsesReader,
    reply_signs=frozenset({"response", "output", "output_index", "item", "item_id"}),
    endpoints=Endpoints(
        generate=lambda body, context: ("/responses", body),
        count=lambda body, context: ("/responses/input_tokens", count_request(body)),
        compact_path="/responses/compact",
    ),
    base_path=openai.base_path,
    models_path="/models",
    count_field="input_tokens",
    key_header="authorization",
    forwarded_headers=("openai-beta", "x-openai-", "x-codex-", "originator", "session-id"),
    has_other_routes=True,
)

DIALECT = Dialect(
    name=WIRE.name,
    read_request=read_request,
    apply_edits=apply_edits,
    writer=ResponsesWriter,
    write_error=openai.write_error,
    write_model=openai.write_model,
    write_models=openai.write_models,
    paths={
        "/responses": "generate",
        "/responses/input_tokens": "count",
        "/responses/compact": "compact",
    },
    compacting=ResponsesCompacting(),
    socket=ResponsesSocket(),
    references=ResponsesReferences(),
    carries_invalid_arguments=True,
    holds_media=lambda media: media.mime.startswith("image/") and not media.url,
)
