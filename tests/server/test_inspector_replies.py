"""The inspector's Reply view says what the SDKs read, and its captures replay to their outcomes."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.cli import main
from gateway.core.jsontext import dumps
from gateway.core.ledger import REPLY_REPAIRS
from gateway.telemetry.captures.format import read_capture
from gateway.telemetry.captures.replay import replay
from gateway.wires import WIRES
from gateway.wires.framing.framer import whole_documents
from gateway.wires.transcripts import TRANSCRIPTS, transcribe
from tests.conformance.cases import REPLIES
from tests.support.conversations import SCHEMA, SDK_ERRORS
from tests.support.gateways import PROVIDER_KEY, QUESTION, eventually
from tests.support.inspector import api, fetch, latest
from tests.support.provider import HANG, RESET, Raw
from tests.support.replies import (
    DONE,
    EVERY_DIALECT,
    EVERY_WIRE,
    Turn,
    chunk,
    fragment,
    frames,
    response_of,
    typed,
)
from tests.support.sdk_readings import READERS, parsed, reading_of

TOOLS = [
    {"name": "weather", "parameters": SCHEMA},
    {"name": "now", "parameters": {"type": "object"}},
]
CHAT_TOOLS = [{"type": "function", "function": tool} for tool in TOOLS]
GOOD, BROKEN = ("call_1", "weather", {"city": "Zürich"}), ("call_2", "weather", '{"city": ')
TURNS = [
    Turn("I will look. 🌦", "Two calls.", "c2lnbmVk", [GOOD, ("call_2", "now", {})]),
    Turn("This is cut", cut=True),
]
EACH_MODE = pytest.mark.parametrize("stream", [True, False], ids=["stream", "json"])


async def replayed_outcomes(gateway):
    """Downloads each capture of the latest request, and checks it against its own outcome."""
    path, outcomes = await latest(gateway), []
    for number, attempt in enumerate((await api(gateway, path))["attempts"], 1):
        assert attempt["has_capture"]
        file = await fetch(gateway, f"/api/{path}/capture?attempt={number}")
        capture = read_capture(file.data.encode())
        assert replay(capture).outcome == capture.outcome
        assert (capture.outcome.error or "ok") == attempt["outcome"]
        outcomes.append(capture.outcome)
    return outcomes


def calls_of(outcome):
    return [(name, parsed(arguments)) for name, arguments in outcome.calls]


def test_each_wire_has_a_transcript_and_an_sdk_to_check_it():
    assert set(TRANSCRIPTS) == set(WIRES) == set(READERS) == set(EVERY_WIRE)


@EACH_MODE
@pytest.mark.parametrize("dialect", EVERY_DIALECT, ids="to-{}".format)
@pytest.mark.parametrize("wire", EVERY_WIRE)
async def test_each_side_is_what_its_sdk_reads(serve, provider, wire, dialect, stream):
    gateway = await serve(inspector=True)
    for turn in TURNS:
        provider.play(turn)
        got = await READERS[dialect](gateway, wire, stream, TOOLS)
        sent = await READERS[wire](provider, "m", provider.last.streams, TOOLS)
        path = await latest(gateway)
        assert got.text == sent.text == turn.text and len(got.calls) == len(turn.calls)
        for number, read, name in ((0, got, dialect), (1, sent, wire)):
            view = await api(gateway, f"{path}/reply?attempt={number}")
            assert reading_of(view, has_ids=name != "ollama") == read
            assert [note for part in view["parts"] for note in part["notes"]] == []
        (outcome,) = await replayed_outcomes(gateway)
        assert calls_of(outcome) == [call[1:] for call in got.calls]


def visible(view):
    """What a side shows with nothing opened."""
    fields = ("kind", "choice", "id", "name", "text", "notes")
    return [[part.get(name) for name in fields] for part in view["parts"]], view["finish"]


async def check_case(gateway, provider, case, dialect, stream):
    given = case.response
    provider.play(Raw([given.data, *([0.01, RESET] if given.abort else [])], given.status))
    try:
        got = await READERS[dialect](gateway, case.wire, stream, case.tools)
    except SDK_ERRORS:
        got = None
    path = await latest(gateway)
    client, sent = [await api(gateway, f"{path}/reply?attempt={number}") for number in (0, 1)]
    (outcome,) = await replayed_outcomes(gateway)
    assert bool(client["error"]) == bool(outcome.error) == (got is None)
    if got:
        assert reading_of(client, has_ids=dialect != "ollama") == got
        assert calls_of(outcome) == [call[1:] for call in got.calls]
        repairs = REPLY_REPAIRS.intersection((await api(gateway, path))["row"]["repairs"])
        if repairs == {"usage_corrected"}:
            assert client["usage"] != sent["usage"]
        elif repairs:
            assert visible(client) != visible(sent)


@pytest.mark.parametrize("offset", range(5))
async def test_of_each_quirk_the_client_side_is_the_sdks_and_a_repair_shows(
    serve, provider, offset
):
    """Each case goes to its own dialect, where a repair is all that differs, and to another."""
    gateway = await serve(inspector={"max_bytes": "1MB"})
    for at, (name, case) in list(enumerate(REPLIES.items()))[offset::5]:
        for dialect, stream in ((case.wire, at % 2 == 0), (EVERY_DIALECT[offset], at % 2 == 1)):
            try:
                await check_case(gateway, provider, case, dialect, stream)
            except AssertionError as error:
                error.add_note(f"{name} to {dialect}, stream={stream}")
                raise


def calls_in(wire, *steps):
    parts = transcribe(wire, 200, b"".join(steps))["parts"]
    return [(part["id"], part["name"], part["text"], *part["notes"]) for part in parts]


@pytest.mark.parametrize(
    ("fragments", "calls"),
    [
        (
            [
                (None, "a", "f", '{"x":'),
                (None, "b", "g", '{"y":'),
                (None, "a", None, "1}"),
                (None, "b", None, "2}"),
            ],
            [("a", "f", '{"x":1}', "no index"), ("b", "g", '{"y":2}', "no index")],
        ),
        (
            [(0, "a", "get_", ""), (0, None, "time", "{}")],
            [("a", "get_time", "{}", "name in 2 pieces")],
        ),
        ([(0, "a", "f", "{"), (0, "b", None, "}")], [("a", "f", "{}", "2 different ids")]),
        ([(0, "a", "f", "{"), (0, "a", "f", "}")], [("a", "f", "{}", "name repeated")]),
        (
            [(0, "a", "f", "{}"), (0, "b", "f", "{}")],
            [("a", "f", "{}"), ("b", "f", "{}", "index 0")],
        ),
        ([(0, "a", "f", {"x": 1})], [("a", "f", '{"x":1}', "arguments as JSON, not a string")]),
    ],
)
def test_a_providers_calls_are_grouped_by_its_own_labels(fragments, calls):
    assert calls_in("openai-chat", *(fragment(*each) for each in fragments)) == calls


def test_a_fragment_is_shown_with_its_own_fields():
    entry = {"id": "a", "function": {"name": "f", "parameters": {"n": 10**30}}}
    (call,) = transcribe("openai-chat", 200, chunk(tool_calls=[entry]))["parts"]
    assert "arguments in parameters, not in arguments" in call["notes"]
    assert call["fragments"] == [
        {"id": '"a"', "function.name": '"f"', "function.parameters": f'{{"n":{10**30}}}'}
    ]


def test_choices_are_kept_apart_each_with_the_finish_reason_in_the_bytes():
    pieces = [chunk(choice=n, content=text) for text in "ab" for n in (1, 0)]
    view = transcribe("openai-chat", 200, b"".join([*pieces, chunk("repetition"), chunk("eos", 1)]))
    assert [(part["choice"], part["text"]) for part in view["parts"]] == [(0, "ab"), (1, "ab")]
    assert view["finish"] == "repetition, eos"


def test_what_each_chunk_repeats_is_shown_once():
    pieces = [chunk(reasoning=text, channel="analysis") for text in ("Hm", "m.")]
    again = chunk(reasoning_details=[{"type": "reasoning.text", "text": "Hmm."}])
    parts = transcribe("openai-chat", 200, b"".join([*pieces, again]))["parts"]
    assert [part["text"] for part in parts] == ["Hmm.", "analysis\n"]


def test_a_responses_item_that_the_client_runs_is_a_call_and_late_arguments_are_noted():
    shell = {"type": "shell_call", "call_id": "s", "action": {"commands": ["ls"]}}
    late = {"type": "function_call", "call_id": "a", "name": "f", "arguments": '{"x":1}'}
    assert calls_in(
        "openai-responses",
        typed("response.output_item.added", output_index=0, item=shell),
        typed("response.output_item.added", output_index=1, item={**late, "arguments": ""}),
        typed("response.completed", response=response_of([shell, late])),
    ) == [
        ("s", "shell", '{"commands":["ls"]}'),
        ("a", "f", '{"x":1}', "arguments only in response.completed"),
    ]


def _spoiled(value, junk, draw):
    """The document, with one value at some depth replaced."""
    if not (value and isinstance(value, dict | list)) or draw(st.integers(0, 4)) == 0:
        return junk
    at = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    value[at] = _spoiled(value[at], junk, draw)
    return value


@pytest.mark.parametrize("wire", EVERY_WIRE)
@given(
    st.data(), st.booleans(), st.sampled_from([None, 0, 1.5, True, "", "x", [], [[1]], {"a": {}}])
)
def test_a_reply_of_any_shape_has_a_transcript(wire, data, stream, junk):
    sources = whole_documents(b"".join(frames(wire, TURNS[0], stream)))
    documents = [json.loads(source) for source in sources if source != b"[DONE]"]
    for _ in range(3):
        at = data.draw(st.integers(0, len(documents) - 1))
        documents[at] = _spoiled(documents[at], json.loads(json.dumps(junk)), data.draw)
    view = transcribe(wire, 200, b"".join(b"data: %b\n\n" % dumps(each) for each in documents))
    assert all(isinstance(part["text"], str) for part in json.loads(dumps(view))["parts"])


@EACH_MODE
@pytest.mark.parametrize(
    ("script", "errors", "calls"),
    [
        ([Turn(calls=[BROKEN]), Turn("I am sorry.")], ["broken_call"] * 3, 0),
        ([Turn()], ["broken_call", None], 0),
        (
            [Turn(calls=[GOOD, BROKEN]), Turn(calls=[("c", "weather", {"city": "Rome"})])],
            ["broken_call", None],
            2,
        ),
        (
            [Turn(calls=[GOOD, BROKEN]), Raw([b"{}"], 503), Turn(calls=[("c", "now", {})])],
            ["broken_call", "upstream_error", None],
            1,
        ),
    ],
    ids=["apology", "empty-twice", "good-and-broken", "outage-between"],
)
async def test_each_capture_of_a_reask_replays_to_its_outcome(
    serve, provider, stream, script, errors, calls
):
    gateway = await serve(inspector=True, defaults={"retries": 2})
    provider.play(*script)
    await gateway.ask(stream=stream, tools=CHAT_TOOLS)
    outcomes = await replayed_outcomes(gateway)
    assert [outcome.error for outcome in outcomes] == errors
    if not errors[-1]:
        got = reading_of(await api(gateway, f"{await latest(gateway)}/reply"))
        assert (
            calls_of(outcomes[-1]) == [call[1:] for call in got.calls] and len(got.calls) >= calls
        )


_ROUND = [
    {
        "role": "assistant",
        "tool_calls": [{"id": "a", "function": {"name": "now", "arguments": "{}"}}],
    },
    {"role": "tool", "tool_call_id": "a", "content": "Noon."},
]
_PREFILL = [*QUESTION, {"role": "assistant", "content": "The private answer is", "prefix": True}]


@EACH_MODE
@pytest.mark.parametrize(
    ("fields", "turn", "text"),
    [
        ({"response_format": {"type": "json_object"}}, Turn('```json\n{"a": 1}\n```'), '{"a": 1}'),
        ({"response_format": {"type": "json_object"}}, Turn("No JSON."), ""),
        ({"stop": ["END"]}, Turn("One END two."), "One "),
        (
            {"tools": CHAT_TOOLS, "messages": QUESTION + _ROUND * 60},
            Turn(calls=[("b", "now", {})]),
            "",
        ),
        ({"model": "gemini", "messages": _PREFILL}, Turn("The private answer is 42."), " 42."),
        ({"model": "gemini", "messages": _PREFILL}, Turn("Hello! How can I help you today?"), ""),
    ],
    ids=["fenced", "prose", "stop", "loop", "prefill-repeated", "prefill-ignored"],
)
async def test_a_capture_replays_what_depended_on_the_request(
    serve, provider, stream, fields, turn, text
):
    gateway = await serve(inspector=True, defaults={"retries": 1})
    provider.play(turn)
    await gateway.ask(**{"model": "openai-responses", "stream": stream, **fields})
    outcome = (await replayed_outcomes(gateway))[-1]
    got = await api(gateway, f"{await latest(gateway)}/reply")
    assert bool(outcome.error) == bool(got["error"])
    assert reading_of(got).text.strip() == text.strip()


async def test_a_capture_has_a_prefill_only_where_the_model_said_it(serve, provider):
    gateway = await serve(inspector=True)
    provider.play(Turn("The private answer is 42."))
    await gateway.ask("gemini", messages=_PREFILL)
    capture = await api(gateway, f"{await latest(gateway)}/capture?attempt=1")
    assert "The private answer is 42." in capture.pop("body")
    assert "private" not in json.dumps(capture)


@pytest.mark.parametrize("piece", [1, 7, 1000])
@pytest.mark.parametrize("wire", EVERY_WIRE)
async def test_a_key_that_a_stream_splits_is_in_no_raw_body_and_no_capture(
    serve, provider, tmp_path, wire, piece
):
    folder = tmp_path / "captures"
    gateway = await serve(inspector=True, capture={"dir": str(folder), "when": "always"})
    said = f'"{PROVIDER_KEY}", [redacted] and {PROVIDER_KEY}{PROVIDER_KEY}'
    provider.play(Turn(said, calls=[("a", "now", {"key": said})], piece=piece))
    await gateway.ask(wire, stream=True, tools=CHAT_TOOLS)
    path, hidden = await latest(gateway), said.replace(PROVIDER_KEY, "[redacted]")
    await eventually(lambda: list(folder.glob("*.json")))
    files = [(await fetch(gateway, f"/api/{path}/capture?attempt=1")).data.encode()]
    captures = [read_capture(file) for file in (*files, next(folder.glob("*.json")).read_bytes())]
    bodies = [(wire, capture.data) for capture in captures]
    for attempt, read_as in enumerate(("openai-chat", wire)):
        raw = await fetch(gateway, f"/api/{path}/reply-body?attempt={attempt}")
        bodies.append((read_as, raw.data.encode()))
    for read_as, body in bodies:
        text, call = (part["text"] for part in transcribe(read_as, 200, body)["parts"])
        assert (text, json.loads(call)) == (hidden, {"key": hidden})
    assert all(replay(capture).outcome == capture.outcome for capture in captures)


async def raw_bodies_and_capture(gateway):
    path = f"/api/{await latest(gateway)}"
    raw = [(await fetch(gateway, f"{path}/reply-body?attempt={n}")).data.encode() for n in (0, 1)]
    capture = read_capture((await fetch(gateway, f"{path}/capture?attempt=1")).data.encode())
    assert replay(capture).outcome == capture.outcome
    return [*raw, capture.data]


@pytest.mark.parametrize("index_comes_first", [True, False])
async def test_nor_is_one_between_the_pieces_of_another_call(serve, provider, index_comes_first):
    def piece(index, arguments, **named):
        call = {"index": index, "function": {**named, "arguments": arguments}}
        call |= {"id": f"call_{index}"} if named else {}
        return chunk(tool_calls=[call if index_comes_first else dict(reversed(call.items()))])

    gateway = await serve(inspector=True)
    steps = [piece(index, '{"key": "', name="now") for index in (0, 1)]
    steps += [step for letter in PROVIDER_KEY for step in (piece(0, letter), piece(1, "x"))]
    provider.play(Raw([*steps, piece(0, '"}'), piece(1, '"}'), chunk("tool_calls"), DONE]))
    await gateway.ask(stream=True, tools=CHAT_TOOLS)
    for body in await raw_bodies_and_capture(gateway):
        calls = [json.loads(part["text"]) for part in transcribe("openai-chat", 200, body)["parts"]]
        assert calls == [{"key": "[redacted]"}, {"key": "x" * len(PROVIDER_KEY)}]


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("said", [PROVIDER_KEY, "no key"])
async def test_nor_is_one_in_logprobs(serve, provider, stream, said):
    def choice(text, place):
        tokens = [{"token": letter, "logprob": -1, "bytes": [ord(letter)]} for letter in text]
        tokens = [{**token, "top_logprobs": [token]} for token in tokens]
        return {"index": 0, place: {"content": text}, "logprobs": {"content": tokens}}

    gateway = await serve(inspector=True)
    events = [json.dumps({"choices": [choice(letter, "delta")]}) for letter in said]
    streamed = [*(f"data: {event}\n\n".encode() for event in events), chunk("stop"), DONE]
    whole = {"choices": [{**choice(said, "message"), "finish_reason": "stop"}]}
    provider.play(Raw(streamed if stream else [whole]))
    assert '"bytes"' in (await gateway.ask(stream=stream, logprobs=True)).data
    for body in await raw_bodies_and_capture(gateway):
        assert (b'"token"' in body) == (b'"bytes"' in body) == (said != PROVIDER_KEY)
        [part] = transcribe("openai-chat", 200, body)["parts"]
        assert part["text"] == said.replace(PROVIDER_KEY, "[redacted]")


async def test_the_capture_of_a_reply_that_its_client_left_says_so(
    serve, provider, tmp_path, capsys
):
    gateway = await serve(inspector=True)
    provider.play(Raw([chunk(content="Hello"), HANG]))
    async with gateway.chat(stream=True) as reply:
        await reply.content.readany()
        reply.close()
    assert [outcome.error for outcome in await replayed_outcomes(gateway)] == ["cancelled"]
    file = await fetch(gateway, f"/api/{await latest(gateway)}/capture?attempt=1")
    (tmp_path / "left.json").write_text(file.data)
    assert await asyncio.to_thread(main, ["replay", str(tmp_path / "left.json")]) == 1
    assert "cancelled: the client left" in capsys.readouterr().out


async def test_the_capture_of_an_interrupted_turn_ends_where_the_turn_did(serve, provider):
    gateway = await serve(inspector=True)
    provider.play(Raw([chunk(content="Hello"), HANG]))
    async with gateway.http.ws_connect(gateway.url + "/v1/responses") as socket:
        await socket.send_json({"type": "response.create", "model": "openai-chat", "input": "Hi."})
        running = (await socket.receive_json())["response"]["id"]
        await socket.send_json({"type": "response.interrupt", "response_id": running})
        assert [outcome.finish for outcome in await replayed_outcomes(gateway)] == ["length"]


async def test_a_reply_that_could_no_longer_be_asked_for_again_replays_alike(serve, provider):
    gateway = await serve(inspector=True, defaults={"retries": 1})
    provider.play(Raw([chunk(content="Hello"), 0.05, chunk("tool_calls"), DONE]))
    await gateway.ask(stream=True)
    assert [outcome.error for outcome in await replayed_outcomes(gateway)] == [None]


@pytest.mark.parametrize("status", [400, 422])
async def test_a_capture_leaves_out_the_prompt_that_an_error_quotes(serve, provider, status):
    gateway = await serve(inspector=True)
    provider.play(lambda r: Raw([{"error": {"message": f"Bad: {r.data.decode()}"}}], status))
    await gateway.ask(messages=[{"role": "user", "content": "My private plan is this."}])
    await replayed_outcomes(gateway)
    file = await fetch(gateway, f"/api/{await latest(gateway)}/capture?attempt=1")
    assert "Bad" in file.data and "private" not in file.data
