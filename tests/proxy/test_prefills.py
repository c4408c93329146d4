"""A conversation that ends inside the assistant's turn, through the official SDKs."""

import anthropic
import openai
import pytest

from tests.support import sdk_replies as ask
from tests.support.conversations import ollama_client
from tests.support.gateways import QUESTION
from tests.support.replies import EVERY_WIRE, Turn

PREFILL, REST = '{"town":', ' "Bergen"}'
CONTINUING = ("anthropic", "bedrock", "ollama")

both_forms = pytest.mark.parametrize("stream", [True, False])


def begun(text=PREFILL, **more):
    return [*QUESTION, {"role": "assistant", "content": text, **more}]


async def by_messages(gateway, model, stream=False, text=PREFILL, **fields):
    reply = await ask.message(gateway, model, stream, begun(text), **fields)
    return "".join(block.text for block in reply.content if block.type == "text")


async def by_chat(gateway, model, stream):
    return (await ask.chat(gateway, model, stream, begun(prefix=True))).message.content


async def by_gemini(gateway, model, stream):
    turns = [("user", "Hi."), ("model", PREFILL[:3]), ("model", PREFILL[3:])]
    contents = [{"role": role, "parts": [{"text": text}]} for role, text in turns]
    reply = await ask.candidate(gateway, model, stream, contents)
    return "".join(part.text for part in reply.content.parts)


async def by_ollama(gateway, model, stream):
    async with ollama_client(gateway.url) as client:
        reply = await client.chat(model, begun(), stream=stream)
        return (
            "".join([r.message.content async for r in reply]) if stream else reply.message.content
        )


CLIENTS = {
    "anthropic": by_messages,
    "openai-chat": by_chat,
    "gemini": by_gemini,
    "ollama": by_ollama,
}


@pytest.fixture
async def presets(serve, provider):
    own = {"base_url": provider.url, "api_key": "key"}
    return await serve(
        providers=dict.fromkeys(("vllm", "sglang", "mistral", "llamacpp"), own), models={}
    )


@both_forms
@pytest.mark.parametrize(
    ("dialect", "wire"), [(d, w) for d in CLIENTS for w in EVERY_WIRE if d != w]
)
async def test_the_client_gets_the_rest(gateway, provider, dialect, wire, stream):
    provider.play(Turn(REST if wire in CONTINUING else PREFILL + REST, piece=3))
    assert await CLIENTS[dialect](gateway, wire, stream) == REST
    assert (b"was cut off" in provider.last.data) == (wire not in CONTINUING)


@pytest.mark.parametrize("model", ["anthropic/claude-opus-5", "bedrock/openai.gpt-oss-120b-1:0"])
async def test_other_models_of_a_continuing_wire_are_asked(gateway, provider, model):
    provider.play(Turn(PREFILL + REST))
    assert await by_chat(gateway, model, False) == REST
    assert f"`{PREFILL}`" in provider.last.body["messages"][-1]["content"][0]["text"]


@both_forms
@pytest.mark.parametrize("answer", ["The town is Bergen.", "No", PREFILL])
async def test_a_new_answer_or_a_mere_repetition_is_an_error(serve, provider, answer, stream):
    gateway = await serve(defaults={"retries": 2})
    provider.play(Turn(answer))
    with pytest.raises(anthropic.BadRequestError, match="did not continue"):
        await by_messages(gateway, "openai-chat", stream)
    assert len(provider.requests) == 1


async def test_a_new_answer_leads_to_the_next_target(serve, provider):
    gateway = await serve(models={"m": ["openai-chat/a", "ollama/b"]})
    provider.play(Turn("The town is Bergen."), Turn(REST))
    assert await by_messages(gateway, "m", True) == REST


async def test_an_answer_that_is_asked_for_again_loses_its_repetition_too(serve, provider):
    provider.play(Turn(""), Turn(PREFILL + REST))
    assert await by_messages(await serve(defaults={"retries": 1}), "openai-chat") == REST


LONG = "The tide comes in twice a day, and in Bergen today the first high water is at"


@pytest.mark.parametrize("piece", [1, 500])
@pytest.mark.parametrize(
    ("prefill", "answer", "rest"),
    [
        (LONG, "today the first high water is at noon.", " noon."),
        (LONG, LONG + " noon.", " noon."),
        ('{"a": 1,', '\n{\n  "a": 1,\n  "b": 2}', '\n  "b": 2}'),
        ("def f():\n", "def f():\n    pass", "    pass"),
        ("<thinking>", "<thinking>Hm.</thinking>Noon.", "Hm.</thinking>Noon."),
        ("It is", "<think>Hm.</think>It is noon.", " noon."),
    ],
)
async def test_only_the_repetition_is_taken_off(gateway, provider, prefill, answer, rest, piece):
    provider.play(Turn(answer, piece=piece))
    assert await by_messages(gateway, "openai-chat", True, prefill) == rest


async def test_the_repetition_meets_neither_the_cap_nor_a_stop_sequence(gateway, provider):
    provider.play(Turn("json\n[]\n"))
    limits = {"stop_sequences": ["```"], "max_tokens": 1}
    assert await by_messages(gateway, "openai-chat", text="```json", **limits) == "\n[]\n"
    sent = provider.last.body
    assert " `json` " in sent["messages"][-1]["content"] and sent["max_tokens"] == 3
    with pytest.raises(anthropic.BadRequestError, match="ends in a stop sequence"):
        await by_messages(gateway, "openai-chat", text="```", **limits)


async def test_an_answer_that_is_cut_in_the_repetition_is_empty_and_cut(gateway, provider):
    provider.play(Turn(PREFILL[:4], cut=True))
    reply = await ask.message(gateway, "openai-chat", messages=begun())
    assert (reply.content, reply.stop_reason) == ([], "max_tokens")


async def test_the_repetitions_log_probabilities_are_not_passed_for_the_answers(gateway):
    with pytest.raises(openai.BadRequestError, match="after a prefill"):
        await ask.chat(gateway, "gemini", messages=begun(prefix=True), logprobs=True)


@pytest.mark.parametrize("wire", ["gemini", "ollama"])
async def test_a_prefill_beside_json_mode_is_refused(gateway, wire):
    json_mode = {"type": "json_object"}
    with pytest.raises(openai.BadRequestError, match="beside a JSON output"):
        await ask.chat(gateway, wire, messages=begun(prefix=True), response_format=json_mode)


async def test_in_openais_dialects_an_unmarked_turn_is_finished(gateway, provider):
    assert (await ask.response(gateway, "gemini", input=begun())).output_text == "Hello."
    assert (await ask.chat(gateway, "gemini", messages=begun())).message.content == "Hello."
    await ask.chat(gateway, "anthropic/claude-opus-5", messages=begun())
    assert provider.last.body["messages"][-1]["content"][0]["text"] == "Continue."


@pytest.mark.parametrize("server", ["vllm", "sglang"])
async def test_a_server_with_a_switch_continues_by_itself(presets, provider, server):
    model = f"{server}/m"
    await ask.message(presets, model, messages=begun())
    await ask.chat(presets, model, messages=begun(prefix=True))
    await ask.chat(presets, model, messages=begun())
    await ask.response(presets, model, input=begun())
    await ask.message(presets, model)
    continued = [request.body.get("continue_final_message") for request in provider.requests]
    assert continued == [True, True, None, None, None]


@both_forms
@pytest.mark.parametrize("answer", [PREFILL + REST, REST])
async def test_mistrals_copy_of_the_prefill_is_taken_off(presets, provider, answer, stream):
    provider.play(Turn(answer))
    assert await by_messages(presets, "mistral/m", stream) == REST
    assert provider.last.body["messages"][-1]["prefix"] is True


async def test_llama_cpp_repeats_the_prefill_only_in_a_plain_reply(presets, provider):
    provider.play(lambda request: Turn("[1]]" if request.streams else "[[1]]"))
    for stream in (True, False):
        assert await by_messages(presets, "llamacpp/m", stream, "[") == "[1]]"


async def test_a_call_may_follow_the_repetition(gateway, provider):
    provider.play(Turn("I will look.", calls=[("c1", "tide", {})]))
    tools = [{"name": "tide", "input_schema": {"type": "object"}}]
    reply = await ask.message(gateway, "gemini", messages=begun("I will look."), tools=tools)
    assert [block.type for block in reply.content] == ["tool_use"]


async def test_converse_gets_no_space_at_the_end(gateway, provider):
    await ask.chat(gateway, "bedrock", messages=begun("It is "))
    assert provider.last.body["messages"][-1]["content"] == [{"text": "It is"}]


async def test_a_prefill_in_pieces_is_one_text_between_equal_wires_too(gateway, provider):
    provider.play(Turn(REST))
    turns = [("user", "Hi."), ("model", PREFILL[:3]), ("model", PREFILL[3:])]
    contents = [{"role": role, "parts": [{"text": text}]} for role, text in turns]
    reply = await ask.candidate(
        gateway, "gemini", False, contents, response_mime_type="application/json"
    )
    assert reply.content.parts[0].text == REST
    assert len(provider.requests) == 1
