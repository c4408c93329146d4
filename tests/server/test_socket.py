"""The Responses API over WebSocket."""

import asyncio
import json
import struct

import aiohttp
import pytest

from gateway.config.load import load
from tests.support.conversations import SCHEMA, openai_client
from tests.support.gateways import eventually, every_wire
from tests.support.provider import HANG, RESET, Raw, failure
from tests.support.replies import WIRES, Turn, frames

ENDS = ("response.completed", "response.incomplete", "response.failed", "error")
TOOLS = [{"type": "function", "name": "weather", "parameters": SCHEMA, "strict": False}]
SIGNATURE = "c2lnbmVkIGJ5IGl0"
CALLING = Turn("Looking.", "Hm.", SIGNATURE, [("own_1", "weather", {"city": "Oslo"})])


def connect(gateway, **options):
    return gateway.http.ws_connect(gateway.url + "/v1/responses", **options)


async def begin(socket, **fields):
    frame = {"type": "response.create", "model": "openai-chat", "store": False, "input": "Hi."}
    await socket.send_json({**frame, **fields})


async def ending(socket):
    """The next event that ends a turn."""
    while (event := await socket.receive_json(timeout=10))["type"] not in ENDS:
        pass
    return event


async def turn(socket, **fields):
    await begin(socket, **fields)
    return await ending(socket)


async def response_id(socket, **fields):
    return (await turn(socket, **fields))["response"]["id"]


def cause_of(event):
    return event["status"], event["error"]["code"]


async def begin_a_frame(socket, declared, sent):
    """Sends only the start of a text frame, with a mask of zeros."""
    socket._writer.transport.write(b"\x81\xff" + struct.pack(">QI", declared, 0) + b" " * sent)


@pytest.mark.parametrize("wire", WIRES)
async def test_the_sdk_completes_a_tool_loop(gateway, provider, wire):
    provider.play(CALLING, Turn("Sunny."))
    settings = {"model": wire, "tools": TOOLS, "store": False}
    async with openai_client(gateway.url) as client, client.responses.connect() as connection:

        async def ask(**fields):
            await connection.response.create(**settings, **fields)
            while (event := await connection.recv()).type not in ENDS:
                pass
            return event.response

        first = await ask(input="What is the weather?")
        call = first.output[-1]
        assert (call.name, json.loads(call.arguments)) == ("weather", {"city": "Oslo"})
        result = {"type": "function_call_output", "call_id": call.call_id, "output": "11 degrees"}
        assert (await ask(input=[result], previous_response_id=first.id)).output_text == "Sunny."
    sent = provider.last.data.decode()
    assert all(word in sent for word in ("What is the weather?", "Oslo", "11 degrees"))
    assert "previous_response_id" not in sent and (SIGNATURE in sent or wire == "openai-chat")
    await eventually(lambda: len(gateway.log_lines()) == 2)
    assert {(line["outcome"], line["websocket"]) for line in gateway.log_lines()} == {("ok", True)}


async def test_a_warm_up_reaches_no_provider_and_its_input_is_kept(gateway, provider):
    async with connect(gateway) as socket:
        warm = await response_id(socket, generate=False, input="The base prompt.")
        assert not provider.requests
        await turn(socket, previous_response_id=warm)
    assert b"The base prompt." in provider.last.data


@pytest.mark.parametrize("wire", ["openai-chat", "openai-responses"])
async def test_only_the_latest_response_of_this_socket_can_be_continued(gateway, provider, wire):
    async with connect(gateway) as socket, connect(gateway) as other:
        provider.play(Raw(frames("openai-chat", Turn("One."))), Turn("Two."))
        older, latest = await response_id(socket), await response_id(socket, model=wire)
        for asker, known in ((other, latest), (socket, older)):
            missed = await turn(asker, model=wire, previous_response_id=known)
            assert cause_of(missed) == (400, "previous_response_not_found")
        assert (await turn(socket, previous_response_id=latest))["type"] == "response.completed"


async def test_a_stored_turn_can_be_continued_over_http_with_all_that_led_to_it(gateway, provider):
    async with connect(gateway) as socket:
        first = await response_id(socket, input="alpha")
        second = await response_id(socket, input="bravo", previous_response_id=first, store=True)
    body = {"model": "openai-chat", "input": "charlie", "previous_response_id": second}
    async with gateway.post("/v1/responses", body) as reply:
        assert reply.status == 200
    assert all(word in provider.last.data for word in (b"alpha", b"bravo", b"charlie"))


async def test_a_failed_continuation_evicts_its_parent_unless_that_is_another_lanes(gateway):
    stray = [{"type": "function_call_output", "call_id": "call_none", "output": "?"}]
    async with connect(gateway) as socket:
        parent = await response_id(socket, stream_id="a")
        for lane in ("b", "a"):
            failed = await turn(socket, stream_id=lane, previous_response_id=parent, input=stray)
            assert "call_none" in failed["error"]["message"] and failed["stream_id"] == lane
        missed = await turn(socket, stream_id="a", previous_response_id=parent)
        assert cause_of(missed) == (400, "previous_response_not_found")


async def test_lanes_run_together_and_each_runs_in_order(gateway, provider):
    go_on = asyncio.Event()
    slow = Raw(frames("openai-chat", Turn("Slow.")), before=go_on)
    provider.play(lambda request: slow if b"first" in request.data else Turn("Quick."))
    async with connect(gateway) as socket:
        for lane, text in (("a", "first"), ("a", "second"), ("b", "third")):
            await begin(socket, stream_id=lane, input=text, metadata={"text": text})
        events = [await ending(socket)]
        go_on.set()
        events += [await ending(socket), await ending(socket)]
    ended = [(event["stream_id"], event["response"]["metadata"]["text"]) for event in events]
    assert ended == [("b", "third"), ("a", "first"), ("a", "second")]


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        ("not json", "invalid_json"),
        ("[]", "invalid_json"),
        ('{"type": "other"}', "invalid_event_type"),
        ('{"type": "response.create", "stream_id": "a b"}', "invalid_stream_id"),
        ('{"type": "response.create", "input": "Hi."}', "invalid_request_error"),
        ('{"type": "response.create", "background": true}', "invalid_request_error"),
    ],
)
async def test_a_bad_frame_gets_an_error_with_a_status_and_the_socket_goes_on(gateway, frame, code):
    async with connect(gateway) as socket:
        await socket.send_str(frame)
        assert cause_of(await ending(socket)) == (400, code)
        assert (await turn(socket))["type"] == "response.completed"


async def test_steering_is_refused_with_its_input(gateway):
    async with connect(gateway) as socket:
        await socket.send_json({"type": "response.steer", "input": "Shorter."})
        event = await socket.receive_json()
    assert (event["type"], event["steer"]["input"]) == ("response.steer.failed", "Shorter.")


async def test_a_turn_is_retried_and_a_failure_in_mid_stream_ends_it_once(serve, provider):
    gateway = await serve(defaults={"retries": 1})
    cut = Raw([*frames("openai-chat", Turn("Hello, world."))[:3], 0.05, RESET])
    provider.play(failure(503), cut, Turn("Ok."))
    async with connect(gateway) as socket:
        assert (await turn(socket))["type"] == "response.failed"
        assert (await turn(socket))["type"] == "response.completed"


async def test_each_turn_counts_against_quotas_and_needs_a_key_that_is_still_good(serve, provider):
    auth = {"keys": {"ana": {"key": "key-of-ana", "quota": {"requests": "1/month"}}}}
    gateway = await serve(auth=auth)
    with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
        await connect(gateway)
    async with connect(gateway, headers={"authorization": "Bearer key-of-ana"}) as socket:
        await turn(socket)
        limited = await turn(socket)
        assert limited["status"] == 429 and int(limited["error"]["headers"]["retry-after"]) >= 1
        gateway.write_config(every_wire(provider.url, auth={"keys": {"ana": "new-key"}}))
        gateway.runtime.configure(load(str(gateway.config_file), environ={}))
        assert cause_of(await turn(socket)) == (401, "invalid_api_key")


async def test_a_web_page_and_one_socket_too_many_are_refused(serve):
    gateway = await serve(limits={"concurrent_requests": 1})
    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        await connect(gateway, origin="https://elsewhere.example")
    async with connect(gateway):
        with pytest.raises(aiohttp.WSServerHandshakeError, match="429"):
            await connect(gateway)


async def test_a_client_that_leaves_closes_the_upstream_and_nothing_is_kept(gateway, provider):
    provider.play(Turn("Ok."), Raw([], before=HANG))
    async with connect(gateway) as socket:
        await turn(socket)
        await begin(socket)
        await eventually(lambda: len(provider.requests) == 2)
    await provider.last.closed.wait()
    runtime = gateway.runtime
    await eventually(lambda: not runtime.open_sockets and not runtime.open_requests)
    assert runtime.memory.total == 0 and gateway.log_lines()[-1]["outcome"] == "cancelled"


async def test_an_idle_socket_is_pinged(serve):
    gateway = await serve(defaults={"keepalive": "10ms"})
    async with connect(gateway, autoping=False) as socket:
        assert (await socket.receive(timeout=5)).type is aiohttp.WSMsgType.PING
        await socket.ping(b"hello")
        while (message := await socket.receive(timeout=5)).type is aiohttp.WSMsgType.PING:
            pass
        assert (message.type, message.data) == (aiohttp.WSMsgType.PONG, b"hello")


async def test_draining_closes_a_socket_after_its_turn(gateway, provider):
    go_on = asyncio.Event()
    provider.play(Raw(frames("openai-chat", Turn("Ok.")), before=go_on))
    async with connect(gateway) as idle, connect(gateway) as busy:
        await begin(busy)
        await eventually(lambda: provider.requests)
        draining = asyncio.create_task(gateway.listeners.drain(asyncio.Event()))
        assert (await idle.receive(timeout=5)).data == aiohttp.WSCloseCode.SERVICE_RESTART
        go_on.set()
        assert (await ending(busy))["type"] == "response.completed"
        assert (await busy.receive(timeout=5)).data == aiohttp.WSCloseCode.SERVICE_RESTART
    await draining


@pytest.mark.parametrize("size", [2000, 3_000_000])
async def test_a_frame_past_request_bytes_is_refused(serve, size):
    gateway = await serve(limits={"request_bytes": "1KB"})
    async with connect(gateway) as socket:
        assert cause_of(await turn(socket, input="x" * size)) == (413, "request_too_large")


async def test_half_a_frame_is_charged_to_the_budget_and_has_a_time_limit(serve):
    gateway = await serve(limits={"header_timeout": "500ms"}, defaults={"keepalive": "50ms"})
    async with connect(gateway, autoping=False) as socket:
        await begin_a_frame(socket, declared=2_000_000, sent=1_000_000)
        await eventually(lambda: gateway.runtime.memory.total >= 1_000_000)
        while (message := await socket.receive(timeout=5)).type is aiohttp.WSMsgType.PING:
            pass
        assert message.json()["status"] == 408
    await eventually(lambda: gateway.runtime.memory.total == 0)


async def test_large_frames_take_turns_at_a_small_budget(serve):
    gateway = await serve(limits={"open_bytes": "1MB"})

    async def talk():
        async with connect(gateway) as socket:
            return (await turn(socket, input="x" * 3_000_000))["type"]

    assert await asyncio.gather(*(talk() for _ in range(4))) == ["response.completed"] * 4


async def test_a_stored_chain_keeps_each_turn_once(serve):
    gateway = await serve(limits={"stored_bytes": "400KB"})
    async with connect(gateway) as socket:
        first = latest = await response_id(socket, store=True)
        for _ in range(30):
            latest = await response_id(
                socket, store=True, input="x" * 4000, previous_response_id=latest
            )
    async with gateway.http.get(f"{gateway.url}/v1/responses/{first}") as reply:
        assert reply.status == 200


async def test_a_result_may_answer_any_item_that_has_a_call_id(gateway):
    items = [{"type": "program", "call_id": "p1"}, {"role": "user", "content": "Hi."}]
    result = [{"type": "program_output", "call_id": "p1"}]
    async with connect(gateway) as socket:
        first = await response_id(socket, input=items)
        assert (await turn(socket, input=result, previous_response_id=first))[
            "type"
        ] == "response.completed"


async def test_a_turn_is_stored_whole_if_the_store_has_lost_the_turns_before_it(gateway, provider):
    async with connect(gateway) as socket:
        first = await response_id(socket, input="alpha", store=True)
        await gateway.http.delete(f"{gateway.url}/v1/responses/{first}")
        second = await response_id(socket, store=True, previous_response_id=first)
    body = {"model": "gemini", "input": "More.", "previous_response_id": second}
    async with gateway.post("/v1/responses", body) as reply:
        assert reply.status == 200 and b"alpha" in provider.last.data


@pytest.mark.parametrize("wire", WIRES)
async def test_an_interrupted_turn_ends_and_can_be_continued(gateway, provider, wire):
    begun = frames(wire, Turn("It was a dark and stormy night."), True)[:5]
    provider.play(Raw([*begun, HANG]), Turn("Short."))
    async with connect(gateway) as socket:
        await begin(socket, model=wire)
        running = (await socket.receive_json())["response"]["id"]
        await socket.send_json({"type": "response.interrupt", "response_id": running})
        events = [await socket.receive_json(timeout=10)]
        while events[-1]["type"] not in ENDS:
            events.append(await socket.receive_json(timeout=10))
        (accepted,) = [event for event in events if event["type"] == "response.interrupt.accepted"]
        assert accepted["response_id"] == events[-1]["response"]["id"] == running
        assert events[-1]["response"]["incomplete_details"] == {"reason": "interrupted"}
        await asyncio.wait_for(provider.last.closed.wait(), 10)
        last = await turn(socket, model=wire, previous_response_id=running, input="Shorter.")
    assert last["type"] == "response.completed" and b"It wa" in provider.last.data
    assert [line["outcome"] for line in gateway.log_lines()] == ["ok", "ok"]


async def test_an_interruption_withholds_a_cut_call_and_is_not_cached(serve, provider):
    gateway = await serve(defaults={"cache": "1m"})
    calling = Turn("Looking.", calls=[("own_1", "weather", {"city": "Oslo"})])
    provider.play(Raw([*frames("openai-chat", calling, True)[:-4], HANG]), Turn("Sunny."))
    async with connect(gateway) as socket:
        await begin(socket, tools=TOOLS)
        running = (await socket.receive_json())["response"]["id"]
        await socket.send_json({"type": "response.interrupt", "response_id": running})
        output = (await ending(socket))["response"]["output"]
        assert [item["type"] for item in output] == ["message"]
        await turn(socket, tools=TOOLS)
    assert len(provider.requests) == 2


async def test_a_turn_can_be_interrupted_before_its_provider_answers(serve, provider):
    gateway = await serve(defaults={"keepalive": "50ms"})
    provider.play(Raw([], before=HANG))
    async with connect(gateway) as socket:
        await begin(socket)
        running = (await socket.receive_json())["response"]["id"]
        await socket.send_json({"type": "response.interrupt", "response_id": running})
        response = (await ending(socket))["response"]
    assert (response["status"], response["output"]) == ("incomplete", [])


async def test_an_interruption_that_comes_too_late_leaves_other_turns_alone(gateway, provider):
    release = asyncio.Event()
    first, *rest = frames("openai-chat", Turn("Hello there."), True)
    provider.play(Turn("One."), Raw([first, rest[0], release, *rest[1:]]))
    async with connect(gateway) as socket:
        ended = await response_id(socket)
        await begin(socket)
        await socket.send_json({"type": "response.interrupt", "response_id": ended})
        while (await socket.receive_json(timeout=10))["type"] != "response.interrupt.accepted":
            pass
        release.set()
        assert (await ending(socket))["type"] == "response.completed"
