"""Gets OpenAI's embeddings from a provider that has another API for them."""

import asyncio

from msgspec.structs import replace

from gateway.core.errors import unsupported
from gateway.core.events import Usage
from gateway.core.jsontext import Json, dumps
from gateway.pipeline.endings import Complete, Tally
from gateway.pipeline.estimate import BYTES_PER_TOKEN, utf8_size
from gateway.proxy.exchange import Attempt, Exchange
from gateway.proxy.sending import read_json, send
from gateway.routing.table import Target
from gateway.upstream.urls import endpoints_of
from gateway.wires import WIRES
from gateway.wires.interface import Wire
from gateway.wires.shared import embeddings
from gateway.wires.shared.embeddings import Embedder, EmbeddingRequest

_MOST_AT_ONCE = 8
_COPIES_OF_A_VECTOR = 2  # by itself, and in the reply


class Embedding:
    """One request's texts, sent in batches. A retry at the same target sends only what is missing."""

    def __init__(self, body: Json, exchange: Exchange) -> None:
        self._body = body
        self._exchange = exchange
        self._target = ""
        self._vectors: dict[int, list[bytes]] = {}  # by the index of their batch's first text
        self._tokens = 0
        self.tally = Tally()  # of the latest attempt

    async def run(self, attempt: Attempt) -> Complete:
        wire, embedder = _embedder_of(attempt.target)
        asked, size = embeddings.read_request(self._body), embedder.most_texts
        if self._target != attempt.target.name:  # two models' vectors cannot be compared
            self._target, self._vectors, self._tokens = attempt.target.name, {}, 0
        starts = range(0, len(asked.texts), size)
        missing = [start for start in starts if start not in self._vectors]
        at_once = 1 if attempt.target.provider.max_concurrent else _MOST_AT_ONCE
        for at in range(0, len(missing), at_once):
            fetches = [
                self._fetch(attempt, wire, embedder, asked, start)
                for start in missing[at : at + at_once]
            ]
            for failure in await asyncio.gather(*fetches, return_exceptions=True):
                if failure:
                    raise failure
            await self._reserve_for(missing[at : at + at_once])
        vectors = [vector for start in starts for vector in self._vectors[start]]
        reply = embeddings.write_reply(str(self._body["model"]), vectors, self._tokens)
        return Complete(last=dumps(reply), tally=self.tally)

    async def _reserve_for(self, starts: list[int]) -> None:
        """Vectors count with the prompt, as a reply's memory must not wait in a provider's queue."""
        memory, size = self._exchange.memory, sum(len(v) for s in starts for v in self._vectors[s])
        memory.reply.release()
        await memory.prompt.resize(memory.prompt.size + _COPIES_OF_A_VECTOR * size)

    async def _fetch(
        self, attempt: Attempt, wire: Wire, embedder: Embedder, asked: EmbeddingRequest, start: int
    ) -> None:
        exchange = self._exchange
        batch = replace(asked, texts=asked.texts[start : start + embedder.most_texts])
        path, body = embedder.write(attempt.target.model, batch)
        response = await send(exchange, attempt, wire, path, dumps(body), runs_model=True)
        vectors, tokens = embedder.read(await read_json(response, exchange))
        attempt.accepted = True
        is_estimate, used = self.tally.is_estimate or not tokens, self.tally.usage or Usage()
        tokens = tokens or -(-sum(map(utf8_size, batch.texts)) // BYTES_PER_TOKEN)
        self.tally = Tally(usage=Usage(used.input + tokens), is_estimate=is_estimate)
        self._vectors[start] = embeddings.written_vectors(vectors, batch)
        self._tokens += tokens


def _embedder_of(target: Target) -> tuple[Wire, Embedder]:
    for name in target.provider.base_urls:
        find = endpoints_of(target.provider, WIRES[name]).embedder
        if find and (embedder := find(target.model)):
            return WIRES[name], embedder
    raise unsupported("/embeddings for this model: the gateway knows no API for that")
