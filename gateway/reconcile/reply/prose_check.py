"""The short way past the stages, for prose that follows prose which they left as it was."""

from collections.abc import Callable

# Takes more prose if no stage would change it. If it returns False, the stages must be fed it.
ProseCheck = Callable[[str], bool]


def any_prose(text: str) -> bool:
    """The check for prose that no stage looks at."""
    return True
