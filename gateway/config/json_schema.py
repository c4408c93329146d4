"""The config file's JSON Schema, for editors: `python -m gateway.config.json_schema`."""

import json
from typing import Any

import msgspec

from gateway.config.schema import File, Seconds, Size
from gateway.core.quirks import Quirks

_VARIABLE = {"type": "string", "pattern": r"\$\{"}


def _custom(kind: type) -> dict[str, Any]:
    assert kind in (Seconds, Size)
    forms: list[Any] = [{"type": "number"}, {"type": "string", "pattern": kind.PATTERN}]
    return {"anyOf": forms + ([{"enum": ["off", False]}] if kind is Seconds else [])}


def _widen(field: dict[str, Any]) -> None:
    """Any scalar may be a variable, and YAML 1.1 editors read `on` and `off` as booleans."""
    notes: dict[str, Any] = {
        key: field.pop(key) for key in ("description", "default") if key in field
    }
    forms = [dict(field), _VARIABLE]
    if "off" in field.get("enum", ()):
        forms.append({"type": "boolean"})
    field.clear()
    field.update(notes, anyOf=forms)


def config_schema() -> dict[str, Any]:
    (root, quirks), definitions = msgspec.json.schema_components(
        [File, Quirks], schema_hook=_custom, ref_template="#/$defs/{name}"
    )
    definitions["ProviderSpec"]["properties"]["quirks"] = quirks
    definitions["File"]["properties"]["model_quirks"]["additionalProperties"] = quirks
    for definition in definitions.values():
        for field in definition["properties"].values():
            _widen(field)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}


if __name__ == "__main__":
    print(json.dumps(config_schema(), indent=1))
