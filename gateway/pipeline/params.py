"""Puts a route's default and forced settings into a prompt."""

from msgspec.structs import replace

from gateway.config.routes import settings_in
from gateway.config.schema import Params
from gateway.core.prompt import Prompt
from gateway.core.quirks import Quirks


def with_params(prompt: Prompt, params: Params, quirks: Quirks) -> Prompt:
    """A copy with the settings. The prompt itself stays as it is, for the next target."""
    defaults = settings_in(params.default).items()
    changes = {name: value for name, value in defaults if not _client_sets(prompt, name)}
    forced = settings_in(params.force)
    prompt = replace(prompt, settings=dict(prompt.settings))
    if quirks.temperature_excludes_top_p and "temperature" not in forced:  # which would win
        if "top_p" in forced:
            prompt.settings.pop("temperature", None)
        if "top_p" in forced or "top_p" in prompt.settings:
            changes.pop("temperature", None)
    changes |= forced
    for name, value in changes.items():
        if name == "max_tokens":
            prompt.max_tokens = value
        elif name == "reasoning_effort":
            prompt.effort, prompt.thinking_budget = value, None
            prompt.wants_reasoning = prompt.wants_reasoning and value != "none"
        elif name == "parallel_tool_calls":
            prompt.parallel_calls = value if prompt.tools else prompt.parallel_calls
        else:
            prompt.settings[name] = value
            prompt.configured += (name,)
    return prompt


def _client_sets(prompt: Prompt, name: str) -> bool:
    if name == "max_tokens":
        return prompt.max_tokens is not None
    if name == "reasoning_effort":
        return prompt.effort is not None or prompt.thinking_budget is not None
    if name == "parallel_tool_calls":
        return prompt.parallel_calls is not None
    return name in prompt.settings
