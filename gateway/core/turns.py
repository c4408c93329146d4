"""A model's turn that has to be asked for again, as the reply's side hands it to the request's."""

from msgspec import Struct

from gateway.core.jsontext import Json


class FailedTurn(Struct, kw_only=True):
    """What the model wrote, and what was wrong with it."""

    text: str = ""
    state: list[Json] = []  # its signed reasoning, in the provider's own form
    calls: list[tuple[str, str]] = []  # name and arguments, or no name and the markup as written
    accepted: list[tuple[str, str]] = []  # every call so far that the client has, or will get
    problems: list[str] = []
    wants_call: bool = False  # only a call can put it right
