"""An envelope that was kept open gives what opening it anew gives."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.reconcile.carrier import envelope
from tests.support.offline_pipeline import Run, sent_to
from tests.support.replies import WIRES, Turn, frames


def history_with(call_id):
    call = {"id": call_id, "function": {"name": "now", "arguments": "{}"}}
    mark = {"type": "ephemeral"}
    result = [{"type": "text", "text": "Noon.", "cache_control": mark}]
    messages = [
        {"role": "user", "content": "What time is it?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]
    return {
        "messages": messages,
        "tools": [{"function": {"name": "now"}}],
        "reasoning_effort": "low",
    }


@pytest.mark.parametrize("issuer", WIRES[1:])
@given(
    reasoning=st.text("ab \né", min_size=1, max_size=30),
    uses=st.lists(st.tuples(st.sampled_from(WIRES), st.booleans()), min_size=1, max_size=4),
)
def test_each_use_of_a_kept_envelope_agrees_with_a_fresh_one(issuer, reasoning, uses):
    turn = Turn("", reasoning, "c2ln", [("own", "now", {})])
    (call_id,) = Run(issuer).finish(*frames(issuer, turn)).ids
    request, uses = history_with(call_id), [(issuer, True), *uses, (issuer, False)]
    fresh = []
    for wire, marks in uses:
        envelope._KEPT.clear()
        fresh.append(sent_to(wire, request, auto_cache=marks))
    assert envelope._KEPT and "c2ln" in str(fresh[0].body)
    assert [sent_to(wire, request, auto_cache=marks) for wire, marks in uses] == fresh
