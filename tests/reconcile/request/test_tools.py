import pytest

from gateway.core.errors import GatewayError
from gateway.core.ledger import Ledger
from gateway.pipeline.request import read_prompt, translate
from gateway.reconcile.request.tools import without_duplicate_tools
from gateway.wires import DIALECTS
from tests.support.offline_pipeline import context_for, sent_to

ASKED = [{"role": "user", "content": "Go."}]
CONTENTS = [{"parts": [{"text": "Go."}]}]
SEARCH, FUNCTION = {"type": "web_search"}, {"type": "function", "name": "f"}
HOSTED_SHELL = {"type": "shell", "environment": {"type": "container_auto"}}
CLAUDES_SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def allowing(*tools):
    choice = {"type": "allowed_tools", "mode": "required", "tools": list(tools)}
    return {"input": ASKED, "tools": [SEARCH, FUNCTION], "tool_choice": choice}


@pytest.mark.parametrize(
    ("dialect", "body", "named"),
    [
        ("anthropic", {"messages": ASKED, "tools": [CLAUDES_SEARCH]}, "web_search"),
        ("anthropic", {"messages": ASKED, "tools": [CLAUDES_SEARCH, {"name": "f"}],
                       "tool_choice": {"type": "tool", "name": "web_search"}}, "web_search"),
        ("gemini", {"contents": CONTENTS, "tools": [{"googleSearch": {}}]}, "googleSearch"),
        ("openai-chat", {"messages": ASKED, "tools": [SEARCH]}, "web_search"),
        ("openai-responses", {"input": ASKED, "tools": [SEARCH, FUNCTION], "tool_choice": SEARCH}, "web_search"),
        ("openai-responses", {"input": ASKED, "tools": [FUNCTION], "tool_choice": {"type": "mcp", "name": "f"}}, "mcp"),
        ("openai-responses", {"input": ASKED, "tools": [HOSTED_SHELL]}, "shell"),
        ("openai-responses", allowing(SEARCH), "web_search"),
    ],
)  # fmt: skip
def test_a_hosted_tool_that_is_forced_or_alone_needs_its_own_wire(dialect, body, named):
    assert sent_to(dialect, body, dialect).body["tools"][0] == body["tools"][0]
    with pytest.raises(GatewayError, match=named):
        sent_to("bedrock", body, dialect)


@pytest.mark.parametrize(
    "body",
    [allowing(SEARCH, FUNCTION), {"input": ASKED, "tools": [SEARCH], "tool_choice": "none"}],
)
def test_a_hosted_tool_that_the_model_need_not_use_is_dropped(body):
    assert sent_to("openai-chat", body, "openai-responses").losses == {"hosted_tool_dropped"}


TWICE = [{"name": "f", "description": "first"}, {"name": "f", "description": "second"}]


@pytest.mark.parametrize(
    ("dialect", "body"),
    [
        ("openai-chat", {"messages": ASKED, "tools": [{"type": "function", "function": f} for f in TWICE]}),
        ("openai-responses", {"input": ASKED, "tools": [{"type": "function", **f} for f in TWICE]}),
        ("anthropic", {"messages": ASKED, "tools": TWICE}),
        ("gemini", {"contents": CONTENTS, "tools": [{"functionDeclarations": TWICE}]}),
    ],
)  # fmt: skip
def test_the_later_of_two_tools_with_one_name_stands(dialect, body):
    context = context_for(dialect, dialect)
    sent = str(translate(read_prompt(DIALECTS[dialect], body), context).body)
    assert "second" in sent
    assert "first" not in sent
    assert context.ledger.repairs["tool_duplicate"] == 1


def test_tools_in_other_namespaces_or_turns_and_hosted_ones_are_no_duplicates():
    space = {"type": "namespace", "name": "n", "tools": [FUNCTION]}
    found = {"type": "tool_search_output", "tools": [FUNCTION]}
    body = {"input": [found, found], "tools": [FUNCTION, space, {"type": "mcp"}, {"type": "mcp"}]}
    prompt = read_prompt(DIALECTS["openai-responses"], body)
    assert without_duplicate_tools(prompt, Ledger()) is prompt


def test_gemini_tools_are_renamed_inside_their_own_groups():
    groups = [{"functionDeclarations": [{"name": name}]} for name in ("a b", "c", "d e")]
    body = {"contents": CONTENTS, "tools": [*groups, {"googleSearch": {}}]}
    *sent, search = sent_to("gemini", body, "gemini").body["tools"]
    assert [group["functionDeclarations"][0]["name"][:3] for group in sent] == ["a_b", "c", "d_e"]
    assert search == {"googleSearch": {}}
