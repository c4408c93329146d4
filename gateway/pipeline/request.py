"""Reads a client's request, and translates it for a target.

client JSON ─ read_request ─ Prompt ─ history repair ─ write_request ─ upstream JSON
"""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.errors import bad_request, unsupported
from gateway.core.jsontext import MAX_DEPTH, Json, count_values, loads
from gateway.core.prompt import AttemptContext, FailedTurn, Prompt, Tool
from gateway.reconcile.request.adapt.emulate_tools import emulate_tools
from gateway.reconcile.request.adapt.images import without_images
from gateway.reconcile.request.adapt.output import refuses_schema, schema_in_prompt
from gateway.reconcile.request.adapt.roles import alternating, without_system_role
from gateway.reconcile.request.history import repair_history
from gateway.reconcile.request.prefill import with_prefill_continued
from gateway.reconcile.request.reask_prompt import with_failed_turns
from gateway.reconcile.request.speakers import with_speakers_named
from gateway.reconcile.request.tools import without_duplicate_tools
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
    left_out: list[Tool] = []  # the client's hosted tools that the provider does not get


def parse_body(data: bytes | bytearray) -> Json:
    return parse_and_count(data)[0]


def parse_and_count(data: bytes | bytearray) -> tuple[Json, int]:
    """A request's body, and the number of values in it."""
    try:
        body: Any = loads(data)
    except ValueError as error:
        raise bad_request(f"The request body is not valid JSON: {error}") from None
    if type(body) is not dict:
        raise bad_request("The request body must be a JSON object.")
    if (values := count_values(body)) is None:
        raise bad_request(f"The request body is nested more than {MAX_DEPTH} levels deep.")
    return body, values


def read_prompt(dialect: Dialect, body: Json) -> Prompt:
    try:
        prompt = dialect.read_request(body)
    except FieldError as error:
        raise error.for_client() from None
    remember_as_read(prompt)
    return prompt


def translate(
    prompt: Prompt, context: AttemptContext, failed_turns: Sequence[FailedTurn] = ()
) -> Outgoing:
    """Writes a prompt for a target. A re-ask also gives the turns that the model got wrong."""
    wire = WIRES[context.wire]
    if prompt.choices > 1 and not (wire.has_choices and context.quirks.choices):
        name = DIALECTS[prompt.dialect].choices_field
        raise unsupported(f"'{name}' above 1", name)
    prompt = with_speakers_named(without_duplicate_tools(prompt, context.ledger), context)
    prompt = with_prefill_continued(prompt, context, wire.rules)
    if not context.quirks.images:
        prompt = without_images(prompt, context.ledger)
    repaired = repair_history(_agreeing(prompt, context), context, wire.rules)
    if refuses_schema(repaired.prompt, context, wire.rules):  # the reply is read accordingly
        context.quirks = replace(context.quirks, output_schema="prompt")
    adapted = _adapted(repaired.prompt, context, failed_turns)
    if adapted is not repaired.prompt:
        adapted = _agreeing(replace(adapted, as_read=repaired.prompt), context)
    sent = {id(tool) for tool in adapted.tools}
    left_out = [tool for tool in prompt.tools if tool.kind == "hosted" and id(tool) not in sent]
    body = wire.write_request(adapted, context)
    return Outgoing(body, repaired.toolbox, repaired.replays_state, left_out)


def _adapted(prompt: Prompt, context: AttemptContext, failed_turns: Sequence[FailedTurn]) -> Prompt:
    """Runs the passes that the target's quirks call for. With none, it is the same prompt."""
    quirks, emulated = context.quirks, context.quirks.tools == "emulated"
    if prompt.output:
        prompt = schema_in_prompt(prompt, context)
    if emulated:
        prompt = emulate_tools(prompt, context)
    if failed_turns:
        prompt = with_failed_turns(prompt, list(failed_turns), emulated=emulated)
    if not quirks.system_role:
        prompt = without_system_role(prompt, context.ledger)
    if quirks.alternating_roles:
        prompt = alternating(prompt, context.ledger)
    return prompt


def _agreeing(prompt: Prompt, context: AttemptContext) -> Prompt:
    """Between equal wires the client's body is sent, so a prompt's edits are written into it."""
    if context.same_wire and (edits := find_edits(prompt, context.ledger)):
        return DIALECTS[prompt.dialect].apply_edits(prompt, edits)
    return prompt
