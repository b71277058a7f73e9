"""The rows of a table as states of an environment."""

from collections.abc import Sequence

import numpy as np

from mlcli.core.dataset import Feature
from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited, quote
from mlcli.core.matrix import Array
from mlcli.io.categories import Levels
from mlcli.io.parsing import parse_numbers
from mlcli.io.table import Table, to_strings
from mlcli.tasks.reinforcement.envs.base import Environment, State, make_numbered_feature
from mlcli.tasks.reinforcement.envs.tic_tac_toe import EMPTY, OTHER, OWN, TicTacToe, outcome

_BOARD = "nine squares of X, O or . along the rows, in an unfinished game that X began"


def read_states(environment: Environment, table: Table) -> Array:
    if isinstance(environment, TicTacToe):
        return _boards(table)
    if environment.chart and not table.find("state") and table.find("row") and table.find("column"):
        height, width = len(environment.chart[0]), len(environment.chart[0][0])
        places = _features(
            table, [make_numbered_feature("row", height), make_numbered_feature("column", width)]
        )
        return np.asarray(places @ [[width], [1]])
    return _features(table, environment.features)


def _features(table: Table, features: Sequence[Feature]) -> Array:
    names, columns = _find(table, [feature.name for feature in features]), []
    for feature, name in zip(features, names, strict=True):
        if levels := feature.levels:
            values = Levels(levels, False).match(to_strings(table.columns[name]))
            _require(values >= 0, table, name, f"a whole number from {levels[0]} to {levels[-1]}")
        else:
            values = parse_numbers(table, name).values
            _require(np.isfinite(values), table, name, "a number")
        columns.append(values)
    return np.column_stack(columns).astype(float)


def _find(table: Table, wanted: Sequence[str]) -> list[str]:
    """The columns by name or, as Gymnasium gives its observations no names, in order."""
    found = [name for name in map(table.find, wanted) if name]
    if len(found) == len(wanted):
        return found
    if found or len(table.columns) != len(wanted):
        raise UserError(
            f"{table.source} must have these columns, or just as many: {join_limited(wanted)}.",
            f"It has {join_limited([*table.columns])}.",
        )
    if table.has_header:
        message = f"Took the columns {join_limited([*table.columns])} as {join_limited(wanted)}."
        table.findings.append(Finding("by_position", message))
    return list(table.columns)


def _require(valid: Array, table: Table, name: str, expected: str) -> None:
    if not valid.all():
        row = int(valid.argmin())
        text = to_strings(table.columns[name][row : row + 1]).texts()[0]
        raise UserError(
            f"Column {quote(name)} has {quote(text)} on {table.locate(row)} of {table.source}.",
            f"It must be {expected}.",
        )


def _boards(table: Table) -> Array:
    (name,) = _find(table, ["state"])
    cells = to_strings(table.columns[name])
    boards = [_board(text) for text in cells.values]
    _require(cells.mapped([board is not None for board in boards], 0) > 0, table, name, _BOARD)
    return np.asarray(np.array(boards, float)[cells.codes])


def _board(text: str) -> State | None:
    """The board as the player to move sees it, or None if it cannot come up in a game."""
    marks = text.upper().replace("/", "")
    lead = marks.count("X") - marks.count("O")
    if len(marks) != 9 or set(marks) - set("XO.-_") or lead not in (0, 1):
        return None
    sides = {"X": OTHER, "O": OWN} if lead else {"X": OWN, "O": OTHER}
    board = tuple(sides.get(mark, EMPTY) for mark in marks)
    return board if outcome(board) is None else None
