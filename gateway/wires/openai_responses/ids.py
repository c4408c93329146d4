"""Ids of responses and items that the gateway makes. No provider would know them."""

import re
import secrets

_MINTED = re.compile(r"[a-z]+_gw[0-9a-f]{32}")


def mint(prefix: str) -> str:
    return f"{prefix}_gw{secrets.token_hex(16)}"


def is_minted(item_id: object) -> bool:
    return type(item_id) is str and _MINTED.fullmatch(item_id) is not None
