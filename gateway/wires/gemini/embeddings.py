"""Embeddings at Google: on the Gemini API, and in Vertex AI's forms.

Both cut a long text unless they are stopped. Vertex AI has a switch for that. The Gemini API has
none, so a long text is counted first.
"""

from gateway.core.fields import count, mapping, objects, present
from gateway.core.jsontext import Json
from gateway.wires.gemini.field_names import model_path
from gateway.wires.shared.embeddings import Embedder, EmbeddingRequest, LengthCheck, text_too_long

_OLDER_MODELS = ("embedding-00", "embedding-gecko")  # they take 2,048 tokens, and the rest 8,192
_VERTEX_BATCH = 9  # a request may hold 20,000 tokens, and an older model's text 2,048


def _options(asked: EmbeddingRequest) -> Json:
    return present(outputDimensionality=asked.dimensions, taskType=asked.purpose)


def _content(text: str) -> Json:
    return {"role": "user", "parts": [{"text": text}]}


def _write_batch(model: str, asked: EmbeddingRequest) -> tuple[str, Json]:
    # Several parts in one content would give one vector.
    each = {"model": f"models/{model.removeprefix('models/')}", **_options(asked)}
    requests = [{**each, "content": _content(text)} for text in asked.texts]
    return model_path(model, "batchEmbedContents"), {"requests": requests}


def _write_count(model: str, text: str) -> tuple[str, Json]:
    return model_path(model, "countTokens"), {"contents": [_content(text)]}


def _write_on_vertex(model: str, asked: EmbeddingRequest) -> tuple[str, Json]:
    config = {**_options(asked), "autoTruncate": False}
    requests = [{"content": _content(text), "embedContentConfig": config} for text in asked.texts]
    if len(requests) == 1:
        return model_path(model, "embedContent"), requests[0]
    return model_path(model, "batchEmbedContents"), {"requests": requests}


def _read_contents(reply: Json) -> tuple[list[object], int]:
    embeddings = objects(reply.get("embeddings") or [reply.get("embedding")])
    tokens = count(mapping(reply.get("usageMetadata")).get("promptTokenCount"))
    return _whole_vectors(reply, embeddings), tokens


def _write_instances(model: str, asked: EmbeddingRequest) -> tuple[str, Json]:
    instances = [{"content": text, **present(task_type=asked.purpose)} for text in asked.texts]
    parameters = present(outputDimensionality=asked.dimensions, autoTruncate=False)
    return model_path(model, "predict"), {"instances": instances, "parameters": parameters}


def _read_predictions(reply: Json) -> tuple[list[object], int]:
    embeddings = [mapping(each.get("embeddings")) for each in objects(reply.get("predictions"))]
    tokens = sum(count(mapping(each.get("statistics")).get("token_count")) for each in embeddings)
    return _whole_vectors(reply, embeddings), tokens


def _whole_vectors(reply: Json, embeddings: list[Json]) -> list[object]:
    statistics = [mapping(embedding.get("statistics")) for embedding in embeddings]
    if any(holder.get("truncated") for holder in (reply, *embeddings, *statistics)):
        raise text_too_long()
    return [embedding.get("values") for embedding in embeddings]


def direct(model: str) -> Embedder:
    most_tokens = 2048 if any(name in model for name in _OLDER_MODELS) else 8192
    check = LengthCheck(most_tokens, _write_count, "totalTokens")
    return Embedder(100, _write_batch, _read_contents, length_check=check)


def on_vertex(model: str) -> Embedder:
    if "maas" in model:
        return Embedder(1, _write_on_vertex, _read_contents)
    if "gemini" in model:
        return Embedder(_VERTEX_BATCH, _write_on_vertex, _read_contents)
    return Embedder(_VERTEX_BATCH, _write_instances, _read_predictions)
