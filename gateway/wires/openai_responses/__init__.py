"""OpenAI Responses."""

import re

from gateway.core.prompt import HistoryRules
from gateway.wires import openai
from gateway.wires.base import Counting, Dialect, Wire
from gateway.wires.openai_responses.read_reply import ResponsesReader
from gateway.wires.openai_responses.read_request import read_request
from gateway.wires.openai_responses.write_reply import ResponsesWriter
from gateway.wires.openai_responses.write_request import count_request, write_request

WIRE = Wire(
    name="openai-responses",
    rules=HistoryRules(
        call_id=re.compile(r"[ -~]{1,64}"),
        tool_name=re.compile(r"[A-Za-z0-9_-]{1,128}"),
        unsigned_reasoning=True,
        late_system=True,
    ),
    write_request=write_request,
    reader=ResponsesReader,
    path=lambda model, stream: "/responses",
    key_header="authorization",
    counting=Counting(lambda model: "/responses/input_tokens", count_request, "input_tokens"),
)

DIALECT = Dialect(
    name=WIRE.name,
    read_request=read_request,
    writer=ResponsesWriter,
    write_error=openai.write_error,
    write_model=openai.write_model,
    write_models=openai.write_models,
    carries_invalid_arguments=True,
)
