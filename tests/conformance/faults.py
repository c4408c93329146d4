"""The ways in which a gateway fails a case, worst first."""


class Fault(AssertionError):
    @classmethod
    def unless(cls, condition, problem):
        if not condition:
            raise cls(problem)

    @classmethod
    def unless_equal(cls, what, got, wanted):
        if got != wanted:
            raise cls(f"{what}\n   got: {got!r}\nwanted: {wanted!r}")


class Corrupt(Fault):
    """Calls or results are wrong, or a failure is shown as a success."""


class Rejected(Fault):
    """The provider would refuse the request."""


class Failed(Fault):
    """The client got an error, or no whole reply."""


class Malformed(Fault):
    """The reply breaks the grammar of the client's dialect."""


class Lossy(Fault):
    """Something other than a call was lost or changed."""
