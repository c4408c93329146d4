"""A scripted provider that also loads its model, and runs out of context, as Ollama does."""

import json

from aiohttp import web

from tests.support.provider import HANG, Provider, Raw
from tests.support.replies import ollama_line

BYTES_PER_TOKEN = 3  # fewer than the gateway's estimate takes


def prompt_of(tokens):
    return [{"role": "user", "content": "a" * (tokens * BYTES_PER_TOKEN)}]


def refusal(status, message):
    return Raw([{"error": message}], status)


class Ollama(Provider):
    """Has the one model `m`. `loads` is each window that it was loaded with, in order."""

    def __init__(self, default=4096, trained=131072, memory=10**9, loaded=0, answer=10, **shown):
        super().__init__()
        self.default, self.trained, self.memory, self.loaded = default, trained, memory, loaded
        self.answer = answer  # the tokens that each answer takes
        self.bytes_per_token = BYTES_PER_TOKEN
        self.front_page = "Ollama is running"
        self.version = "0.24.0"
        self.models = ["m:latest"]
        self.failing = {}  # for a path, the statuses of its next answers, or HANG
        self.loads, self.questions = [], []
        self._shown = {"capabilities": ["completion", "tools", "vision"], **shown}

    def answer_for_itself(self, received):
        if statuses := self.failing.get(received.path):
            status = statuses.pop(0)
            return None if status is HANG else web.json_response({"error": "No."}, status=status)
        if received.path == "/":
            return web.Response(text=self.front_page)
        info = {"general.architecture": "x", "x.context_length": self.trained}
        running = [{"name": "m:latest", "model": "m:latest", "context_length": self.loaded}]
        answer = {
            "/api/ps": {"models": running if self.loaded else []},
            "/api/tags": {"models": [{"name": name, "model": name} for name in self.models]},
            "/api/version": {"version": self.version},
            "/api/show": {"model_info": info, **self._shown},
        }.get(received.path)
        if answer:
            self.questions.append(received.path)
        return answer and web.json_response(answer)

    def next_reply(self, received):
        if not received.path.startswith("/api/"):
            return super().next_reply(received)
        if received.method == "GET":
            return Raw([], before=HANG)
        body = received.body
        window = min(body.get("options", {}).get("num_ctx", self.default), self.trained)
        if window > self.memory:
            self.loaded = 0
            return refusal(500, "model requires more system memory (9 GiB) than is available")
        if window != self.loaded:
            self.loads.append(window)
        self.loaded = window
        texts = body.get("input") or [body.get("prompt") or json.dumps(body.get("messages") or "")]
        if texts == ['""']:
            return Raw([{"model": "m", "done": True, "done_reason": "load"}])
        tokens = max(map(len, texts)) // self.bytes_per_token
        if tokens > window and body["truncate"] is False:
            return refusal(400, "the input length exceeds the context length")
        if "input" in body:
            return Raw(
                [{"embeddings": [[len(text), 0.5] for text in texts], "prompt_eval_count": 7}]
            )
        if tokens + self.answer <= window:
            return super().next_reply(received)
        counts = {"prompt_eval_count": tokens, "eval_count": window - tokens}
        last = {"done_reason": "length", **counts}
        if received.streams:
            return Raw([ollama_line(content="Cut"), 0.02, ollama_line(True, last)])
        return Raw([ollama_line(True, last, content="Cut")])
