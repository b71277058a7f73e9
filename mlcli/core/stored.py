"""The base of everything that a model file may hold."""

from dataclasses import fields
from types import UnionType
from typing import Any, ClassVar, Literal, Union, get_args, get_origin

import numpy as np


class Stored:
    """A frozen dataclass of arrays, scalars, tuples and other stored objects.

    Its class name and field names are part of the model format.
    """

    types: ClassVar[dict[str, type["Stored"]]] = {}

    def __init_subclass__(cls) -> None:
        if Stored.types.setdefault(cls.__name__, cls) is not cls:
            raise TypeError(f"two stored types are named {cls.__name__}")

    def check_types(self: Any) -> None:
        for item in fields(self):
            if not _is_of(getattr(self, item.name), item.type):
                raise TypeError(f"{type(self).__name__}.{item.name} has the wrong type")

    def check(self) -> None:
        """Raise ValueError if what was read from a file would be unsafe to use."""


def _is_of(value: Any, kind: Any) -> bool:
    origin, inner = get_origin(kind) or kind, get_args(kind)
    if origin in (UnionType, Union):
        return any(_is_of(value, option) for option in inner)
    if origin is Literal:
        return value in inner
    if origin is tuple and isinstance(value, tuple):
        kinds = inner[:1] * len(value) if inner[-1] is ... else inner
        return len(value) == len(kinds) and all(map(_is_of, value, kinds))
    if origin in (bool, int, float):
        return isinstance(value, int | float)
    # What is no class is NumPy's alias for an array.
    return isinstance(value, origin if isinstance(origin, type) else np.ndarray)
