"""Lays text out for a terminal."""

import contextlib
import sys
from collections.abc import Sequence


def say(line: str) -> None:
    """Writes one line on standard error, which may be a terminal that has been closed."""
    with contextlib.suppress(OSError):
        print("gateway:", harmless(" ".join(line.splitlines())), file=sys.stderr, flush=True)


def table(rows: Sequence[tuple[str, ...]], numbers_from: int | None = None) -> str:
    """Columns from `numbers_from` on are aligned to the right."""
    columns = []
    for at, cells in enumerate(zip(*(map(harmless, row) for row in rows), strict=True)):
        pad = str.ljust if numbers_from is None or at < numbers_from else str.rjust
        width = max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def dollars(amount: float) -> str:
    """To the cent, but what cost anything never reads as free."""
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def harmless(text: str) -> str:
    """A provider's text must not drive the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
