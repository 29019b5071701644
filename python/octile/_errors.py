"""What octile raises. The native module looks these up by name."""


class OctileError(Exception):
    """The base of octile's errors. Raised as itself for a fault of octile's."""

    __module__ = "octile"


class InputError(OctileError, ValueError):
    """A bad option, model or sample."""

    __module__ = "octile"


class LimitError(OctileError):
    """A limit or a requested quality cannot be met."""

    __module__ = "octile"


class OctileWarning(UserWarning):
    """Something about a run or its result that deserves action."""

    __module__ = "octile"
