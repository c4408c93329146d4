"""Reads what a provider says of a reply's price, beside its token counts."""

from gateway.core.events import Bill
from gateway.core.fields import count, mapping, string
from gateway.core.jsontext import Json

_TICKS_PER_DOLLAR = 10**10
_NOTHING = Bill()
_FIELDS = frozenset(
    (
        *("cost", "cost_in_usd_ticks", "estimated_cost"),
        *("service_tier", "speed", "cache_creation", "server_tool_use"),
    )
)


def read_bill(usage: Json, service_tier: object = None) -> Bill | None:
    """None if the provider says nothing that changes the price."""
    if service_tier in (None, "default") and _FIELDS.isdisjoint(usage):
        return None
    tier = string(service_tier or usage.get("service_tier"))
    bill = Bill(
        dollars=_dollars(usage),
        service_tier="" if tier in ("default", "standard") else tier,
        is_fast=usage.get("speed") == "fast",
        hour_cache_write=count(
            mapping(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")
        ),
        web_searches=count(mapping(usage.get("server_tool_use")).get("web_search_requests")),
    )
    return None if bill == _NOTHING else bill


def _dollars(usage: Json) -> float | None:
    if (ticks := _amount(usage.get("cost_in_usd_ticks"))) is not None:  # xAI
        return ticks / _TICKS_PER_DOLLAR
    cost = usage.get("cost", usage.get("estimated_cost"))  # OpenRouter, DeepInfra
    dollars = _amount(cost.get("total_cost") if type(cost) is dict else cost)  # Perplexity
    if dollars is None or usage.get("is_byok") is not True:
        return dollars
    # With the caller's own key at the model's maker, OpenRouter's figure is only its fee.
    upstream = _amount(mapping(usage.get("cost_details")).get("upstream_inference_cost"))
    return None if upstream is None else dollars + upstream


def _amount(value: object) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 2**53:
        return float(value)
    return None
