import pytest

from gateway.config import catalog
from gateway.config.providers import Provider
from gateway.upstream.headers import headers_for
from gateway.wires import WIRES


def sent(host, given, **own):
    preset = catalog.presets()[host]
    wire = WIRES["anthropic" if host == "vertex" else host]
    quirks = catalog.combine(preset.quirks, {}, own)
    return headers_for(Provider(host, preset, {}), wire, "key", given, quirks)


@pytest.mark.parametrize(("flags", "kept"), [("a, b,c", "a,c"), ("b", None)])
def test_refused_beta_flags_are_taken_out(flags, kept):
    headers = sent("anthropic", {"anthropic-beta": flags}, refused_betas=["b"])
    assert headers.get("anthropic-beta") == kept


def test_vertex_gets_only_flags_that_it_knows_and_by_its_own_names():
    flags = "advanced-tool-use-2025-11-20,oauth-2025-04-20,context-1m-2025-08-07"
    headers = sent("vertex", {"anthropic-beta": flags})
    assert headers["anthropic-beta"] == "tool-search-tool-2025-10-19,context-1m-2025-08-07"


def test_a_whole_header_can_be_refused():
    headers = sent("anthropic", {"anthropic-beta": "a"}, refused_fields=["anthropic-beta"])
    assert "anthropic-beta" not in headers


def test_a_gemini_clients_server_timeout_is_passed_on():
    assert sent("gemini", {"X-Server-Timeout": "600"})["x-server-timeout"] == "600"
