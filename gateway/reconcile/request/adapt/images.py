"""Takes the images out of a conversation, for a model that cannot see."""

from msgspec.structs import replace

from gateway.core.errors import unsupported
from gateway.core.ledger import Ledger, Loss
from gateway.core.prompt import Message, Part, Prompt, Result, Text, holds_image, is_image

_NOTE = "[An image was here. It was left out, as this model cannot see images.]"


def without_images(prompt: Prompt, ledger: Ledger) -> Prompt:
    """Puts a note in place of each image. One that the user is asking about now is refused."""
    if not prompt.has_images:
        return prompt
    for message in reversed(prompt.messages):
        if message.role == "assistant":
            break
        if any(map(is_image, message.parts)):
            raise unsupported("images, and the last user message has one")
    messages = [
        Message(m.role, noted(m.parts, ledger), m.raw, edited=True)
        if any(map(holds_image, m.parts))
        else m
        for m in prompt.messages
    ]
    return replace(prompt, messages=messages)


def noted(parts: list[Part], ledger: Ledger) -> list[Part]:
    kept: list[Part] = []
    for part in parts:
        if is_image(part):
            ledger.lose(Loss.IMAGE_DROPPED)
            part = Text(_NOTE)
        elif type(part) is Result and holds_image(part):
            part = part.with_parts(noted(part.parts, ledger))
        kept.append(part)
    return kept
