"""Reads a client's request, and translates it for a target.

client JSON ─ read_request ─ Prompt ─ history repair ─ write_request ─ upstream JSON
"""

from typing import Any

from msgspec import Struct

from gateway.core.errors import bad_request, unsupported
from gateway.core.jsontext import MAX_DEPTH, Json, loads, too_deep
from gateway.core.prompt import AttemptContext, Prompt
from gateway.reconcile.request.history import repair_history
from gateway.reconcile.toolbox import Toolbox
from gateway.wires import DIALECTS, WIRES
from gateway.wires.interface import Dialect
from gateway.wires.shared.edits import find_edits, remember_as_read
from gateway.wires.shared.fields import FieldError


class Outgoing(Struct):
    """A request ready for a provider, with what is needed to read its reply."""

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
        prompt = dialect.read_request(body)
    except FieldError as error:
        raise bad_request(f"'{error.path}' {error.problem}.", error.path) from None
    remember_as_read(prompt)
    return prompt


def translate(prompt: Prompt, context: AttemptContext) -> Outgoing:
    wire = WIRES[context.wire]
    if prompt.choices > 1 and not (wire.has_choices and context.quirks.choices):
        name = DIALECTS[prompt.dialect].choices_field
        raise unsupported(f"'{name}' above 1", name)
    if context.same_wire and (edits := find_edits(prompt, context.ledger)):
        prompt = DIALECTS[prompt.dialect].apply_edits(prompt, edits)
    repaired = repair_history(prompt, context, wire.rules)
    body = wire.write_request(repaired.prompt, context)
    return Outgoing(body, repaired.toolbox, repaired.replays_state)
