"""Helps to describe a built-in tool as a function."""

from gateway.core.jsontext import Json


def arguments(required: list[str], **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": required}


def described(kind: str, description: str) -> Json:
    return {"type": kind, "description": description}


def array_of(kind: str, description: str) -> Json:
    return {"type": "array", "items": {"type": kind}, "description": description}


def one_of(*choices: str) -> Json:
    return {"type": "string", "enum": list(choices)}
