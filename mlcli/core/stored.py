"""The base class of everything that a model file may hold."""

from dataclasses import fields
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin


class InvalidModel(ValueError):
    """The content of a model file breaks a rule of the format."""


class Stored:
    """A frozen dataclass of arrays, scalars, tuples, plain dicts and other stored objects.

    A model file names its type by the tag in `storage.type_tags`, and its fields by their names.
    """

    def check_types(self: Any) -> None:
        for item in fields(self):
            if not _has_type(getattr(self, item.name), item.type):
                raise InvalidModel(f"the field {item.name} has the wrong type")

    def check(self) -> None:
        """Raise InvalidModel if what was read from a file would be unsafe to use."""


def _has_type(value: Any, kind: Any) -> bool:
    origin, inner = get_origin(kind) or kind, get_args(kind)
    if origin is Any:
        return True
    if origin in (UnionType, Union):
        return any(_has_type(value, option) for option in inner)
    if origin is Literal:
        return isinstance(value, str) and value in inner
    if origin is tuple and isinstance(value, tuple):
        kinds = inner[:1] * len(value) if inner[-1] is ... else inner
        return len(value) == len(kinds) and all(map(_has_type, value, kinds))
    if origin in (bool, int, float):
        return isinstance(value, int | float)
    import numpy as np

    # What is no class is NumPy's alias for an array.
    return isinstance(value, origin if isinstance(origin, type) else np.ndarray)
