"""A marked value, put anywhere in a call or its text, arrives or fails the reply."""

import copy
import json

import pytest

from tests.support.offline_pipeline import Run
from tests.support.replies import (
    DONE,
    EVERY_WIRE,
    Turn,
    aws_frame,
    event,
    frames,
)

MARK = 7654321
TURN = Turn("PROSE", "THOUGHT", calls=[("a", "now", {"k": "VALUE"})], piece=99)
SHAPES = [MARK, str(MARK), {"text": str(MARK)}, [str(MARK)], {"n": MARK}]
STRANGERS = [{"type": "novel", "novel": str(MARK)}, str(MARK)]
STREAMED_LISTS = ("parts", "output", "tool_calls")
PART_LISTS = (*STREAMED_LISTS, "content", "summary")


def documents_of(wire, stream):
    def parsed(frame):
        if wire == "bedrock" and stream:
            payload_at = 12 + int.from_bytes(frame[4:8])
            kind = frame[12:payload_at].rpartition(b"\0")[2][1:].decode()
            return {kind: json.loads(frame[payload_at:-4])}
        return json.loads(frame.rpartition(b"data: ")[2])

    return [parsed(frame) for frame in frames(wire, TURN, stream) if frame != DONE]


def played(wire, dialect, stream, documents):
    if wire == "bedrock" and stream:
        documents = [aws_frame(*pair) for document in documents for pair in document.items()]
    elif stream:
        documents = [event(document) for document in documents]
    return Run(wire, dialect).finish(*documents)


def places(node, path=()):
    yield path, node
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from places(node[key], (*path, key))


def changed(documents, path, value):
    node = documents = copy.deepcopy(documents)
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    return documents


def first_place_of(word, documents):
    """Responses says everything again in its last events, and the first saying counts."""
    return next(p for p, node in places(documents) if isinstance(node, str) and word in node)


def marked_replies(documents):
    lists = PART_LISTS if len(documents) == 1 else STREAMED_LISTS
    for word in ("PROSE", "THOUGHT", "VALUE"):
        path = first_place_of(word, documents)
        # Arguments that do not parse give way to the whole value in Responses' last events.
        said_again = word == "VALUE" and path[-1] == "delta"
        for shape in SHAPES[-1:] if said_again else SHAPES:
            yield changed(documents, path, shape)
    for path, node in places(documents):
        if isinstance(node, dict) and node.get("name") == "now":
            for key in ("arguments", "args", "input", "parameters", "novel"):
                yield changed(documents, path, {**node, key: {"n": MARK}})
            yield changed(documents, path, {**node, "name": f'now<|x|>{{"n": {MARK}}}'})
        elif isinstance(node, list) and node and path and path[-1] in lists:
            for stranger in STRANGERS:
                yield changed(documents, path, [*node, stranger])


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("wire", EVERY_WIRE)
def test_a_marked_value_arrives_or_fails_the_reply(wire, stream):
    dialect = "anthropic" if wire == "openai-chat" else "openai-chat"
    documents = documents_of(wire, stream)
    untouched = played(wire, dialect, stream, documents)
    assert (untouched.error, untouched.calls) == (None, [("now", {"k": "VALUE"})])

    arrived, lost = 0, []
    for reply in marked_replies(documents):
        run = played(wire, dialect, stream, reply)
        if run.error:
            continue
        if str(MARK).encode() in run.sent:
            arrived += 1
        else:
            lost.append([d for d in reply if str(MARK) in json.dumps(d)])
    assert lost == []
    assert arrived >= 6
