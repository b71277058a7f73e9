"""Numbers, counts and names as text for messages."""

from collections.abc import Sequence


def join_limited(items: Sequence[str], most: int = 6) -> str:
    shown = ", ".join(items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def quote(text: str, most: int = 60) -> str:
    return f"'{text}'" if len(text) <= most else f"'{text[:most]}...'"


def pluralize(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 2]}.."


def format_number(value: float) -> str:
    """A number to about four significant digits, without an exponent where that is readable."""
    size = abs(value)
    if size and not 1e-3 <= size < 1e12:
        return f"{value:.3g}"
    decimals = 4 if size < 1 else 3 if size < 10 else 2 if size < 100 else 1 if size < 1e3 else 0
    return f"{value:,.{decimals}f}"
