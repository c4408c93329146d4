"""AWS Bedrock Converse. It is spoken only to providers."""

import re
from urllib.parse import quote

from gateway.core.jsontext import Json
from gateway.core.prompt import AttemptContext, HistoryRules
from gateway.wires.bedrock.embeddings import embedder
from gateway.wires.bedrock.read_reply import ConverseReader
from gateway.wires.bedrock.write_request import SETTINGS, write_request
from gateway.wires.interface import Endpoints, Wire
from gateway.wires.shared.schemas import can_be_closed


def _generate(body: Json, context: AttemptContext) -> tuple[str, Json]:
    method = "converse-stream" if context.stream else "converse"
    return f"/model/{quote(context.model, safe='')}/{method}", body


WIRE = Wire(
    name="bedrock",
    rules=HistoryRules(
        call_id=re.compile(r"[A-Za-z0-9_.:-]{1,64}"),
        tool_name=re.compile(r"[A-Za-z0-9_-]{1,64}"),
        refuses_blanks=True,
        object_arguments=True,
        user_first=True,
        calls_need_tools=True,
        carries=frozenset((*SETTINGS, "service_tier", "metadata", "audio_input")),
        enforces_schema=can_be_closed,
    ),
    write_request=write_request,
    reader=ConverseReader,
    reply_signs=frozenset(
        {"output", "stopReason", "messageStart", "contentBlockDelta", "contentBlockStart"}
    ),
    endpoints=Endpoints(generate=_generate, embedder=embedder),
    base_path=lambda path: path or "/v1",
    key_header="authorization",
    thinking_tag_is_text=True,  # Amazon Nova writes it unasked, before a call
)
