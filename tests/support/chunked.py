"""Reads a chunked body through aiohttp's real parser, with and without the shortcut before it."""

import asyncio

from aiohttp.client_proto import ResponseHandler

from gateway.upstream.shortcut import Shortcut

HEAD = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"


def http_chunk(content):
    return b"%x\r\n%b\r\n" % (len(content), content)


class Socket(asyncio.Transport):
    """Delivers the reads that a test chooses."""

    def __init__(self, protocol):
        super().__init__()
        self.protocol, self.closed = protocol, False

    def get_protocol(self):
        return self.protocol

    def set_protocol(self, protocol):
        self.protocol = protocol

    def is_closing(self):
        return self.closed

    def close(self):
        self.closed = True

    def pause_reading(self):
        pass

    def resume_reading(self):
        pass


async def read_body(reads, shortcut_from=None):
    """The content, whether the body ended well, and how many bytes skipped aiohttp."""
    handler = ResponseHandler(asyncio.get_running_loop())
    socket = Socket(handler)
    handler.connection_made(socket)
    handler.set_response_params()
    handler.data_received(HEAD)
    _, body = await handler.read()
    content, running = bytearray(), None

    def take(data):
        content.extend(data)
        return True

    for number, data in enumerate(reads):
        if socket.closed or body.exception() or body.is_eof():
            break
        if number == shortcut_from:
            running = asyncio.create_task(Shortcut(socket, body, take).run())
            await asyncio.sleep(0)
        socket.protocol.data_received(data)
        if not body.exception():
            content += body.read_nowait()
    if running:
        running.cancel()
        await asyncio.wait([running])
    assert socket.protocol is handler
    return bytes(content), body.is_eof() and not body.exception(), len(content) - body.total_bytes
