"""Looks inside an inline file: at the text that it holds, or the kind of image that it is."""

import base64
import codecs
import re

from gateway.core.errors import bad_request
from gateway.core.prompt import Media

_TEXT_TYPES = ("text/", "application/json", "application/xml", "application/yaml")
# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Python has these codecs too, but they are no charsets, and some take quadratic time.
_NOT_CHARSETS = re.compile(r"puny|idna|escape", re.IGNORECASE)
# How each kind of image begins, in base64.
_IMAGE_STARTS = {
    "image/jpeg": re.compile(r"/9j/"),
    "image/png": re.compile(r"iVBORw0KGg"),
    "image/gif": re.compile(r"R0lGOD"),
    "image/webp": re.compile(r"UklGR.{6}XRUJQ"),
}


def is_text(media: Media) -> bool:
    return bool(media.data) and media.mime.startswith(_TEXT_TYPES)


def text_in(media: Media) -> str:
    """Decodes a text file by its byte order mark or its declared charset, or else as UTF-8."""
    file = f"The file '{media.name[:100]}'" if media.name else f"A {media.mime[:64]} file"
    try:
        data = base64.b64decode(media.data + "==")
    except ValueError:
        raise bad_request(f"{file} is not valid base64.") from None
    marked = (name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark))
    charset = next(marked, media.charset[:64] or "utf-8")
    try:
        if _NOT_CHARSETS.search(charset):
            raise LookupError
        return data.decode(charset)
    except LookupError:
        raise bad_request(f"{file} declares the unknown charset '{charset}'.") from None
    except ValueError:
        raise bad_request(f"{file} is not valid {charset}. Declare its true charset.") from None


def true_type(media: Media) -> str:
    """The type that an image's bytes show, or else the one that the file was given."""
    if not media.mime.startswith("image/"):
        return media.mime
    shown = (mime for mime, start in _IMAGE_STARTS.items() if start.match(media.data))
    return next(shown, media.mime)
