"""Where Claude takes requests: at Anthropic and its imitators, and on Vertex AI."""

import re
from urllib.parse import quote

from gateway.core.fields import without
from gateway.core.jsontext import Json
from gateway.core.prompt import AttemptContext
from gateway.wires.anthropic.write_request import count_request
from gateway.wires.interface import Endpoints

VERSION = "2023-06-01"


def base_path(path: str) -> str:
    return re.sub(r"/v1(beta1)?$", "", path)


def _with_vertex_version(body: Json, context: AttemptContext) -> Json:
    dated = context.api_version > VERSION
    return {**body, "anthropic_version": context.api_version if dated else "vertex-2023-10-16"}


def _generate_on_vertex(body: Json, context: AttemptContext) -> tuple[str, Json]:
    method = "streamRawPredict" if context.stream else "rawPredict"
    path = f"/{quote(context.model, safe='@')}:{method}"
    return path, _with_vertex_version(without(body, "model"), context)


def _count_on_vertex(body: Json, context: AttemptContext) -> tuple[str, Json]:
    return "/count-tokens:rawPredict", _with_vertex_version(count_request(body), context)


DIRECT = Endpoints(
    generate=lambda body, context: ("/v1/messages", body),
    count=lambda body, context: ("/v1/messages/count_tokens", count_request(body)),
)
ON_VERTEX = Endpoints(
    generate=_generate_on_vertex,
    count=_count_on_vertex,
    root="/v1/projects/{project}/locations/{region}/publishers/anthropic/models",
)
