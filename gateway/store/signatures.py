"""Keeps envelopes by call id, for `signatures: store`."""

from gateway.core.prompt import STORED_ID_PREFIX, Call, Message
from gateway.store.interface import Kind, StoreError
from gateway.store.owners import identity_of
from gateway.store.view import StoreView

_LOST = "lost"  # reads as a damaged envelope, so the loss is counted
_BATCH = 64


class StoredSignatures:
    """One request's envelopes. Each begins with its own version, and is stored as it is."""

    def __init__(self, store: StoreView, client: str, scope: str) -> None:
        self.known: dict[str, str] = {}
        self.unsaved: dict[str, str] = {}
        self._store = store
        self._client = client
        self._prefix = identity_of(client, scope)

    async def load(self, messages: list[Message], most_bytes: int) -> None:
        """Finds the state of a history's calls, the latest first, up to about `most_bytes`."""
        calls = (part for m in reversed(messages) for part in m.parts if type(part) is Call)
        self.known.update((c.id, _LOST) for c in calls if c.id.startswith(STORED_ID_PREFIX))
        ids, size = list(self.known), 0
        for at in range(0, len(ids), _BATCH):
            batch = ids[at : at + _BATCH]
            try:
                keys = [self._prefix + call_id for call_id in batch]
                values = await self._store.get_many(Kind.SIGNATURES, self._client, keys)
            except StoreError:
                break
            for call_id, value in zip(batch, values, strict=True):
                if value:
                    self.known[call_id] = value.decode(errors="replace")
                    size += len(value)
            if size > most_bytes:
                break

    async def save(self) -> bool:
        """Writes what is unsaved, and says whether the store took it."""
        values = {self._prefix + call_id: text.encode() for call_id, text in self.unsaved.items()}
        self.unsaved.clear()
        try:
            await self._store.put_many(Kind.SIGNATURES, self._client, values)
        except StoreError:
            return False
        return True
