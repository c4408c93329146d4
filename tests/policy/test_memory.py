import asyncio

import pytest

from gateway.core.errors import GatewayError
from gateway.memory.budget import MemoryBudget, Use

MB = 2**20
pytestmark = pytest.mark.looptime


async def reserved(memory, megabytes):
    reservation = memory.reserve(Use.PROMPT)
    await reservation.resize(megabytes * MB)
    return reservation


async def test_one_request_may_stand_outside_the_budget_and_the_next_waits_for_it():
    memory = MemoryBudget(100 * MB)
    await reserved(memory, 70)
    outsider = await reserved(memory, 200)
    waiting = asyncio.create_task(reserved(memory, 200))
    await asyncio.sleep(10)
    assert not waiting.done()
    outsider.shrink_to(0)
    await waiting
    assert memory.total == 270 * MB


async def test_small_requests_pass_large_ones_that_wait_and_those_are_told_in_the_end():
    memory = MemoryBudget(100 * MB)
    await reserved(memory, 75)
    await reserved(memory, 200)
    large = asyncio.create_task(reserved(memory, 10))
    await asyncio.sleep(1)
    await asyncio.wait_for(reserved(memory, 1), 1)
    with pytest.raises(GatewayError, match=r"limits\.open_bytes"):
        await large


async def test_requests_that_are_half_read_do_not_wait_for_each_other():
    memory, peaks = MemoryBudget(40 * MB), []

    async def request():
        reservation = memory.reserve(Use.PROMPT)
        for megabytes in range(1, 61):
            await reservation.resize(megabytes * MB)
            peaks.append(memory.total)
            await asyncio.sleep(0.01)
        reservation.shrink_to(0)

    await asyncio.gather(*(request() for _ in range(8)))
    assert max(peaks) <= 100 * MB
    assert memory.total == 0
