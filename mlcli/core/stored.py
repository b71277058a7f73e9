"""The base of everything that a model file may hold."""

from typing import ClassVar


class Stored:
    """A frozen dataclass of arrays, scalars, tuples and other stored objects.

    Its class name and field names are part of the model format.
    """

    types: ClassVar[dict[str, type["Stored"]]] = {}

    def __init_subclass__(cls) -> None:
        if Stored.types.setdefault(cls.__name__, cls) is not cls:
            raise TypeError(f"two stored types are named {cls.__name__}")

    def check(self) -> None:
        """Raise ValueError if what was read from a file would be unsafe to use."""
