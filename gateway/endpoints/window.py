"""Grows a local model's context window until a request fits, or else ends it with an overflow.

    size = await window.choose(attempt, ...)    # before each attempt
    ending = window.review(ending)              # after it: an overflow may become an Adapt

Each size that the server refuses raises the next, and each at which the model fails to load
lowers the limit, so the attempts come to an end.
"""

import contextlib

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.errors import Fault, GatewayError
from gateway.pipeline.endings import Adapt, Complete, Failed
from gateway.proxy.exchange import Attempt, Exchange
from gateway.proxy.servers import always_cuts, ask_server, loaded_window, served_model
from gateway.routing.table import Target
from gateway.routing.windows import USUAL_DEFAULT, ServedModel, has_room, may_overflow, next_step
from gateway.wires.errors.read import is_load_failure
from gateway.wires.errors.refusals import Remedy
from gateway.wires.interface import ModelServer

_NEARLY_FULL = 512  # with less room than this after an answer, the next turn will lack it


class Size(Struct, frozen=True):
    """The window for one attempt."""

    window: int = 0  # 0 leaves it to the server
    outgrown_at: int = 0  # an answer that is cut at this many tokens in all could have had more


class _Trial(Struct, frozen=True):
    target: Target
    model: ServedModel
    window: int
    loaded: int  # the size before it


class Window:
    """One request's window, across all of its attempts."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        # For each target tried, the largest size that was too small.
        self._refused: dict[str, int] = {}
        self._trial: _Trial | None = None

    async def choose(self, attempt: Attempt, tokens: int, cap: int | None, wish: int = 0) -> Size:
        """For a prompt of about this many tokens, its answer's cap, and the size its client names.

        The cap is 0 where nothing is generated.
        """
        exchange, target = self._exchange, attempt.target
        server = target.provider.model_server
        self._trial = None
        if server is None or server.fixed_window(target.extra_body):
            return Size()
        model = await served_model(exchange, target, server)
        if model.facts and model.facts.is_remote:
            return Size()
        loaded = await self._loaded(target, server, model)
        is_known = loaded or model.pending or model.default or wish
        is_first = target.name not in self._refused
        if is_first and not is_known and not has_room(USUAL_DEFAULT, tokens, cap):
            loaded = await self._learn_default(attempt, server, model)
        limit = model.limit(target.quirks.context_window)
        refused = self._refused.setdefault(target.name, 0)
        least = max(loaded, min(max(model.pending, wish), limit)) or min(model.default, limit)
        window = start = least or min(USUAL_DEFAULT, limit)
        while window < limit and (window <= refused or not has_room(window, tokens, cap)):
            window = min(next_step(window), limit)
        is_at_risk = cap != 0 and may_overflow(window, tokens)
        if is_at_risk and await always_cuts(exchange, target, server):
            raise _overflow(
                window, "That is an estimate: this server is too old to check. Upgrade it."
            )
        if window > start or wish > loaded:
            model.note_growth(window)
        self._trial = _Trial(target, model, window, loaded)
        named = model.latest = window if least or window > start else 0
        return Size(named, window - 1 if window < limit else 0)

    def review(self, ending: Complete | Failed, *, may_repeat: bool = True) -> Complete | Failed:
        """Learns from an attempt's ending, and turns it into an Adapt if another size may do."""
        trial, self._trial = self._trial, None
        if trial is None or isinstance(ending, Adapt):
            return ending
        model, name, configured = trial.model, trial.target.name, trial.target.quirks.context_window
        if isinstance(ending, Complete):
            usage = ending.tally.usage
            if usage and usage.output and usage.input + usage.output + _NEARLY_FULL > trial.window:
                model.note_growth(min(next_step(trial.window), model.limit(configured)))
            return ending
        if ending.error.fault is Fault.CONTEXT_OVERFLOW:
            self._refused[name] = trial.window
            advice = "The quirk context_window sets how far that may grow."
        elif not is_load_failure(ending.error):
            return ending
        elif trial.window > max(trial.loaded, model.default or USUAL_DEFAULT):
            model.note_too_large(trial.window)
            advice = f"With {trial.window} it failed to load: {ending.error.message}"
        else:
            model.forget_too_large()  # the size was not the cause
            return ending
        refused = self._refused[name]
        if may_repeat and refused < model.limit(configured):
            return Adapt(error=ending.error, tally=ending.tally, remedy=Remedy({}))
        return replace(ending, error=_overflow(refused or trial.window, advice))

    async def _loaded(self, target: Target, server: ModelServer, model: ServedModel) -> int:
        """Requests that overlap share a recent answer, as a model in use is not reloaded."""
        is_in_use = self._exchange.health.in_flight[target.name] > 1
        async with model.asking:
            if not is_in_use or (loaded := model.recent_answer) is None:
                loaded = await loaded_window(self._exchange, target, server, model)
                model.note_answer(loaded)
        return loaded

    async def _learn_default(
        self, attempt: Attempt, server: ModelServer, model: ServedModel
    ) -> int:
        """Has the server load the model, as nothing else shows what size it would give that."""
        exchange, target = self._exchange, attempt.target
        with contextlib.suppress(GatewayError):
            seconds = attempt.route.options.first_token_timeout
            await ask_server(exchange, target, server.load(target.model), seconds)
        loaded = await loaded_window(exchange, target, server, model)
        if not model.pending:  # else another request has chosen this size
            model.default = loaded
        return loaded


def _overflow(window: int, advice: str) -> GatewayError:
    message = f"The input exceeds the context length of {window} tokens. {advice}"
    return GatewayError(Fault.CONTEXT_OVERFLOW, 400, message)
