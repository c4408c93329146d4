"""Keeps capture files: owner-only, bounded on disk, and written off the event loop."""

import os
import re
import secrets
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from gateway.telemetry.background import Background

_MOST_QUEUED_BYTES = 2**26
# Only files with such a name are counted, or ever deleted.
_NAME = re.compile(r"\d{8}T\d{6}-\d{6}-[0-9a-f]{6}\.capture\.json")


class CaptureFolder:
    """Writes captures to a folder, and deletes the oldest to make room."""

    def __init__(self, on_drop: Callable[[], None]) -> None:
        self._on_drop = on_drop
        self._background = Background[tuple[Path, Callable[[], bytes], int]](
            self._write_all, _MOST_QUEUED_BYTES
        )
        self._folder: Path | None = None
        self._files: deque[tuple[Path, int]] = deque()
        self._size = 0

    def save(self, folder: str, most_bytes: int, render: Callable[[], bytes], size: int) -> str:
        """The file's name, or "" if it was dropped. `render` runs on the writing thread."""
        now = time.time()
        stamp = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(now))}-{int(now % 1 * 1e6):06}"
        name = f"{stamp}-{secrets.token_hex(3)}.capture.json"
        if self._background.put((Path(folder, name), render, most_bytes), size):
            return name
        self._on_drop()
        return ""

    def _write_all(self, batch: list[tuple[Path, Callable[[], bytes], int]]) -> None:
        for path, render, most_bytes in batch:
            try:
                self._write(path, render(), most_bytes)
            except OSError:
                self._folder = None
                self._on_drop()

    def _write(self, path: Path, data: bytes, most_bytes: int) -> None:
        if len(data) > most_bytes:
            self._on_drop()
            return
        if path.parent != self._folder:
            self._survey(path.parent)
        while self._files and self._size + len(data) > most_bytes:
            oldest, size = self._files.popleft()
            oldest.unlink(missing_ok=True)
            self._size -= size
        partial = path.with_suffix(".partial")
        try:
            with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(data)
            partial.rename(path)
        finally:
            partial.unlink(missing_ok=True)
        self._files.append((path, len(data)))
        self._size += len(data)

    def _survey(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        paths = sorted(path for path in folder.iterdir() if _NAME.fullmatch(path.name))
        self._files = deque((path, path.stat().st_size) for path in paths)
        self._size = sum(size for _, size in self._files)
        self._folder = folder

    def drain(self) -> None:
        self._background.flush()
