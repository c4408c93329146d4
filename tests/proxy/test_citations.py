"""What a Messages client gets as citations from another wire, through Anthropic's SDK."""

import anthropic
import pytest

from tests.support import sdk_replies as ask
from tests.support.provider import Raw
from tests.support.replies import DONE, EVERY_WIRE, Turn, chunk, completion
from tests.support.requests import PDF

OTHER_WIRES = [wire for wire in EVERY_WIRE if wire != "anthropic"]
CITE = {"citations": {"enabled": True}}
TABLE = "Tromsø ☂ is wet. The harbour\u2019s high water\nis at noon."

both_forms = pytest.mark.parametrize("stream", [True, False])


def document(source, **more):
    return {"type": "document", "source": source, **more}


def text_document(text=TABLE, **more):
    return document({"type": "text", "media_type": "text/plain", "data": text}, **more)


def blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


def asking(*content):
    return [{"role": "user", "content": [*content, *blocks("When is high water?")]}]


def marked(number, quote, statement):
    return f'<cite source="{number}"><quote>{quote}</quote>{statement}</cite>'


def cited(reply):
    return [(block.text, [c.to_dict() for c in block.citations or ()]) for block in reply.content]


@both_forms
@pytest.mark.parametrize("wire", OTHER_WIRES)
async def test_a_document_is_cited_where_the_quote_stands(gateway, provider, wire, stream):
    quote = "The harbour's high water is at noon."
    provider.play(Turn(f"It says {marked(1, quote, 'noon')}, and 1 < 2."))
    messages = asking(text_document("Not cited."), text_document(title="Tides", **CITE))
    reply = await ask.message(gateway, wire, stream, messages)
    place = {"type": "char_location", "document_index": 1, "document_title": "Tides"}
    span = {"start_char_index": 17, "end_char_index": len(TABLE), "cited_text": TABLE[17:]}
    assert cited(reply) == [("It says ", []), ("noon", [place | span]), (", and 1 < 2.", [])]
    assert provider.last.data.count(b"<source number=") == 1


@pytest.mark.parametrize("piece", [1, 7, 500])
async def test_blocks_and_search_results_are_cited_whole(gateway, provider, piece):
    answer = f"{marked(1, 'at noon', 'Noon.')} {marked(2, 'Low water', 'Then six.')}"
    provider.play(Turn(answer, piece=piece))
    pages = document({"type": "content", "content": blocks("Wet.", "It is at noon.")}, **CITE)
    found = {"type": "search_result", "source": "kb/7", "title": "Ebb", **CITE}
    messages = asking(pages, {**found, "content": blocks("Low water is at six.")})
    (first, (one,)), (second, (two,)) = cited(await ask.message(gateway, "gemini", True, messages))
    assert (first, second) == ("Noon. ", "Then six.")
    assert one == {
        "type": "content_block_location",
        "document_index": 0,
        "document_title": None,
        "cited_text": "It is at noon.",
        "start_block_index": 1,
        "end_block_index": 2,
    }
    assert two == {
        "type": "search_result_location",
        "search_result_index": 0,
        "source": "kb/7",
        "title": "Ebb",
        "cited_text": "Low water is at six.",
        "start_block_index": 0,
        "end_block_index": 1,
    }


@both_forms
async def test_a_quote_that_is_not_there_cites_nothing(gateway, provider, stream):
    provider.play(Turn(marked(1, "It is at six.", "Six") + marked(9, "is wet", " or wet.")))
    reply = await ask.message(gateway, "openai-chat", stream, asking(text_document(**CITE)))
    assert cited(reply) == [("Six or wet.", [])]
    assert gateway.log_lines()[0]["losses"] == {"output_dropped": 2}


@pytest.mark.parametrize(
    "text", ["<cite>Hamlet</cite> <", '<cite source="1">Noon</cite>.', '<cite source="1"><quote>is']
)
async def test_what_is_no_mark_stays_text(gateway, provider, text):
    provider.play(Turn(text, piece=2))
    reply = await ask.message(gateway, "openai-chat", True, asking(text_document(**CITE)))
    assert cited(reply) == [(text, [])]


async def test_claude_gets_the_document_as_it_was(gateway, provider):
    messages, answer = asking(text_document(**CITE)), marked(1, "is wet", "Wet.")
    provider.play(Turn(answer))
    assert cited(await ask.message(gateway, "anthropic", True, messages)) == [(answer, [])]
    assert provider.last.body["messages"] == messages


async def test_a_later_document_changes_no_earlier_turn(gateway, provider):
    first = asking(text_document(**CITE))
    for more in ([], [{"role": "assistant", "content": "Noon."}, *first]):
        await ask.message(gateway, "openai-chat", messages=first + more)
    (alone,), (same, _, later) = (request.body["messages"] for request in provider.requests)
    assert alone == same and later["content"].startswith('<source number="2">')


async def test_citations_of_a_pdf_are_refused(gateway):
    source = {"type": "base64", "media_type": "application/pdf", "data": PDF}
    with pytest.raises(anthropic.BadRequestError, match="citations"):
        await ask.message(gateway, "gemini", messages=asking(document(source, **CITE)))
    off = document(source, citations={"enabled": False})
    assert (await ask.message(gateway, "gemini", messages=asking(off))).content


def with_spans(text, *spans):
    notes = [
        {"url_citation": {"url": url, "start_index": start, "end_index": end}}
        for url, start, end in spans
    ]
    return Raw([completion({"content": text, "annotations": notes})])


def pages_of(reply):
    return [(text, [each["url"] for each in citations]) for text, citations in cited(reply)]


@both_forms
async def test_each_cited_span_is_a_block(gateway, provider, stream):
    spans = ("c", 11, 15), ("a", 4, 9), ("b", 7, 10)
    provider.play(with_spans("So: noon ☂ six. Bye.", *spans))
    assert pages_of(await ask.message(gateway, "openai-chat", stream)) == [
        ("So: ", []),
        ("noon ☂ ", ["a", "b"]),
        ("six.", ["c"]),
        (" Bye.", []),
    ]


async def test_a_json_answer_stays_one_block(gateway, provider):
    provider.play(with_spans('{"at": "noon"}', ("a", 8, 12)))
    output = {"format": {"type": "json_schema", "schema": {"type": "object"}}}
    reply = await ask.message(gateway, "openai-chat", output_config=output)
    assert pages_of(reply) == [('{"at": "noon"}', ["a"])]


@pytest.mark.parametrize(
    ("lead", "as_json", "piece"),
    [
        *((" <think>Hm.</think>", False, piece) for piece in (0, 1, 5)),
        ("Hm.</think>", False, 0),
        ("```json\n", True, 0),
        ("<think>Hm.</think>\n```json\n", True, 3),
        ("Hm.</think>```\n", True, 3),
    ],
)
async def test_a_span_keeps_its_words_when_the_start_is_taken_off(
    gateway, provider, lead, as_json, piece
):
    text = lead + '{"at": "noon"}'
    span = {"url": "a", "start_index": text.index("noon"), "end_index": text.index('"}')}
    notes = [{"type": "url_citation", "url_citation": span}]
    pieces = [chunk(content=each) for each in Turn(piece=piece or 1).pieces(text)]
    whole = completion({"content": text, "annotations": notes})
    provider.play(Raw([*pieces, chunk("stop", annotations=notes), DONE] if piece else [whole]))
    form = {"type": "json_object" if as_json else "text"}
    message = (await ask.chat(gateway, "openai-chat", response_format=form)).message
    own = message.annotations[0].url_citation
    assert message.content[own.start_index : own.end_index] == "noon"
    reply = await ask.response(gateway, "openai-chat", text={"format": form})
    (other,) = reply.output[-1].content[0].annotations
    assert reply.output_text[other.start_index : other.end_index] == "noon"
