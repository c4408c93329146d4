"""Reads OLLAMA_HOST, which tells Ollama's server where to listen and its clients where to call."""

import re
from urllib.parse import urlsplit

_USUAL_PORT = 11434
# A server that listens on every address is reached on loopback.
_LOOPBACK_FOR = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


def ollama_url(text: str) -> str:
    """The base URL for `host`, `:port`, `host:port` or a URL. Raises ValueError for other text."""
    scheme, _, place = text.strip("\"' ").rpartition("://")
    if re.fullmatch(r"[0-9a-fA-F]*(:[0-9a-fA-F]*){2,}", place):
        place = f"[{place}]"
    url = urlsplit(f"{scheme or 'http'}://{place}")
    plain = re.fullmatch(r"[\w.:/\[\]-]+", place, re.ASCII)
    if not plain or url.scheme not in ("http", "https") or url.port == 0:
        raise ValueError(text)
    host = _LOOPBACK_FOR.get(url.hostname or "", url.hostname or "")
    host = f"[{host}]" if ":" in host else host
    port = url.port or (None if scheme else _USUAL_PORT)  # a scheme brings its own port
    origin = f"{url.scheme}://{host}:{port}" if port else f"{url.scheme}://{host}"
    return f"{origin}{url.path.rstrip('/').removesuffix('/v1')}/v1"
