"""Reading and deleting stored responses, compaction, and what stays out of the Responses API."""

import openai
import pytest

from tests.support.conversations import CLIENT_KEY, SCHEMA, openai_client
from tests.support.provider import Raw, failure
from tests.support.replies import EVERY_WIRE, Turn, response_of

AUTH = {"keys": {"ana": CLIENT_KEY, "bo": "key-of-bo"}}
HISTORY = [
    {"role": "developer", "content": "Be brief."},
    {"role": "user", "content": "Find the code word."},
    {"role": "assistant", "content": "It is slate."},
]
COMPACTED = {
    "id": "resp_1",
    "object": "response.compaction",
    "created_at": 1,
    "output": [{"id": "cmp_1", "type": "compaction", "encrypted_content": "theirs"}],
    "usage": {"input_tokens": 7, "output_tokens": 2},
}


@pytest.mark.parametrize("wire", ["anthropic", "openai-responses"])
async def test_only_its_owner_reads_lists_and_deletes_a_response(serve, provider, wire):
    gateway = await serve(auth=AUTH)
    async with openai_client(gateway.url) as ana, openai_client(gateway.url, "key-of-bo") as bo:
        made = await ana.responses.create(model=wire, input="alpha", instructions="Be brief.")
        for ask in (bo.responses.retrieve, bo.responses.input_items.list, bo.responses.delete):
            with pytest.raises(openai.NotFoundError):
                await ask(made.id)
        assert await ana.responses.retrieve(made.id) == made
        (item,) = (await ana.responses.input_items.list(made.id)).data
        assert type(item).model_validate(item.model_dump()).content[0].text == "alpha"
        await ana.responses.delete(made.id)
        with pytest.raises(openai.NotFoundError):
            await ana.responses.retrieve(made.id)
    assert len(provider.requests) == 1


async def test_input_items_has_the_whole_chain_in_pages(gateway):
    async with openai_client(gateway.url) as client:
        first = await client.responses.create(model="gemini", input=HISTORY[:2])
        made = await client.responses.create(
            model="gemini", input="More.", previous_response_id=first.id
        )
        pages = client.responses.input_items.list(made.id, limit=3, order="asc")
        texts = [item.content[0].text async for item in pages]
        assert texts == ["Be brief.", "Find the code word.", "Hello.", "More."]
        assert (await client.responses.input_items.list(made.id)).data[0].content[0].text == "More."
        with pytest.raises(openai.BadRequestError, match="limit"):
            await client.responses.input_items.list(made.id, limit=101)


async def test_the_provider_that_keeps_a_response_polls_and_deletes_it(serve, provider):
    gateway = await serve(passthrough_provider="openai-responses", defaults={"retries": 2})
    provider.play(
        Raw([response_of([], "queued")]), Raw([response_of([])]), Raw([{"deleted": True}])
    )
    async with openai_client(gateway.url) as client:
        made = await client.responses.create(model="openai-responses", input="Hi.", background=True)
        assert (await client.responses.retrieve(made.id)).status == "completed"
        await client.responses.delete(made.id)
    assert [request.method for request in provider.requests] == ["POST", "GET", "DELETE"]


@pytest.mark.parametrize("wire", EVERY_WIRE)
async def test_a_history_is_compacted_on_every_wire(gateway, provider, wire):
    summary = Turn("The code word is slate.", "Hm.", "c2ln")
    provider.play(lambda request: failure(404) if "compact" in request.path else summary)
    tools = [{"type": "function", "name": "weather", "parameters": SCHEMA}]
    async with openai_client(gateway.url) as client:
        compacted = await client.responses.compact(
            model=wire, input=HISTORY, extra_body={"tools": tools}
        )
        assert b"Summarise" in provider.last.data and compacted.usage.output_tokens == 30
        items = [item.model_dump(exclude_none=True, warnings=False) for item in compacted.output]
        assert [item.get("role", item["type"]) for item in items] == [
            "developer",
            "user",
            "compaction",
        ]
        await client.responses.create(model="gemini", input=items)
    assert b"The code word is slate." in provider.last.data


async def test_a_provider_that_compacts_by_itself_does(gateway, provider):
    async with openai_client(gateway.url) as client:
        first = await client.responses.create(model="anthropic", input="alpha")
        provider.play(Raw([COMPACTED]))
        compacted = await client.responses.compact(
            model="openai-responses", previous_response_id=first.id
        )
    assert compacted.output[0].encrypted_content == "theirs"
    assert provider.last.path == "/v1/responses/compact" and b"alpha" in provider.last.data
    assert provider.last.body.keys() == {"model", "input"}


async def test_a_summary_that_was_cut_is_an_error(gateway, provider):
    provider.play(Turn("The code word", cut=True))
    async with openai_client(gateway.url) as client:
        with pytest.raises(openai.InternalServerError, match="no complete summary"):
            await client.responses.compact(model="openai-chat", input="Hi.")


@pytest.mark.parametrize(
    ("path", "fields", "words"),
    [
        ("/v1/responses", {"background": True}, "no background mode"),
        ("/v1/responses", {"conversation": "conv_1"}, "keeps no conversations"),
        ("/v1/conversations", {}, "does not keep conversations"),
        ("/v1beta/interactions", {}, "Interactions API"),
    ],
)
async def test_what_stays_out_says_so(gateway, provider, path, fields, words):
    async with gateway.post(path, {"model": "anthropic", "input": "Hi.", **fields}) as reply:
        assert reply.status in (400, 404) and words in await reply.text()
    assert not provider.requests


async def test_a_chain_goes_on_from_its_summary_after_a_compaction_trigger(gateway, provider):
    provider.play(Turn("The summary."), Turn("The answer."))
    async with openai_client(gateway.url) as client:
        trigger = {"type": "compaction_trigger"}
        first = await client.responses.create(model="gemini", input=[*HISTORY, trigger])
        reply = await client.responses.create(
            model="gemini", input="Next.", previous_response_id=first.id
        )
    assert reply.output_text == "The answer."
    sent = provider.last.data.decode()
    words = ("Be brief.", "The summary.", "Next.", "It is slate.", "Summarise")
    assert [word in sent for word in words] == [True, True, True, False, False]


async def test_compacting_by_id_keeps_what_people_said(gateway):
    async with openai_client(gateway.url) as client:
        first = await client.responses.create(model="gemini", input=HISTORY[:2])
        compacted = await client.responses.compact(model="gemini", previous_response_id=first.id)
    assert [item.content[0].text for item in compacted.output[:-1]] == [
        "Be brief.",
        "Find the code word.",
    ]


@pytest.mark.parametrize("auth", [None, AUTH])
async def test_a_providers_copy_is_kept_from_others_after_the_gateways_has_gone(
    serve, provider, auth
):
    gateway = await serve(
        auth=auth, passthrough_provider="openai-responses", limits={"stored_age": 0}
    )
    provider.play(Turn("Hello.", response_fields={"store": True}))
    async with openai_client(gateway.url) as ana, openai_client(gateway.url, "key-of-bo") as bo:
        made = await ana.responses.create(model="openai-responses", input="alpha")
        provider.play(Raw([response_of([])]))
        for ask in (bo.responses.retrieve, bo.responses.delete):
            with pytest.raises(openai.NotFoundError):
                await ask(made.id)
        await ana.responses.retrieve(made.id)
    assert [request.method for request in provider.requests] == ["POST", "GET"]


async def test_a_deleted_response_cannot_be_continued_at_its_provider(gateway):
    async with openai_client(gateway.url) as client:
        made = await client.responses.create(model="openai-responses", input="alpha")
        await client.responses.delete(made.id)
        with pytest.raises(openai.BadRequestError, match="not found"):
            await client.responses.create(
                model="openai-responses", input="b", previous_response_id=made.id
            )
