"""Compares what a client or a provider got with what a case expects, and raises a `Fault`."""

import contextlib
import json
import re
from urllib.parse import unquote

from tests.conformance.faults import Corrupt, Failed, Lossy, Rejected
from tests.conformance.outline import outline_of
from tests.conformance.rules import violations
from tests.support.conversations import CLIENT_KEY
from tests.support.gateways import PROVIDER_KEY

_PATHS = {
    "openai-chat": r"/v1/chat/completions",
    "openai-responses": r"/v1/responses",
    "anthropic": r"/v1/messages",
    "gemini": r"/v1(beta)?/models/[\w.-]+:(generateContent|streamGenerateContent)",
    "bedrock": r"/model/[\w.:-]+/converse(-stream)?",
}
# Between equal wires only these may change, as they depend on the model or the transport.
_MAY_CHANGE = {
    "anthropic_version", "generationConfig", "include", "max_completion_tokens",
    "max_output_tokens", "max_tokens", "model", "output_config", "stream", "stream_options",
    "temperature", "thinking", "top_k", "top_p",
}  # fmt: skip
_LONGEST_PORTABLE_ID = 40


def judge_reply(case, client, reply, stream):
    """The client's SDK must end up with what the case expects, or raise if it expects an error."""
    expect = case.expect
    try:
        seen = client.read(reply, stream)
    except Failed as error:
        if expect.error:
            _judge_error(case, reply, error)
        elif not expect.or_error:
            raise
        return
    Corrupt.unless(not expect.error, f"a failure reached the client as finish {seen.finish!r}")
    _judge_calls(seen.calls, expect.tool_calls)
    if client.needs_call_ids:
        ids = [call.id for call in seen.calls]
        Corrupt.unless(_are_distinct(ids), f"missing or repeated call ids {ids}")
    wrong_finish = Corrupt if expect.finish == "length" else Lossy
    wrong_finish.unless_equal("finish", seen.finish, expect.finish)
    Lossy.unless_equal("text", seen.text.strip(), expect.text.strip())
    Lossy.unless_equal("reasoning", _unspaced(seen.reasoning), _unspaced(expect.reasoning))
    if expect.usage:
        Lossy.unless_equal("usage", seen.usage, expect.usage)


def _judge_error(case, reply, error):
    told = " ".join([str(error), *_scalars(reply.body.decode(errors="replace"))])
    kept = _letters(case.expect.message[:40]) in _letters(told)
    Lossy.unless(kept, f"the provider's message is gone: {error}")
    if case.response.status in (400, 429):
        Lossy.unless_equal("status", reply.status, case.response.status)


def judge_delivery(wire, received):
    """A request must come to its wire's path, with the provider's key and not the client's."""
    path, headers = unquote(received.path.partition("?")[0]), " ".join(received.headers.values())
    Rejected.unless(re.fullmatch(_PATHS[wire], path), f"path {path}")
    Rejected.unless(PROVIDER_KEY in headers, "the provider's key is missing")
    Rejected.unless(CLIENT_KEY not in headers, "the client's key reached the provider")


def judge_next_turn(case, results, sent):
    """The provider must get its calls back with their results, its ids and its signatures."""
    expect = case.expect
    _judge_rules(case.wire, sent)
    outline = outline_of(case.wire, sent)
    calls = outline.all("call")
    _judge_calls(calls, expect.tool_calls)
    Corrupt.unless_equal("results", _scalars([r.content for r in outline.all("result")]), results)
    ids = [call.id for call in expect.tool_calls]
    if _are_distinct(ids) and all(len(call_id) <= _LONGEST_PORTABLE_ID for call_id in ids):
        Lossy.unless_equal("the provider's own ids", [call.id for call in calls], ids)
    values = {_plain_base64(value) for value in _scalars(sent)}
    for signature in expect.signatures:
        Lossy.unless(_plain_base64(signature) in values, f"signature {signature} did not come back")


def judge_request(case, wire, sent):
    """A valid request stays as it is on its own wire. Any other must be valid, and lose nothing."""
    if wire == case.wire and not violations(wire, case.request):
        Lossy.unless_equal("request", _fixed_fields(sent), _fixed_fields(case.request))
        return
    _judge_rules(wire, sent)
    before, after = outline_of(case.wire, case.request), outline_of(wire, sent)
    arrived = _letters(" ".join(_scalars(sent)))
    results = [result.content for result in before.all("result")]
    for text in _scalars([before.all("text"), results, case.must_reach]):
        Lossy.unless(_letters(text) in arrived, f"{text!r} did not arrive")
    Lossy.unless_equal("images and documents", _media_count(after), _media_count(before))
    # Converse has no choice "none", and takes no calls in a request without tools.
    inexpressible = wire == "bedrock" and (before.choice == "none" or not before.tools)
    if case.needs_rewriting or inexpressible:
        return
    _judge_calls(after.all("call"), before.all("call"))
    Lossy.unless_equal("tools", _parameter_names(after), _parameter_names(before))
    if before.tools:
        Lossy.unless_equal("tool choice", after.choice, before.choice)


def _judge_rules(wire, sent):
    broken = violations(wire, sent)
    Rejected.unless(not broken, "; ".join(broken))


def _judge_calls(got, wanted):
    Corrupt.unless_equal(
        "calls",
        [(call.name, call.arguments) for call in got],
        [(call.name, call.arguments) for call in wanted],
    )


def _are_distinct(ids):
    return all(ids) and len(set(ids)) == len(ids)


def _fixed_fields(body):
    return {name: body[name] for name in sorted(body.keys() - _MAY_CHANGE)}


def _media_count(outline):
    return len(outline.all("media") + outline.all("result-media"))


def _parameter_names(outline):
    return {name: sorted(schema.get("properties") or {}) for name, schema in outline.tools.items()}


def _scalars(value):
    """Every scalar inside a value, as text. A string that holds JSON is looked into."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        with contextlib.suppress(ValueError):
            return _scalars(json.loads(value))
    if isinstance(value, dict):
        return _scalars(list(value.values()))
    if isinstance(value, list):
        return [scalar for item in value for scalar in _scalars(item)]
    return [str(value)]


def _letters(text):
    """Letters and digits alone, so that quoting and escaping do not count as a change."""
    return re.sub(r"\\+[nrt]|[\W_]", "", text).lower()


def _unspaced(text):
    return "".join(text.split())


def _plain_base64(text):
    """Gemini's SDK writes a signature back in the URL-safe alphabet."""
    return text.replace("-", "+").replace("_", "/").replace("=", "")
