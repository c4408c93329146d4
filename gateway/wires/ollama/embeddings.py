"""Embeddings in Ollama's form: from a provider, and for a client."""

from gateway.core.fields import count, present
from gateway.core.jsontext import Json, Written
from gateway.wires.shared import fields
from gateway.wires.shared.embeddings import MOST_TEXTS, Embedder, EmbeddingForm, EmbeddingRequest
from gateway.wires.shared.fields import FieldError

PATH = "/api/embed"
_SERVER_FIELDS = ("truncate", "keep_alive", "options")


def _write_request(model: str, asked: EmbeddingRequest) -> tuple[str, Json]:
    """Unless its client asks for that, the server must not cut a text that is too long."""
    body = {"model": model, "input": asked.texts, "truncate": False, **asked.server_fields}
    if asked.window:
        body["options"] = {**asked.server_fields.get("options", {}), "num_ctx": asked.window}
    return PATH, body | present(dimensions=asked.dimensions)


def _read_reply(reply: Json) -> tuple[list[object], int]:
    vectors = reply.get("embeddings")
    return vectors if type(vectors) is list else [], count(reply.get("prompt_eval_count"))


def _read_request(body: Json) -> EmbeddingRequest:
    try:
        texts = fields.strings(body, "input") if body.get("input") != "" else []
        if len(texts) > MOST_TEXTS:
            raise FieldError("input", f"must hold at most {MOST_TEXTS} texts")
        fields.optional(body, "options", dict)
        given = present(**{name: body.get(name) for name in _SERVER_FIELDS})
        dimensions = fields.optional(body, "dimensions", int) and fields.positive(
            body, "dimensions"
        )
        return EmbeddingRequest(texts, dimensions or None, server_fields=given)
    except FieldError as error:
        raise error.for_client() from None


def _write_reply(model: str, vectors: list[bytes], tokens: int) -> Json:
    return {"model": model, "embeddings": list(map(Written, vectors)), "prompt_eval_count": tokens}


EMBEDDER = Embedder(256, _write_request, _read_reply)
FORM = EmbeddingForm(_read_request, _write_reply)
