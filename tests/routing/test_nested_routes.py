"""A route as another's target, and `$1`."""

import json

from tests.support.provider import Raw, failure


def models_tried(provider):
    return [request.body["model"] for request in provider.requests]


async def test_a_pool_is_tried_whole_before_its_fallback(serve, provider):
    pool = {"strategy": "weighted", "targets": ["openai-chat/a", "openai-chat/b"]}
    models = {"pool": pool, "main": ["pool", "openai-chat/spare"]}
    gateway = await serve(models=models, defaults={"breaker_failures": 1000})
    provider.play(failure(503))
    orders = set()
    for number in range(20):
        provider.requests.clear()
        await gateway.ask("main", messages=[{"role": "user", "content": f"Task {number}"}])
        orders.add(tuple(models_tried(provider)))
    assert orders == {("a", "b", "spare"), ("b", "a", "spare")}


async def test_an_inner_routes_settings_hold_unless_the_outer_sets_them(serve, provider):
    inner = {"targets": ["openai-chat/a"], "params": {"default": {"seed": 1, "top_p": 0.1}}}
    outer = {"targets": ["inner", "openai-chat/b"], "params": {"default": {"seed": 2}}}
    gateway = await serve(models={"inner": inner, "outer": outer})
    provider.play(failure(503))
    await gateway.ask("outer")
    sent = [(r.body["seed"], r.body.get("top_p")) for r in provider.requests]
    assert sent == [(2, 0.1), (2, None)]


async def test_a_route_that_is_reached_twice_is_tried_once(serve, provider):
    models = {"last": "openai-chat/z", "one": ["openai-chat/a", "last"], "main": ["one", "last"]}
    gateway = await serve(models=models)
    provider.play(failure(503))
    await gateway.ask("main")
    assert models_tried(provider) == ["a", "z"]


async def test_each_star_of_a_pattern_has_a_number(serve, provider):
    gateway = await serve(models={"*/v*": "openai-chat/$2-$1", "team:*": "openai-chat/$1"})
    for name in ("llama/v3", "team:a$1*"):
        await gateway.ask(name)
    assert models_tried(provider) == ["3-llama", "a$1*"]
    assert [(await gateway.ask(name)).status for name in ("team:", "team:..")] == [400, 400]


async def test_a_providers_models_are_listed_under_the_pattern(serve, provider):
    providers = {"p": {"base_url": provider.url}}
    gateway = await serve(providers=providers, models={"team/*": "p/$1"})
    provider.play(Raw([{"data": [{"id": "llama"}]}]))
    async with gateway.http.get(gateway.url + "/v1/models") as reply:
        assert [model["id"] for model in json.loads(await reply.text())["data"]] == ["team/llama"]
