"""Reads a client's Responses request into a prompt."""

from gateway.core.fields import count, mapping
from gateway.core.jsontext import Json
from gateway.core.prompt import Message, Prompt, Text
from gateway.wires.openai_responses import shapes
from gateway.wires.openai_responses.read_items import read_items
from gateway.wires.openai_responses.read_tools import read_tools
from gateway.wires.shared import fields, openai_reading
from gateway.wires.shared.fields import FieldError, inside, optional

SETTINGS = {"temperature": "temperature", "top_p": "top_p"}
LOGPROBS = "message.output_text.logprobs"  # in `include`
# Other servers of this wire take these too.
_NUMBERS = SETTINGS | {n: n for n in ("top_k", "seed", "frequency_penalty", "presence_penalty")}

_HELD_BY_THE_PROVIDER = ("previous_response_id", "conversation", "prompt")
_UNSERVED = {
    "background": "The gateway has no background mode of its own, so stream the reply instead",
    "conversation": "The gateway keeps no conversations, so use previous_response_id instead",
}


def read_request(body: Json) -> Prompt:
    prompt = Prompt("openai-responses", body, [], bool(optional(body, "stream", bool)))
    shapes.BODY.check(body, prompt)
    prompt.tools = read_tools(body, prompt)
    prompt.partial = any(body.get(name) for name in _HELD_BY_THE_PROVIDER)
    prompt.unserved = next((each for each in _UNSERVED.items() if body.get(each[0])), None)
    prompt.in_background = body.get("background") is True
    if instructions := fields.text(body, "instructions"):
        prompt.messages.append(Message("system", [Text(instructions)]))
    given = body.get("input")
    if type(given) is str:
        prompt.messages.append(Message("user", [Text(given)]))
    elif type(given) is list:
        prompt.messages += read_items(prompt)
    elif given is not None or not prompt.partial:
        raise FieldError(
            "input", "is required" if given is None else "must be a string or an array"
        )
    prompt.tool_choice = openai_reading.read_tool_choice(body, prompt.essential)
    prompt.parallel_calls = optional(body, "parallel_tool_calls", bool)
    prompt.max_tokens = (
        fields.positive(body, "max_output_tokens") or count(body.get("max_tokens")) or None
    )
    prompt.settings = fields.numbers(body, _NUMBERS)
    if stop := fields.strings(body, "stop"):
        prompt.settings["stop"] = stop
    inside(body, "text", lambda text: _read_text_settings(text, prompt))
    prompt.effort = inside(body, "reasoning", lambda r: fields.text(r, "effort")) or None
    prompt.wants_reasoning = bool(mapping(body.get("reasoning")).get("summary"))
    others = fields.unread(mapping(body.get("reasoning")), ("effort", "summary"))
    prompt.untranslated += [f"reasoning.{name}" for name in others]
    prompt.logprobs = 0 if LOGPROBS in fields.strings(body, "include") else None
    openai_reading.read_shared_settings(prompt)
    return prompt


def _read_text_settings(text: Json, prompt: Prompt) -> None:
    prompt.output = inside(
        text, "format", lambda form: openai_reading.read_output_format(form, form, prompt.essential)
    )
    if verbosity := fields.text(text, "verbosity"):
        prompt.settings["verbosity"] = verbosity
