"""Embeddings between a client and a provider of another API, and OpenAI's form for each side."""

import base64
import re
import struct
from collections.abc import Callable

import msgspec
from msgspec import Struct

from gateway.core.errors import GatewayError, bad_reply, bad_request, unsupported
from gateway.core.fields import count, mapping, objects, present
from gateway.core.jsontext import Json, Written, dumps
from gateway.wires.shared import fields
from gateway.wires.shared.fields import FieldError

MOST_TEXTS = 2048
_WORD = re.compile(r" ?[a-z]+")
_RARE = re.compile(r"[^\0-\uffff]")  # a tokenizer may spell such a character in four bytes
_KNOWN = ("model", "input", "dimensions", "encoding_format", "user", "input_type", "task_type")


class EmbeddingRequest(Struct, frozen=True):
    """The texts to embed, and how."""

    texts: list[str]
    dimensions: int | None = None
    purpose: str = ""  # in the provider's own words, such as search_query
    as_base64: bool = False
    server_fields: Json = {}  # how a local server is to run its model; no other provider gets them
    window: int = 0  # the context window to ask such a server for


class LengthCheck(Struct, frozen=True):
    """How to count a text's tokens at a provider that would cut a long one without a word."""

    most_tokens: int
    write: Callable[[str, str], tuple[str, Json]]  # the path and the body, for a model and a text
    field: str  # of the answer, which holds the count

    def may_exceed(self, text: str) -> bool:
        """Goes by a generous guess: a token for each character, or for two in a lower-case word."""
        if len(text) > 2 * self.most_tokens:
            return True
        saved = sum(len(word) // 2 for word in _WORD.findall(text))
        return len(text) - saved + 3 * len(_RARE.findall(text)) > self.most_tokens


class Embedder(Struct, frozen=True):
    """How one family of models takes texts, and gives vectors."""

    most_texts: int  # in one request
    write: Callable[[str, EmbeddingRequest], tuple[str, Json]]  # the path and the body, for a model
    read: Callable[[Json], tuple[list[object], int]]  # the vectors, and the tokens or else 0
    tokens_header: str = ""  # of the reply, if its body has no count
    length_check: LengthCheck | None = None


def text_too_long() -> GatewayError:
    message = "A text of 'input' is longer than this model takes. Split it."
    return bad_request(message, "input", code="input_too_long")


class EmbeddingForm(Struct, frozen=True):
    """How one dialect's clients ask for vectors, and get them."""

    read_request: Callable[[Json], EmbeddingRequest]
    write_reply: Callable[[str, list[bytes], int], Json]  # the model, the vectors and the tokens


def read_request(body: Json) -> EmbeddingRequest:
    given = body.get("input")
    texts = [given] if type(given) is str else given
    if type(texts) is not list or not 0 < len(texts) <= MOST_TEXTS:
        raise bad_request(f"'input' must be a string, or 1 to {MOST_TEXTS} of them.", "input")
    if not all(type(text) is str for text in texts):
        hint = "In LangChain, set check_embedding_ctx_length=False"
        raise unsupported(f"token numbers as 'input', only text. {hint}", "input")
    if others := fields.unread(body, _KNOWN):
        raise unsupported(f"'{others[0][:64]}'", others[0][:64])
    try:
        form = fields.text(body, "encoding_format")
        if form not in ("", "float", "base64"):
            raise FieldError("encoding_format", "must be float or base64")
        purpose = fields.text(body, "input_type") or fields.text(body, "task_type")
        return EmbeddingRequest(
            texts, fields.positive(body, "dimensions"), purpose, form == "base64"
        )
    except FieldError as error:
        raise error.for_client() from None


def written_vectors(vectors: list[object], batch: EmbeddingRequest) -> list[bytes]:
    """Checks a provider's vectors for a batch, and writes each as the client asked."""
    try:
        checked = msgspec.convert(vectors, list[list[float]])
        packed = list(map(_packed, checked))
    except (ValueError, OverflowError):
        raise bad_reply("The provider's embeddings are not lists of numbers.") from None
    if len(checked) != len(batch.texts) or not all(checked):
        raise bad_reply(
            f"The provider did not give one vector for each of {len(batch.texts)} texts."
        )
    if batch.dimensions and any(len(vector) != batch.dimensions for vector in checked):
        raise unsupported(f"'dimensions' of {batch.dimensions}", "dimensions")
    if batch.as_base64:
        return [b'"%b"' % base64.b64encode(vector) for vector in packed]
    return list(map(dumps, checked))


def write_reply(model: str, vectors: list[bytes], tokens: int) -> Json:
    data = [
        {"object": "embedding", "index": index, "embedding": Written(vector)}
        for index, vector in enumerate(vectors)
    ]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "data": data, "model": model, "usage": usage}


def reencode(reply: Json, as_base64: bool) -> None:
    """Puts the vectors of an OpenAI-compatible reply into this encoding."""
    try:
        for entry in objects(reply.get("data")):
            vector = entry.get("embedding")
            if as_base64 and type(vector) is list:
                entry["embedding"] = base64.b64encode(_packed(list(map(float, vector)))).decode()
            elif not as_base64 and type(vector) is str:
                data = base64.b64decode(vector, validate=True)
                entry["embedding"] = [number for (number,) in struct.iter_unpack("<f", data)]
    except (ValueError, TypeError, OverflowError, struct.error):
        raise bad_reply("The provider's embeddings are not lists of numbers.") from None


def _packed(vector: list[float]) -> bytes:
    return struct.pack(f"<{len(vector)}f", *vector)


def _write_request(model: str, asked: EmbeddingRequest) -> tuple[str, Json]:
    return "/embeddings", present(model=model, input=asked.texts, dimensions=asked.dimensions)


def _read_reply(reply: Json) -> tuple[list[object], int]:
    data = sorted(objects(reply.get("data")), key=lambda item: count(item.get("index")))
    tokens = count(mapping(reply.get("usage")).get("prompt_tokens"))
    return [item.get("embedding") for item in data], tokens


OPENAI_FORM = EmbeddingForm(read_request, write_reply)
OPENAI_EMBEDDER = Embedder(256, _write_request, _read_reply)
