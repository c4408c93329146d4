"""Prices from genai-prices, as its installed release has them. Nothing is fetched."""

from dataclasses import replace
from functools import cache, partial

import genai_prices
from genai_prices import types
from genai_prices.data_snapshot import get_snapshot

from gateway.config.providers import Provider
from gateway.config.spend import Price, free
from gateway.core.events import Bill, Usage
from gateway.core.jsontext import Json

# Its names for the presets that it knows by another.
_PROVIDER_IDS = {
    "bedrock": "aws",
    "gemini": "google",
    "vertex": "google",
    "moonshot": "moonshotai",
    "xai": "x-ai",
}
_SOME_TOKENS = genai_prices.Usage(input_tokens=1000, output_tokens=1000)
_ONE_FEE_FOR_SEARCHES = ("gemini-1.", "gemini-2.")  # however many a prompt leads to
_MEDIA = ("audio", "image", "video")
# Its readers of a usage object. They go by the object's form, which many sellers share.
_READERS = (("google", "default"), ("openai", "chat"), ("openai", "images"), ("openai", "realtime"))


class PriceList:
    """Finds a model at its provider, which is known by its preset or else by its URL."""

    def __init__(self) -> None:
        self._snapshot = get_snapshot()

    def find(self, provider: Provider, model: str) -> Price | None:
        preset, url = provider.preset.name, provider.base_url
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
            return partial(_cost, seller, listed, _dearest_output(seller, listed))
        # Any other is sold by something that the gateway does not count, such as seconds of audio.
        return free if model.endswith(":free") else None


def _dearest_output(seller: types.Provider, listed: types.ModelInfo) -> str:
    def cost(kind: str) -> float:
        counts = genai_prices.Usage(output_tokens=1000, **{f"output_{kind}_tokens": 1000})
        return float(listed.calc_price(counts, seller).total_price)

    return max(("text", *_MEDIA), key=cost)


def _cost(seller: types.Provider, listed: types.ModelInfo, dearest: str, usage: Usage) -> float:
    bill = usage.bill or Bill()
    counts = {
        "input_tokens": max(usage.input, usage.cache_read + usage.cache_write),
        "output_tokens": usage.output,
        "cache_read_tokens": usage.cache_read,
        "cache_write_tokens": usage.cache_write,
        "cache_write_1h_tokens": min(bill.hour_cache_write, usage.cache_write),
        "web_searches": bill.web_searches,
        "storage_searches": bill.file_searches,
    }
    if listed.id.startswith(_ONE_FEE_FOR_SEARCHES):
        counts["web_searches"] = min(1, bill.web_searches)
    if bill.details:
        counts |= _media_counts(usage, _read_details(bill.details))
    elif bill.is_forecast:
        counts[f"output_{dearest}_tokens"] = usage.output
    context = {"service_tier": bill.service_tier, "speed": "fast" if bill.is_fast else ""}
    given = {name: value for name, value in context.items() if value}
    price = listed.calc_price(genai_prices.Usage(**counts), seller, price_context=given)
    return float(price.total_price)


@cache
def _media_reader() -> types.UsageExtractor:
    """The library's rules for media tokens in all forms of usage, with every field optional."""
    sellers = (get_snapshot().find_provider(None, name, None) for name, _ in _READERS)
    rules = [
        replace(rule, required=False)
        for seller, (_, form) in zip(sellers, _READERS, strict=True)
        for reader in seller.extractors or ()
        for rule in reader.mappings
        if reader.api_flavor == form and any(kind in rule.dest for kind in _MEDIA)
    ]
    return types.UsageExtractor("usage", rules)


def _read_details(details: Json) -> dict[str, int]:
    try:
        _, counts = _media_reader().extract({"usage": details})
    except (ValueError, AttributeError):  # it has none of them, or they are of another type
        return {}
    return {name: int(number) for name, number in vars(counts).items() if number}


def _media_counts(usage: Usage, found: dict[str, int]) -> dict[str, int]:
    """Each medium's tokens, fitted into the gateway's totals. The library refuses any that do not."""
    fresh = max(0, usage.input - usage.cache_read - usage.cache_write)
    cached, output, counts = usage.cache_read, usage.output, dict[str, int]()
    for kind in _MEDIA:
        names = f"input_{kind}_tokens", f"cache_{kind}_read_tokens", f"output_{kind}_tokens"
        given, read, made = (found.get(name, 0) for name in names)
        given, made = min(given, fresh + cached), min(made, output)
        read = min(max(read, given - fresh), given, cached)
        counts |= dict(zip(names, (given, read, made), strict=True))
        fresh, cached, output = fresh - (given - read), cached - read, output - made
    return counts
