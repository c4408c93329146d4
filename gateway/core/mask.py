"""What stands in the place of a key, in errors, captures and the inspector."""

from collections.abc import Callable

MASK = "[redacted]"
MASK_BYTES = MASK.encode()

Hide = Callable[[bytes], bytes]  # masks every key that it knows of
