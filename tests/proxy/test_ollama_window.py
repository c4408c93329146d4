"""Ollama sees the whole conversation, or the client gets an overflow."""

import asyncio
import json

import pytest

from tests.support.conversations import CONVERSATIONS, SDK_ERRORS
from tests.support.ollama import Ollama, prompt_of, refusal
from tests.support.provider import HANG, Raw
from tests.support.replies import EVERY_DIALECT, Turn, frames

TOOLS = [{"type": "function", "function": {"name": "weather"}}]


@pytest.fixture
async def local(serve):
    """Starts an Ollama with these settings, and a gateway whose model `m` is that server's."""
    servers = []

    async def start(entry=None, retries=0, **settings):
        servers.append(server := await Ollama(**settings).start())
        entry = {"preset": "ollama"} if entry is None else entry
        providers = {"p": {"base_url": f"{server.url}/v1", **entry}}
        route = {"targets": ["p/m"], "retries": retries}
        return server, await serve(providers=providers, models={"m": route})

    yield start
    for server in servers:
        await server.stop()


async def outcome(gateway, tokens, **fields):
    """The answer's text, or the error's code."""
    reply = json.loads((await gateway.ask("m", messages=prompt_of(tokens), **fields)).data)
    return reply["error"]["code"] if "error" in reply else reply["choices"][0]["message"]["content"]


async def listed_window(gateway):
    async with gateway.http.get(f"{gateway.url}/v1/models") as reply:
        return (await reply.json())["data"][0]["context_window"]


async def test_a_short_prompt_is_left_to_the_servers_own_window(local):
    server, gateway = await local(default=32768)
    assert [await outcome(gateway, 100, max_tokens=32000) for _ in range(2)] == ["Hello."] * 2
    assert server.loads == [32768]
    sent = [(r.path, r.body["truncate"], r.body["shift"]) for r in server.requests]
    assert sent == [("/api/chat", False, False)] * 2


async def test_a_conversation_grows_the_window_in_few_steps_and_ends_in_an_overflow(local):
    server, gateway = await local()
    for tokens in range(500, 65000, 1500):
        assert await outcome(gateway, tokens) == "Hello."
        assert await outcome(gateway, 50) == "Hello."  # such as a request for a title
    assert server.loads == [4096, 8192, 16384, 32768, 65536]
    assert await outcome(gateway, 66000) == "context_length_exceeded"
    assert server.loads[-1] == await listed_window(gateway) == 65536


async def test_a_long_first_prompt_goes_straight_to_its_size(local):
    server, gateway = await local(loaded=4096)
    assert await outcome(gateway, 20000) == "Hello."
    assert (server.loads, len(server.requests)) == ([32768], 1)


async def test_a_prompt_that_is_denser_than_its_estimate_is_sent_again(local):
    server, gateway = await local(loaded=4096)
    server.bytes_per_token = 0.1
    assert await outcome(gateway, 1500) == "Hello."
    assert server.loads == [8192, 16384, 32768, 65536]
    assert await gateway.metric("gateway_target_up") == 1


@pytest.mark.parametrize("dialect", EVERY_DIALECT)
@pytest.mark.parametrize("stream", [True, False])
async def test_each_sdk_gets_the_answer_or_raises_the_overflow(local, dialect, stream):
    server, gateway = await local(trained=8192)
    server.bytes_per_token = 0.01
    assert (await CONVERSATIONS[dialect]().turn(gateway.url, "m", stream)).text == "Hello."
    assert server.loads == [4096, 8192]
    server.bytes_per_token = 0.001
    with pytest.raises(SDK_ERRORS, match="context length of 8192 tokens"):
        await CONVERSATIONS[dialect]().turn(gateway.url, "m", stream)


@pytest.mark.parametrize(
    ("settings", "entry", "limit"),
    [
        ({"trained": 20000}, {}, 20000),
        ({}, {"quirks": {"context_window": 12000}}, 12000),
        ({}, {"quirks": {"context_window": 100000}}, 100000),
        ({"trained": 8192}, {"quirks": {"context_window": 100000}}, 8192),
        ({"default": 131072}, {}, 131072),
        ({"loaded": 100000}, {}, 100000),
        ({"default": 90000, "parameters": "stop x\nnum_ctx    90000"}, {}, 90000),
        ({}, {"extra_body": {"options": {"num_ctx": 9000}}}, 9000),
    ],
)
async def test_the_limit(local, settings, entry, limit):
    server, gateway = await local({"preset": "ollama", **entry}, **settings)
    assert await outcome(gateway, limit - 100) == "Hello."
    assert await outcome(gateway, limit + 100) == "context_length_exceeded"
    assert server.loaded == await listed_window(gateway) == limit
    assert server.loads == sorted(server.loads)


async def test_a_window_that_someone_else_has_loaded_is_kept(local):
    server, gateway = await local({"preset": "ollama", "quirks": {"context_window": 8192}})
    for loaded in (20000, 50000):
        server.loaded = loaded
        assert await outcome(gateway, 100) == await outcome(gateway, 6000) == "Hello."
    assert server.loads == []


async def test_a_short_request_does_not_undo_a_reload_that_is_under_way(local):
    server, gateway = await local(loaded=4096)
    answer = Raw(frames("ollama", Turn("Hello."), stream=False), before=asyncio.Event())
    server.play(answer, Turn("Hello."))
    long = asyncio.create_task(outcome(gateway, 9000))
    while not server.requests:
        await asyncio.sleep(0.01)
    server.loaded = 4096  # what the server says until the answers before the reload are written
    assert await outcome(gateway, 50) == "Hello."
    answer.before.set()
    assert await long == "Hello."
    assert [request.body["options"]["num_ctx"] for request in server.requests] == [16384] * 2


async def test_requests_that_overlap_share_the_question_of_what_is_loaded(local):
    server, gateway = await local(loaded=20000)
    answer = Raw(frames("ollama", Turn("Hello."), stream=False), before=asyncio.Event())
    server.play(answer)
    outcomes = asyncio.gather(*(outcome(gateway, 50) for _ in range(20)))
    while len(server.requests) < 20:
        await asyncio.sleep(0.01)
    answer.before.set()
    assert await outcomes == ["Hello."] * 20 and server.loads == []
    assert server.questions.count("/api/ps") < 5  # one a second


async def test_a_model_that_fails_to_load_gives_an_overflow_and_then_works_again(local):
    server, gateway = await local(loaded=4096, memory=20000)
    assert await outcome(gateway, 15000) == "Hello."  # it fits the step below the one that failed
    assert await outcome(gateway, 17000) == "context_length_exceeded"
    assert await outcome(gateway, 100) == "Hello."
    assert server.loads == [16384] and await listed_window(gateway) == 16384


async def test_the_overflow_names_the_failed_load(local):
    server, gateway = await local(loaded=4096, memory=4096)
    server.bytes_per_token = 0.1
    reply = await gateway.ask("m", messages=prompt_of(200))
    assert reply.status == 400 and "4096 tokens. With 8192 it failed to load: model" in reply.data


async def test_a_model_that_loads_at_no_size_is_no_overflow(local):
    server, gateway = await local(memory=0)
    reply = await gateway.ask("m", messages=prompt_of(9000))
    assert reply.status == 500 and "more system memory" in reply.data
    server.memory = 10**9
    assert await outcome(gateway, 9000) == "Hello."


async def test_an_overflow_goes_on_to_a_larger_target(serve, provider):
    server = await Ollama(trained=4096).start()
    providers = {"ollama": {"base_url": server.url}, "big": {"base_url": provider.url}}
    gateway = await serve(providers=providers, models={"m": ["ollama/m", "big/m"]})
    assert await outcome(gateway, 5000) == "Hello." and len(provider.requests) == 1
    await server.stop()


async def test_an_answer_that_fills_the_window_unseen_is_asked_for_again(local):
    server, gateway = await local(answer=6000)
    assert await outcome(gateway, 100) == "Hello."
    assert server.loads == [4096, 8192]


async def test_one_that_has_been_streamed_ends_as_cut_and_the_next_has_room(local):
    server, gateway = await local(answer=6000)
    first, second = [(await gateway.ask("m", stream=True)).data for _ in range(2)]
    assert '"finish_reason":"length"' in first and first.count("Cut") == 1
    assert '"finish_reason":"stop"' in second and server.loads == [4096, 8192]


async def test_one_that_fills_the_largest_window_ends_as_cut(local):
    _, gateway = await local(trained=4096, answer=6000)
    assert '"finish_reason":"length"' in (await gateway.ask("m")).data


async def test_growth_leaves_room_for_other_remedies(local):
    server, gateway = await local(loaded=4096)
    server.bytes_per_token = 0.1
    server.play(refusal(400, '"m" does not support thinking'), Turn("Hello."))
    assert await outcome(gateway, 1500, reasoning_effort="high") == "Hello."
    assert [request.body.get("think") for request in server.requests[-2:]] == ["high", None]


@pytest.mark.parametrize(("wish", "loads"), [(2048, []), (32768, [32768]), (10**6, [65536])])
async def test_a_clients_own_size_is_a_least_size_within_the_limit(local, wish, loads):
    server, gateway = await local(loaded=8192)
    body = {"model": "m", "messages": prompt_of(9), "options": {"num_ctx": wish}, "truncate": True}
    async with gateway.post("/api/chat", body) as reply:
        assert reply.status == 200
    assert server.loads == loads and server.last.body["truncate"] is False


async def test_a_cloud_model_is_given_no_window(local):
    server, gateway = await local(default=10**6, remote_host="https://example.com")
    assert await outcome(gateway, 80000) == "Hello."
    assert "options" not in server.last.body and await listed_window(gateway) == 131072


async def test_a_provider_with_no_preset_turns_out_to_be_ollama(local):
    server, gateway = await local({})
    assert await asyncio.gather(*(outcome(gateway, 5000) for _ in range(3))) == ["Hello."] * 3
    assert {request.path for request in server.requests} <= {"/api/generate", "/api/chat"}
    assert server.loads == [4096, 8192] and await listed_window(gateway) == 65536


LONG = {
    "/v1/chat/completions": {"messages": prompt_of(9000)},
    "/v1/completions": {"prompt": "a" * 27000},
    "/v1/embeddings": {"input": "a" * 27000},
    "/api/embed": {"input": "a" * 27000},
}


@pytest.mark.parametrize("path", LONG)
@pytest.mark.parametrize("status", [429, 504])
async def test_a_server_that_is_recognised_late_does_not_cut(local, path, status):
    server, gateway = await local({}, retries=1, trained=8192)
    server.failing["/api/ps"] = [status]
    server.play(Raw([{"choices": [{"text": "Cut"}], "data": [{"embedding": [0.5]}]}]))
    async with gateway.post(path, {"model": "m", **LONG[path]}) as reply:
        assert reply.status == 400 and "context length" in await reply.text()


async def test_one_that_is_too_slow_to_say_is_asked_again_once_it_answers(local):
    server, gateway = await local({}, retries=1)
    server.failing["/api/ps"] = [HANG]
    server.play(Turn("Cut."), Turn("Whole."))
    assert await outcome(gateway, 9) == "Whole."
    assert [r.path for r in server.requests] == ["/api/ps", "/v1/chat/completions", "/api/chat"]


@pytest.mark.parametrize(
    ("status", "fingerprint", "expected"),
    [
        *((status, "fp_ollama", "wire_unsettled") for status in (429, 504)),
        *((status, "fp_ollama", "Hi.") for status in (403, 410)),
        (504, "fp_1", "Hi."),
    ],
)
async def test_one_that_never_says_is_known_by_its_reply(local, status, fingerprint, expected):
    server, gateway = await local({})
    server.failing["/api/ps"] = [status] * 99
    choice = {"message": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}
    server.play(Raw([{"system_fingerprint": fingerprint, "choices": [choice]}]))
    assert [await outcome(gateway, 9) for _ in range(2)] == [expected] * 2
    if expected == "Hi.":
        assert len(server.failing["/api/ps"]) == 97  # the second request asked nothing


async def test_only_one_request_waits_for_a_question_that_times_out(local):
    server, gateway = await local({})
    server.failing["/api/ps"] = [HANG]
    server.play(refusal(400, "No."), refusal(400, "No."), Turn("Cut."), Turn("Whole."))
    assert [(await gateway.ask("m")).status for _ in range(2)] == [400, 400]
    assert not server.questions
    assert [await outcome(gateway, 9) for _ in range(2)] == ["wire_unsettled", "Whole."]


async def test_a_cached_reply_does_not_show_that_the_server_is_answering(serve, tmp_path):
    server = await Ollama(trained=8192).start()
    config = {
        "providers": {"p": {"base_url": f"{server.url}/v1"}},
        "models": {"m": {"targets": ["p/m"], "cache": "1h"}},
        "store": f"sqlite:{tmp_path / 'store.db'}",
    }
    try:
        server.failing["/api/ps"] = [502] * 2
        assert await outcome(await serve(**config), 9) == "Hello."
        server.failing["/api/ps"] = [502] * 2
        restarted = await serve(**config)
        assert (await restarted.ask("m", messages=prompt_of(9))).headers["x-gateway-cache"] == "hit"
        server.failing.clear()
        server.play(Raw([{"data": [{"embedding": [0.5]}]}]))
        async with restarted.post("/v1/embeddings", {"model": "m", "input": "a" * 27000}) as reply:
            assert reply.status == 400 and "context length" in await reply.text()
    finally:
        await server.stop()


async def test_its_list_of_models_shows_that_too(local):
    _, gateway = await local({}, trained=9000)
    assert await listed_window(gateway) == 9000


async def test_another_server_that_answers_like_ollama_keeps_its_wire(local):
    server, gateway = await local({})
    server.front_page = "<html>Another program</html>"
    assert await outcome(gateway, 9) == await outcome(gateway, 9) == "Hello."
    assert (server.last.path, server.questions) == ("/v1/chat/completions", ["/api/ps"])


@pytest.mark.parametrize("entry", [{"preset": "ollama"}, {}])
async def test_a_named_wire_keeps_the_compatible_route(local, entry):
    server, gateway = await local({**entry, "wire": "openai-chat"})
    assert await outcome(gateway, 9) == "Hello."
    assert (server.last.path, server.questions) == ("/v1/chat/completions", [])


@pytest.mark.parametrize("wire", ["ollama", "openai-chat"])
async def test_the_server_is_asked_once_what_its_model_can_do(local, wire):
    server, gateway = await local({"preset": "ollama", "wire": wire}, capabilities=["completion"])
    server.play(Turn('<tool_call>{"name": "weather", "arguments": {}}</tool_call>'))
    for _ in range(2):
        assert "tool_calls" in (await gateway.ask("m", tools=TOOLS)).data
    assert server.questions.count("/api/show") == 1 and "tools" not in server.last.body


async def test_a_text_to_embed_is_never_cut(local):
    server, gateway = await local(trained=8192)

    async def embed(*sizes):
        body = {"model": "m", "input": ["a" * size for size in sizes]}
        async with gateway.post("/v1/embeddings", body) as reply:
            return await reply.json()

    vectors = [item["embedding"] for item in (await embed(3, 18000))["data"]]
    assert vectors == [[3, 0.5], [18000, 0.5]] and server.loaded == 8192
    assert (await embed(30000))["error"]["code"] == "context_length_exceeded"


async def test_openais_other_routes_still_reach_the_server(local):
    server, gateway = await local()
    server.play(Raw([{"choices": [{"text": "b"}]}]))
    async with gateway.post("/v1/completions", {"model": "m", "prompt": "a"}) as reply:
        assert (reply.status, server.last.path) == (200, "/v1/completions")


@pytest.mark.parametrize("entry", [None, {}], ids=["named", "recognised"])
async def test_a_text_completion_that_the_server_would_cut_is_an_overflow(local, entry):
    server, gateway = await local(entry)
    server.play(Raw([{"choices": [{"text": "b"}]}]))
    async with gateway.post("/v1/completions", {"model": "m", "prompt": "a" * 15000}) as reply:
        assert (await reply.json())["error"]["code"] == "context_length_exceeded"
    assert [request.path for request in server.requests] == ["/api/generate"]
    async with gateway.post("/v1/completions", {"model": "m", "prompt": "a" * 9000}) as reply:
        assert (reply.status, server.last.path) == (200, "/v1/completions")


@pytest.mark.parametrize(
    ("version", "is_sent"),
    [("0.12.5", False), ("0.9.6-rc1", False), ("0.12.6", True), ("0.0.0", True)],
)
async def test_a_server_that_always_cuts_gets_no_prompt_that_may_not_fit(local, version, is_sent):
    server, gateway = await local(trained=8192)
    server.version = version
    assert await outcome(gateway, 5000) == "Hello."
    assert await outcome(gateway, 9000) == "context_length_exceeded"
    assert (server.last.body["messages"] == prompt_of(9000)) == is_sent


@pytest.mark.parametrize("status", [200, 404, 429, 500])
async def test_a_text_completion_whose_trial_fails_is_not_sent(local, status):
    server, gateway = await local()
    server.failing["/api/generate"] = [status] * 9
    async with gateway.post("/v1/completions", {"model": "m", "prompt": "a" * 15000}) as reply:
        assert reply.status >= 400 and not server.requests


async def test_nor_is_one_that_may_not_fit_a_server_that_always_cuts(local):
    server, gateway = await local()
    server.version, server.bytes_per_token = "0.12.5", 99
    for size, status in ((15000, 400), (3000, 200)):
        async with gateway.post("/v1/completions", {"model": "m", "prompt": "a" * size}) as reply:
            assert reply.status == status


async def test_a_prompt_that_may_not_fit_waits_for_the_servers_version(local):
    server, gateway = await local(retries=1, trained=8192)
    server.version, server.failing["/api/version"] = "0.12.5", [503]
    assert await outcome(gateway, 9000) == "context_length_exceeded"
    assert prompt_of(9000) not in [request.body.get("messages") for request in server.requests]


async def test_a_clients_request_to_load_or_unload_reaches_the_server(local):
    server, gateway = await local(loaded=16384)
    async with gateway.post("/api/generate", {"model": "m", "keep_alive": "1h"}) as reply:
        assert (await reply.json())["done_reason"] == "load"
    assert server.last.body["keep_alive"] == "1h" and server.loads == []
