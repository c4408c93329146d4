"""Reads a provider's list of models, whichever names it has for their limits."""

from gateway.core.fields import count, mapping, objects, string
from gateway.core.jsontext import Json
from gateway.wires.interface import ModelInfo

# What the server was started with comes before what the model could take.
_WINDOW = "n_ctx max_model_len max_input_tokens inputTokenLimit context_window context_length max_context_length"
_OUTPUT_CAP = "max_output_tokens max_completion_tokens outputTokenLimit"


def read_models(listed: object) -> list[ModelInfo]:
    holder = mapping(listed)
    entries = objects(listed) or objects(holder.get("data") or holder.get("models"))
    return [model for model in map(_model, entries) if model.name]


def _model(entry: Json) -> ModelInfo:
    fields = {**mapping(entry.get("meta")), **mapping(entry.get("top_provider")), **entry}
    # Anthropic's `max_tokens` is the output cap. Elsewhere that name may be the whole window.
    own_cap = count(fields.get("max_tokens")) if "max_input_tokens" in fields else 0
    return ModelInfo(
        name=string(entry.get("id") or entry.get("name")).removeprefix("models/"),
        context_window=_first(fields, _WINDOW),
        max_output_tokens=own_cap or _first(fields, _OUTPUT_CAP),
    )


def _first(fields: Json, names: str) -> int | None:
    return next(filter(None, (count(fields.get(name)) for name in names.split())), None)
