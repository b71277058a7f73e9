"""A log of steps: a row holds a state, an action, its reward, and the next state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited, pluralize, quote
from mlcli.core.matrix import Array
from mlcli.io import infer, parsing
from mlcli.io.categories import fit_levels
from mlcli.io.encoders import TableEncoder, fit_encoder
from mlcli.io.numbers import is_marker, to_number
from mlcli.io.table import BLANK, StringColumn, Table, find_blanks, to_strings
from mlcli.io.target import Target
from mlcli.tasks.reinforcement.transitions import Transitions

_DONE_NAMES = ("done", "terminal", "terminated")
_DONE_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_MAX_ACTIONS = 500
# Among several state columns, one with more distinct whole numbers than this is an amount.
_MAX_CODES = 30
_LARGEST_REWARD = 1e100
_SHAPE = (
    "A log has the columns state, action, reward and next_state, and optionally done. "
    "For a state of several columns, give each NAME a next_NAME."
)


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def is_action(name: str) -> bool:
    return _plain(name) == "action"


@dataclass(frozen=True, eq=False)
class TransitionTable:
    table: Table
    # The column of each state column's next value.
    next_state: dict[str, str]
    action: str
    reward: str
    done: str | None

    @staticmethod
    def of(table: Table, dropped: Sequence[str] = ()) -> "TransitionTable":
        """Names are matched without regard to case, spaces or underscores."""
        left_out = set(map(table.require, dropped))
        names = {_plain(name): name for name in table.columns if name not in left_out}
        done = next((names[name] for name in _DONE_NAMES if name in names), None)
        next_state = {
            name: partner
            for plain, name in names.items()
            if (partner := names.get(f"next{plain}") or names.get(f"{plain}next"))
            and plain not in ("action", "reward", *_DONE_NAMES)
        }
        missing = [name for name in ("action", "reward") if name not in names]
        if not next_state:
            missing.append("a state with its next state")
        if missing:
            problem = (
                f"{table.source} is neither a grid nor a log: it lacks {join_limited(missing)}."
            )
            raise UserError(problem, _SHAPE)
        return TransitionTable(table, next_state, names["action"], names["reward"], done)

    @property
    def unused(self) -> list[str]:
        used = {*self.next_state, *self.next_state.values(), self.action, self.reward, self.done}
        return [name for name in self.table.columns if name not in used]

    def fit_actions(self, train: Array) -> Target:
        cells = to_strings(self.table.columns[self.action])[train]
        levels = fit_levels(cells, self.action, self.table.findings)
        if not 2 <= len(levels.names) <= min(_MAX_ACTIONS, max(20, len(train) // 3)):
            raise UserError(
                f"The train rows of {self.table.source} hold "
                f"{pluralize(len(levels.names), 'distinct action')}.",
                f"There must be 2 to {_MAX_ACTIONS} to choose from, and they must recur.",
            )
        return Target(self.action, levels)

    def fit_states(self, train: Array, types: Mapping[str, str]) -> TableEncoder:
        forced = {self.table.require(name): kind for name, kind in types.items()}
        columns = {name: self._typed(name, train, forced.get(name)) for name in self.next_state}
        both = np.arange(2 * len(train))
        return fit_encoder(columns, both, self.table.findings)

    def _typed(self, name: str, train: Array, kind: str | None) -> infer.TypedColumn:
        """A state column's train rows, followed by their next values."""
        typed = infer.type_column(replace(self.table, findings=[]), name, kind)
        values = typed.values[train]
        if not isinstance(values, StringColumn):
            distinct = np.unique(values[np.isfinite(values)])
            are_few = len(self.next_state) == 1 or len(distinct) <= _MAX_CODES
            if kind == "number" or np.any(distinct % 1) or not are_few:
                return infer.TypedColumn("number", np.tile(values, 2), typed.number_format)
        now, then = (
            to_strings(self.table.columns[i][train]) for i in (name, self.next_state[name])
        )
        later = np.where(then.codes == BLANK, BLANK, then.codes + len(now.values))
        joined = StringColumn.of(np.append(now.codes, later), now.values + then.values)
        return infer.TypedColumn("category", joined)

    def transitions(self, encoder: TableEncoder, actions: Target, rows: Array) -> Transitions:
        """Without the rows that lack a part. A blank next state is terminal."""
        table = replace(self.table, findings=[])
        if lacking := [c.column for c in encoder.encoders if not self._partner(c.column)]:
            raise UserError(
                f"{table.source} lacks the next value of {join_limited(lacking)}.", _SHAPE
            )
        onward = TableEncoder(
            tuple(replace(c, column=self._partner(c.column)) for c in encoder.encoders)
        )
        (x, blank), (next_state, blank_next) = (_encoded(e, table, rows) for e in (encoder, onward))
        y = actions.encode(table.columns[self.action][rows])
        rewards = parsing.require_parsed(
            parsing.parse_numbers(table, self.reward), table, self.reward, "number"
        )[rows]
        terminal = self._ends()[rows] | blank_next.all(axis=1)
        usable = (np.abs(rewards) < _LARGEST_REWARD) & (y < len(actions.classes))
        usable &= ~blank.any(axis=1) & (terminal | ~blank_next.any(axis=1))
        if not usable.all():
            first = table.locate(int(rows[usable.argmin()]))
            message = (
                f"Left out {pluralize(int((~usable).sum()), 'row')} with a blank or unreadable "
                f"value, or an action unseen in training; the first is on {first}."
            )
            if not usable.any():
                raise UserError(f"No row of {table.source} can be used.", message)
            self.table.findings.append(Finding("incomplete_rows", message))
        log = Transitions(
            *(x, encoder.features, y, (actions.info,)),
            rewards=rewards,
            next_state=np.where(blank_next, x, next_state),
            terminal=terminal,
        ).take(np.flatnonzero(usable))
        return log if self.done else log.with_dead_ends()

    def _partner(self, column: str) -> str:
        return self.next_state.get(self.table.find(column) or "", "")

    def _ends(self) -> Array:
        if self.done is None:
            return np.zeros(self.table.rows, bool)
        cells = to_strings(self.table.columns[self.done])
        flags = [
            0 if is_marker(text) else _DONE_WORDS.get(text.casefold(), to_number(text))
            for text in cells.values
        ]
        for i, flag in enumerate(flags):
            if flag not in (0, 1):
                where = self.table.locate(int(np.argmax(cells.codes == i)))
                raise UserError(
                    f"{quote(self.done)} has {quote(cells.values[i])} on {where}.",
                    "Write 1 or true where the next state is terminal, and 0 or false elsewhere.",
                )
        return cells.mapped(np.array(flags), 0) > 0


def _encoded(encoder: TableEncoder, table: Table, rows: Array) -> tuple[Array, Array]:
    """The states, and which of their cells are blank. An unseen category is NaN, but not blank."""
    columns = encoder.parse(table)
    blank = np.column_stack([find_blanks(column[rows]) for column in columns.values()])
    return encoder.encode(columns, rows), blank
