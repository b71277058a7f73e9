"""Errors that are shown to the user as a plain message."""

from collections.abc import Iterable
from pathlib import Path

from mlcli.core.formatting import join_limited, quote

# Set it to see the traceback of an unforeseen failure, and to let profilers see the process end.
DEBUG_VARIABLE = "MLCLI_DEBUG"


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


def find_nearest_name(name: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches

    by_folded = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(name.casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def unknown_name_error(what: str, name: str, choices: Iterable[str], where: str = "") -> UserError:
    """The refusal for a name that is not among `choices`, with the nearest one that is."""
    names = list(choices)
    match = find_nearest_name(name, names)
    hint = f"Did you mean {quote(match)}?" if match else f"Choose from: {join_limited(names, 30)}."
    return UserError(f"Unknown {what} {quote(name)}{where}.", hint if names else "There are none.")


def missing_file_error(source: str) -> UserError:
    path = Path(source)
    match = find_nearest_name(path.name, (other.name for other in path.parent.glob("*")), 0.8)
    hint = f"Did you mean {path.parent / match}?" if match else ""
    return UserError(f"There is no file {source}.", hint)
