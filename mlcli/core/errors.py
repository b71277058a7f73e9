"""Errors that are shown to the user as a plain message."""

from collections.abc import Iterable, Sequence
from pathlib import Path


class UserError(Exception):
    """Bad usage, config or data: what is wrong and where, and what to do about it."""

    exit_status = 2

    def __init__(self, problem: str, hint: str = "") -> None:
        super().__init__(problem, hint)
        self.problem = problem
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.problem} {self.hint}".strip()


class RunFailed(UserError):
    """The request was sound, but the run could not finish."""

    exit_status = 1


class TimedOut(RunFailed):
    """A run took longer than it was allowed."""


class Diverged(RunFailed):
    """The cost blew up during a fit."""


def nearest(name: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches

    by_folded = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(name.casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def listing(items: Sequence[str], most: int = 6) -> str:
    shown = ", ".join(items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def quoted(text: str, most: int = 60) -> str:
    return f"'{text}'" if len(text) <= most else f"'{text[:most]}...'"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def unknown(what: str, name: str, choices: Iterable[str], where: str = "") -> UserError:
    """The refusal for a name that is not among `choices`, with the nearest one that is."""
    names = list(choices)
    match = nearest(name, names)
    hint = f"Did you mean {quoted(match)}?" if match else f"Choose from: {listing(names, 30)}."
    return UserError(f"Unknown {what} {quoted(name)}{where}.", hint if names else "There are none.")


def no_such_file(source: str) -> UserError:
    path = Path(source)
    match = nearest(path.name, (other.name for other in path.parent.glob("*")), 0.8)
    hint = f"Did you mean {path.parent / match}?" if match else ""
    return UserError(f"There is no file {source}.", hint)
