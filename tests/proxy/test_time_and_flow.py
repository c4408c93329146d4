import asyncio
import gc
import json
import socket

import pytest

from gateway.core.prompt import Prompt
from gateway.endpoints import stream as reply_stream
from tests.support.clock import fake_clock
from tests.support.conversations import CONVERSATIONS
from tests.support.gateways import eventually
from tests.support.provider import HANG, RESET, Raw, failure
from tests.support.replies import (
    DONE,
    EVERY_DIALECT,
    EVERY_WIRE,
    Turn,
    chunk,
    fragment,
    frames,
    typed,
)

TEXT = chunk(content="Hi")
TOOLS = [{"type": "function", "function": {"name": "now"}}]


@pytest.fixture(autouse=True)
def short_linger(monkeypatch):
    monkeypatch.setattr(reply_stream, "LINGER_SECONDS", 0.1)


@pytest.mark.parametrize("wire", EVERY_WIRE)
async def test_text_is_live(gateway, provider, wire):
    events, seen = frames(wire, Turn("FirstLater")), asyncio.Event()
    at = next(n for n, frame in enumerate(events) if b"First" in frame) + 1
    provider.play(Raw([*events[:at], seen, *events[at:]]))
    async with gateway.chat(wire, stream=True, tools=TOOLS) as reply, asyncio.timeout(10):
        await reply.content.readuntil(b"First")
        seen.set()
        assert b"Later" in await reply.content.read()


@pytest.mark.parametrize(
    ("setting", "reply"),
    [
        ("first_token_timeout", Raw([chunk(role="assistant"), *[b": ping\n\n", 0.02] * 500])),
        ("idle_timeout", Raw([TEXT, *[b": ping\n\n", chunk(), 0.02] * 500])),
    ],
)
@fake_clock
async def test_pings_reset_no_timer(serve, provider, setting, reply):
    gateway = await serve(defaults={setting: "100ms"})
    provider.play(reply)
    got = await gateway.ask()
    assert (got.status, json.loads(got.data)["error"]["code"]) == (504, setting)
    await asyncio.wait_for(provider.last.closed.wait(), 5)


@fake_clock
async def test_real_events_reset_the_idle_timer(serve, provider):
    gateway = await serve(defaults={"idle_timeout": "500ms", "first_token_timeout": "500ms"})
    provider.play(Raw([*[TEXT, 0.02] * 40, chunk("stop"), DONE]))
    assert (await gateway.ask()).status == 200


@fake_clock
async def test_a_flowing_stream_needs_no_keepalive_and_times_out_only_once_it_stops(
    serve, provider
):
    gateway = await serve(defaults={"idle_timeout": "500ms", "keepalive": "200ms"})
    provider.play(Raw([*[TEXT, 0.02] * 40, HANG]))
    flowing, _, stopped = (await gateway.ask(stream=True)).data.rpartition('"Hi"')
    assert flowing.count('"Hi"') == 39 and "keep-alive" not in flowing
    assert "keep-alive" in stopped and "idle_timeout" in stopped


async def test_a_connection_that_never_stands_times_out(serve):
    with socket.create_server(("127.0.0.1", 0)) as silent:  # it never answers the TLS greeting
        providers = {"p": {"base_url": f"https://127.0.0.1:{silent.getsockname()[1]}"}}
        gateway = await serve(providers=providers, models={}, defaults={"connect_timeout": "100ms"})
        reply = await gateway.ask("p/m")
    assert (reply.status, json.loads(reply.data)["error"]["code"]) == (504, "connect_timeout")


@pytest.mark.parametrize("dialect", EVERY_DIALECT)
async def test_the_sdks_take_keepalives_and_a_failover_after_them(serve, provider, dialect):
    gateway = await serve(defaults={"keepalive": "20ms", "retries": 1})
    good = frames("anthropic", Turn("Hi.", calls=[("a", "weather", {"city": "Oslo"})]))
    overloaded = typed("error", error={"type": "overloaded_error", "message": "x"})
    provider.play(Raw([good[0], 0.1, overloaded]), Raw([*good[:6], 0.1, *good[6:]]))
    got = await CONVERSATIONS[dialect]().turn(gateway.url, "anthropic", stream=True)
    assert (got.text, got.calls) == ("Hi.", [("weather", {"city": "Oslo"})])


@pytest.mark.parametrize("steps", [[], [TEXT, fragment(0, "a", "now", "{")]])
@pytest.mark.parametrize(
    ("path", "body", "signs"),
    [
        ("/v1/chat/completions", {"messages": [{"role": "user"}]}, [b": keep-alive"]),
        ("/v1/responses", {"input": "Hi."}, [b"event: response.in_progress"]),
        ("/v1/messages", {"messages": [{"role": "user"}]}, [b": keep-alive", b"event: ping"]),
        (
            "/v1/models/openai-chat:streamGenerateContent?alt=sse",
            {"contents": [{"parts": [{"text": "Hi."}]}]},
            [b"\r\n\r\n"],
        ),
    ],
)
@fake_clock
async def test_keepalives_come_before_the_first_token_and_while_a_call_is_held(
    serve, provider, path, body, signs, steps
):
    gateway = await serve(defaults={"keepalive": "10ms"})
    provider.play(Raw([*steps, HANG]))
    async with gateway.post(path, {"model": "openai-chat", "stream": True, **body}) as reply:
        assert reply.status == 200
        data = b""
        async with asyncio.timeout(10):
            while sum(map(data.count, signs)) < 6:
                assert not reply.content.at_eof(), data
                data += await reply.content.readany()
    assert "stream" not in path or b"\n:" not in b"\n" + data


async def test_with_keepalives_off_a_late_error_has_its_true_status(serve, provider):
    gateway = await serve(defaults={"keepalive": "off"})
    provider.play(Raw(failure(429).steps, 429, before=0.05))
    assert (await gateway.ask(stream=True)).status == 429


@pytest.mark.parametrize("ending", [[DONE, HANG], [HANG], [DONE, RESET], [RESET]])
@fake_clock
async def test_a_finished_reply_is_a_success_whatever_the_socket_does_next(serve, provider, ending):
    gateway = await serve()
    provider.play(Raw([TEXT, chunk("stop"), *ending]))
    reply = await gateway.ask(stream=True)
    assert reply.data.endswith("[DONE]\n\n") and "error" not in reply.data
    await asyncio.wait_for(provider.last.closed.wait(), 5)


@fake_clock
async def test_a_finish_reason_with_a_call_unfinished_is_not_the_end(serve, provider):
    gateway = await serve()
    opening = chunk(
        "tool_calls", tool_calls=[{"index": 0, "function": {"name": "now", "arguments": '{"a"'}}]
    )
    provider.play(Raw([opening, 0.3, fragment(0, arguments=": 1}"), DONE]), Raw([opening, RESET]))
    assert [(await gateway.ask()).status for _ in range(2)] == [200, 502]


async def test_an_error_after_the_finish_reason_is_an_error(gateway, provider):
    provider.play(Raw([TEXT, chunk("stop"), b'data: {"error": "Late."}\n\n', DONE]))
    reply = await gateway.ask(stream=True)
    assert "Late." in reply.data and '"stop"' not in reply.data


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    "reply",
    [
        Raw([], before=HANG),
        Raw([HANG]),
        Raw([fragment(0, "a", "now", "{"), HANG]),
        Raw([TEXT, HANG]),
    ],
    ids=["before the status", "before the first token", "while a call is held", "in the text"],
)
async def test_a_client_that_leaves_closes_the_upstream(gateway, provider, reply, stream):
    provider.play(reply)
    request = asyncio.create_task(gateway.ask(stream=stream))
    await eventually(lambda: provider.requests)
    await asyncio.sleep(0.02)
    request.cancel()
    await asyncio.wait_for(provider.last.closed.wait(), 5)
    await eventually(lambda: not gateway.runtime.open_requests)
    assert await gateway.metric("gateway_requests_total", outcome="cancelled") == 1


async def test_a_slow_client_slows_the_upstream_and_is_not_taken_for_an_idle_one(serve, provider):
    gateway = await serve(defaults={"idle_timeout": "300ms"})
    piece, count = chunk(content="x" * 2**16), 1024
    provider.play(Raw([*[piece] * count, chunk("stop"), DONE]))
    async with gateway.chat(stream=True) as reply:
        written = -1
        while written != provider.last.written:
            written = provider.last.written
            await asyncio.sleep(0.5)
        assert written < len(piece) * count / 2
        assert (await reply.read()).endswith(b"[DONE]\n\n")


async def test_the_prompt_is_let_go_once_content_flows(gateway, provider):
    provider.play(Raw([TEXT, HANG]))
    async with gateway.chat(stream=True, user="marked") as reply:
        await reply.content.readany()
        gc.collect()
        assert not [p for p in gc.get_objects() if type(p) is Prompt and p.user == "marked"]


@fake_clock
async def test_connections_are_used_again(serve, provider):
    gateway, peers = await serve(), []
    provider.play(Raw([TEXT, DONE, 0.02]))
    for _ in range(2):
        await gateway.ask(stream=True)
        await provider.last.closed.wait()
        await asyncio.sleep(0.05)
        peers.append(provider.last.peer)
    assert peers[0] == peers[1]
