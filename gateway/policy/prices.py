"""Finds a target's price: in the config, or else in genai-prices."""

from collections.abc import Callable
from functools import lru_cache, partial

from gateway.config.providers import Provider
from gateway.config.schema import PriceSpec
from gateway.config.spend import Price, Spend, free
from gateway.core.events import Usage


class Prices:
    """The prices of one config. `find` remembers its latest answers."""

    def __init__(self, spend: Spend) -> None:
        self._spend = spend
        self._listed: Callable[[Provider, str], Price | None] | None = None
        if spend.uses_price_list:
            from gateway.policy.price_list import PriceList

            self._listed = PriceList().find
        self.find = lru_cache(maxsize=1024)(self._find)

    def _find(self, provider: Provider, model: str) -> Price | None:
        """None if nobody knows it, which is not the same as free."""
        if not self._spend.counts_cost:
            return None
        if spec := self._spend.price_of(provider.name, model):
            return partial(_cost, spec) if any(_rates(spec)) or spec.request else free
        if provider.is_local_preset:
            return free
        return self._listed(provider, model) if self._listed and model else None


def _rates(spec: PriceSpec) -> tuple[float, float, float, float]:
    """For fresh input, cache reads, cache writes and output."""
    fresh = spec.input or 0
    read, write = (fresh if rate is None else rate for rate in (spec.cache_read, spec.cache_write))
    return fresh, read, write, spec.output or 0


def _cost(spec: PriceSpec, usage: Usage) -> float:
    fresh = max(0, usage.input - usage.cache_read - usage.cache_write)
    counts = (fresh, usage.cache_read, usage.cache_write, usage.output)
    millionths = sum(tokens * rate for tokens, rate in zip(counts, _rates(spec), strict=True))
    return millionths / 10**6 + (spec.request or 0)
