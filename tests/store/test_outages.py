"""What holds while the store is down, and what counts as down."""

import asyncio
import contextlib
import ssl

import pytest
import trustme

from gateway.config.schema import Limits
from gateway.store.interface import Kind, StoreError
from gateway.store.valkey import ValkeyStore
from tests.support.conversations import openai_client
from tests.support.gateways import eventually
from tests.support.valkey import ValkeyServer, needs_valkey

pytestmark = needs_valkey
BUDGET = {"quota": {"budget": "3/month"}, "prices": {"*": {"request": 1}}}


@pytest.fixture
async def valkey(tmp_path):
    async with ValkeyServer(tmp_path) as server:
        yield server


async def statuses(gateway, count):
    return [(await gateway.ask()).status for _ in range(count)]


async def test_a_budget_goes_on_counting(serve, valkey):
    gateway = await serve(store=valkey.url, **BUDGET)
    assert await statuses(gateway, 2) == [200, 200]
    await valkey.kill()
    assert await statuses(gateway, 3) == [200, 429, 429]


async def test_a_budget_that_another_process_spent_stays_spent(serve, valkey):
    other = await serve(store=valkey.url, **BUDGET)
    assert await statuses(other, 4) == [200, 200, 200, 429]
    await other.stop()
    gateway = await serve(store=valkey.url, **BUDGET)
    for _ in range(2):  # by then it has had the store's answer about the budget too
        await gateway.metrics_text()
    await valkey.kill()
    assert await statuses(gateway, 1) == [429]


@pytest.mark.parametrize("stream", [True, False])
async def test_a_response_says_that_it_is_not_stored(serve, valkey, stream):
    gateway = await serve(store=valkey.url)
    await valkey.kill()
    async with openai_client(gateway.url) as client:
        made = await client.responses.create(model="gemini", input="Hi.", stream=stream)
        response = [event async for event in made][-1].response if stream else made
    assert (response.store, response.output_text) == (False, "Hello.")
    assert await gateway.metric("gateway_losses_total", kind="response_not_stored") == 1


async def test_a_user_who_may_run_no_script_leaves_the_store_down(valkey):
    async def refusals():
        return sum(entry["count"] for entry in await valkey.client.acl_log()) > 3

    await valkey.client.execute_command("ACL SETUSER limited on >word ~* +@all -@scripting")
    reports = []
    store = ValkeyStore(valkey.url.replace("//", "//limited:word@"), Limits(), reports.append)
    with pytest.raises(StoreError):
        await store.get(Kind.CACHE, "", "a")
    await eventually(refusals)
    await store.close()
    assert len(reports) == 1


@pytest.mark.parametrize(("name", "is_up"), [("localhost", True), ("other.example", False)])
async def test_a_certificate_must_name_the_server(valkey, tmp_path, name, is_up):
    async def copy(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(2**16):
                writer.write(data)

    async def relay(reader, writer):
        behind = await asyncio.open_connection("127.0.0.1", int(valkey.url.rpartition(":")[2]))
        await asyncio.gather(copy(reader, behind[1]), copy(behind[0], writer))

    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=tls) as front:
        port, reports = front.sockets[0].getsockname()[1], []
        url = f"valkeys://localhost:{port}?ssl_ca_certs={tmp_path}/ca.pem"
        store = ValkeyStore(url, Limits(), reports.append)
        with contextlib.suppress(StoreError):
            await store.put(Kind.CACHE, "", "a", b"value")
        await store.close()
    assert bool(await valkey.client.keys()) == is_up == (not reports)
