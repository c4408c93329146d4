import json

import pytest

from gateway.telemetry.captures.format import outcome_of, read_capture
from gateway.telemetry.captures.replay import replay
from tests.support.provider import Raw, failure
from tests.support.replies import Turn, completion, event

PRIVATE = "My diagnosis is private"
ECHO = {"message": f"Bad message. input_value={PRIVATE}", "input": PRIVATE}
REPEATING = Turn("Hi.", response_fields={"instructions": PRIVATE, "metadata": {"a": PRIVATE}})


@pytest.mark.parametrize(
    ("wire", "reply"),
    [
        ("openai-chat", Raw([{"detail": [ECHO]}], 422)),
        ("openai-chat", failure(400, f"I cannot take {PRIVATE}, sorry.")),
        ("openai-chat", Raw([f"Cannot take {PRIVATE}".encode()], 500)),
        ("openai-chat", Raw([event({"error": ECHO})])),
        ("openai-chat", Raw([b"event: error\ndata: %b\n\n" % json.dumps(ECHO).encode()])),
        ("openai-chat", Raw([{**completion({"content": "Hi."}), "prompt_text": PRIVATE}])),
        ("openai-chat", Raw([event({"error": {"message": f"Cannot process {PRIVATE}"}})])),
        ("anthropic", Raw([event({"type": "error", "message": f"prompt is too long: {PRIVATE}"})])),
        ("openai-chat", Raw([f"Cannot take {PRIVATE}".encode()])),
        ("openai-chat", Raw([{"detail": [ECHO]}])),
        ("openai-responses", REPEATING),
        ("openai-responses", Raw([b'data: {"response": {"instructions": "%b' % PRIVATE.encode()])),
    ],
)
@pytest.mark.parametrize("stream", [True, False])
async def test_what_a_reply_repeats_of_the_prompt_is_in_neither_capture(
    serve, provider, wire, reply, stream
):
    gateway = await serve(inspector=True, capture={"dir": "captures", "when": "always"})
    provider.play(reply)
    asked = await gateway.ask(wire, stream=stream, messages=[{"role": "user", "content": PRIVATE}])
    path = f"/inspect/api/requests/{asked.headers['x-request-id']}/capture?attempt=1"
    async with gateway.http.get(gateway.url + path) as download:
        downloaded = await download.read()
    gateway.runtime.telemetry.captures.drain()
    (saved,) = (gateway.folder / "captures").iterdir()
    for data in (downloaded, saved.read_bytes()):
        capture = read_capture(data)
        result = replay(capture)
        assert b"diagnosis" not in data
        assert outcome_of(result.events, result.error) == capture.outcome
