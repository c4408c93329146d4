"""Gemini's paths, which name the model and the method: those it sends to, and those it serves."""

import re
from collections.abc import Mapping

from gateway.core.errors import bad_request
from gateway.core.fields import mapping
from gateway.core.jsontext import Json
from gateway.core.prompt import AttemptContext
from gateway.wires.gemini import embeddings
from gateway.wires.gemini.field_names import camel, model_path
from gateway.wires.interface import Endpoints, PathRequest

_METHODS = ("generateContent", "streamGenerateContent", "countTokens")
_COUNTED_ON_VERTEX = ("contents", "systemInstruction", "tools")


def base_path(path: str) -> str:
    return path if re.search(r"/v1\w*$", path) else path + "/v1beta"


def _generate(body: Json, context: AttemptContext) -> tuple[str, Json]:
    method = "streamGenerateContent?alt=sse" if context.stream else "generateContent"
    return model_path(context.model, method), body


def _count(body: Json, context: AttemptContext) -> tuple[str, Json]:
    request = {**body, "model": f"models/{context.model.removeprefix('models/')}"}
    return model_path(context.model, "countTokens"), {"generateContentRequest": request}


def _count_on_vertex(body: Json, context: AttemptContext) -> tuple[str, Json]:
    request = {name: body[name] for name in _COUNTED_ON_VERTEX if name in body}
    return model_path(context.model, "countTokens"), request


DIRECT = Endpoints(generate=_generate, count=_count, embedder=embeddings.direct)
ON_VERTEX = Endpoints(
    generate=_generate,
    count=_count_on_vertex,
    embedder=embeddings.on_vertex,
    root="/v1beta1/projects/{project}/locations/{region}/publishers/google",
)


def read_model_path(name: str, query: Mapping[str, str]) -> PathRequest:
    """Reads MODEL:METHOD."""
    model, _, method = name.rpartition(":")
    if method not in _METHODS or not model:
        raise bad_request(f"This gateway serves only {', '.join(_METHODS)} on a model.", status=404)
    if method == "streamGenerateContent":
        return PathRequest("generate", model, "events" if query.get("alt") == "sse" else "array")
    return PathRequest("count" if method == "countTokens" else "generate", model)


def recognizes(path: str, headers: Mapping[str, str], query: Mapping[str, str]) -> bool:
    return "x-goog-api-key" in headers or "key" in query or path.startswith("/v1beta")


def unwrap_count(body: Json) -> Json:
    return mapping(camel(body).get("generateContentRequest")) or body
