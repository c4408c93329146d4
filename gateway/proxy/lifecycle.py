"""A request's life, from its admission to its log line."""

import contextlib
import errno
import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from gateway.core.errors import Fault, GatewayError, out_of_files
from gateway.proxy.answers import answer_error
from gateway.proxy.attempts import run_attempts
from gateway.proxy.deadlines import Deadlines
from gateway.proxy.downstream import Downstream
from gateway.proxy.exchange import Exchange, Operation
from gateway.proxy.request import Request
from gateway.proxy.runtime import Runtime, Setup

if TYPE_CHECKING:
    from gateway.proxy.spending import Spending

CLIENT_LEFT = 499

# Reads a request's body and finds its route. It returns None if it has answered by itself.
Endpoint = Callable[[Exchange, Setup], Awaitable[Operation | None]]


async def serve(
    request: Request, endpoint: Endpoint, downstream: Downstream, runtime: Runtime
) -> None:
    """Serves one request. A client that leaves cancels this, or makes a write fail."""
    setup = runtime.setup  # a reload does not change a request that is open
    observer, deadlines = runtime.observe(request), Deadlines(runtime.sweep)
    try:
        with deadlines:
            exchange = runtime.admit(request, downstream, deadlines, observer)
            operation = await endpoint(exchange, setup)
            if operation and setup.spending:
                await _run_under_quotas(operation, exchange, setup.spending)
            elif operation:
                await run_attempts(operation, exchange)
        observer.record.outcome = "ok"
    except ConnectionError:
        pass
    except Exception as error:
        with contextlib.suppress(ConnectionError):
            await answer_error(
                _in_words(error, request), request.dialect, downstream, observer.record
            )
    finally:
        runtime.release(deadlines)
        observer.request_ended(downstream.status or CLIENT_LEFT)


async def refuse(error: GatewayError, exchange: Exchange, setup: Setup) -> None:
    """An endpoint that only fails, so that the request is still admitted and logged."""
    raise error


async def _run_under_quotas(operation: Operation, exchange: Exchange, spending: "Spending") -> None:
    try:
        async with spending.metered(operation, exchange) as meter:
            await run_attempts(operation, exchange, meter)
    finally:
        await operation.close()  # a quota may have refused it


def _in_words(error: Exception, request: Request) -> GatewayError:
    """The error to tell the client. Any but a GatewayError is a bug, and is logged."""
    if isinstance(error, GatewayError):
        return error
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        return out_of_files()
    logging.getLogger("gateway").exception("request %s failed", request.id)
    message = f"The gateway failed. Its log has the cause, under {request.id}."
    return GatewayError(Fault.UNAVAILABLE, 500, message)
