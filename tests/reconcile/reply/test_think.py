import json

import pytest

from gateway.core.events import ReasoningDelta, TextDelta
from gateway.pipeline.request import read_prompt
from gateway.reconcile.reply.think import THINK_TAGS, think_tags_named_in
from gateway.wires import DIALECTS
from tests.reconcile.reply.markup_samples import (
    CALL,
    HERMES,
    SAMPLES,
    both_ways,
    events_of,
    said,
)
from tests.support.gateways import QUESTION
from tests.support.offline_pipeline import TOOLS, Run
from tests.support.replies import DONE, Turn, chunk, fragment


def test_a_draft_is_not_run_when_an_answer_follows():
    run = both_ways(f"<think>Try {HERMES}</think>No need.")
    assert (run.reasoning, run.text, run.calls) == (f"Try {HERMES}", "No need.", [])


def test_a_draft_is_run_when_the_reply_ends_there():
    run = both_ways(f"<think>Try {HERMES}\n</think>\n")
    assert (run.reasoning.strip(), run.calls, run.reason) == ("Try", [CALL], "tool_calls")


def test_a_draft_is_not_run_when_more_reasoning_follows_or_it_was_cut():
    assert said(HERMES, " but no.", field="reasoning").calls == []
    cut = said(HERMES, field="reasoning", finish="length")
    assert (cut.calls, cut.reasoning) == ([], HERMES)


def test_a_draft_is_known_by_a_think_tag_whose_opening_the_template_wrote():
    run = both_ways(f"Maybe. {SAMPLES['kimi']} Or not.</think>No need.")
    assert (run.calls, run.reasoning) == ([], SAMPLES["kimi"])
    assert both_ways(f"Maybe {HERMES} yes.</think>{HERMES}").calls == [CALL]
    assert both_ways(f"Maybe {HERMES}</think>\n").calls == [CALL]


def test_a_native_call_is_an_answer():
    stream = [chunk(reasoning=HERMES), fragment(0, "a", "now"), chunk("tool_calls"), DONE]
    run = Run().finish(*stream)
    assert (run.calls, run.reasoning) == ([("now", {})], HERMES)


def test_only_a_leading_think_tag_counts():
    assert both_ways("\n<think>a < b</think>c").result[:2] == ("c", "a < b")
    assert both_ways("Use <think>a</think>").text == "Use <think>a</think>"
    assert both_ways("<thin").text == "<thin"
    assert both_ways("<think>never closed </thi").reasoning == "never closed </thi"


def test_harmony_channels_stream_as_reasoning_and_text():
    analysis = "<|channel|>analysis<|message|>Easy `one."
    assert Run().feed(chunk(content=analysis)).reasoning == "Easy `one."
    run = both_ways(f"{analysis}<|end|><|start|>assistant<|channel|>final<|message|>4<|return|>")
    assert (run.reasoning, run.text) == ("Easy `one.", "4")


def test_a_model_that_thinks_without_end_is_stopped_by_the_estimate():
    run = Run(max_reasoning_tokens=10).feed(chunk(content="<think>"), chunk(content="x" * 40))
    assert not run.done
    run.feed(chunk(content="xxxx"))
    assert (run.done, run.reason) == (True, "length")
    assert run.ledger.losses == {"reasoning_cut": 1}


def test_the_upstreams_own_count_is_used_where_there_is_one():
    def thought(text, count):
        return chunk(reasoning_content=text, top={"timings": {"predicted_n": count}})

    run = Run(max_reasoning_tokens=10).feed(thought("x" * 400, 10))
    assert not run.done
    assert run.feed(thought("x", 11)).reason == "length"


def test_a_long_answer_is_not_stopped():
    answer = chunk(content="a" * 400, top={"timings": {"predicted_n": 99}})
    assert not Run(max_reasoning_tokens=10).feed(chunk(reasoning="x"), answer).done


@pytest.mark.parametrize(("opening", "closing"), THINK_TAGS.items())
def test_every_models_think_tags_hold_reasoning_and_its_drafts(opening, closing):
    run = both_ways(f"{opening}Try {HERMES} or not.{closing}No need.")
    assert (run.reasoning, run.text, run.calls) == (f"Try {HERMES} or not.", "No need.", [])
    assert both_ways(f"Try {HERMES} or not.{closing}No need.").calls == []


def test_a_rejected_draft_is_not_run_though_no_answer_follows():
    assert both_ways(f"Try {HERMES} or not.</think>").calls == []


def test_a_draft_before_a_lone_think_end_is_not_run_beside_a_native_call_or_at_a_cut():
    draft = chunk(content=f"{HERMES}</think>\n")
    run = Run().finish(draft, fragment(0, "a", "now"), chunk("tool_calls"), DONE)
    assert run.calls == [("now", {})]
    assert Run().finish(draft, chunk("length"), DONE).calls == []


def test_reasoning_after_a_call_does_not_disown_it():
    assert both_ways(f"{HERMES}<thinking>Now wait.</thinking>Asked.").calls == [CALL]


@pytest.mark.parametrize("opening", ["", "<think>"])
def test_a_broken_draft_is_no_error(opening):
    draft = '<tool_call>{"name": "weather", "arguments": …}</tool_call>'
    assert both_ways(f"{opening}Like {draft}, yes.</think>{HERMES}").calls == [CALL]


def test_an_unclosed_think_tag_leaves_the_answer_empty():
    run = both_ways("<think>Good morning.")
    assert (run.reasoning, run.text, run.reason) == ("Good morning.", "", "stop")


def test_a_leading_think_end_is_dropped():
    assert both_ways("</think>Four.").text == "Four."


def test_a_lone_think_end_splits_a_whole_reply_but_not_a_stream():
    text = "Add them.\n</think>\nFour."
    assert events_of(text, whole=True) == [ReasoningDelta("Add them.\n"), TextDelta("\nFour.")]
    assert events_of(text) == [TextDelta(text)]


@pytest.mark.parametrize(
    "text",
    [
        "It ends with `</think>`.",
        "It ends with </think> as a rule.",
        "Use <think>a</think>b",
        "```\n</think>\n```",
        '{"tag": "a</think>b"}',
        "Saving.<function=save><parameter=body>a\n</think>\nb</parameter></function>",
    ],
)
def test_a_think_end_that_is_only_quoted_splits_nothing(text):
    assert events_of(text, whole=True) == events_of(text)


@pytest.mark.parametrize("tools", [TOOLS, {}])
@pytest.mark.parametrize("between", ["<|end|><|start|>assistant", "<|start|>assistant", ""])
def test_harmony_channels_are_read_with_or_without_tools_and_end_tokens(tools, between):
    text = f"<|channel|>analysis<|message|>Easy.{between}<|channel|>final<|message|>4"
    run = both_ways(text, tools=tools)
    assert (run.reasoning, run.text) == ("Easy.", "4")


def test_a_harmony_call_is_left_alone_with_recovery_off():
    run = both_ways(SAMPLES["harmony"], markup=False)
    assert (run.text, run.calls) == (SAMPLES["harmony"], [])


def test_a_harmony_call_may_end_at_the_next_header():
    run = both_ways(SAMPLES["harmony"].replace("<|call|>", "<|channel|>final<|message|>Asked."))
    assert (run.text, run.calls) == ("Asked.", [CALL])


@pytest.mark.parametrize("draft", [HERMES, SAMPLES["harmony"], "<function=weather>{oops"])
def test_a_draft_in_the_analysis_channel_is_not_run(draft):
    thought = f"Try {draft}</function> or not."
    run = both_ways(f"<|channel|>analysis<|message|>{thought}<|end|><|channel|>final<|message|>4")
    assert (run.reasoning, run.text, run.calls) == (thought, "4", [])


def test_kimi_k3s_messages_are_read():
    run = both_ways(
        "<|open|>think<|sep|>Hm.<|close|>think<|sep|><|open|>response<|sep|>Wait."
        f"<|close|>response<|sep|>{SAMPLES['kimi k3']}<|close|>message<|sep|>"
    )
    assert (run.reasoning, run.text, run.calls) == ("Hm.", "Wait.", [CALL])


def test_thinking_that_a_prompt_asked_for_stays_text_and_its_drafts_do_not_run():
    text = f"<thinking>Try. {HERMES} Or not.</thinking>No need."
    *texts, draft = events_of(text, whole=True, prompted_thinking=True)
    assert "".join(piece.text for piece in texts) == text.replace(HERMES, "")
    assert draft == ReasoningDelta(HERMES)


@pytest.mark.parametrize("draft", [HERMES, SAMPLES["kimi"]])
def test_a_draft_is_not_run_when_the_cut_came_before_a_lone_think_end(draft):
    run = both_ways(f"I could try. {draft} But that would", finish="length")
    assert (run.calls, run.reasoning) == ([], draft)
    assert both_ways(f"{draft}\nNext I will", finish="length").calls == [CALL]


async def test_a_reply_that_came_whole_is_split_at_a_lone_think_end(gateway, provider):
    provider.play(Turn("Six sevens.</think>42"))
    message = json.loads((await gateway.ask()).data)["choices"][0]["message"]
    assert (message["reasoning_content"], message["content"]) == ("Six sevens.", "42")


@pytest.mark.parametrize(
    ("instructions", "answer"),
    [("Be brief.", "42"), ("Reason in <thinking> tags.", "<thinking>Hm.</thinking>42")],
)
async def test_thinking_tags_stay_text_for_a_prompt_that_names_them(
    gateway, provider, instructions, answer
):
    provider.play(Turn("<thinking>Hm.</thinking>42"))
    reply = await gateway.ask(messages=[{"role": "system", "content": instructions}, *QUESTION])
    assert json.loads(reply.data)["choices"][0]["message"]["content"] == answer


async def test_thinking_tags_stay_text_on_bedrock(gateway, provider):
    provider.play(Turn("<thinking>Hm.</thinking>42"))
    message = json.loads((await gateway.ask("bedrock")).data)["choices"][0]["message"]
    assert message["content"] == "<thinking>Hm.</thinking>42"


@pytest.mark.parametrize(
    "fields",
    [
        {"summary": [{"type": "summary_text", "text": "Add."}]},
        {"summary": "Add.", "status": "completed"},
        {"summary": [], "content": [{"type": "reasoning_text", "text": "Add."}]},
    ],
)
def test_a_reasoning_part_may_hold_its_text_as_a_responses_item_does(fields):
    run = said([{"type": "reasoning", **fields}, {"type": "text", "text": "4"}])
    assert (run.error, run.reasoning, run.text) == (None, "Add.", "4")


@pytest.mark.parametrize(("opening", "closing"), THINK_TAGS.items())
def test_only_a_tag_that_the_prompt_names_stays_text(opening, closing):
    text = f"{opening}Hm.{closing}42"
    others = tuple(tag for tag in THINK_TAGS if tag != opening)
    assert both_ways(text, prompted_tags=(opening,)).result[:2] == (text, "")
    assert both_ways(text, prompted_tags=others).result[:2] == ("42", "Hm.")
    lone = f"Hm.{closing}42"
    assert events_of(lone, whole=True, prompted_tags=(opening,)) == [TextDelta(lone)]


@pytest.mark.parametrize(
    ("text", "finish", "calls"),
    [
        (f"<think>Try:\n{HERMES}\nNo.</think>42", "stop", []),
        (f"<think>Try:\n{HERMES}\nNo.", "stop", []),
        (f"<think>Try:\n{HERMES}", "length", []),
        ('<think>Try:\n<tool_call>{"name": "now", …}</tool_call>\nNo.', "stop", []),
        (f"<think>Try:\n{HERMES}\nYes.</think>{HERMES}\nAsked.", "stop", [CALL]),
    ],
)
def test_a_draft_in_a_tag_that_stays_text_does_not_run(text, finish, calls):
    run = both_ways(text, finish=finish, prompted_tags=("<think>",))
    assert (run.error, run.calls) == (None, calls)


def test_a_tag_in_a_result_or_in_the_models_own_turn_is_not_asked_for():
    call = {"id": "a", "type": "function", "function": {"name": "now", "arguments": "{}"}}
    messages = [
        {"role": "developer", "content": "Reason inside [THINK]."},
        {"role": "user", "content": "End that with </seed:think>."},
        {"role": "assistant", "content": "<think>Hm.</think>", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "<thinking>"},
    ]
    prompt = read_prompt(DIALECTS["openai-chat"], {"model": "m", "messages": messages})
    assert think_tags_named_in(prompt) == ("<seed:think>", "[THINK]")
