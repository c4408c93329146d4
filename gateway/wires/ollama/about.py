"""What an Ollama client is told of the models and the server."""

import hashlib

from gateway.core.fields import present
from gateway.core.jsontext import Json
from gateway.wires.interface import ModelInfo, OwnRoutes
from gateway.wires.ollama import embeddings

# Clients go by the version to tell what a server can do. The dialect was compared with this one.
_API_VERSION = "0.24.0"
_FAMILY = "gateway"
_UNKNOWN_TIME = "1970-01-01T00:00:00Z"
_DETAILS = {
    "parent_model": "",
    "format": "",
    "family": _FAMILY,
    "families": [_FAMILY],
    "parameter_size": "",
    "quantization_level": "",
}


def write_model(model: ModelInfo) -> Json:
    digest = hashlib.sha256(model.name.encode(errors="replace")).hexdigest()
    names = {"name": model.name, "model": model.name, "digest": digest}
    return {**names, "modified_at": _UNKNOWN_TIME, "size": 0, "details": _DETAILS}


def _show(model: ModelInfo) -> Json:
    """Every model has tools, as the gateway emulates them where it must."""
    has = {"completion": True, "tools": True, "vision": model.sees, "thinking": model.reasons}
    window = present(**{f"{_FAMILY}.context_length": model.context_window})
    return {
        "modified_at": _UNKNOWN_TIME,
        "details": _DETAILS,
        "model_info": {"general.architecture": _FAMILY, "general.basename": model.name, **window},
        "capabilities": [name for name, is_there in has.items() if is_there],
    }


ROUTES = OwnRoutes(
    models="/api/tags",
    model="/api/show",
    write_details=_show,
    embed=embeddings.PATH,
    embedding_form=embeddings.FORM,
    fixed={"/api/version": {"version": _API_VERSION}},
)
