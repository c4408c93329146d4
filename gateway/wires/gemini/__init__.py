"""Gemini generateContent."""

import re
from urllib.parse import quote

from gateway.core.jsontext import Json
from gateway.core.prompt import HistoryRules
from gateway.wires.base import Counting, Dialect, Wire
from gateway.wires.gemini.errors import write_error
from gateway.wires.gemini.read_reply import GeminiReader
from gateway.wires.gemini.read_request import read_request
from gateway.wires.gemini.write_reply import GeminiWriter
from gateway.wires.gemini.write_request import write_request


def _method(model: str, method: str) -> str:
    return f"/models/{quote(model.removeprefix('models/'), safe='')}:{method}"


def _path(model: str, stream: bool) -> str:
    return _method(model, "streamGenerateContent?alt=sse" if stream else "generateContent")


def _count_request(body: Json, model: str) -> Json:
    return {"generateContentRequest": {**body, "model": f"models/{model.removeprefix('models/')}"}}


def _model(name: str) -> Json:
    methods = ["generateContent", "countTokens"]
    return {"name": f"models/{name}", "displayName": name, "supportedGenerationMethods": methods}


WIRE = Wire(
    name="gemini",
    rules=HistoryRules(
        call_id=re.compile(r".+"),
        tool_name=re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}"),
        object_arguments=True,
        unsigned_reasoning=True,
        user_first=True,
    ),
    write_request=write_request,
    reader=GeminiReader,
    path=_path,
    key_header="x-goog-api-key",
    has_choices=True,
    counting=Counting(lambda model: _method(model, "countTokens"), _count_request, "totalTokens"),
)

DIALECT = Dialect(
    name=WIRE.name,
    read_request=read_request,
    writer=GeminiWriter,
    write_error=write_error,
    write_model=_model,
    write_models=lambda models: {"models": models},
    live_calls="never",
)
