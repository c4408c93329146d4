"""Reads and writes citations and log probabilities, which OpenAI's two wires spell alike."""

from typing import Any

from gateway.core.events import Citation, Source, Token
from gateway.core.fields import count, mapping, objects, string
from gateway.core.jsontext import Json
from gateway.core.ledger import Ledger, Loss
from gateway.wires.shared.reply_values import token_of


def read_citations(annotations: Any, offset: int, ledger: Ledger) -> list[Citation]:
    """`offset` is where their text begins in the answer. Those that cite no page are counted."""
    found = []
    for annotation in objects(annotations):
        cited = mapping(annotation.get("url_citation")) or annotation
        if url := string(cited.get("url")):
            start = offset + count(cited.get("start_index"))
            end = max(start, offset + count(cited.get("end_index")))
            quote = string(cited.get("content")) or string(cited.get("summary"))
            found.append(Citation(Source(url, string(cited.get("title"))), start, end, quote))
        else:
            ledger.lose(Loss.OUTPUT_DROPPED, string(annotation.get("type")) or "annotation")
    return found


def write_citation(citation: Citation, offset: int = 0) -> Json:
    """`offset` is where the text that gets it begins in the answer."""
    return {
        "url": citation.source.url,
        "title": citation.source.title or citation.source.url,
        "start_index": max(0, citation.start - offset),
        "end_index": max(0, citation.end - offset),
    }


def read_tokens(entries: Any) -> list[Token]:
    return [
        token_of(
            e.get("token"), e.get("logprob"), read_tokens(e.get("top_logprobs")), e.get("bytes")
        )
        for e in objects(entries)
    ]


def write_tokens(tokens: list[Token]) -> list[Json]:
    return [{**_token(t), "top_logprobs": list(map(_token, t.alternatives))} for t in tokens]


def _token(token: Token) -> Json:
    return {"token": token.text, "logprob": token.logprob, "bytes": token.utf8}
