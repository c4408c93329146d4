"""Names on this wire: fields, in the two cases that clients mix and Gemini takes, and paths."""

import re
from urllib.parse import quote

from gateway.core.jsontext import Json

SETTINGS = {
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "seed": "seed",
    "frequency_penalty": "frequencyPenalty",
    "presence_penalty": "presencePenalty",
    "stop": "stopSequences",
}

# What stands in for a lost signature: as documented, and in base64, which Vertex AI needs too.
PLACEHOLDER = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="
PLACEHOLDERS = {
    PLACEHOLDER,
    "skip_thought_signature_validator",
    "context_engineering_is_the_way_to_go",
}

_SNAKE_STEP = re.compile(r"(?<=[a-z])_([a-z])")


def camel_name(name: str) -> str:
    return _SNAKE_STEP.sub(lambda step: step[1].upper(), name) if "_" in name else name


def camel(fields: Json) -> Json:
    """One level only: below it may lie the user's own keys."""
    if "_" not in "".join(fields):
        return fields
    return {camel_name(name): value for name, value in fields.items()}


def own_name(fields: Json, name: str) -> str:
    """The spelling of a field that the client used."""
    wanted = camel_name(name)
    return next((key for key in fields if camel_name(key) == wanted), name)


def model_path(model: str, method: str) -> str:
    return f"/models/{quote(model.removeprefix('models/'), safe='')}:{method}"
