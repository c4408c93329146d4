"""Outages, overload, and clients or providers that stop halfway."""

import asyncio
import gc
import gzip
import io
import json
import socket

import aiohttp
import pytest
from yarl import URL

from gateway.core.prompt import Prompt
from gateway.upstream.transport import UpstreamRequest
from tests.support.clock import fake_clock
from tests.support.gateways import PROVIDER_KEY, QUESTION, eventually, free_port
from tests.support.provider import HANG, RESET, Raw, failure
from tests.support.replies import CHAT_USAGE, Turn, chunk, completion, event

MB = 2**20
BODY = json.dumps({"model": "openai-chat", "messages": QUESTION}).encode()


async def connect(gateway, data=b""):
    reader, writer = await asyncio.open_connection(*gateway.url[7:].split(":"))
    writer.write(data)
    return reader, writer


def head(length, version="1.1", more=""):
    lines = f"POST /v1/chat/completions HTTP/{version}\r\nhost: localhost\r\n{more}"
    return f"{lines}content-length: {length}\r\n\r\n".encode()


async def test_a_failed_request_is_freed_without_the_collector(serve):
    providers = {"down": {"base_url": f"http://127.0.0.1:{free_port()}"}}
    gateway = await serve(providers=providers, models={}, defaults={"retries": 1})
    gc.collect()
    gc.disable()
    try:
        assert (await gateway.ask("down/m", user="marked")).status == 502
        left = [found for found in gc.get_objects() if type(found) in (Prompt, UpstreamRequest)]
    finally:
        gc.enable()
    assert left == []


async def test_large_requests_take_turns_within_the_budget(serve, provider):
    gateway, go_on = await serve(limits={"open_bytes": "8MB"}), asyncio.Event()
    provider.play(Raw([completion({"content": "Hi."})], before=go_on))
    body = json.dumps(
        {"model": "openai-chat", "messages": [{"role": "user", "content": "a" * 5 * MB}]}
    )

    async def ask():
        async with gateway.post("/v1/chat/completions", data=io.BytesIO(body.encode())) as reply:
            return reply.status

    requests = asyncio.gather(ask(), ask(), ask())
    await eventually(lambda: provider.requests)
    await asyncio.sleep(0.2)
    assert len(provider.requests) == 1
    go_on.set()
    assert await requests == [200] * 3
    assert await gateway.metric("gateway_open_bytes") == 0


async def test_a_small_body_is_charged_for_its_values_and_waits_if_they_do_not_fit(serve, provider):
    gateway, go_on = await serve(limits={"open_bytes": "1MB"}), asyncio.Event()
    provider.play(Raw([completion({"content": "Hi."})], before=go_on))
    values = [[]] * 10_000  # 40 KB as text
    requests = asyncio.gather(*(gateway.ask(many=values) for _ in range(3)))
    await eventually(lambda: provider.requests)
    await asyncio.sleep(0.2)
    assert len(provider.requests) == 1
    go_on.set()
    assert [reply.status for reply in await requests] == [200] * 3
    assert provider.last.body["many"] == values
    assert await gateway.metric("gateway_open_bytes") == 0


async def test_a_body_of_millions_of_values_is_refused_before_it_is_parsed(gateway):
    data = gzip.compress(BODY[:-1] + b', "x": [' + b"{}," * 2_000_000 + b"{}]}")
    async with gateway.post(
        "/chat/completions", data=data, headers={"content-encoding": "gzip"}
    ) as reply:
        assert reply.status == 413


@pytest.mark.parametrize("sent", [b"", b"POST /v1/cha", head(len(BODY)) + BODY, head(99) + b"{"])
@fake_clock
async def test_a_client_that_stops_halfway_is_closed(serve, sent):
    gateway = await serve(limits={"header_timeout": "100ms"})
    reader, writer = await connect(gateway, sent)
    if sent.endswith(BODY):  # and then half of a second request
        await reader.readuntil(b"Hello.")
        writer.write(b"POST /v1/cha")
    assert sent.endswith(b"{") == (b" 408 " in await asyncio.wait_for(reader.read(), 15))
    writer.close()


async def test_a_client_that_never_reads_keeps_its_place_until_the_write_timeout(serve, provider):
    gateway = await serve(limits={"write_timeout": "500ms", "concurrent_requests": 1})
    provider.play(Raw([completion({"content": "a" * 16 * MB})]))
    reader, writer = await connect(gateway, head(len(BODY)) + BODY)
    await reader.readline()
    assert (await gateway.ask()).status == 429
    await eventually(lambda: not gateway.runtime.open_requests)
    writer.close()


async def test_an_http_10_stream_ends_by_closing(gateway):
    body = BODY[:-1] + b', "stream": true}'
    reader, writer = await connect(
        gateway, head(len(body), "1.0", "connection: keep-alive\r\n") + body
    )
    assert (await asyncio.wait_for(reader.read(), 10)).endswith(b"[DONE]\n\n")
    writer.close()


async def test_the_socket_to_a_provider_that_never_reads_is_closed(serve):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        providers = {"p": {"base_url": f"http://127.0.0.1:{deaf.getsockname()[1]}"}}
        gateway = await serve(
            providers=providers, models={}, defaults={"first_token_timeout": "300ms"}
        )
        body = json.dumps(
            {"model": "p/m", "messages": [{"role": "user", "content": "a" * 16 * MB}]}
        )
        async with gateway.post("/v1/chat/completions", data=io.BytesIO(body.encode())) as reply:
            assert reply.status == 504
        await asyncio.sleep(0.05)
        transports = [t for t in gc.get_objects() if isinstance(t, asyncio.Transport)]
        assert not [t for t in transports if hasattr(t, "_buffer") and t.get_write_buffer_size()]


async def test_a_stale_pooled_connection_costs_no_attempt(gateway, provider):
    provider.play(Turn("One."), Raw([], before=RESET), Turn("Two."))
    await gateway.ask()
    reply = await gateway.ask()
    assert (reply.status, reply.headers["x-gateway-attempts"]) == (200, "1")


async def test_a_compressed_reply_that_is_cut_is_no_success(gateway, provider):
    provider.play(
        Raw([gzip.compress(b'{"data": [1, 2, 3]}')[:-6]], headers={"content-encoding": "gzip"})
    )
    async with gateway.post("/v1/moderations", {"model": "openai-chat", "input": "a"}) as reply:
        with pytest.raises(aiohttp.ClientPayloadError):
            await reply.read()
    async with gateway.post("/v1/embeddings", {"model": "openai-chat", "input": "a"}) as reply:
        assert reply.status == 502  # these are read up to their first vector before they leave


async def test_a_stream_that_its_client_leaves_counts_estimated_tokens(gateway, provider):
    provider.play(Raw([chunk(content="word" * 100), HANG]))
    async with gateway.chat(stream=True) as reply:
        await reply.content.readuntil(b"word")
        reply.close()
    await eventually(gateway.log_lines)
    (line,) = gateway.log_lines()
    assert (line["tokens"], line["tokens_estimated"]) == ({"input": 5, "output": 100}, True)


@pytest.mark.parametrize(
    "path", ["/v1/embeddings/", "/v1//chat/completions", "/v1/v1/Chat/%63ompletions;a"]
)
async def test_no_spelling_of_a_path_skips_the_routes(serve, provider, path):
    gateway = await serve(passthrough_provider="openai-chat")
    url = URL(gateway.url + path, encoded=True)
    async with gateway.http.post(url, json={"model": "unrouted"}) as reply:
        assert reply.status == 404
    assert provider.requests == []


@pytest.mark.parametrize("path", ["/v1/completions", "/v1/messages/count_tokens"])
@pytest.mark.parametrize(
    "steps",
    [
        [event({"error": {"message": PROVIDER_KEY}})],
        [{"object": "error", "message": PROVIDER_KEY}],
        [b'{"a": "' + PROVIDER_KEY[:7].encode(), 0.02, PROVIDER_KEY[7:].encode() + b'"}'],
    ],
)
async def test_a_providers_key_never_comes_back_in_a_200(gateway, provider, path, steps):
    provider.play(Raw(steps))
    model = "anthropic" if "messages" in path else "openai-chat"
    async with gateway.post(path, {"model": model, "messages": QUESTION}) as reply:
        assert PROVIDER_KEY not in await reply.text()


@pytest.mark.parametrize(("padding", "status"), [(2**19, 200), (2**20, 502)])
async def test_a_token_count_is_read_only_up_to_a_megabyte(serve, provider, padding, status):
    gateway = await serve(defaults={"retries": 0})
    provider.play(Raw([{"input_tokens": 7, "padding": "x" * padding}]))
    body = {"model": "anthropic", "messages": QUESTION}
    async with gateway.post("/v1/messages/count_tokens", body) as reply:
        assert reply.status == status


async def test_a_404_from_a_wrong_base_url_names_the_provider_and_the_path(gateway, provider):
    provider.play(Raw([b"404 page not found"], 404))
    assert "'openai-chat' answered 404 to POST /v1/chat/completions" in (await gateway.ask()).data


async def test_the_log_line_has_the_tools_the_path_and_all_attempts_tokens(serve, provider):
    gateway = await serve(defaults={"retries": 1})
    good = completion(
        {"tool_calls": [{"id": "a", "function": {"name": "now", "arguments": "{}"}}]},
        usage=CHAT_USAGE,
    )
    provider.play(Turn(calls=[("a", "now", "{")]), Raw([good], headers={"x-request-id": "theirs"}))
    await gateway.ask()
    await gateway.ask("no-such-model")
    served, unknown = gateway.log_lines()
    assert (served["tools"], served["path"]) == (["now"], "/v1/chat/completions")
    assert (served["provider_request_id"], served["tokens"]["input"]) == ("theirs", 200)
    assert unknown["model"] == "no-such-model"


class TestClientsAreApart:
    AUTH = {"keys": {"alice": "key-of-alice", "bob": "key-of-bob"}}

    async def test_another_clients_response_id_is_not_found(self, serve, provider):
        gateway = await serve(auth=self.AUTH, passthrough_provider="openai-responses")
        alice, bob = ({"x-api-key": f"key-of-{name}"} for name in ("alice", "bob"))
        body = {"model": "openai-responses", "input": "Hi."}
        async with gateway.post("/v1/responses", body, headers=alice) as reply:
            response_id = (await reply.json())["id"]
        body["previous_response_id"] = response_id
        async with gateway.post("/v1/responses", body, headers=bob) as reply:
            assert reply.status == 400
        async with gateway.http.get(
            f"{gateway.url}/v1/responses/{response_id}", headers=bob
        ) as reply:
            assert reply.status == 404
        assert len(provider.requests) == 1
        async with gateway.post("/v1/responses", body, headers=alice) as reply:
            assert reply.status == 200
        assert await gateway.metric("gateway_client_requests_total", client="bob") == 2

    @pytest.mark.parametrize(
        "headers", [{"x-gateway-key": "key-of-bob"}, {"authorization": "Bearer key-of-bob"}]
    )
    async def test_the_gateways_own_key_is_never_forwarded(self, serve, provider, headers):
        providers = {"p": {"base_url": provider.url, "forward_client_key": True}}
        gateway = await serve(providers=providers, models={}, auth=self.AUTH)
        await gateway.ask("p/m", headers)
        assert "key-of-bob" not in str(provider.last.headers)

    async def test_a_403_rests_a_key_only_if_another_key_then_works(self, serve, provider):
        providers = {"p": {"base_url": provider.url, "api_key": ["key-a", "key-b"]}}
        gateway = await serve(providers=providers, models={"m": ["p/first", "p/spare"]})
        provider.play(failure(403), failure(403), Turn("Hi."))
        assert (await gateway.ask("m")).headers["x-gateway-target"] == "p/spare"
        provider.play(failure(403), Turn("Hi."))
        replies = [await gateway.ask("m") for _ in range(2)]
        assert [reply.headers["x-gateway-target"] for reply in replies] == ["p/first"] * 2
        assert [reply.headers["x-gateway-attempts"] for reply in replies] == ["2", "1"]
