"""The floor: an aiohttp proxy on uvloop that only copies bytes.

floor.py PORT UPSTREAM_URL TLS_URL sends paths under /secure to the second.
"""

import asyncio
import sys

import aiohttp
import uvloop
from aiohttp import web


async def serve(port, upstream, secure):
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
    )

    async def copy(request):
        base = secure if request.path.startswith("/secure") else upstream
        async with session.post(base + request.path, data=await request.read()) as reply:
            headers = {"content-type": reply.headers["content-type"]}
            if reply.content_length is not None:
                return web.Response(body=await reply.read(), headers=headers)
            response = web.StreamResponse(headers=headers)
            await response.prepare(request)
            async for data in reply.content.iter_any():
                await response.write(data)
            return response

    runner = web.ServerRunner(web.Server(copy, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, backlog=4096).start()
    await asyncio.Event().wait()


uvloop.run(serve(int(sys.argv[1]), *sys.argv[2:]))
