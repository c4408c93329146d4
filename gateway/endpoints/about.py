"""The endpoints at which a client asks what it may use: the routes, the models, its quotas and its usage."""

from collections.abc import Callable, Mapping

from gateway.core.errors import bad_request
from gateway.core.jsontext import Json
from gateway.endpoints.prompts import model_name
from gateway.policy.keys import permit_model
from gateway.policy.usage_report import Query, QueryError, Report
from gateway.proxy.answers import answer
from gateway.proxy.bodies import parse_json
from gateway.proxy.exchange import Exchange
from gateway.proxy.runtime import Setup
from gateway.wires import DIALECTS
from gateway.wires.interface import ModelInfo

_NOT_KEPT = "This gateway keeps usage only if its config has keys, prices, a quota or a store."


def main_endpoints() -> list[str]:
    """Where each dialect generates, and the list of models."""
    paths = []
    for dialect in DIALECTS.values():
        own = [path for path, action in dialect.paths.items() if action == "generate"]
        paths += [path if path.startswith("/api/") else f"/v1{path}" for path in own]
        paths += ["/v1beta/models/MODEL:generateContent"] if dialect.read_model_path else []
    return [*(f"POST {path}" for path in paths), "POST /v1/embeddings", "GET /v1/models"]


async def list_models(name: str, exchange: Exchange, setup: Setup) -> None:
    """Answers with the model of this name, or with all of them if the name is empty."""
    dialect = exchange.request.dialect
    if name:
        permit_model(exchange.caller.client, name, status=404)
        await answer(exchange, dialect.write_model(await setup.model_lists.one(name, exchange)))
    else:
        models = await setup.model_lists.all(exchange)
        await answer(exchange, dialect.write_models(list(map(dialect.write_model, models))))


async def show_model(write: Callable[[ModelInfo], Json], exchange: Exchange, setup: Setup) -> None:
    """Answers with the details of the model that the body names."""
    body = await parse_json(await exchange.read_body(), exchange)
    name = model_name(body.get("model") or body.get("name"))
    permit_model(exchange.caller.client, name, status=404)
    await answer(exchange, write(await setup.model_lists.one(name, exchange)))


async def show_fixed(body: Json, exchange: Exchange, setup: Setup) -> None:
    await answer(exchange, body)


async def show_quota(exchange: Exchange, setup: Setup) -> None:
    client = exchange.caller.name
    quotas = await setup.spending.quotas_of(client) if setup.spending else []
    await answer(exchange, {"object": "quota", "client": client or None, "limits": quotas})


async def show_usage(exchange: Exchange, setup: Setup) -> None:
    """Answers with the caller's own usage, by model unless the query says otherwise."""
    client = exchange.caller.name
    query, report = await read_usage(setup, {"by": "model", **exchange.request.query}, client)
    period = {"since": str(query.since), "until": str(query.until)}
    head = {"object": "usage", "client": client or None, **period}
    await answer(exchange, {**head, "data": report.rows, "total": report.total})


async def read_usage(
    setup: Setup, given: Mapping[str, str], client: str | None = None
) -> tuple[Query, Report]:
    """The report for a request's query, of one client or of all."""
    if setup.spending is None:
        raise bad_request(_NOT_KEPT, status=404, code="usage_not_kept")
    try:
        query = Query.read(given, client)
    except QueryError as error:
        raise bad_request(f"{error.parameter}: {error}", error.parameter) from None
    return query, await setup.spending.report(query)
