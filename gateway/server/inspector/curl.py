"""Writes a kept request as a curl command for a POSIX shell, with no key in it."""

import re
from shlex import quote

from gateway.core.jsontext import Json
from gateway.policy.keys import KEY_HEADERS

_COPIED_HEADERS = ("content-type", "anthropic-version", "anthropic-beta", "openai-beta")
_LONGEST_ARGUMENT = 100_000  # Linux takes 128 KB; a shell's own printf has no limit
# A terminal would act on these as they are pasted, and U+FFFD stands for bytes that are no text.
_NOT_FOR_PASTING = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffd]")
_BODY_FILE = "request.body"


def curl_command(origin: str, head: Json, body: bytes, *, needs_key: bool) -> str:
    """`head` is the request's, from a report. A body that is not text must be downloaded."""
    headers = dict(head["headers"])
    method = "" if head["method"] == ("POST" if body else "GET") else f"-X {quote(head['method'])} "
    lines = [f"curl -gsN {method}{quote(origin + head['url'])}"]
    lines += [f"-H {quote(f'{n}: {headers[n]}')}" for n in _COPIED_HEADERS if n in headers]
    if needs_key or headers.keys() & {"authorization", *KEY_HEADERS}:
        lines.append('-H "authorization: Bearer $API_KEY"')
    text, before = body.decode(errors="replace"), ""
    if _NOT_FOR_PASTING.search(text):
        lines.append(f"--data-binary @{_BODY_FILE}")
    elif len(body) > _LONGEST_ARGUMENT:
        before = f"printf %s {quote(text)} |\n"
        lines.append("--data-binary @-")
    elif body:
        lines.append(f"--data-raw {quote(text)}")
    return before + " \\\n  ".join(lines)
