"""Makes a conversation's images and files what their labels say."""

import base64
import re
from typing import Any

from msgspec.structs import replace

from gateway.core import files
from gateway.core.ledger import Ledger, Repair
from gateway.core.prompt import Media

# An image's type, alone or at the head of a data URL.
_LABEL = re.compile(r"(data:)?image/[\w.+-]+(?=[;,]|$)", re.IGNORECASE)


def fit_media(media: Media, same_wire: bool, ledger: Ledger) -> Media:
    """Gives an image its true type. For another wire, a text file is also put into UTF-8."""
    mime = files.true_type(media)
    if mime != media.mime:
        ledger.repair(Repair.MEDIA_TYPE_CORRECTED)
        media = replace(media, mime=mime, raw=_relabelled(media.raw, mime))
    if same_wire:
        return media
    if files.is_text(media):
        data = base64.b64encode(files.text_in(media).encode(errors="backslashreplace")).decode()
        media = replace(media, data=data, charset="")
    return replace(media, caption="") if media.caption else media


def _relabelled(raw: Any, mime: str) -> Any:
    """The client's own JSON for an image, with this type wherever its dialect has the label."""
    if type(raw) is dict:
        return {name: _relabelled(value, mime) for name, value in raw.items()}
    if type(raw) is str and (label := _LABEL.match(raw)):
        return (label[1] or "") + mime + raw[label.end() :]
    return raw
