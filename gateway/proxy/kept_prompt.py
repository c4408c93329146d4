"""Keeps a request's prompt while an attempt may need it, and accounts for the memory in use."""

from collections.abc import Callable

from gateway.core.ledger import Loss
from gateway.pipeline.decode import ReplyDecoder
from gateway.pipeline.estimate import estimate_tokens
from gateway.proxy.exchange import Exchange
from gateway.proxy.prompts import ClientPrompt

_COPIES_OF_A_REPLY = 3  # as bytes, values and events


class KeptPrompt:
    """A prompt that is whole until content has left. Then it is packed for a re-ask, or let go."""

    def __init__(self, asked: ClientPrompt, exchange: Exchange, input_to_store: int) -> None:
        self.whole: ClientPrompt | None = asked
        self.sent_size = 0  # of the latest attempt's body
        self.may_ask_again = False
        self._unpack: Callable[[], ClientPrompt] | None = None
        self._input_to_store = input_to_store
        self._signatures = asked.signatures
        # Envelopes that must reach the store before their calls reach the client.
        self.unsaved_state = asked.signatures.unsaved if asked.signatures else {}
        self._exchange = exchange
        self._reply_charge = 0
        self._input_tokens = 0  # an estimate, made if the prompt is let go

    def get(self) -> ClientPrompt | None:
        return self.whole or (self._unpack() if self._unpack else None)

    def estimated_tokens(self) -> int:
        asked = self.get()
        return estimate_tokens(asked.prompt) if asked else self._input_tokens

    def put_away(self, asked: ClientPrompt, decoder: ReplyDecoder) -> None:
        """Content has left, so only a re-ask can need the prompt again."""
        memory, kept = self._exchange.memory, self._input_to_store
        may_need = self.may_ask_again and (asked.prompt.tools or not decoder.has_only_text)
        wants_to_keep = may_need and memory.can_spare(kept + self.sent_size)
        if wants_to_keep or not decoder.forgo_asking_again():
            self._unpack = asked.packed(self._exchange.request.dialect)
            kept += self.sent_size
        else:
            self._input_tokens = estimate_tokens(asked.prompt)
        self.whole = None
        memory.shrink_to(kept + _COPIES_OF_A_REPLY * self._reply_charge)

    async def charge_for_reply(self, size: int) -> None:
        """Waits for memory for more of a reply that is being held."""
        exchange = self._exchange
        self._reply_charge += size
        if self._reply_charge <= exchange.config.limits.held_bytes:  # past that, it is not held
            with exchange.deadlines.paused:
                await exchange.memory.grow_to(exchange.memory.size + _COPIES_OF_A_REPLY * size)

    async def save_state(self) -> None:
        if self._signatures and self.unsaved_state and not await self._signatures.save():
            self._exchange.observer.record.attempts[-1].ledger.lose(Loss.STATE_DROPPED)

    def forget(self) -> None:
        self.whole = self._unpack = None
