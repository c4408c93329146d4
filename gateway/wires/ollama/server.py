"""Asks an Ollama server about its models, and reads what it says."""

import re

from gateway.core.fields import count, mapping, objects, present, string
from gateway.core.jsontext import Json
from gateway.wires.interface import ModelFacts, Question
from gateway.wires.ollama import shapes

_OWN_WINDOW = re.compile(r"^num_ctx\s+(\d{1,9})\s*$", re.MULTILINE)
_OWN_PLACES = {
    **{name: f"options.{name}" for name in (*shapes.SETTINGS, "num_ctx", "min_p")},
    "max_tokens": "options.num_predict",
    "reasoning_effort": "think",
    "reasoning": "think",
    "response_format": "format",
}
_GREETING = b"Ollama is running"
_FINGERPRINT = re.compile(rb'"system_fingerprint":\s*"fp_ollama"')
_FIRST_THAT_KEEPS_PROMPTS = (0, 12, 6)


def base_path(path: str) -> str:
    """The server's root, also from the URL of its OpenAI-compatible API."""
    return re.sub(r"/(v1|api(/chat|/generate)?)$", "", path)


class OllamaServer:
    """See `ModelServer`."""

    loaded_models = Question("/api/ps")
    version = Question("/api/version")

    def is_one(self, loaded_models: Json) -> bool:
        return type(loaded_models.get("models")) is list

    def is_imitation(self, front_page: bytes) -> bool:
        return _GREETING not in front_page

    def has_signed(self, reply: bytes) -> bool:
        return _FINGERPRINT.search(reply) is not None

    def always_cuts(self, version: Json) -> bool:
        numbers = tuple(map(int, re.findall(r"\d{1,9}", string(version.get("version")))[:3]))
        return (0, 0, 0) < numbers < _FIRST_THAT_KEEPS_PROMPTS  # a build from source says 0.0.0

    def trial_of(self, model: str, completion: Json) -> Question:
        texts = present(prompt=completion.get("prompt"), suffix=completion.get("suffix"))
        body = {"model": model, **texts, "stream": False, "options": {"num_predict": 1}}
        return Question(shapes.COMPLETION_PATH, body | shapes.NO_CUTTING)

    def describe(self, model: str) -> Question:
        return Question("/api/show", {"model": model})

    def read_facts(self, description: Json) -> ModelFacts:
        info, listed = mapping(description.get("model_info")), description.get("capabilities")
        lengths = [count(info[name]) for name in info if name.endswith(".context_length")]
        own = _OWN_WINDOW.search(string(description.get("parameters")))
        return ModelFacts(
            abilities=frozenset(map(string, listed)) if type(listed) is list else None,
            trained_window=count(info.get(f"{info.get('general.architecture')}.context_length"))
            or max(lengths, default=0),
            own_window=int(own[1]) if own else 0,
            is_remote=bool(description.get("remote_host")),
        )

    def loaded_window(self, loaded_models: Json, model: str) -> int:
        for entry in objects(loaded_models.get("models")):
            if _full_name(model) in (_full_name(string(entry.get(n))) for n in ("name", "model")):
                return count(entry.get("context_length"))
        return 0

    def load(self, model: str, window: int = 0, request: Json | None = None) -> Question:
        body = {**(request or {"prompt": ""}), "model": model, "stream": False}
        if window:
            body["options"] = {**mapping(body.get("options")), "num_ctx": window}
        return Question(shapes.path_of(body), body)

    def fixed_window(self, extra_body: Json) -> int:
        return count(mapping(extra_body.get("options")).get("num_ctx"))

    def misplaced_fields(self, extra_body: Json) -> list[str]:
        return [
            f"Ollama's own API ignores '{name}' in extra_body. Write '{_OWN_PLACES[name]}'."
            for name in extra_body
            if name in _OWN_PLACES
        ]

    def loaded_reply(self, request: Json, model: str) -> Json:
        said = {"message": {"role": "assistant", "content": ""}}
        reason = "unload" if request.get("keep_alive") in (0, "0", "0s") else "load"
        nothing = said if shapes.is_chat(request) else {"response": ""}
        return {"model": model, **nothing, "done": True, "done_reason": reason}


def _full_name(model: str) -> str:
    """A name's case, its tag `latest` and the default registry make no difference."""
    short = model.lower().removeprefix("registry.ollama.ai/").removeprefix("library/")
    return short.removesuffix(":latest")
