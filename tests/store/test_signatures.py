"""`signatures: store`: call ids stay short, and the state still reaches its issuer."""

import pytest

from tests.support.conversations import CLIENT_KEY, Chat
from tests.support.replies import Turn
from tests.support.valkey import ValkeyServer, needs_valkey

SIGNATURE = "c2lnbmVkIGJ5IGl0"
SIGNED = Turn("", "Hm.", SIGNATURE, [("own_1", "weather", {"city": "Oslo"})])
STORE = {"signatures": "store"}


@pytest.mark.parametrize("wire", ["anthropic", "gemini", "bedrock", "openai-responses"])
@pytest.mark.parametrize("stream", [True, False])
async def test_the_next_turn_has_the_signature(serve, provider, wire, stream):
    gateway, chat = await serve(defaults=STORE), Chat()
    provider.play(SIGNED, Turn("Sunny."))
    await chat.turn(gateway.url, wire, stream)
    assert len(chat.history[-1]["tool_call_id"]) <= 40
    await chat.turn(gateway.url, wire, stream)
    assert SIGNATURE.encode() in provider.last.data


async def test_another_client_cannot_use_it_and_the_loss_is_counted(serve, provider):
    auth = {"keys": {"ana": CLIENT_KEY, "bo": "key-of-bo"}}
    gateway, chat = await serve(defaults=STORE, auth=auth), Chat()
    provider.play(SIGNED, Turn("Sunny."))
    await chat.turn(gateway.url, "anthropic", True)
    headers = {"authorization": "Bearer key-of-bo"}
    assert (await gateway.ask("anthropic", headers, messages=chat.history)).status == 200
    assert SIGNATURE.encode() not in provider.last.data
    assert gateway.log_lines()[-1]["losses"]["state_unreadable"] == 1


@needs_valkey
async def test_another_replica_continues_and_an_absent_store_stops_nothing(
    serve, provider, tmp_path
):
    async with ValkeyServer(tmp_path) as valkey:
        one, two = [await serve(defaults=STORE, store=valkey.url) for _ in range(2)]
        chat = Chat()
        provider.play(SIGNED)
        await chat.turn(one.url, "gemini", True)
        await chat.turn(two.url, "gemini", True)
        assert SIGNATURE.encode() in provider.last.data
        await valkey.kill()
        assert (await chat.turn(one.url, "gemini", True)).calls
        assert "state_dropped" in one.log_lines()[-1]["losses"]
