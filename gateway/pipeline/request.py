"""client JSON ─ read_request ─ Prompt ─ history repair ─ write_request ─ upstream JSON"""

from typing import Any

from msgspec import Struct

from gateway.core.errors import bad_request, unsupported
from gateway.core.jsontext import MAX_DEPTH, Json, loads, too_deep
from gateway.core.prompt import Prompt, Target
from gateway.reconcile.history import repair_history
from gateway.reconcile.toolbox import Toolbox
from gateway.wires import WIRES
from gateway.wires.base import Dialect
from gateway.wires.fields import FieldError


class Outgoing(Struct):
    body: Json
    toolbox: Toolbox
    replays_state: bool


def parse_body(data: bytes) -> Json:
    try:
        body: Any = loads(data)
    except ValueError as error:
        raise bad_request(f"The request body is not valid JSON: {error}") from None
    if type(body) is not dict:
        raise bad_request("The request body must be a JSON object.")
    if too_deep(body):
        raise bad_request(f"The request body is nested more than {MAX_DEPTH} levels deep.")
    return body


def read_prompt(dialect: Dialect, body: Json) -> Prompt:
    try:
        return dialect.read_request(body)
    except FieldError as error:
        raise bad_request(f"'{error.path}' {error.problem}.", error.path) from None


def translate(prompt: Prompt, target: Target) -> Outgoing:
    wire = WIRES[target.wire]
    if prompt.choices > 1 and not (wire.has_choices and target.quirks.choices):
        name = "candidateCount" if prompt.dialect == "gemini" else "n"
        raise unsupported(f"'{name}' above 1", name)
    repaired = repair_history(prompt, target, wire.rules)
    body = wire.write_request(repaired.prompt, target)
    return Outgoing(body, repaired.toolbox, repaired.replays_state)
