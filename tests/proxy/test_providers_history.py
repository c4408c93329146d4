"""A provider is left to remember a conversation only if it has the one that the client has."""

import openai
import pytest

from tests.support.conversations import SCHEMA, openai_client
from tests.support.provider import Raw, failure
from tests.support.replies import Turn

KEPT = {"store": True}
TOOLS = [{"type": "function", "name": "weather", "parameters": SCHEMA}]
MARKUP = '<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>'


@pytest.fixture
def two_providers(provider):
    return {name: {"wire": "openai-responses", "base_url": provider.url} for name in "ab"}


@pytest.fixture
async def client(serve, two_providers):
    gateway = await serve(providers=two_providers, models={})
    async with openai_client(gateway.url) as client:
        yield client


async def respond(client, said, previous=None, model="a/m", stream=False, **more):
    more |= {"previous_response_id": previous.id} if previous else {}
    made = await client.responses.create(model=model, input=said, stream=stream, **more)
    if not stream:
        return made
    events = [event async for event in made]
    assert events[0].response.id == events[-1].response.id
    return events[-1].response


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("said", "is_kept"), [(KEPT, True), ({"store": False}, False), ({}, False)]
)
async def test_only_a_provider_that_says_it_keeps_a_response_gets_its_id(
    client, provider, stream, said, is_kept
):
    provider.play(Turn("One.", response_fields=said))
    first = await respond(client, "alpha", stream=stream)
    second = await respond(client, "bravo", first)
    assert first.store and second.previous_response_id == first.id
    assert ("previous_response_id" in provider.last.body) == is_kept
    assert (b"alpha" in provider.last.data) != is_kept


@pytest.mark.parametrize(
    "reply",
    [
        Turn(MARKUP, response_fields=KEPT),
        Turn(calls=[("call_1", "weather", '{"city": "Oslo",}')], response_fields=KEPT),
        Turn(calls=[("an id with spaces", "weather", '{"city":"Oslo"}')], response_fields=KEPT),
    ],
)
async def test_a_repaired_response_goes_on_from_the_clients_copy(client, provider, reply):
    provider.play(reply, Turn("Mild."))
    first = await respond(client, "alpha", tools=TOOLS)
    call = first.output[-1]
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "snow"}
    await respond(client, [result], first, tools=TOOLS)
    question, *_, made, answered = provider.last.body["input"]
    assert (question["content"], made["arguments"]) == ("alpha", call.arguments)
    assert (
        made["call_id"] == answered["call_id"] and "previous_response_id" not in provider.last.body
    )


async def test_a_provider_that_has_lost_its_copy_gets_the_history(client, provider):
    provider.play(
        Turn("One.", response_fields=KEPT), failure(404, "Never heard of it."), Turn("Two.")
    )
    second = await respond(client, "bravo", await respond(client, "alpha"))
    assert second.output_text == "Two." and b"alpha" in provider.last.data


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("said", [{"store": False}, {}])
async def test_a_history_that_nobody_kept_is_an_error(client, provider, stream, said):
    provider.play(Turn("One.", response_fields=said))
    first = await respond(client, "alpha", store=False)
    with pytest.raises(openai.BadRequestError, match="not found"):
        await respond(client, "bravo", first, stream=stream)


async def test_an_unknown_id_is_an_error_at_a_provider_that_ignores_it(client, provider):
    provider.play(Turn("One.", response_fields={"store": False}))
    with pytest.raises(openai.BadRequestError, match="neither the gateway nor its provider"):
        await respond(client, "bravo", previous_response_id="resp_9")


async def test_an_id_that_its_provider_has_issued_again_is_not_used_there(client, provider):
    provider.play(Turn("One.", response_fields=KEPT))
    first = await respond(client, "alpha")
    await respond(client.with_options(api_key="another"), "bravo")
    provider.play(Turn("Two."))
    await respond(client, "more", first)
    assert b"alpha" in provider.last.data and "previous_response_id" not in provider.last.body
    await client.responses.delete(first.id)
    assert provider.last.method == "POST"


@pytest.mark.parametrize("stream", [True, False])
async def test_equal_ids_keep_their_conversations_apart(client, provider, stream):
    provider.play(Turn("One.", response_fields=KEPT))
    at_a = await respond(client, "alpha", stream=stream)
    at_b = await respond(client, "bravo", model="b/m", stream=stream)
    provider.play(Turn("Two."))
    await respond(client, "more", at_a, model="b/m")
    assert b"alpha" in provider.last.data and b"bravo" not in provider.last.data
    await respond(client, "more", at_b, model="b/m")
    assert provider.last.body["previous_response_id"] == "resp_1"


@pytest.mark.parametrize("stream", [True, False])
async def test_an_id_from_before_a_restart_is_not_taken_over(
    serve, provider, two_providers, stream
):
    provider.play(Turn("One.", response_fields=KEPT))
    made = []
    for said in ("alpha", "bravo"):
        gateway = await serve(providers=two_providers, models={}, store="sqlite:../state.db")
        async with openai_client(gateway.url) as client:
            made.append(await respond(client, said, stream=stream and bool(made)))
            await respond(client, "more", made[0], model="b/m")
    assert made[0].id != made[1].id and b"alpha" in provider.last.data


async def test_a_reference_to_an_item_id_that_was_issued_twice_is_an_error(client, provider):
    provider.play(Turn("One."), Turn("Two."))
    first, _ = await respond(client, "alpha"), await respond(client, "bravo", model="b/m")
    with pytest.raises(openai.NotFoundError, match="Two items have the id"):
        await respond(client, [{"type": "item_reference", "id": first.output[0].id}])


@pytest.mark.parametrize("status", [200, 404, 403])
async def test_deleting_a_response_deletes_its_providers_copy_or_says_so(client, provider, status):
    provider.play(Turn("One.", response_fields=KEPT), Raw([{}], status))
    made = await respond(client, "alpha")
    if status == 403:
        with pytest.raises(openai.PermissionDeniedError, match="but not that of 'a'"):
            await client.responses.delete(made.id)
    else:
        await client.responses.delete(made.id)
    assert (provider.last.method, provider.last.path) == ("DELETE", "/v1/responses/resp_1")
    with pytest.raises(openai.NotFoundError):
        await client.responses.retrieve(made.id)


async def test_a_response_that_finds_no_room_says_that_it_is_not_stored(serve):
    gateway = await serve(limits={"stored_bytes": "20KB"})
    async with openai_client(gateway.url) as client:
        first = await respond(client, "a" * 9000, model="gemini")
        second = await respond(client, "b" * 12_000, first, model="gemini")
        assert (first.store, second.store) == (True, False)
        assert await client.responses.retrieve(first.id) == first


async def test_a_deletion_that_the_provider_could_not_do_can_be_tried_again(client, provider):
    provider.play(Turn("One.", response_fields=KEPT), failure(503), Raw([{}]))
    made = await respond(client, "alpha")
    with pytest.raises(openai.InternalServerError):
        await client.responses.delete(made.id)
    await client.responses.delete(made.id)
    assert [request.method for request in provider.requests] == ["POST", "DELETE", "DELETE"]
