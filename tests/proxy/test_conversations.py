"""The official SDKs, over real sockets."""

import json
from dataclasses import replace
from itertools import pairwise

import anthropic
import msgspec
import openai
import pytest

from tests.support.conversations import (
    CONVERSATIONS,
    SDK_ERRORS,
    Got,
    Responses,
    anthropic_client,
    gemini_client,
    openai_client,
)
from tests.support.gateways import QUESTION
from tests.support.provider import RESET, Raw, failure
from tests.support.replies import DIALECTS, EVERY_DIALECT, WIRES, Turn, frames

OSLO = {"city": "Oslo"}
PLACEHOLDER = "c2tpcF90aG91Z2h0"

each_dialect = pytest.mark.parametrize("dialect", DIALECTS)
both_forms = pytest.mark.parametrize("stream", [True, False])


def signed_turn(number):
    signature = f"c2lnbmVk{number:04}"
    return Turn(f"Step {number}.", "Hm.", signature, [(f"own_{number}", "weather", OSLO)])


def history_of(request):
    """The bytes of the list of messages."""
    body = msgspec.json.decode(request.data, type=dict[str, msgspec.Raw])
    return bytes(body.get("messages") or body.get("input") or body["contents"])


@pytest.mark.parametrize("wire", WIRES)
@each_dialect
@both_forms
async def test_a_tool_loop(gateway, provider, wire, dialect, stream):
    provider.play(signed_turn(1), Turn("Sunny it is."))
    conversation = CONVERSATIONS[dialect]()
    tokens = (100, 60, 30, 0 if wire == "bedrock" else 10)
    first = await conversation.turn(gateway.url, wire, stream)
    assert first == Got("Step 1.", "Hm.", [("weather", OSLO)], False, tokens)
    assert (await conversation.turn(gateway.url, wire, stream)).text == "Sunny it is."
    sent = provider.last.data.decode()
    assert "c2lnbmVk0001" in sent and sent.count('"own_1"') == 2 and "gwCarry" not in sent


@each_dialect
async def test_a_conversation_moves_across_wires_and_restarts(serve, provider, dialect):
    conversation, route = CONVERSATIONS[dialect](), WIRES * 2
    for number, wire in enumerate(route):
        gateway = await serve()
        provider.play(signed_turn(number))
        got = await conversation.turn(gateway.url, wire, stream=number % 2 == 0)
        await gateway.stop()
        assert got.calls == [("weather", OSLO)]
        sent = provider.last.data.decode()
        for earlier in range(number):
            assert (f"c2lnbmVk{earlier:04}" in sent) == (route[earlier] == wire)
            assert f"Step {earlier}." in sent and sent.count(f'"own_{earlier}"') == 2
        assert sent.count("Sunny.") == number and "gwCarry" not in sent
        assert (PLACEHOLDER in sent) == (wire == "gemini")


@pytest.mark.parametrize("wire", EVERY_DIALECT)
@each_dialect
async def test_adding_a_turn_leaves_earlier_messages_byte_identical(
    gateway, provider, wire, dialect
):
    conversation, other = CONVERSATIONS[dialect](), "bedrock"
    for number, target in enumerate([other, wire, wire, other, wire, wire]):
        provider.play(signed_turn(number))
        await conversation.turn(gateway.url, target, stream=True)
    sent = [request for request in provider.requests if request.wire == wire]
    for earlier, later in pairwise(sent):
        assert history_of(later).startswith(history_of(earlier)[:-1] + b",")
        assert earlier.body["tools"] == later.body["tools"]


async def test_a_responses_client_that_keeps_no_blobs_gets_state_in_the_call_id(gateway, provider):
    provider.play(signed_turn(1), Turn("Done."))
    conversation = Responses(include=())
    for _ in range(2):
        await conversation.turn(gateway.url, "anthropic", stream=True)
    assert "gwCarry" in conversation.history[-2]["call_id"]
    assert [block["type"] for block in provider.last.body["messages"][1]["content"]] == [
        "thinking",
        "text",
        "tool_use",
    ]


@each_dialect
@both_forms
async def test_the_sdk_raises_when_a_reply_breaks_off(gateway, provider, dialect, stream):
    provider.play(Raw([*frames("anthropic", Turn("Hello there."))[:3], 0.02, RESET]))
    with pytest.raises(SDK_ERRORS, match="connection to the provider broke"):
        await CONVERSATIONS[dialect]().turn(gateway.url, "anthropic", stream)


@each_dialect
async def test_a_cut_call_is_withheld_and_the_client_is_told(gateway, provider, dialect):
    provider.play(Turn("So.", calls=[("a", "weather", '{"city": "Os')], cut=True))
    got = await CONVERSATIONS[dialect]().turn(gateway.url, "openai-chat", stream=True)
    assert (got.calls, got.cut) == ([], True)


@pytest.mark.parametrize(
    ("dialect", "words"),
    [
        ("openai-chat", "context_length_exceeded"),
        ("openai-responses", "context_length_exceeded"),
        ("anthropic", "prompt is too long"),
        ("gemini", "exceeds the maximum number of tokens allowed"),
    ],
)
async def test_a_context_overflow_comes_in_the_form_that_makes_a_client_compact(
    gateway, provider, dialect, words
):
    provider.play(failure(400, "Input is too long for requested model."))
    with pytest.raises(SDK_ERRORS, match="400") as raised:
        await CONVERSATIONS[dialect]().turn(gateway.url, "bedrock", stream=True)
    assert words in f"{raised.value} {getattr(raised.value, 'code', '')}"


@each_dialect
async def test_rejected_reasoning_is_retried_once_without_it(gateway, provider, dialect):
    refusal = failure(400, "Invalid `signature` in `thinking` block")
    provider.play(signed_turn(1), refusal, Turn("Done."), refusal)
    conversation = CONVERSATIONS[dialect]()
    for _ in range(2):
        got = await conversation.turn(gateway.url, "anthropic", stream=False)
    assert got.text == "Done."
    assert [b"c2lnbmVk" in request.data for request in provider.requests] == [False, True, False]
    with pytest.raises(SDK_ERRORS, match="signature"):
        await conversation.turn(gateway.url, "anthropic", stream=False)
    assert len(provider.requests) == 5


async def test_a_rewritten_tool_name_is_restored_in_the_reply(gateway, provider):
    name = "files/" + "long_" * 20
    provider.play(lambda r: Turn(calls=[("a", r.body["tools"][0]["name"], {})]))
    reply = await gateway.ask("anthropic", tools=[{"type": "function", "function": {"name": name}}])
    assert (
        json.loads(reply.data)["choices"][0]["message"]["tool_calls"][0]["function"]["name"] == name
    )


async def test_a_provider_that_does_not_stream_is_asked_for_json(serve, provider):
    gateway = await serve(model_quirks={"some-model": {"streams": False}})
    reply = await gateway.ask(stream=True, stream_options={"include_usage": True})
    assert provider.last.body["stream"] is False and "stream_options" not in provider.last.body
    assert reply.content_type == "text/event-stream" and reply.data.endswith("[DONE]\n\n")
    assert await gateway.metric("gateway_streams_synthesized_total") == 1


async def test_markup_is_left_alone_with_tool_choice_none_or_for_a_native_preset(serve, provider):
    markup = '<tool_call>{"name": "now"}</tool_call>'
    provider.play(Turn(markup))
    providers = {name: {"base_url": provider.url, "api_key": "k"} for name in ("openai", "groq")}
    gateway = await serve(
        providers=providers, models={"forced": {"targets": "openai/m", "markup": "on"}}
    )

    async def content(model, **fields):
        reply = await gateway.ask(model, tools=[{"function": {"name": "now"}}], **fields)
        return json.loads(reply.data)["choices"][0]["message"]["content"]

    assert [await content(model) for model in ("groq/m", "forced", "openai/m")] == [
        None,
        None,
        markup,
    ]
    assert await content("groq/m", tool_choice="none") == markup


class TestBadRequests:
    @pytest.mark.parametrize(
        ("fields", "param"),
        [
            ({"messages": None}, "messages"),
            ({"messages": [{"role": "robot"}]}, "messages[0].role"),
            ({"messages": [*QUESTION, {"role": "user", "content": [{"type": "text"}]}]}, "messages[1].content[0].text"),
            ({"tools": [{"type": "function", "function": {}}]}, "tools[0].function.name"),
            ({"temperature": "hot"}, "temperature"),
            ({"model": 4}, "model"),
            ({"model": "anthropic", "n": 2}, "n"),
        ],
    )  # fmt: skip
    async def test_a_400_names_the_field(self, gateway, provider, fields, param):
        reply = await gateway.ask(**fields)
        error = json.loads(reply.data)["error"]
        assert (reply.status, error["param"], error["type"]) == (
            400,
            param,
            "invalid_request_error",
        )
        assert param in error["message"] and not provider.requests

    async def test_an_unknown_model_is_a_404_that_lists_the_known_ones(self, gateway):
        async with openai_client(gateway.url) as client:
            with pytest.raises(openai.NotFoundError, match="openai-chat, openai-responses"):
                await client.chat.completions.create(model="nope", messages=QUESTION)
        async with anthropic_client(gateway.url) as client:
            with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
                await client.messages.create(model="nope", messages=QUESTION, max_tokens=9)

    @pytest.mark.parametrize("data", [b"", b"{", b"[]", b"\xff"])
    async def test_a_body_that_is_not_a_json_object(self, gateway, data):
        async with gateway.post("/messages", data=data) as reply:
            assert (reply.status, (await reply.json())["type"]) == (400, "error")


class TestResponsesState:
    async def test_a_previous_response_is_served_from_the_store(self, gateway, provider):
        provider.play(signed_turn(1), Turn("Two."), Turn("Three."))
        async with openai_client(gateway.url) as client:
            create = client.responses.create
            first = await create(model="anthropic", input="One?", instructions="Old rules.")
            output = {
                "type": "function_call_output",
                "call_id": first.output[-1].call_id,
                "output": "Sunny.",
            }
            async with client.responses.stream(
                model="anthropic", input=[output], previous_response_id=first.id
            ) as events:
                second = await events.get_final_response()
            assert b"c2lnbmVk0001" in provider.last.data and b"Old rules" not in provider.last.data
            await create(model="openai-responses", input="Three?", previous_response_id=second.id)
        sent = provider.last.data.decode()
        assert all(text in sent for text in ("One?", "Step 1.", "Sunny.", "Two.", "Three?"))
        assert "previous_response_id" not in sent and "_gw" not in sent

    async def test_item_references_are_filled_in(self, gateway, provider):
        provider.play(Turn("Blue."))
        async with openai_client(gateway.url) as client:
            first = await client.responses.create(model="gemini", input="Colour?")
            reference = {"type": "item_reference", "id": first.output[0].id}
            await client.responses.create(model="gemini", input=[*QUESTION, reference, *QUESTION])
        assert provider.last.body["contents"][1] == {"role": "model", "parts": [{"text": "Blue."}]}

    async def test_references_pass_through_to_a_responses_upstream(self, gateway, provider):
        body = {
            "previous_response_id": "resp_9",
            "input": [{"type": "item_reference", "id": "rs_9"}],
        }
        async with openai_client(gateway.url) as client:
            await client.responses.create(model="openai-responses", **body)
        assert provider.last.body == {**body, "model": "gpt-5.5"}

    @pytest.mark.parametrize("cause", ["another key", "not stored", "too large", "too old"])
    async def test_a_miss_is_openais_own_error(self, serve, cause):
        limits = {"too large": {"stored_bytes": 100}, "too old": {"stored_age": 0}}.get(cause, {})
        gateway = await serve(limits=limits)
        async with openai_client(gateway.url) as client:
            first = await client.responses.create(
                model="gemini", input="Hi.", store=cause != "not stored"
            )
            client.api_key = "other" if cause == "another key" else client.api_key
            with pytest.raises(openai.BadRequestError) as miss:
                await client.responses.create(
                    model="gemini", input="Hi.", previous_response_id=first.id
                )
        assert (miss.value.code, miss.value.param) == (
            "previous_response_not_found",
            "previous_response_id",
        )

    async def test_a_response_is_continued_by_id_only_where_it_was_made(self, serve, provider):
        providers = {name: {"wire": "openai-responses", "base_url": provider.url} for name in "ab"}
        gateway = await serve(providers=providers, models={}, defaults={"keepalive": "10ms"})
        kept = replace(signed_turn(1), response_fields={"store": True})
        provider.play(Raw(frames("openai-responses", kept), before=0.1), Turn("Hi."))
        async with openai_client(gateway.url) as client:
            async with client.responses.stream(model="a/m", input="One?") as events:
                first = await events.get_final_response()
            assert first.id != "resp_1"  # a keep-alive had to name the response first
            await client.responses.create(model="a/m", input="Two?", previous_response_id=first.id)
            assert provider.last.body == {
                "model": "m",
                "input": "Two?",
                "previous_response_id": "resp_1",
            }
            await client.responses.create(model="b/m", input="Two?", previous_response_id=first.id)
        sent = provider.last.data.decode()
        assert "One?" in sent and not any(own in sent for own in ("resp_1", "msg_1", "c2lnbmVk"))

    async def test_references_cannot_grow_a_request_past_its_limit(self, serve, provider):
        gateway = await serve(limits={"request_bytes": "20KB"})
        provider.play(Turn("x" * 5000))
        async with openai_client(gateway.url) as client:
            first = await client.responses.create(model="gemini", input="Hi.")
            with pytest.raises(openai.APIStatusError, match="request_bytes"):
                await client.responses.create(
                    model="gemini", input=[{"id": first.output[0].id}] * 5
                )

    async def test_a_websocket_on_another_path_gets_426(self, gateway):
        headers = {"upgrade": "websocket", "connection": "Upgrade"}
        async with gateway.http.get(gateway.url + "/v1/realtime", headers=headers) as reply:
            assert reply.status == 426

    async def test_remote_compaction_gives_one_item_that_any_provider_can_read(
        self, gateway, provider
    ):
        provider.play(Turn("They said hi.", "Hm.", "c2ln"))
        async with openai_client(gateway.url) as client:
            trigger = {"type": "compaction_trigger"}
            reply = await client.responses.create(model="anthropic", input=[*QUESTION, trigger])
            (item,) = (item.model_dump(exclude_none=True) for item in reply.output)
            assert item["type"] == "compaction" and b"Summarise" in provider.last.data
            for model in ("gemini", "openai-responses"):
                await client.responses.create(model=model, input=[item, *QUESTION])
                assert (
                    b"They said hi." in provider.last.data and b"gwCarry" not in provider.last.data
                )

    async def test_namespaced_custom_and_search_calls_are_mapped_back(self, gateway, provider):
        inner = [{"type": "custom", "name": "patch"}]
        added = {
            "type": "additional_tools",
            "tools": [{"type": "namespace", "name": "fs", "tools": inner}],
        }
        search = {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}
        calls = [("a", "fs__patch", {"input": "x"}), ("b", "tool_search", {"query": "q"})]
        provider.play(Turn(calls=calls))
        body = {"model": "anthropic", "input": [added, *QUESTION], "tools": [search]}
        async with gateway.post("/v1/responses", body) as reply:
            patch, searched = (await reply.json())["output"]
        assert (patch["type"], patch["namespace"], patch["name"], patch["input"]) == (
            "custom_tool_call",
            "fs",
            "patch",
            "x",
        )
        assert (searched["type"], searched["arguments"]) == ("tool_search_call", {"query": "q"})
        found = {
            "type": "tool_search_output",
            "execution": "client",
            "call_id": "b",
            "tools": [{"type": "function", "name": "late"}],
        }
        await gateway.post("/v1/responses", {**body, "input": [*body["input"], searched, found]})
        assert [tool["name"] for tool in provider.last.body["tools"]] == [
            "tool_search",
            "fs__patch",
            "late",
        ]


class TestMessages:
    async def test_version_and_beta_flags_go_only_to_anthropic(self, serve, provider):
        config = {
            "wire": "anthropic",
            "base_url": provider.url,
            "headers": {"Anthropic-Beta": "ours"},
        }
        gateway = await serve(providers={"a": config, "b": {"base_url": provider.url}}, models={})
        headers = {"anthropic-version": "2026-10-21", "anthropic-beta": "x, ours"}
        body = {"messages": QUESTION, "max_tokens": 9, "temperature": 0.5}
        await gateway.post("/v1/messages?beta=true", {**body, "model": "a/m"}, headers=headers)
        sent = provider.last.headers
        assert (sent["anthropic-version"], sent["anthropic-beta"]) == ("2026-10-21", "x,ours")
        assert "temperature" not in provider.last.body
        await gateway.post("/messages", {**body, "model": "b/m"}, headers=headers)
        assert not any("anthropic" in name for name in provider.last.headers)

    async def test_a_tool_reference_result_is_text_for_other_wires(self, gateway, provider):
        reference = {"type": "tool_reference", "tool_name": "Read"}
        messages = [
            *QUESTION,
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "a", "name": "Search", "input": {}}],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "a", "content": [reference]}],
            },
        ]
        await gateway.post("/v1/messages", {"model": "openai-chat", "messages": messages})
        assert "Read is now available" in provider.last.body["messages"][2]["content"]


@pytest.mark.parametrize(
    ("wire", "path", "answer", "tokens"),
    [
        ("anthropic", "/v1/messages/count_tokens", Raw([{"input_tokens": 77}]), 77),
        (
            "gemini",
            "/v1beta/models/gemini-3-pro-preview:countTokens",
            Raw([{"totalTokens": 77}]),
            77,
        ),
        ("openai-responses", "/v1/responses/input_tokens", failure(404), 104),
        ("openai-chat", None, None, 104),
    ],
)
async def test_counting_is_forwarded_where_it_can_be_and_else_estimated(
    gateway, provider, wire, path, answer, tokens
):
    provider.play(answer)
    text = "word" * 100
    async with anthropic_client(gateway.url) as client:
        counted = await client.messages.count_tokens(
            model=wire, messages=[{"role": "user", "content": text}]
        )
    async with gemini_client(gateway.url).aio as client:
        also = await client.models.count_tokens(model=wire, contents=text)
    assert (counted.input_tokens, also.total_tokens) == (tokens, tokens)
    assert [request.path for request in provider.requests] == ([path] * 2 if path else [])
    assert not any("max_tokens" in request.body for request in provider.requests)


@pytest.mark.parametrize("version", ["v1", "v1beta"])
async def test_a_gemini_stream_without_alt_sse_is_one_json_array(gateway, provider, version):
    provider.play(
        Raw(
            [step for frame in frames("anthropic", Turn("Hello there.")) for step in (frame, 0.002)]
        )
    )
    path = f"/{version}/models/anthropic/claude:streamGenerateContent"
    async with gateway.post(path, {"contents": [{"parts": [{"text": "Hi."}]}]}) as reply:
        chunks = await reply.json()
    assert (
        "".join(c["candidates"][0]["content"]["parts"][0]["text"] for c in chunks) == "Hello there."
    )
    assert chunks[-1]["candidates"][0]["finishReason"] == "STOP"
