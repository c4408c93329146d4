"""Says in a sentence what each repair, loss and outcome means."""

import tomllib
from functools import cache
from importlib.resources import files


@cache
def explanations() -> dict[str, dict[str, str]]:
    """The sentences by name, under `repairs`, `losses` and `outcomes`."""
    return tomllib.loads((files("gateway.core") / "explanations.toml").read_text("utf-8"))
