"""Prices from genai-prices, as its installed release has them. Nothing is fetched."""

from functools import partial

import genai_prices
from genai_prices import types
from genai_prices.data_snapshot import get_snapshot

from gateway.config.providers import Provider
from gateway.config.spend import Price, free
from gateway.core.events import Bill, Usage

# Its names for the presets that it knows by another.
_PROVIDER_IDS = {
    "bedrock": "aws",
    "gemini": "google",
    "vertex": "google",
    "moonshot": "moonshotai",
    "xai": "x-ai",
}
_SOME_TOKENS = genai_prices.Usage(input_tokens=1000, output_tokens=1000)


class PriceList:
    """Finds a model at its provider, which is known by its preset or else by its URL."""

    def __init__(self) -> None:
        self._snapshot = get_snapshot()

    def find(self, provider: Provider, model: str) -> Price | None:
        preset, url = provider.preset.name, next(iter(provider.base_urls.values()))
        try:
            seller = self._snapshot.find_provider(
                None, _PROVIDER_IDS.get(preset, preset) or None, url
            )
        except LookupError:
            return None
        listed = seller.find_model(model.lower(), all_providers=self._snapshot.providers)
        if listed is None:
            return None
        if listed.calc_price(_SOME_TOKENS, seller).total_price:
            return partial(_cost, seller, listed)
        # Any other is sold by something that the gateway does not count, such as seconds of audio.
        return free if model.endswith(":free") else None


def _cost(seller: types.Provider, listed: types.ModelInfo, usage: Usage) -> float:
    bill = usage.bill or Bill()
    counts = genai_prices.Usage(
        input_tokens=max(usage.input, usage.cache_read + usage.cache_write),
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        cache_write_1h_tokens=min(bill.hour_cache_write, usage.cache_write),
        web_searches=bill.web_searches,
    )
    context = {"service_tier": bill.service_tier, "speed": "fast" if bill.is_fast else ""}
    given = {name: value for name, value in context.items() if value}
    return float(listed.calc_price(counts, seller, price_context=given).total_price)
