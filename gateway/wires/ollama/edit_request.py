"""Writes a prompt's edits into the Ollama request that it was read from."""

from msgspec.structs import replace

from gateway.core.fields import mapping
from gateway.core.prompt import Prompt
from gateway.wires.ollama.shapes import SETTINGS
from gateway.wires.ollama.write_request import declare, write_output, write_think
from gateway.wires.shared.edits import Edits, declared_anew, put_settings
from gateway.wires.shared.settings import asked_effort, put


def apply_edits(prompt: Prompt, edits: Edits) -> Prompt:
    body, tools = dict(prompt.body), prompt.tools
    options = dict(mapping(body.get("options")))
    put_settings(options, prompt, edits, SETTINGS)
    if edits.max_tokens:
        put(options, "num_predict", prompt.max_tokens)
    put(body, "options", options or None)
    if edits.reasoning:
        put(body, "think", write_think(asked_effort(prompt)))
    if edits.output:
        put(body, "format", write_output(prompt.output))
    if edits.tools:
        tools = declared_anew(prompt, lambda tool: declare(tool, tool.schema))
        put(body, "tools", [tool.raw for tool in tools] or None)
    return replace(prompt, body=body, tools=tools)
