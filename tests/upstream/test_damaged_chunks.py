"""A reply whose HTTP framing breaks is its provider's failure."""

import asyncio

import pytest

from tests.support.chunked import http_chunk
from tests.support.replies import chunk

HEAD = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"


@pytest.fixture
async def after(serve, provider):
    """Asks a route whose first target sends these pieces, and then a line that is no chunk."""
    servers = []

    async def ask(*pieces, stream):
        async def answer(reader, writer):
            await reader.read(2**16)
            for data in (HEAD, *map(http_chunk, pieces), b"upstream connect error\r\n"):
                writer.write(data)
                await gateway.metrics_text()  # so that each is a read of its own
            await reader.read()
            writer.close()

        servers.append(await asyncio.start_server(answer, "127.0.0.1", 0))
        bad = f"http://127.0.0.1:{servers[0].sockets[0].getsockname()[1]}"
        providers = {"bad": {"base_url": bad}, "good": {"base_url": provider.url}}
        gateway = await serve(providers=providers, models={"r": ["bad/m", "good/m"]})
        async with asyncio.timeout(20):
            return await gateway.ask("r", stream=stream)

    yield ask
    servers[0].close()


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("count", [0, 1, 3])
async def test_before_any_content_the_next_target_answers(after, stream, count):
    reply = await after(*[chunk(role="assistant")] * count, stream=stream)
    assert (reply.status, reply.headers["x-gateway-target"]) == (200, "good/m")


async def test_after_content_the_stream_ends_with_the_providers_error(after):
    reply = await after(*[chunk(content="word")] * 3, stream=True)
    assert reply.data.count("word") == 3 and "upstream_disconnected" in reply.data
