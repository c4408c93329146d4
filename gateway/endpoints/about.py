"""The endpoints at which a client asks what it may use: the models, and its quotas."""

from gateway.policy.keys import permit_model
from gateway.proxy.answers import answer
from gateway.proxy.exchange import Exchange
from gateway.proxy.runtime import Setup


async def list_models(name: str, exchange: Exchange, setup: Setup) -> None:
    """Answers with the model of this name, or with all of them if the name is empty."""
    dialect = exchange.request.dialect
    if name:
        permit_model(exchange.caller.client, name, status=404)
        await answer(exchange, dialect.write_model(await setup.model_lists.one(name, exchange)))
    else:
        models = await setup.model_lists.all(exchange)
        await answer(exchange, dialect.write_models(list(map(dialect.write_model, models))))


async def show_quota(exchange: Exchange, setup: Setup) -> None:
    client = exchange.caller.name
    quotas = await setup.spending.quotas_of(client) if setup.spending else []
    await answer(exchange, {"object": "quota", "client": client or None, "limits": quotas})
