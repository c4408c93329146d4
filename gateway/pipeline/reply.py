"""Takes a provider's bytes to the client's: bytes ─ decode ─ events ─ encode ─ bytes."""

from gateway.core.errors import GatewayError
from gateway.core.events import ClientEvent
from gateway.core.prompt import AttemptContext
from gateway.pipeline.decode import ReplyDecoder
from gateway.pipeline.encode import ReplyEncoder
from gateway.pipeline.stages import Continuation, ReplyOptions
from gateway.reconcile.toolbox import Toolbox
from gateway.wires.interface import Dialect


class ReplyPipeline:
    """Joins one attempt's decoder to its request's encoder.

    Each call returns the bytes to send. Once `decoder.done`, only the encoder's `end` is left,
    unless `decoder.error` is set. The client's events are added to `seen`, if given.
    """

    def __init__(
        self,
        context: AttemptContext,
        toolbox: Toolbox,
        dialect: Dialect,
        options: ReplyOptions,
        encoder: ReplyEncoder,
        seen: list[ClientEvent] | None = None,
        earlier: Continuation | None = None,
    ) -> None:
        self.decoder = ReplyDecoder(
            context, toolbox, dialect, encoder.writer.slot, options, earlier
        )
        self._encoder = encoder
        self._seen = seen
        encoder.begin_attempt(context.budget, continues=earlier is not None)

    @property
    def has_content(self) -> bool:
        """Whether the bytes that it has given out hold text, reasoning or a call."""
        return self._encoder.has_content

    def feed(self, data: bytes) -> bytes:
        return self._encode(self.decoder.feed(data), len(data))

    def close(self, interruption: GatewayError | None = None) -> bytes:
        """The provider's body has ended, or was interrupted."""
        return self._encode(self.decoder.close(interruption), 0)

    def _encode(self, events: list[ClientEvent], read_size: int) -> bytes:
        decoder = self.decoder
        if self._seen is not None:
            self._seen += events
        try:
            data = self._encoder.encode(events, read_size)
            if decoder.done and not decoder.error:
                self._encoder.finish()
            return data
        except GatewayError as error:
            decoder.abandon(error)
            return b""
