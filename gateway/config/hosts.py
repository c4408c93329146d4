"""Checks a provider's URL, and tells this machine's own addresses from others."""

import ipaddress
import re
from urllib.parse import SplitResult, urlsplit


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def read_base_url(text: str, about_keys: str) -> SplitResult:
    """Raises a ValueError that does not quote the text. `about_keys` says where a key belongs."""
    try:
        url = urlsplit(text)
        is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not re.fullmatch(r"[!-~]+", text):
        raise ValueError("expected a URL such as http://127.0.0.1:8000/v1")
    if "@" in url.netloc or url.query or url.fragment:
        raise ValueError(f"may hold no password or query. {about_keys}")
    return url
