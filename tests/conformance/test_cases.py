"""Puts every case through the gateway, from each dialect or to each wire."""

import pytest

from tests.conformance.cases import REPLIES, REQUESTS
from tests.conformance.clients import client_for
from tests.conformance.faults import Lossy
from tests.conformance.judge import judge_next_turn, judge_reply, judge_request
from tests.support.replies import DIALECTS, WIRES

pytestmark = pytest.mark.asyncio(loop_scope="session")

ENDING_IN_CALLS = [
    name
    for name, case in REPLIES.items()
    if case.expect.finish == "tool_calls" and not case.expect.or_error
]


@pytest.mark.parametrize("stream", [True, False], ids=["stream", "json"])
@pytest.mark.parametrize("dialect", DIALECTS, ids="to-{}".format)
@pytest.mark.parametrize("name", REPLIES)
async def test_reply(rig, name, dialect, stream):
    case, client = REPLIES[name], client_for(dialect)
    reply = await rig.play(case, client, client.question(case.tools, case.tool_choice), stream)
    judge_reply(case, client, reply, stream)


@pytest.mark.parametrize("dialect", DIALECTS, ids="to-{}".format)
@pytest.mark.parametrize("name", ENDING_IN_CALLS)
async def test_next_turn(rig, name, dialect):
    case, client = REPLIES[name], client_for(dialect)
    question, stream = client.question(case.tools, case.tool_choice), "stream" in case.tags
    seen = client.read(await rig.play(case, client, question, stream), stream)
    results = [f"outcome number {number}" for number in range(len(seen.calls))]
    sent = await rig.forward(client, case.wire, client.with_results(question, seen, results))
    judge_next_turn(case, results, sent)


@pytest.mark.parametrize("wire", WIRES, ids="to-{}".format)
@pytest.mark.parametrize("name", REQUESTS)
async def test_request(rig, name, wire):
    case = REQUESTS[name]
    client = client_for(case.wire)
    sent = await rig.forward(client, wire, case.request)
    judge_request(case, wire, sent)
    Lossy.unless_equal(
        "the same request again", await rig.forward(client, wire, case.request), sent
    )
