"""AWS Bedrock Converse. It is spoken only to providers."""

import re
from urllib.parse import quote

from gateway.core.prompt import HistoryRules
from gateway.wires.base import Wire
from gateway.wires.bedrock.read_reply import ConverseReader
from gateway.wires.bedrock.write_request import write_request


def _path(model: str, stream: bool) -> str:
    return f"/model/{quote(model, safe='')}/converse" + ("-stream" if stream else "")


WIRE = Wire(
    name="bedrock",
    rules=HistoryRules(
        call_id=re.compile(r"[A-Za-z0-9_.:-]{1,64}"),
        tool_name=re.compile(r"[A-Za-z0-9_-]{1,64}"),
        refuses_blanks=True,
        object_arguments=True,
        user_first=True,
        calls_need_tools=True,
    ),
    write_request=write_request,
    reader=ConverseReader,
    path=_path,
    key_header="authorization",
)
