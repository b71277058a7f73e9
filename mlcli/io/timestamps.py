"""Times as text, for the places that show what a model made of a date."""

import numpy as np

from mlcli.core.dataset import Feature

_DAY = 86_400


def format_timestamp(seconds: float) -> str:
    """Write seconds since 1970 in ISO 8601, and midnight as its date alone."""
    return str(np.datetime64(round(seconds), "s")).removesuffix("T00:00:00").replace("T", " ")


def counts_days(feature: Feature) -> bool:
    """Say whether a feature is a date column's days since 1970."""
    return feature.name == f"{feature.column} (days)"


def format_days(days: float) -> str:
    return format_timestamp(days * _DAY)
