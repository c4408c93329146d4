from gateway.config.schema import Limits
from gateway.store.memory import MemoryStore

VALUE = b"x" * 600  # an entry of 1,000 bytes


async def kept(store):
    return [key for key in "abc" if await store.get("one", key)]


async def test_the_entry_that_was_used_longest_ago_makes_room():
    store = MemoryStore(Limits(stored_bytes=2000))
    await store.put("one", "a", VALUE)
    await store.put("one", "b", VALUE)
    await store.get("one", "a")
    await store.put("one", "c", VALUE)
    assert await kept(store) == ["a", "c"]


async def test_a_reload_keeps_what_fits_the_new_limit():
    store = MemoryStore(Limits())
    for key in "abc":
        await store.put("one", key, VALUE)
    store.configure(Limits(stored_bytes=2000))
    assert await kept(store) == ["b", "c"]


async def test_an_owner_who_fills_the_store_loses_only_its_own():
    store = MemoryStore(Limits(stored_bytes=5000))
    await store.put("one", "a", VALUE)
    for number in range(20):
        await store.put("greedy", str(number), VALUE)
    await store.put("greedy", "large", b"x" * 4500)
    assert await kept(store) == ["a"]
