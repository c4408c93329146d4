"""The errors, model lists and base path that OpenAI's two wires share."""

from gateway.core.errors import Fault, GatewayError
from gateway.core.fields import mapping, present
from gateway.core.jsontext import Json
from gateway.wires.interface import ModelInfo

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def write_error(error: GatewayError) -> Json:
    kind = _ERROR_TYPES.get(error.status, "invalid_request_error")
    own = mapping(mapping(error.body).get("error"))
    written = {
        "type": "server_error" if error.status >= 500 else kind,
        "param": error.param,
        "code": error.code,
        **own,
        "message": error.message,
    }
    if error.fault is Fault.CONTEXT_OVERFLOW:
        written["code"] = "context_length_exceeded"
    elif written["code"] is None and error.fault is Fault.QUOTA:
        written["code"] = "insufficient_quota"
    elif written["code"] is None and error.fault is Fault.RATE_LIMIT:
        written["code"] = "rate_limit_exceeded"
    elif written["code"] is not None:
        written["code"] = str(written["code"])
    return {"error": written}


def write_model(model: ModelInfo) -> Json:
    """OpenAI lists no limits, so these have the names that compatible servers use."""
    limits = present(context_window=model.context_window, max_output_tokens=model.max_output_tokens)
    return {"id": model.name, "object": "model", "created": 0, "owned_by": "gateway", **limits}


def write_models(models: list[Json]) -> Json:
    return {"object": "list", "data": models}


def base_path(path: str) -> str:
    return path or "/v1"
