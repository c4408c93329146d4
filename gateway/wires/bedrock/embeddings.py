"""Embeddings on Bedrock, where each maker's models take a body of their own."""

from urllib.parse import quote

from gateway.core.fields import count, present
from gateway.core.jsontext import Json
from gateway.wires.shared.embeddings import Embedder, EmbeddingRequest


def _path(model: str) -> str:
    return f"/model/{quote(model, safe='')}/invoke"


def _write_titan(model: str, asked: EmbeddingRequest) -> tuple[str, Json]:
    return _path(model), {"inputText": asked.texts[0], **present(dimensions=asked.dimensions)}


def _read_titan(reply: Json) -> tuple[list[object], int]:
    return [reply.get("embedding")], count(reply.get("inputTextTokenCount"))


def _write_cohere(model: str, asked: EmbeddingRequest) -> tuple[str, Json]:
    purpose = asked.purpose or "search_document"
    body = present(texts=asked.texts, input_type=purpose, output_dimension=asked.dimensions)
    return _path(model), {**body, "truncate": "NONE"}  # a long text is then an error


def _read_cohere(reply: Json) -> tuple[list[object], int]:
    given = reply.get("embeddings")
    vectors = given.get("float") if type(given) is dict else given
    return vectors if type(vectors) is list else [], 0


def embedder(model: str) -> Embedder | None:
    if "titan-embed" in model:
        return Embedder(1, _write_titan, _read_titan)
    if "cohere.embed" in model:
        return Embedder(96, _write_cohere, _read_cohere, "x-amzn-bedrock-input-token-count")
    return None
