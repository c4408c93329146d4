from gateway.config.schema import Limits
from gateway.store.memory import MemoryStore

VALUE = b"x" * 600  # an entry of 1,000 bytes


async def kept(store):
    return [key for key in "abc" if await store.get(key)]


async def test_the_entry_that_was_used_longest_ago_makes_room():
    store = MemoryStore(Limits(stored_bytes=2000))
    await store.put("a", VALUE)
    await store.put("b", VALUE)
    await store.get("a")
    await store.put("c", VALUE)
    assert await kept(store) == ["a", "c"]


async def test_a_reload_keeps_what_fits_the_new_limit():
    store = MemoryStore(Limits())
    for key in "abc":
        await store.put(key, VALUE)
    store.configure(Limits(stored_bytes=2000))
    assert await kept(store) == ["b", "c"]
