"""What atheris feeds. Each takes bytes, and raises if a promise is broken.

An input that does so is saved in tests/fuzz/found/, where the ordinary tests replay it.
"""

import asyncio
import base64
import contextlib
import json
import math
import random
import re
import tempfile
import zlib
from functools import partial
from unittest import mock

from gateway.config.dates import read_end
from gateway.config.document import ConfigError
from gateway.config.load import load
from gateway.core.errors import Fault, GatewayError
from gateway.core.inflate import Inflater
from gateway.core.jsontext import dumps, has_conflicting_keys, is_json, is_object, loads, text_of
from gateway.core.quirks import Quirks
from gateway.endpoints.forward.body import form_fields
from gateway.endpoints.forward.usage import UsageFinder
from gateway.pipeline.request import parse_body, read_prompt
from gateway.policy.usage_report import Query, QueryError
from gateway.policy.usage_rows import sums_of
from gateway.reconcile.reply.checks import loops, quotes
from gateway.reconcile.reply.checks.lookback import Lookback
from gateway.reconcile.reply.checks.schemas import SchemaCheck
from gateway.reconcile.reply.options import AnswerRules, ReviewRules
from gateway.reconcile.reply.prefill import Repetition, fingerprint
from gateway.reconcile.toolbox import Declared, DeclaredTools, Toolbox
from gateway.routing.table import RouteTable
from gateway.wires import DIALECTS as READERS
from gateway.wires import WIRES as WIRE_NAMED
from gateway.wires.bedrock import embeddings as bedrock
from gateway.wires.errors.read import http_error, without_echoes
from gateway.wires.errors.refusals import Refused, find_remedy
from gateway.wires.framing.framer import Framer
from gateway.wires.gemini import embeddings as google
from gateway.wires.model_lists import read_models
from gateway.wires.ollama.server import OllamaServer
from gateway.wires.shared.embeddings import EmbeddingRequest, read_request, written_vectors
from gateway.wires.transcripts import transcribe
from tests.support.chunked import LAST_CHUNK, read_body
from tests.support.offline_pipeline import TOOLS, Run, cut_at, sent_to
from tests.support.replies import DONE, EVERY_DIALECT, EVERY_WIRE, WIRES, Turn, chunk, frames
from tests.support.requests import FULL_REQUESTS

EMBEDDERS = [
    *(google.direct("m"), google.on_vertex("gemini"), google.on_vertex("m")),
    *(bedrock.embedder("titan-embed"), bedrock.embedder("cohere.embed")),
]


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
    wire, dialect = EVERY_WIRE[choice % 6], EVERY_DIALECT[choice // 6 % 5]
    options = {"stream": choice // 30 % 2 == 0, "live_calls": choice // 60 % 2 == 1}
    run = Run(wire, dialect, choices=1 + (choice >= 240 and dialect == "gemini"), **options)
    run.finish(*pieces_of(body))
    assert run.error or (run.reason and run.documents)


def plain_chunks(data):
    """The first byte chooses the wire and the dialect. A reader's two paths must agree."""
    choice, reads = int.from_bytes(data[:1]), re.split(rb"(?<=\n)(?!\n)", data[1:])
    wire, dialect = (
        ("openai-chat", "anthropic", "ollama")[choice // 5 % 3],
        EVERY_DIALECT[choice % 5],
    )
    with mock.patch.object(WIRE_NAMED[wire].reader, "read_plain", return_value=False):
        general = Run(wire, dialect).finish(*reads)
    assert Run(wire, dialect).finish(*reads).result == general.result


def ollama_replies(data):
    """The first byte chooses the dialect. Where the body is cut must not matter."""
    dialect, body = EVERY_DIALECT[int.from_bytes(data[:1]) % 5], data[1:]
    whole, cut = (Run("ollama", dialect).finish(*reads) for reads in ([body], pieces_of(body)))
    assert bool(whole.error) == bool(cut.error)
    assert whole.error or (whole.documents and whole.result == cut.result)


def ollama_requests(data):
    """The first byte chooses the route and the wire. The rest is also read as a server's answer."""
    choice, server = int.from_bytes(data[:1]), OllamaServer()
    unwrap = list(READERS["ollama"].unwrap.values())[choice % 2]
    try:
        body = parse_body(data[1:])
        server.read_facts(body), server.loaded_window(body, "m"), server.always_cuts(body)
        sent_to(EVERY_WIRE[choice // 2 % 6], unwrap(body), "ollama")
    except GatewayError as error:
        assert error.status == 400


def transcripts(data):
    """The first byte chooses the wire. Whatever a reply holds, the inspector can show it."""
    choice = int.from_bytes(data[:1])
    status = 400 if choice >= 240 else 200
    loads(dumps(transcribe(EVERY_WIRE[choice % 6], status, data[1:], is_whole=choice < 120)))


def usage(data):
    """The first byte chooses the wire, whose counts are the rest. None may undo another's spend."""
    wire, given = EVERY_WIRE[int.from_bytes(data[:1]) % 6], data[1:].strip()[1:-1]
    (reply,) = frames(wire, Turn("Hi."), stream=False)
    field = {"gemini": b"usageMetadata", "ollama": b""}.get(wire, b"usage")
    counts = b'"%b":{%b}' % (field, given) if field else given
    run = Run(wire, stream=False).finish(b"%b,%b}" % (reply[:-1], counts))
    finder = UsageFinder(makes_images=len(data) % 2 == 0)
    finder.add(counts)
    assert run.error or run.documents
    for used in filter(None, (run.usage, finder.reported())):
        dollars = used.bill and used.bill.dollars
        assert math.isfinite(dollars or 0)
        assert all(type(n) is int and n >= 0 for n in sums_of(used, dollars, requests=1))


def dates(data):
    text = data.decode(errors="ignore")
    with contextlib.suppress(ValueError):
        assert math.isfinite(read_end(text))
    for name in ("since", "until", "month", "by"):
        with contextlib.suppress(QueryError):
            query = Query.read({name: text})
            assert query.since <= query.until


def saying(pieces, finish="stop", **options):
    chunks = [chunk(content=piece) for piece in pieces]
    return Run(**options).finish(*chunks, chunk(finish), DONE)


def json_answers(data):
    """An answer arrives as JSON, unchanged if it was that, or there is an error."""
    text = data.decode(errors="ignore")
    options = {"tools": {}, "review": ReviewRules(answer=AnswerRules())}
    for pieces in ([text], pieces_of(text)):
        run = saying(pieces, **options)
        assert run.error or is_json(run.text)
        if is_json(text) and not has_conflicting_keys(text):
            assert not run.error and loads(run.text) == loads(text)


def stops(data):
    """Two sequences, each on a line, and then a text. It ends before the first to be complete."""
    *sequences, text = data.decode(errors="ignore").split("\n", 2)
    sequences = tuple(filter(None, sequences))
    options = {"tools": {}, "think_tags": False, "review": ReviewRules(stops=sequences)}
    met = [(text.find(s) + len(s), text.find(s)) for s in sequences if s in text]
    assert saying(pieces_of(text), **options).text == text[: min(met)[1] if met else None]


def prefills(data):
    """A prefill and, on the next line, an answer. Only a repetition may be taken off its start."""
    prefill, _, text = data.decode(errors="ignore").partition("\n")
    if not prefill.strip():
        return
    repetition = Repetition([fingerprint(prefill)], prefill[len(prefill.rstrip()) :], False)
    options = {"tools": {}, "think_tags": False, "repetition": repetition}
    rest = saying(pieces_of(text), **options).text
    assert text.endswith(rest)
    assert text.removesuffix(rest).split() == [] or (
        fingerprint(text.removesuffix(rest)) == fingerprint(prefill)
    )


def quoted_calls(data):
    """A call that a text would make, were it a reply, is found in it when it is a result."""
    text = data.decode(errors="ignore")
    declared = {name: Declared(name, schema=schema) for name, schema in TOOLS.items()}
    found = quotes.Quotes([text], Toolbox(DeclaredTools(declared, set(), True)), bare_json=True)
    with mock.patch.object(Lookback, "is_quoted", return_value=False) as is_quoted:
        run = saying([text], think_tags=False)
    if run.calls and not run.error and found.is_complete:
        assert any(found.keys.intersection(call.args[0]) for call in is_quoted.call_args_list)


def loops_of_calls(data):
    """Arguments and, on the next line, a result. Twelve such rounds are a loop, whatever they hold."""
    given, _, result = data.decode(errors="ignore").partition("\n")
    call = {"id": "a", "function": {"name": "save", "arguments": given}}
    round = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": result},
    ]
    messages = read_prompt(READERS["openai-chat"], {"messages": round * 12}).messages
    assert list(loops.continuations(messages, 50).values()) == [13]


def markup(data, **options):
    said = partial(saying, **options)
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


def arguments(data):
    """A call's arguments arrive as an object, unchanged if they were one, or there is an error."""
    text = data.decode(errors="ignore")
    run = Run().finish(*frames("openai-chat", Turn(calls=[("a", "save", text)], piece=7)))
    assert run.error or (run.calls and all(type(given) is dict for _, given in run.calls))
    assert not run.error or run.error.fault is Fault.BROKEN_CALL


def schemas(data):
    """A schema and, on the next line, arguments. Checking one against the other never raises."""
    schema, _, given = data.partition(b"\n")
    with contextlib.suppress(GatewayError):
        value = text_of(parse_body(given))
        checked = SchemaCheck().check(value, parse_body(schema), convert=True)
        assert checked is None or is_object(checked.text) or not is_object(value)  # such as NaN


def requests(data):
    """The first byte chooses the dialect, the wire and the adaptations."""
    choice = int.from_bytes(data[:1])
    weak = {"tools": "emulated", "images": False, "alternating_roles": True, "system_role": False}
    dialect, wire = EVERY_DIALECT[choice % 5], EVERY_WIRE[choice // 5 % 6]
    try:
        sent_to(wire, parse_body(data[1:]), dialect, **(weak if choice // 30 % 2 else {}))
    except GatewayError as error:
        assert error.status == 400


def refusals(data):
    """A provider's error body is classed, and searched for a remedy and for a quoted call."""
    prompt = read_prompt(READERS["openai-chat"], FULL_REQUESTS["openai-chat"])
    refused = Refused(
        prompt=prompt, body=prompt.body, beta_flags=["a-1"], quirks=Quirks(), stream=True
    )
    error = http_error(400, data)
    if remedy := find_remedy(error, refused):
        sent_to("openai-chat", prompt.body, **remedy.quirks)
    Run().translator.close(error)
    without_echoes(data)


def socket_frames(data):
    rules = READERS["openai-responses"].socket
    frame = rules.read(data)
    if frame.answer:
        assert loads(frame.answer)["type"] == "response.steer.failed"
    elif not frame.error:
        with contextlib.suppress(GatewayError):
            references = READERS["openai-responses"].references
            items = references.items(rules.request_in(parse_body(data)))
            dumps(references.page_of("resp_1", items, {}))
            references.refuse_stray_results(items, len(items))


def other_routes(data):
    """Forms, lists of models, and requests and replies for embeddings."""
    with contextlib.suppress(GatewayError):
        form_fields(data, "multipart/form-data; boundary=b")
    with contextlib.suppress(GatewayError):
        body = parse_body(data)
        dumps([READERS["anthropic"].write_model(model) for model in read_models(body)])
        for embedder in EMBEDDERS:
            with contextlib.suppress(GatewayError):
                vectors, _ = embedder.read(body)
                assert len(written_vectors(vectors, EmbeddingRequest(["a"]))) == 1
        dumps([embedder.write("m", read_request(body)) for embedder in EMBEDDERS])


def chunks(data):
    """Reads of an HTTP body, between 0xFF bytes. The shortcut must agree with aiohttp's parser."""
    reads = [*filter(None, data.split(b"\xff")), LAST_CHUNK]
    plain, short = asyncio.run(read_body(reads)), asyncio.run(read_body(reads, 0))
    assert short[:2] == plain[:2]


def encodings(data):
    """The first byte chooses the encoding. Where the body is cut must not matter."""

    def inflated(pieces):
        inflater, size = Inflater(("gzip", "deflate", "zstd")[int.from_bytes(data[:1]) % 3]), 0
        try:
            size = sum(len(step) for piece in pieces for step in inflater.steps(piece))
            inflater.end()
        except ValueError:
            return None
        return size

    sizes = {inflated([data[1:]]), inflated(pieces_of(data[1:]))}
    if data[:1] and data[0] % 3 == 2:  # libzstd takes a few odd frames only if it has them whole
        sizes.discard(None)
    assert len(sizes) <= 1


def configs(data):
    with tempfile.NamedTemporaryFile() as file, contextlib.suppress(ConfigError):
        file.write(data)
        file.flush()
        table = RouteTable(load(file.name, environ={}, secrets=False))
        for name in (*table.names, "team/a"):
            with contextlib.suppress(GatewayError):
                table.find(name)


TARGETS = {
    target.__name__: target
    for target in (
        *(framers, readers, markup, bare_json, carrier, arguments, schemas, requests, refusals),
        *(socket_frames, other_routes, chunks, encodings, configs),
        *(plain_chunks, ollama_replies, ollama_requests, transcripts, usage, dates),
        *(json_answers, stops, prefills, quoted_calls, loops_of_calls),
    )
}
