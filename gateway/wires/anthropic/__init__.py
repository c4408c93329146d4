"""Anthropic Messages."""

import re

from gateway.core.jsontext import Json
from gateway.core.prompt import HistoryRules
from gateway.wires.anthropic.errors import write_error
from gateway.wires.anthropic.read_reply import MessagesReader
from gateway.wires.anthropic.read_request import read_request
from gateway.wires.anthropic.write_reply import MessagesWriter
from gateway.wires.anthropic.write_request import count_request, write_request
from gateway.wires.base import Counting, Dialect, Wire


def _model(name: str) -> Json:
    return {"type": "model", "id": name, "display_name": name, "created_at": "1970-01-01T00:00:00Z"}


def _models(models: list[Json]) -> Json:
    first, last = (models[0]["id"], models[-1]["id"]) if models else (None, None)
    return {"data": models, "has_more": False, "first_id": first, "last_id": last}


WIRE = Wire(
    name="anthropic",
    rules=HistoryRules(
        call_id=re.compile(r"[A-Za-z0-9_-]+"),
        tool_name=re.compile(r"[A-Za-z0-9_-]{1,128}"),
        refuses_blanks=True,
        object_arguments=True,
        user_first=True,
    ),
    write_request=write_request,
    reader=MessagesReader,
    path=lambda model, stream: "/v1/messages",
    key_header="x-api-key",
    counting=Counting(lambda model: "/v1/messages/count_tokens", count_request, "input_tokens"),
)

DIALECT = Dialect(
    name=WIRE.name,
    read_request=read_request,
    writer=MessagesWriter,
    write_error=write_error,
    write_model=_model,
    write_models=_models,
    usable_id=re.compile(r"[A-Za-z0-9_-]{1,64}"),
)
