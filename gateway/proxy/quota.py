"""The endpoint at which a client asks what is left of its quotas."""

from gateway.proxy.answers import answer
from gateway.proxy.exchange import Exchange
from gateway.proxy.runtime import Setup


async def show_quota(exchange: Exchange, setup: Setup) -> None:
    client = exchange.caller.name
    quotas = await setup.spending.quotas_of(client) if setup.spending else []
    await answer(exchange, {"object": "quota", "client": client or None, "limits": quotas})
