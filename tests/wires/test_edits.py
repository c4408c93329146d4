"""An edit to a prompt reaches the provider between equal wires, as it does in translation."""

import pytest
from msgspec.structs import replace

from gateway.core.jsontext import dumps, loads
from gateway.core.prompt import OutputFormat, Tool, ToolChoice
from gateway.pipeline.request import read_prompt, translate
from gateway.wires import DIALECTS
from gateway.wires.shared.settings import asked_effort
from tests.support.offline_pipeline import context_for

SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}
MESSAGES = [{"role": "user", "content": "Hi."}]
NAMES = ("one", "two")
BODIES = {
    "openai-chat": {
        "messages": MESSAGES,
        "temperature": 1,
        "top_p": 0.5,
        "max_tokens": 9000,
        "reasoning_effort": "high",
        "tools": [
            {"type": "function", "function": {"name": n, "parameters": SCHEMA}} for n in NAMES
        ],
        "tool_choice": "auto",
    },
    "openai-responses": {
        "input": [
            *MESSAGES,
            {"type": "additional_tools", "tools": [{"type": "function", "name": "two"}]},
        ],
        "temperature": 1,
        "top_p": 0.5,
        "max_output_tokens": 9000,
        "reasoning": {"effort": "high"},
        "tools": [
            {"type": "namespace", "name": "space", "tools": [{"type": "function", "name": "one"}]}
        ],
        "tool_choice": "auto",
    },
    "anthropic": {
        "messages": MESSAGES,
        "temperature": 1,
        "top_p": 0.5,
        "max_tokens": 9000,
        "thinking": {"type": "enabled", "budget_tokens": 8500},
        "tools": [{"name": name, "input_schema": SCHEMA} for name in NAMES],
        "tool_choice": {"type": "auto"},
    },
    "gemini": {
        "contents": [{"role": "user", "parts": [{"text": "Hi."}]}],
        "generation_config": {
            "temperature": 1,
            "top_p": 0.5,
            "max_output_tokens": 9000,
            "thinking_config": {"thinking_budget": 8500},
        },
        "tools": [{"function_declarations": [{"name": name} for name in NAMES]}],
        "tool_config": {"function_calling_config": {"mode": "AUTO"}},
    },
}

pytestmark = pytest.mark.parametrize("dialect", BODIES)


def received(dialect, edit):
    """The prompt that a provider of the client's own wire reads, after an edit."""
    body = {**BODIES[dialect], "unknown_field": 1}
    before, prompt = dumps(body), read_prompt(DIALECTS[dialect], body)
    sent = translate(edit(prompt), context_for(dialect, dialect, "unknown-model")).body
    assert dumps(body) == before, "the client's request must serve the next attempt unchanged"
    assert sent["unknown_field"] == 1
    return read_prompt(DIALECTS[dialect], loads(dumps(sent)))


def test_a_setting_is_changed_and_another_removed(dialect):
    got = received(dialect, lambda prompt: replace(prompt, settings={"temperature": 0.25}))
    assert got.settings == {"temperature": 0.25}


def test_an_edit_in_place_counts_too(dialect):
    def edit(prompt):
        prompt.settings["top_p"] = 0.75
        return prompt

    assert received(dialect, edit).settings == {"temperature": 1, "top_p": 0.75}


def test_the_output_cap(dialect):
    assert received(dialect, lambda prompt: replace(prompt, max_tokens=9500)).max_tokens == 9500


@pytest.mark.parametrize("effort", ["low", "none", None])
def test_the_reasoning_effort(dialect, effort):
    def edit(prompt):
        return replace(prompt, effort=effort, thinking_budget=None, wants_reasoning=False)

    assert asked_effort(received(dialect, edit)) == effort


def test_the_output_format(dialect):
    got = received(dialect, lambda prompt: replace(prompt, output=OutputFormat(SCHEMA)))
    assert got.output.schema == SCHEMA


def test_the_tool_choice(dialect):
    got = received(dialect, lambda prompt: replace(prompt, tool_choice=ToolChoice("none")))
    assert got.tool_choice == ToolChoice("none")


def test_no_tools_are_left_and_no_choice_among_them(dialect):
    got = received(dialect, lambda prompt: replace(prompt, tools=[]))
    assert (got.tools, got.tool_choice) == ([], None)


def test_a_tool_is_removed_another_changed_and_a_third_added(dialect):
    def edit(prompt):
        changed = replace(prompt.tools[0], description="Changed.")
        return replace(prompt, tools=[changed, Tool("three", "New.", SCHEMA)])

    got = received(dialect, edit)
    assert [(t.name, t.description) for t in got.tools] == [("one", "Changed."), ("three", "New.")]
