"""The store as a request sees it: nothing is read before memory is reserved for it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from gateway.memory.budget import Reservation
from gateway.store.interface import NO_PARENTS, Kind, Store, TooLarge

Values = TypeVar("Values", list[bytes], list[bytes | None])

_COPIES = 2  # as it was read, and taken apart
_FIRST_ROOM = 2**18  # a read up to this size needs no trip to ask for its size


class StoreView:
    """Has the methods of `Store` for entries, and adds what they read to one reservation."""

    def __init__(self, store: Store, reservation: Reservation) -> None:
        self._store = store
        self.reservation = reservation

    def using(self, reservation: Reservation) -> "StoreView":
        return StoreView(self._store, reservation)

    async def get(self, kind: Kind, owner: str, key: str) -> bytes | None:
        return (await self.get_many(kind, owner, [key]))[0]

    async def get_many(self, kind: Kind, owner: str, keys: Sequence[str]) -> list[bytes | None]:
        return await self._read(partial(self._store.get_many, kind, owner, keys)) if keys else []

    async def get_chain(self, kind: Kind, owner: str, key: str) -> list[bytes]:
        return await self._read(partial(self._store.get_chain, kind, owner, key))

    async def put_many(
        self,
        kind: Kind,
        owner: str,
        values: Mapping[str, bytes],
        age: float | None = None,
        parents: Mapping[str, str] = NO_PARENTS,
    ) -> bool:
        return await self._store.put_many(kind, owner, values, age, parents)

    async def delete(self, kind: Kind, owner: str, key: str) -> bool:
        return await self._store.delete(kind, owner, key)

    async def _read(self, read: Callable[[int], Awaitable[Values]]) -> Values:
        reservation, room = self.reservation, _FIRST_ROOM
        before = reservation.size
        while True:
            try:
                values = await read(room)
            except TooLarge as large:
                room = large.size
            else:
                room = sum(len(value) for value in values if value)
                if reservation.try_resize(before + _COPIES * room):
                    return values
                del values  # it waits with nothing in hand, and then reads again
            await reservation.resize(before + _COPIES * room)
