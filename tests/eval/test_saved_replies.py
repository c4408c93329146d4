"""The evaluation asks the model each distinct question once. This needs no download."""

import aiohttp

from tests.eval.saved_replies import saving_replies
from tests.support.provider import failure
from tests.support.replies import Turn


async def ask(provider, folder, body, setup="first"):
    """The text of the reply, or the status of an error. Each call is a run of its own."""
    async with (
        saving_replies(provider.url, folder, setup) as url,
        aiohttp.ClientSession() as http,
        http.post(f"{url}/v1/chat/completions", json=body) as reply,
    ):
        answer = await reply.json()
    return answer["choices"][0]["message"]["content"] if reply.ok else reply.status


async def test_only_the_same_request_to_the_same_setup_shares_a_reply(provider, tmp_path):
    provider.play(Turn("One."), Turn("Two."), Turn("Three."))
    schema, reordered = {"a": 1, "b": 2}, {"b": 2, "a": 1}
    assert await ask(provider, tmp_path, {"model": "m", "tools": schema}) == "One."
    assert await ask(provider, tmp_path, {"tools": schema, "model": "m"}) == "One."
    assert await ask(provider, tmp_path, {"model": "m", "tools": reordered}) == "Two."
    assert await ask(provider, tmp_path, {"model": "m", "tools": schema}, "second") == "Three."


async def test_an_error_is_not_saved(provider, tmp_path):
    provider.play(failure(500), Turn("One."))
    assert await ask(provider, tmp_path, {"model": "m"}) == 500
    assert await ask(provider, tmp_path, {"model": "m"}) == "One."
