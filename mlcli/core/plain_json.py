"""Converting results to the types that JSON has."""

import math
from typing import Any


def to_plain_json(value: Any) -> Any:
    """With only JSON's own types, and null for a number that is not finite."""
    if isinstance(value, dict):
        return {str(key): to_plain_json(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [to_plain_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
