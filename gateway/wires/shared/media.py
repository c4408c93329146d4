"""Images and documents, between the forms that wires give them."""

import base64
import re
from posixpath import splitext
from urllib.parse import unquote_to_bytes

from gateway.core import files
from gateway.core.errors import GatewayError, unsupported
from gateway.core.events import MediaOutput
from gateway.core.prompt import Media, Part, Result, Text

_BY_EXTENSION = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".pdf": "application/pdf",
    ".txt": "text/plain",
    ".md": "text/markdown",
    ".csv": "text/csv",
    ".mp3": "audio/mp3",
    ".wav": "audio/wav",
    ".mp4": "video/mp4",
}
_CHARSET = re.compile(r';\s*charset="?([^";\s]+)', re.IGNORECASE)


def guess_mime(name: str, fallback: str) -> str:
    return _BY_EXTENSION.get(splitext(name.partition("?")[0])[1].lower(), fallback)


def from_url(url: str, fallback_mime: str) -> Media:
    if not url.startswith("data:"):
        return Media(guess_mime(url, fallback_mime), url=url)
    header, _, data = url.partition(",")
    if not header.endswith(";base64"):
        data = base64.b64encode(unquote_to_bytes(data.encode(errors="replace"))).decode()
    found = inline(header[5:], data)
    found.mime = found.mime or fallback_mime
    return found


def inline(content_type: str, data: str) -> Media:
    """Base64 data, with a type that may have parameters."""
    mime = content_type.partition(";")[0].strip().lower().replace("image/jpg", "image/jpeg")
    charset = _CHARSET.search(content_type)
    return Media(mime, data, charset=charset[1] if charset else "")


def output_at(url: str) -> MediaOutput:
    """An image in an answer, by its URL or data URL."""
    found = from_url(url, "image/png")
    return MediaOutput(found.mime, found.data, found.url)


def from_file(data: str, name: str) -> Media:
    """OpenAI's `file_data`, which is a data URL or bare base64."""
    mime = guess_mime(name, "application/pdf")
    media = from_url(data, mime) if data.startswith("data:") else Media(mime, data)
    media.name = name
    return media


def as_url(media: Media) -> str:
    if media.url and not media.url.startswith(("http://", "https://")):
        raise refusal(media)
    return media.url or f"data:{media.mime};base64,{media.data}"


def file_name(media: Media) -> str:
    extension = next((e for e, mime in _BY_EXTENSION.items() if mime == media.mime), "")
    return media.name or f"document{extension}"


def as_text(media: Media) -> str | None:
    """The content of an inline text document."""
    return files.text_in(media) if files.is_text(media) else None


def refusal(media: Media) -> GatewayError:
    return unsupported(f"{media.mime[:64]} content" + (" by URL" if media.url else ""))


def joined_text(parts: list[Part], separator: str = "\n") -> str:
    if len(parts) == 1 and type(parts[0]) is Text:
        return parts[0].text
    return separator.join([part.text for part in parts if type(part) is Text])


def result_text(result: Result) -> str:
    """For a wire with no flag for a failed call."""
    text = joined_text(result.parts)
    return f"Error: {text}" if result.failed and not text.lower().startswith("error") else text
