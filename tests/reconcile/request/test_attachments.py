import base64
import json

import pytest

from gateway.core.errors import GatewayError
from tests.support.offline_pipeline import sent_to
from tests.support.replies import DIALECTS, WIRES
from tests.support.requests import FULL_REQUESTS, PNG

JPEG = base64.b64encode(b"\xff\xd8\xff\xe0\x00\x10JFIF\x00\x01").decode()
WORDS = "Blåbær"


def with_file(data, content_type="text/plain"):
    url = f"data:{content_type};base64,{base64.b64encode(data).decode()}"
    part = {"type": "file", "file": {"filename": "notes.txt", "file_data": url}}
    return {"messages": [{"role": "user", "content": [part]}]}


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_image_gets_the_type_that_its_bytes_show(dialect, wire):
    body = json.loads(json.dumps(FULL_REQUESTS[dialect]).replace(PNG, JPEG))
    sent = sent_to(wire, body, dialect)
    assert "jpeg" in str(sent.body)
    assert "png" not in str(sent.body)
    assert "media_type_corrected" in sent.repairs


def test_a_relabelled_image_keeps_its_other_fields():
    source = {"type": "base64", "media_type": "image/png", "data": JPEG}
    image = {"type": "image", "source": source, "future": 1}
    sent = sent_to("anthropic", {"messages": [{"role": "user", "content": [image]}]}, "anthropic")
    relabelled = {**image, "source": {**source, "media_type": "image/jpeg"}}
    assert sent.body["messages"][0]["content"] == [relabelled]


def test_webp_is_known_whatever_its_length():
    for length in (0, 1, 0x7FFFFFFF, 0xFFFFFFFF):
        data = b"RIFF" + length.to_bytes(4, "little") + b"WEBPVP8 "
        assert "image/webp" in str(sent_to("gemini", with_file(data, "image/png")).body)


@pytest.mark.parametrize(
    ("encoding", "content_type"),
    [
        ("utf-8", "text/plain"),
        ("utf-8-sig", "text/plain"),
        ("utf-16", "text/plain"),
        ("utf-32", "text/plain"),
        ("latin-1", "text/plain;charset=ISO-8859-1"),
        ("utf-16-be", 'text/plain; Charset="UTF-16BE"'),
    ],
)
def test_a_text_file_is_decoded_by_its_charset_or_mark(encoding, content_type):
    body = with_file(WORDS.encode(encoding), content_type)
    assert sent_to("openai-responses", body).body["input"][0]["content"][0]["text"] == WORDS
    inline = sent_to("gemini", body).body["contents"][0]["parts"][0]["inlineData"]
    assert base64.b64decode(inline["data"]).decode() == WORDS


@pytest.mark.parametrize("wire", [wire for wire in WIRES if wire != "openai-chat"])
@pytest.mark.parametrize(
    "charset", ["", ";charset=ascii", ";charset=nil", ";charset=unicode_escape"]
)
def test_a_text_file_that_does_not_decode_is_refused_by_name(wire, charset):
    with pytest.raises(GatewayError, match=r"notes\.txt") as raised:
        sent_to(wire, with_file(WORDS.encode("latin-1"), f"text/plain{charset}"))
    assert raised.value.status == 400
