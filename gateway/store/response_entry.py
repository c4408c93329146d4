"""The form in which a response, or one of its items, lies in the store."""

from msgspec import Struct

from gateway.core.jsontext import dumps, loads

_VERSION = b"1\n"


class ProviderCopy(Struct, frozen=True):
    """What is known of the copy that the provider of a response may keep."""

    account: str = ""  # that made the response, if it speaks the client's API
    id: str = ""  # its own id for the response, if it says that it keeps it
    differs: bool = False  # it keeps none, or not the one that the client got

    @property
    def is_usable(self) -> bool:
        return bool(self.account) and not self.differs


class Entry(Struct, kw_only=True):
    """A response or an item. Its JSON stays unparsed until it is used."""

    input: bytes = b"[]"
    output: bytes = b"[]"
    response: bytes = b"null"  # as the client got it, without its output; null for an item
    parent: str = ""
    seed: bytes = b""  # of its conversation, which keeps to one target and key
    copy: ProviderCopy = ProviderCopy()
    is_stored: bool = True  # false if only a socket's history has it
    is_on_socket: bool = False  # it was found in that history

    def packed(self) -> bytes:
        """The version, and four lines of JSON."""
        copy = self.copy
        head = [self.parent, self.seed.hex(), copy.account, copy.id, self.is_stored]
        head += [True] if copy.differs else []
        return b"\n".join([_VERSION + dumps(head), self.input, self.output, self.response])


def unpack(data: bytes | None) -> Entry | None:
    """None if there is no entry, or it is of a version that this release does not know."""
    if not data or not data.startswith(_VERSION):
        return None
    _, head, given, output, response = data.split(b"\n")
    parent, seed, account, own_id, is_stored, *differs = loads(head)
    return Entry(
        input=given,
        output=output,
        response=response,
        parent=parent,
        seed=bytes.fromhex(seed),
        copy=ProviderCopy(account, own_id, any(differs)),
        is_stored=is_stored,
    )
