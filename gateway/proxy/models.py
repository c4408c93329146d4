"""The endpoint that lists the models, or describes one."""

from gateway.policy.keys import permit_model
from gateway.proxy.answers import answer
from gateway.proxy.exchange import Exchange
from gateway.proxy.runtime import Setup


async def list_models(name: str, exchange: Exchange, setup: Setup) -> None:
    """Answers with the model of this name, or with all of them if the name is empty."""
    dialect = exchange.request.dialect
    if name:
        permit_model(exchange.caller.client, name, status=404)
        setup.table.find(name, exchange.caller.client)
        await answer(exchange, dialect.write_model(name))
    else:
        names = await setup.model_lists.names(exchange)
        await answer(exchange, dialect.write_models(list(map(dialect.write_model, names))))
