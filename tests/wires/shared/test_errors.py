import json

import pytest

from gateway.core.errors import Fault
from gateway.wires.shared.errors import http_error
from tests.support.offline_pipeline import Run
from tests.support.replies import DONE, candidate, chunk, event, typed

DAILY = {"violations": [{"quotaId": "RequestsPerDayPerProject"}]}


@pytest.mark.parametrize(
    ("status", "error", "fault"),
    [
        (400, {"message": "No such field."}, Fault.BAD_REQUEST),
        (400, {"message": "x", "code": "context_length_exceeded"}, Fault.CONTEXT_OVERFLOW),
        (400, {"message": "prompt is too long: 9 tokens > 8 maximum"}, Fault.CONTEXT_OVERFLOW),
        (500, {"message": "x", "type": "exceed_context_size_error"}, Fault.CONTEXT_OVERFLOW),
        (400, {"message": "Input is too long for requested model."}, Fault.CONTEXT_OVERFLOW),
        (400, {"message": "Invalid `signature` in `thinking` block"}, Fault.REASONING_REJECTED),
        (400, {"message": "API key not valid."}, Fault.AUTH),
        (403, {"message": "x"}, Fault.AUTH),
        (429, {"message": "x", "code": "rate_limit_exceeded"}, Fault.RATE_LIMIT),
        (429, {"message": "x", "code": "insufficient_quota"}, Fault.QUOTA),
        (
            429,
            {"message": "x", "details": {"error_code": "enforced_spend_limit_reached"}},
            Fault.QUOTA,
        ),
        (429, {"message": "x", "details": [DAILY]}, Fault.QUOTA),
        (402, {"message": "x"}, Fault.QUOTA),
        (400, {"message": "x", "code": "tool_use_failed"}, Fault.BROKEN_CALL),
        (408, {"message": "x"}, Fault.TIMEOUT),
        (529, {"message": "x"}, Fault.UPSTREAM),
    ],
)
def test_errors_are_told_apart(status, error, fault):
    assert http_error(status, json.dumps({"error": error}).encode()).fault is fault


@pytest.mark.parametrize(
    "body",
    [
        b'{"error": "It broke."}',
        b'{"message": "It broke."}',
        b'{"detail": [{"msg": "It broke."}]}',
        b'[{"error": {"message": "It broke."}}]',
        b"<html><style>a{}</style><h1>It broke.</h1></html>",
    ],
)
def test_the_message_is_found_in_any_shape(body):
    assert http_error(500, body).message == "It broke."


def test_geminis_retry_hint_is_read():
    body = {"error": {"message": "x", "details": [{"retryDelay": "34.5s"}]}}
    assert http_error(429, json.dumps(body).encode()).retry_after == 34.5


@pytest.mark.parametrize(
    ("wire", "frame", "status"),
    [
        ("openai-chat", event({"error": {"message": "x", "code": 429}}), 429),
        ("openai-chat", b"event: error\ndata: It broke\n\n", 502),
        ("openai-chat", chunk("network_error") + DONE, 502),
        ("openai-chat", DONE, 502),
        ("openai-chat", chunk(content="a") + event({"code": 500, "msg": "x"}) + DONE, 500),
        (
            "openai-chat",
            event({"choices": [{"native_finish_reason": "MALFORMED_FUNCTION_CALL"}]}) + DONE,
            502,
        ),
        ("anthropic", typed("error", error={"type": "overloaded_error", "message": "x"}), 529),
        ("openai-responses", typed("error", code="rate_limit_exceeded", message="x"), 429),
        ("openai-responses", typed("response.failed", response={"status": "failed"}), 502),
        ("gemini", event(candidate(finish="UNEXPECTED_TOOL_CALL")), 502),
    ],
)
def test_an_error_inside_a_200_gets_a_true_status(wire, frame, status):
    assert Run(wire).finish(frame).error.status == status
