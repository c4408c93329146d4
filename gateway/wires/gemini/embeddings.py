"""Embeddings at Google: on the Gemini API, and in Vertex AI's two forms."""

from gateway.core.fields import count, mapping, objects, present
from gateway.core.jsontext import Json
from gateway.wires.gemini.field_names import model_path
from gateway.wires.shared.embeddings import Embedder, EmbeddingRequest


def _options(asked: EmbeddingRequest) -> Json:
    return present(outputDimensionality=asked.dimensions, taskType=asked.purpose)


def _content(text: str) -> Json:
    return {"role": "user", "parts": [{"text": text}]}


def _write_batch(model: str, asked: EmbeddingRequest) -> tuple[str, Json]:
    # Several parts in one content would give one vector.
    each = {"model": f"models/{model.removeprefix('models/')}", **_options(asked)}
    requests = [{**each, "content": _content(text)} for text in asked.texts]
    return model_path(model, "batchEmbedContents"), {"requests": requests}


def _write_one(model: str, asked: EmbeddingRequest) -> tuple[str, Json]:
    body = present(content=_content(asked.texts[0]), embedContentConfig=_options(asked) or None)
    return model_path(model, "embedContent"), body


def _read_contents(reply: Json) -> tuple[list[object], int]:
    embeddings = objects(reply.get("embeddings") or [reply.get("embedding")])
    tokens = count(mapping(reply.get("usageMetadata")).get("promptTokenCount"))
    return [embedding.get("values") for embedding in embeddings], tokens


def _write_instances(model: str, asked: EmbeddingRequest) -> tuple[str, Json]:
    instances = [{"content": text, **present(task_type=asked.purpose)} for text in asked.texts]
    parameters = present(outputDimensionality=asked.dimensions)
    return model_path(model, "predict"), present(instances=instances, parameters=parameters or None)


def _read_predictions(reply: Json) -> tuple[list[object], int]:
    embeddings = [mapping(each.get("embeddings")) for each in objects(reply.get("predictions"))]
    tokens = sum(count(mapping(each.get("statistics")).get("token_count")) for each in embeddings)
    return [embedding.get("values") for embedding in embeddings], tokens


def direct(model: str) -> Embedder:
    return Embedder(100, _write_batch, _read_contents)


def on_vertex(model: str) -> Embedder:
    if "gemini" in model or "maas" in model:
        return Embedder(1, _write_one, _read_contents)
    # A request may hold 20,000 tokens, and a text 2,048.
    return Embedder(9, _write_instances, _read_predictions)
