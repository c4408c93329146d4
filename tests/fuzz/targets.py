"""What atheris feeds. Each takes bytes, and raises if a promise is broken.

An input that does so is saved in tests/fuzz/found/, where the ordinary tests replay it.
"""

import base64
import contextlib
import json
import random
import zlib

from gateway.core.errors import Fault, GatewayError
from gateway.wires.framing.framer import Framer
from tests.support.offline_pipeline import Run, cut_at, sent_to
from tests.support.replies import DIALECTS, DONE, WIRES, chunk


def pieces_of(data):
    pick = random.Random(len(data))
    return cut_at(data, [pick.randrange(10**6) for _ in range(6)])


def framers(data):
    def documents(pieces):
        framer, found = Framer(2**16), []
        with contextlib.suppress(GatewayError):
            for piece in pieces:
                found += framer.feed(piece)
            found += framer.close()
        parsed = []
        for document in found:  # a reply ends at the first frame that is no document
            try:
                parsed.append(repr(json.loads(document)))
            except (ValueError, RecursionError):
                break
        return parsed[: next((n + 1 for n, text in enumerate(parsed) if "checksum" in text), None)]

    assert documents([data]) == documents(pieces_of(data))


def readers(data):
    """The first byte chooses the wire, the dialect and the options."""
    choice, body = int.from_bytes(data[:1]), data[1:]
    wire, dialect = WIRES[choice % 5], DIALECTS[choice // 5 % 4]
    options = {"stream": choice // 20 % 2 == 0, "live_calls": choice // 40 % 2 == 1}
    run = Run(wire, dialect, choices=1 + (choice >= 240 and dialect == "gemini"), **options)
    run.finish(*pieces_of(body))
    assert run.error or (run.reason and run.documents)


def markup(data, **options):
    def said(pieces, finish="stop"):
        chunks = [chunk(content=piece) for piece in pieces]
        return Run(**options).finish(*chunks, chunk(finish), DONE)

    text = data.decode(errors="ignore")
    whole = said([text])
    assert whole.result == said(pieces_of(text)).result
    assert not whole.error or whole.error.fault is Fault.BROKEN_CALL
    cut = said([text], "length")
    assert not cut.error
    # A call that later text makes unsure is given back after that text.
    assert cut.ledger.repairs or sorted(cut.text) == sorted(text)


def bare_json(data):
    markup(data, bare_json_calls=True)


def carrier(data):
    """The first byte chooses the wire, and whether the rest is an envelope's content or its text."""
    choice, body = int.from_bytes(data[:1]), data[1:]
    packed = base64.urlsafe_b64encode(zlib.compress(body)).decode()
    call_id = "a_gwCarry1" + (packed if choice < 200 else body.decode(errors="ignore"))
    call = {"id": call_id, "function": {"name": "now", "arguments": "{}"}}
    messages = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id},
    ]
    request = {
        "messages": messages,
        "tools": [{"function": {"name": "now"}}],
        "reasoning_effort": "low",
    }
    assert call_id not in json.dumps(sent_to(WIRES[choice % 5], request).body)


TARGETS = {target.__name__: target for target in (framers, readers, markup, bare_json, carrier)}
