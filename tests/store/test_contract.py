"""What every back end of the store does."""

import math

import pytest

from gateway.config.schema import Limits
from gateway.store.interface import Kind
from gateway.store.memory import MemoryStore

VALUE = b"x" * 600  # an entry of 1,000 bytes
RESPONSES, CACHE = Kind.RESPONSES, Kind.CACHE


class Clock:
    now = 1_800_000_000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def store(clock):
    return MemoryStore(Limits(), clock)


async def kept(store, kind=RESPONSES):
    values = await store.get_many(kind, "one", "abc")
    return [key for key, value in zip("abc", values, strict=True) if value]


async def test_a_value_is_found_only_by_its_kind_owner_and_key(store):
    await store.put(RESPONSES, "one", "a", b"\x00\xff\n")
    assert await store.get_many(RESPONSES, "one", ["b", "a"]) == [None, b"\x00\xff\n"]
    assert await store.get(RESPONSES, "two", "a") is None
    assert await store.get(CACHE, "one", "a") is None


async def test_only_its_owner_deletes_an_entry(store):
    await store.put(RESPONSES, "one", "a", VALUE)
    deleted = [await store.delete(RESPONSES, owner, "a") for owner in ("two", "one", "one")]
    assert deleted == [False, True, False] and await kept(store) == []


async def test_each_entry_has_its_own_age(store, clock):
    for key, age in (("a", 10), ("b", None), ("c", math.inf)):
        await store.put(RESPONSES, "one", key, VALUE, age)
    clock.now += 11
    assert await kept(store) == ["b", "c"]
    clock.now += 3601
    assert await kept(store) == ["c"]


@pytest.mark.parametrize(("kind", "left"), [(RESPONSES, ["a"]), (CACHE, [])])
async def test_reading_renews_an_entry_but_not_a_cached_reply(store, clock, kind, left):
    await store.put(kind, "one", "a", VALUE, 10)
    clock.now += 6
    assert await kept(store, kind) == ["a"]
    clock.now += 6
    assert await kept(store, kind) == left


async def test_the_entry_that_was_used_longest_ago_makes_room(store):
    store.configure(Limits(stored_bytes=2000))
    await store.put_many(RESPONSES, "one", {"a": VALUE, "b": VALUE})
    await store.get(RESPONSES, "one", "a")
    await store.put(RESPONSES, "one", "c", VALUE)
    assert await kept(store) == ["a", "c"]


async def test_a_reload_keeps_what_fits_the_new_limit(store):
    await store.put_many(RESPONSES, "one", dict.fromkeys("abc", VALUE))
    store.configure(Limits(stored_bytes=2000))
    assert await kept(store) == ["b", "c"]


@pytest.mark.parametrize(("kind", "owner"), [(RESPONSES, "greedy"), (CACHE, "one")])
async def test_an_owner_or_a_kind_that_fills_the_store_loses_only_its_own(store, kind, owner):
    store.configure(Limits(stored_bytes=5000))
    await store.put(RESPONSES, "one", "a", VALUE)
    for number in range(20):
        await store.put(kind, owner, str(number), VALUE)
    assert await store.get_many(kind, owner, ["0", "19"]) == [None, VALUE]
    await store.put(kind, owner, "large", b"x" * 4500)
    assert await kept(store) == ["a"]
