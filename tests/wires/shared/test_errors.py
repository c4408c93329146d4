import json

import pytest

from gateway.core.errors import Fault
from gateway.wires.errors.read import http_error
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


def read(status, **error):
    return http_error(status, json.dumps({"error": error}).encode())


@pytest.mark.parametrize(
    "message",
    [
        "the prompt is longer than the context length available",
        "prompt too long; exceeded max context length by 3 tokens",
        "The decoder prompt (length 9) is longer than the maximum model length of 8.",
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8",
        "Tokens to keep from the initial prompt is greater than the context length",
        "Prompt exceeds max length",
        "Invalid request: Your request exceeded model token limit: 8",
        "Range of input length should be [1, 8]",
        "Please reduce the length of the messages or completion.",
        "Input length 9 exceeds the maximum allowed input length of 8 tokens.",
        'ProxyError - {"type":"error","error":{"type":"x","message":"prompt is too long: 9"}}',
        "Error code: 400 - {'error': {'message': \"This model's maximum context length is 8\"}}",
        'Upstream said {"error": {"message": "No room left.", "code": "context_length_exceeded"}}',
    ],
)
def test_an_overflow_is_known_by_its_wording(message):
    assert read(400, message=message).fault is Fault.CONTEXT_OVERFLOW


def test_an_overflow_is_known_behind_a_router():
    raw = json.dumps({"error": {"message": "prompt is too long: 9 tokens > 8 maximum"}})
    error = read(400, message="Provider returned error", metadata={"raw": raw})
    assert error.fault is Fault.CONTEXT_OVERFLOW


@pytest.mark.parametrize(
    "words",
    [
        "the maximum context length is 8",
        "signature",
        "an invalid signature",
        "insufficient_quota",
        "your credit balance is too low",
        "API key not valid",
        "it's the 'best' prompt is too long",
    ],
)
@pytest.mark.parametrize(
    "echo",
    [
        lambda words: {"message": "Bad field.", "input": words},
        lambda words: {"detail": [{"loc": ["body"], "msg": "Field required", "input": words}]},
        lambda words: {"message": f"1 validation error: {[{'type': 'missing', 'input': words}]}"},
        lambda words: {"message": f"Field required [type=missing, input_value={words!r}]"},
        lambda words: {"message": f"'{words}' is not of type 'object'"},
        lambda words: {"message": f"Expected a list, got: {words}"},
    ],
)
def test_an_echo_of_the_request_does_not_change_the_class(echo, words):
    assert read(400, **echo(words)).fault is Fault.BAD_REQUEST


@pytest.mark.parametrize(
    "message",
    [
        "messages.1.content.0: Invalid `signature` in `thinking` block",
        "messages.1.content.0.thinking.signature: Field required",
        "Function call is missing a thought_signature in functionCall parts.",
        "Corrupted thought signature.",
        "The encrypted content for item rs_1 could not be verified.",
        "Item 'rs_1' of type 'reasoning' was provided without its required following item.",
    ],
)
def test_rejected_reasoning_is_known_by_its_wording(message):
    assert read(400, message=message).fault is Fault.REASONING_REJECTED


@pytest.mark.parametrize(
    ("status", "error", "fault", "told"),
    [
        (429, {"code": "1113"}, Fault.QUOTA, 429),
        (429, {"code": 1310}, Fault.QUOTA, 429),
        (429, {"code": "1302"}, Fault.RATE_LIMIT, 429),
        (429, {"type": "exceeded_current_quota_error"}, Fault.QUOTA, 429),
        (0, {"code": "billing_hard_limit_reached"}, Fault.QUOTA, 429),
        (0, {"code": "image_too_small"}, Fault.BAD_REQUEST, 400),
        (0, {"code": "bio_policy"}, Fault.BAD_REQUEST, 400),
        (403, {"metadata": {"reasons": ["violence"]}}, Fault.BAD_REQUEST, 400),
        (498, {}, Fault.UPSTREAM, 503),
        (424, {}, Fault.UPSTREAM, 502),
    ],
)
def test_a_code_corrects_a_misleading_status(status, error, fault, told):
    found = read(status, message="x", **error)
    assert (found.fault, found.status) == (fault, told)
