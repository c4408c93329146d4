"""Asks for structured output in the prompt, where the server cannot enforce a schema."""

from msgspec.structs import replace

from gateway.core.jsontext import text_of
from gateway.core.ledger import Loss, Repair
from gateway.core.prompt import AttemptContext, OutputFormat, Prompt
from gateway.reconcile.request.adapt.turns import with_system_text

_ONLY_JSON = "Answer with one JSON value and nothing else: no code fence, and no explanation."


def schema_in_prompt(prompt: Prompt, context: AttemptContext) -> Prompt:
    output, has_json_mode = prompt.output, context.quirks.output_schema == "json_mode"
    if output is None or (has_json_mode and not output.schema):
        return prompt
    context.ledger.repair(Repair.SCHEMA_IN_PROMPT)
    context.ledger.lose(Loss.SCHEMA_NOT_ENFORCED, "response_format")
    lines = [_ONLY_JSON, output.description]
    if output.schema:
        lines.append(f"It must follow this JSON Schema:\n{text_of(output.schema)}")
    prompt = with_system_text(prompt, "\n".join(filter(None, lines)))
    return replace(prompt, output=OutputFormat() if has_json_mode else None)
