import base64
import json
import re
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.reconcile.carrier.envelope import (
    MAX_UNPACKED_BYTES,
    Envelope,
    EnvelopeReader,
    pack,
    pack_into_id,
    split_id,
)
from tests.support.offline_pipeline import Run, sent_to
from tests.support.replies import DONE, WIRES, Turn, candidate, chunk, event, fragment, frames

SIGNATURE = "c2lnbmVk"
TURN = Turn("Hi.", "Hm.", SIGNATURE, [("own_1", "now", {})])
# Saved conversations hold envelopes like this one. It must open in every later release.
VERSION_1 = (
    "call_1_gwCarry1eJwly0EKgCAUANG7zNpN23-ViNBSEDJBkQjxQJ2ji_Wh5YOZTqy1-YI"
    "QMTgfcvHI3LHINBbDZo8D6ThN3odhyNe5xl2Z9dD-R1DUlpItt6oyPiaPHH0"
)


def next_turn(wire, call_id, **fields):
    call = {"id": call_id, "type": "function", "function": {"name": "now", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "content": "Hi.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": "Noon."},
    ]
    tools = [{"type": "function", "function": {"name": "now"}}]
    return sent_to(wire, {"messages": messages, "tools": tools, **fields})


def test_a_version_1_envelope_opens():
    assert split_id(VERSION_1)[0] == "call_1"
    assert EnvelopeReader().open(split_id(VERSION_1)[1]) == Envelope(
        "i", [{"a": 1}], {"b": "é"}, "o", "f", "s"
    )


@pytest.mark.parametrize("target", WIRES)
@pytest.mark.parametrize("issuer", WIRES)
def test_state_returns_to_its_issuer_alone_and_no_envelope_goes_upstream(issuer, target):
    (call_id,) = Run(issuer).finish(*frames(issuer, TURN)).ids
    assert re.fullmatch(r"[A-Za-z0-9_-]+", call_id)
    sent = next_turn(target, call_id)
    text = json.dumps(sent.body)
    assert (SIGNATURE in text, "state_foreign" in sent.losses) == (
        issuer == target,
        issuer != target,
    )
    assert "gwCarry" not in text and text.count('"own_1"') == 2


def test_signed_thinking_comes_back_with_its_text_and_first():
    (call_id,) = Run("anthropic").finish(*frames("anthropic", TURN)).ids
    body = next_turn("anthropic", call_id, reasoning_effort="low").body
    assert body["messages"][1]["content"][0] == {
        "type": "thinking",
        "thinking": "Hm.",
        "signature": SIGNATURE,
    }
    assert body["thinking"]["type"] == "enabled"


@given(st.integers(16, 120), st.sampled_from(["", "_", "A"]))
def test_a_mangled_envelope_costs_only_its_state(length, tail):
    (call_id,) = Run("anthropic").finish(*frames("anthropic", TURN)).ids
    sent = next_turn("anthropic", call_id[:length] + tail, reasoning_effort="low")
    assert "thinking" not in json.dumps(sent.body) and "gwCarry" not in json.dumps(sent.body)
    assert sent.losses == {"state_unreadable", "thinking_disabled"}


def test_ids_stay_as_they_are_with_nothing_to_carry_or_with_signatures_dropped():
    assert Run("anthropic").finish(*frames("anthropic", Turn(calls=TURN.calls))).ids == ["own_1"]
    dropped = Run("anthropic", carry=False).finish(*frames("anthropic", TURN))
    assert (dropped.ids, dropped.ledger.losses) == (["own_1"], {"state_dropped": 1})


@pytest.mark.parametrize("wire", ["anthropic", "gemini", "openai-responses"])
def test_an_equal_wire_needs_no_envelope(wire):
    sent = Run(wire, wire).finish(*frames(wire, TURN)).sent
    assert SIGNATURE.encode() in sent and b"gwCarry" not in sent


def test_a_providers_id_that_the_client_cannot_be_given_still_comes_back():
    (call_id,) = Run().finish(fragment(0, "a|b c", "now"), chunk("stop"), DONE).ids
    assert next_turn("openai-chat", call_id).body["messages"][2]["tool_call_id"] == "a|b c"


def test_a_signature_that_trails_the_call_still_rides_on_it():
    parts = ({"functionCall": {"name": "now"}}, {"text": "", "thoughtSignature": SIGNATURE})
    run = Run("gemini").finish(
        *(event(candidate(p)) for p in parts), event(candidate(finish="STOP"))
    )
    assert SIGNATURE in json.dumps(next_turn("gemini", run.ids[0]).body)


def test_a_signature_in_pieces_is_joined():
    def signed(piece):
        return {"extra_content": {"google": {"thought_signature": piece}}}

    run = Run().finish(fragment(0, "a", "now", **signed("ab")), fragment(0, **signed("cd")), DONE)
    call = next_turn("openai-chat", run.ids[0]).body["messages"][1]["tool_calls"][0]
    assert call["extra_content"] == signed("abcd")["extra_content"]


def test_an_envelope_survives_being_decoded_and_encoded_again():
    envelope = Envelope("issuer", [{"data": bytes(range(256)).hex()}])
    url_safe = base64.urlsafe_b64encode(base64.b64decode(pack(envelope), validate=True)).decode()
    assert (
        EnvelopeReader().open(url_safe)
        == EnvelopeReader().open(split_id(pack_into_id("a", envelope))[1])
        == envelope
    )


def test_unpacking_is_capped_for_one_envelope_and_for_a_request():
    def of_size(size):
        return (
            "gwCarry1"
            + base64.b64encode(zlib.compress(b'{"summary":"%b"}' % (b"a" * size))).decode()
        )

    assert EnvelopeReader().open(of_size(MAX_UNPACKED_BYTES)) is None
    opener, large = EnvelopeReader(), of_size(MAX_UNPACKED_BYTES * 3 // 4)
    assert [opener.open(large) is not None for _ in range(3)] == [True, False, False]


def sealed(packed):
    return "gwCarry1" + base64.b64encode(packed).decode()


def test_a_damaged_envelope_is_paid_for_like_a_whole_one():
    packed = zlib.compress(b'{"summary":"%b"}' % (b"a" * (MAX_UNPACKED_BYTES * 3 // 4)))
    opener = EnvelopeReader()
    assert opener.open(sealed(packed[:-1] + bytes([packed[-1] ^ 1]))) is None
    assert opener.open(sealed(packed)) is None
    assert opener.open(pack(Envelope("small"))) == Envelope("small")


def test_an_envelope_that_is_nested_too_deeply_does_not_open():
    nested = b'{"before": [{"a": %b}]}' % (b"[" * 600 + b"]" * 600)
    assert EnvelopeReader().open(sealed(zlib.compress(nested))) is None


@pytest.mark.parametrize("reasoning", ["", "Hm."])
def test_a_signature_after_text_survives_a_client_that_skips_redacted_blocks(reasoning):
    turn = Turn("Hi.", reasoning, SIGNATURE, [("own_1", "now", {})])
    run = Run("gemini", "anthropic", stream=False).finish(*frames("gemini", turn))
    kept = [block for block in run.documents[0]["content"] if block["type"] != "redacted_thinking"]
    result = {"type": "tool_result", "tool_use_id": run.ids[0], "content": "Noon."}
    messages = [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "content": kept},
        {"role": "user", "content": [result]},
    ]
    parts = sent_to("gemini", {"messages": messages}, "anthropic").body["contents"][1]["parts"]
    assert parts[-1]["thoughtSignature"] == SIGNATURE
