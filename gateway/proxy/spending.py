"""Prices a request's attempts, and keeps the request within its quotas."""

import contextlib
from collections.abc import AsyncIterator

from gateway.config.spend import PASSTHROUGH, Limit, Spend
from gateway.core.errors import Fault, GatewayError
from gateway.core.events import Usage
from gateway.core.jsontext import Json
from gateway.policy.bookkeeper import Bookkeeper
from gateway.policy.prices import Prices, free
from gateway.policy.quotas import Amounts, Estimate, Quotas
from gateway.proxy.exchange import Attempt, Exchange, Operation
from gateway.routing.table import Target
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.record import AttemptRecord

_GIVING_UP = ("first_token_timeout", "deadline")  # the provider has the request, and may go on


class Meter:
    """Works out what one request may cost, and what it did."""

    def __init__(self, prices: Prices, operation: Operation, has_budget: bool) -> None:
        self.no_budget: GatewayError | None = None  # if only its free targets may be tried
        self._prices = prices
        self._expected = operation.expected_usage()
        self._counts_tokens = operation.counts_tokens
        self._has_budget = has_budget
        self._attempts: list[AttemptRecord] = []

    def estimate(self, targets: list[Target]) -> Estimate:
        expected = self._expected
        if expected is None:
            return Estimate(Amounts(), Amounts(), is_free=True, uses_tokens=False)
        found = [self._prices.find(target.provider, target.model) for target in targets]
        prices = [price for price in found if price] or [free]
        return Estimate(
            held=Amounts(expected.input + expected.output, max(p(expected) for p in prices)),
            least=Amounts(expected.input, prices[0](Usage(expected.input))),
            is_free=all(price is free for price in prices),
            has_free_target=free in found,
        )

    def begin(self, attempt: Attempt) -> None:
        """Gives an attempt its price. It raises if a budget rules the target out."""
        if self._expected is None:
            return
        target, record = attempt.target, attempt.record
        self._attempts.append(record)
        record.price = self._prices.find(target.provider, target.model)
        if not self._has_budget or record.price is free:
            return
        name = target.name if target.model else PASSTHROUGH
        if self.no_budget:
            raise self.no_budget.changed(fault=Fault.UNSUPPORTED)
        if record.price is None:
            raise _not_priced(f"'{name}' has no price", "Add one")
        if not self._counts_tokens and not record.price(Usage()):
            raise _not_priced("its tokens cannot be counted", f"Give '{name}' a `request` price")

    def end(self, record: AttemptRecord) -> None:
        """Charges the input of an attempt that the provider worked on, and gave no count for."""
        is_unfinished = record.outcome == "cancelled" or record.error_code in _GIVING_UP
        was_left = is_unfinished and record.was_sent and record.status < 300
        if self._expected and record.charged is None and (record.accepted or was_left):
            record.charge(Usage(self._expected.input))

    def used(self) -> Amounts:
        charged = [record.charged for record in self._attempts if record.charged]
        return Amounts(
            tokens=sum(usage.input + usage.output for usage in charged),
            dollars=sum(record.cost or 0 for record in self._attempts),
        )


def _not_priced(problem: str, advice: str) -> GatewayError:
    message = f"A budget covers this request, and {problem}. {advice} under `prices` in the config."
    return GatewayError(Fault.UNSUPPORTED, 400, message, code="model_not_priced")


class Spending:
    """The prices and quotas of one config. A config with neither has none of this."""

    def __init__(self, spend: Spend, bookkeeper: Bookkeeper, metrics: Metrics) -> None:
        self._limits = spend.limits
        self._metrics = metrics
        self._prices = Prices(spend)
        self._quotas = Quotas(spend, bookkeeper, self._count_refusal)
        for limit in spend.limits:
            metrics.quota_limit[_labels(limit)] = limit.in_own_unit(limit.most)
            metrics.quota_refusals.setdefault(_labels(limit), 0)

    @contextlib.asynccontextmanager
    async def metered(self, operation: Operation, exchange: Exchange) -> AsyncIterator[Meter]:
        """Raises if a quota refuses the request. Else it holds an estimate while the block runs."""
        limits = self._quotas.limits_of(exchange.caller.name)
        has_budget = any(limit.measure == "budget" for limit in limits)
        meter = Meter(self._prices, operation, has_budget)
        if not limits:
            yield meter
            return
        estimate = meter.estimate(operation.route.targets)
        async with self._quotas.hold(limits, estimate, meter.used) as meter.no_budget:
            yield meter

    async def quotas_of(self, client: str) -> list[Json]:
        """What is left of each limit that covers a client."""
        return [
            {
                "scope": "all" if window.limit.client is None else "key",
                "measure": window.limit.measure,
                "period": window.limit.period or None,
                "limit": window.limit.in_own_unit(window.limit.most),
                "used": window.limit.in_own_unit(level.spent),
                "held": window.limit.in_own_unit(level.held),
                "remaining": window.remaining(level),
                "resets_at": window.ends_in_words,
            }
            for window, level in await self._quotas.levels(self._quotas.limits_of(client))
        ]

    async def watch_limits(self) -> None:
        await self._quotas.watch()

    async def refresh_gauges(self) -> None:
        for window, level in await self._quotas.levels(self._limits):
            self._metrics.quota_remaining[_labels(window.limit)] = window.remaining(level)

    def _count_refusal(self, limit: Limit) -> None:
        self._metrics.quota_refusals[_labels(limit)] += 1


def _labels(limit: Limit) -> tuple[str, str, str]:
    return limit.client or "", limit.measure, limit.period
