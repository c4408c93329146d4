"""Keeps a citation on its words when the start of the answer has been taken off."""

from gateway.core.events import Citation, ClientEvent, ProviderEvent, WireSpecific
from gateway.core.fields import mapping, objects


def move_back(event: ProviderEvent | ClientEvent, removed: int) -> None:
    """Moves a citation's span by so many characters. Any other event stays as it is."""
    if type(event) is Citation:
        event.start, event.end = max(0, event.start - removed), max(0, event.end - removed)
    elif type(event) is WireSpecific and removed:  # it may hold some in their provider's form
        for annotation in objects(event.data.get("annotations")):
            cited = mapping(annotation.get("url_citation"))
            for name in ("start_index", "end_index"):
                if type(cited.get(name)) is int:
                    cited[name] = max(0, cited[name] - removed)
