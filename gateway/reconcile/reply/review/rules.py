"""What a request allows its reply to do."""

from typing import Literal

from msgspec import Struct

SchemaMode = Literal["fit", "enforce", "ignore"]


class ReviewRules(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the review holds a reply to. The defaults let every whole call through."""

    schemas: SchemaMode = "ignore"
    strict_tools: tuple[str, ...] = ()  # their schemas are enforced under `fit` too
    mode: Literal["auto", "none", "required"] = "auto"
    allowed_tools: tuple[str, ...] = ()  # if not all
    one_call: Literal["", "asked", "needed"] = ""  # needed: the client cannot be sent a second
    doubts_silence: bool = False  # an empty reply, or a promised call that is absent, is a fault
    may_ask_again: bool = False
