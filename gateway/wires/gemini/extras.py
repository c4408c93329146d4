"""Reads and writes a Gemini candidate's searches, citations and log probabilities.

Gemini measures a cited span in bytes of UTF-8, where the other wires count characters.
"""

from typing import Any

from gateway.core.events import Citation, Logprobs, Search, Source, Token
from gateway.core.fields import count, mapping, objects, present, string
from gateway.core.jsontext import Json
from gateway.wires.shared.reply_values import token_of

_MOST_KEPT_BYTES = 2**16
_MOST_SPANS = 512  # finding one takes a pass over the text


class AnswerText:
    """The start of an answer, in which spans are found. A span outside it comes out empty."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._spans_left = _MOST_SPANS

    def __bool__(self) -> bool:
        return bool(self._data)

    def add(self, text: str) -> None:
        if len(self._data) < _MOST_KEPT_BYTES:
            self._data += _utf8(text[: _MOST_KEPT_BYTES - len(self._data)])

    def span_of(self, segment: Json) -> tuple[int, int]:
        """A segment's start and end in characters. Its own numbers may count from a later part."""
        self._spans_left -= 1
        start, end = count(segment.get("startIndex")), count(segment.get("endIndex"))
        if self._spans_left >= 0 and (quoted := _utf8(string(segment.get("text")))):
            start = self._data.find(quoted, start)
            start = self._data.find(quoted) if start < 0 else start
            end = start + len(quoted)
        if self._spans_left < 0 or not 0 <= start <= end <= len(self._data):
            return 0, 0
        return len(_text(self._data[:start])), len(_text(self._data[:end]))

    def segment_of(self, citation: Citation) -> Json | None:
        self._spans_left -= 1
        text = _text(self._data) if self._spans_left >= 0 else ""
        start, span = len(_utf8(text[: citation.start])), text[citation.start : citation.end]
        segment = {"startIndex": start, "endIndex": start + len(_utf8(span)), "text": span}
        return segment if span else None


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")


def _text(data: bytearray) -> str:
    return data.decode(errors="ignore")


def read_search(grounding: Json) -> Search | None:
    asked = grounding.get("webSearchQueries")
    queries = list(filter(None, map(string, asked))) if type(asked) is list else []
    sources = [source for source in dict.fromkeys(_sources(grounding)) if source.url]
    return Search(queries, sources) if queries or sources else None


def read_citations(grounding: Json, answer: AnswerText) -> list[Citation]:
    """Those of a search. If it ties no span to a source, each source is one of the whole answer."""
    sources, found = _sources(grounding), []
    for support in objects(grounding.get("groundingSupports")):
        span, indexes = (
            answer.span_of(mapping(support.get("segment"))),
            support.get("groundingChunkIndices"),
        )
        for index in indexes if type(indexes) is list else ():
            if type(index) is int and 0 <= index < len(sources):
                found.append(Citation(sources[index], *span))
    return [citation for citation in found or map(Citation, sources) if citation.source.url]


def read_recitations(metadata: Json, answer: AnswerText) -> list[Citation]:
    """The pages that the model quotes from memory."""
    return [
        Citation(Source(entry["uri"], string(entry.get("title"))), *answer.span_of(entry))
        for entry in objects(metadata.get("citationSources") or metadata.get("citations"))
        if string(entry.get("uri"))
    ]


def _sources(grounding: Json) -> list[Source]:
    """One for each chunk, whether that is of the web, of a map or of a store."""
    pages = (
        mapping(next(iter(c.values()), None)) for c in objects(grounding.get("groundingChunks"))
    )
    return [Source(string(page.get("uri")), string(page.get("title"))) for page in pages]


class Grounding:
    """Gathers one candidate's searches and citations, which Gemini sends together at its end."""

    def __init__(self) -> None:
        self.answer = AnswerText()
        self._queries: list[str] = []
        self._titles: dict[str, str] = {}  # of the sources, by URL
        self._citations: list[Citation] = []

    def add(self, extra: Search | Citation) -> None:
        if isinstance(extra, Search):
            self._queries += extra.queries
        else:
            self._citations.append(extra)
        for source in extra.sources if isinstance(extra, Search) else [extra.source]:
            self._titles[source.url] = self._titles.get(source.url) or source.title

    def fields(self) -> Json:
        if not (self._queries or self._titles):
            return {}
        indexes = {url: index for index, url in enumerate(self._titles)}
        supports: dict[tuple[int, int], Json] = {}
        for citation in self._citations:
            span = citation.start, citation.end
            if span not in supports:
                segment = self.answer.segment_of(citation)
                supports[span] = {"segment": segment, "groundingChunkIndices": []}
            supports[span]["groundingChunkIndices"].append(indexes[citation.source.url])
        grounding = present(
            webSearchQueries=self._queries or None,
            groundingChunks=[{"web": {"uri": u, "title": t or u}} for u, t in self._titles.items()],
            groundingSupports=[each for each in supports.values() if each["segment"]] or None,
        )
        return {"groundingMetadata": grounding}


def read_logprobs(result: Json) -> Logprobs:
    steps = [objects(step.get("candidates")) for step in objects(result.get("topCandidates"))]
    chosen = objects(result.get("chosenCandidates"))
    steps += [[]] * (len(chosen) - len(steps))
    return Logprobs(
        [
            _read_token(each, [_read_token(other, []) for other in top])
            for each, top in zip(chosen, steps, strict=False)
        ]
    )


def _read_token(given: Json, alternatives: list[Token]) -> Token:
    return token_of(given.get("token"), given.get("logProbability"), alternatives)


def add_logprobs(fields: Json, logprobs: Logprobs) -> None:
    """Adds them to those that a candidate's fields already have."""
    result: Any = fields.setdefault("logprobsResult", {"chosenCandidates": [], "topCandidates": []})
    for token in logprobs.tokens:
        result["chosenCandidates"].append(_write_token(token))
        result["topCandidates"].append({"candidates": list(map(_write_token, token.alternatives))})


def _write_token(token: Token) -> Json:
    return {"token": token.text, "logProbability": token.logprob}
