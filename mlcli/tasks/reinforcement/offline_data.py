"""A log of steps: a row holds a state, an action, its reward, and the next state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.dataset import Array
from mlcli.core.errors import UserError, counted, listing, quoted
from mlcli.io import infer
from mlcli.io.categories import fit_levels
from mlcli.io.encoders import Encoder, fit_encoder
from mlcli.io.numbers import is_marker, to_number
from mlcli.io.table import BLANK, Cells, RawTable, as_cells, blanks_in
from mlcli.io.target import Target
from mlcli.render.blocks import Finding
from mlcli.tasks.reinforcement.transitions import Transitions

_DONE_NAMES = ("done", "terminal", "terminated")
_DONE_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_MOST_ACTIONS = 500
# Among several state columns, one with more distinct whole numbers than this is an amount.
_MOST_CODES = 30
_LARGEST_REWARD = 1e100
_SHAPE = (
    "A log has the columns state, action, reward and next_state, and optionally done. "
    "For a state of several columns, give each NAME a next_NAME."
)


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def is_action(name: str) -> bool:
    return _plain(name) == "action"


@dataclass(frozen=True)
class Log:
    table: RawTable
    # The column of each state column's next value.
    following: dict[str, str]
    action: str
    reward: str
    done: str | None

    @staticmethod
    def of(table: RawTable, dropped: Sequence[str] = ()) -> "Log":
        """Names are matched without regard to case, spaces or underscores."""
        left_out = set(map(table.require, dropped))
        names = {_plain(name): name for name in table.columns if name not in left_out}
        done = next((names[name] for name in _DONE_NAMES if name in names), None)
        following = {
            name: partner
            for plain, name in names.items()
            if (partner := names.get(f"next{plain}") or names.get(f"{plain}next"))
            and plain not in ("action", "reward", *_DONE_NAMES)
        }
        missing = [name for name in ("action", "reward") if name not in names]
        if missing := missing + ["a state with its next state"] * (not following):
            problem = f"{table.source} is neither a grid nor a log: it lacks {listing(missing)}."
            raise UserError(problem, _SHAPE)
        return Log(table, following, names["action"], names["reward"], done)

    @property
    def unused(self) -> list[str]:
        used = {*self.following, *self.following.values(), self.action, self.reward, self.done}
        return [name for name in self.table.columns if name not in used]

    def fit_actions(self, train: Array) -> Target:
        cells = as_cells(self.table.columns[self.action])[train]
        levels = fit_levels(cells, self.action, self.table.findings)
        if not 2 <= len(levels.names) <= min(_MOST_ACTIONS, max(20, len(train) // 3)):
            raise UserError(
                f"The train rows of {self.table.source} hold "
                f"{counted(len(levels.names), 'distinct action')}.",
                f"There must be 2 to {_MOST_ACTIONS} to choose from, and they must recur.",
            )
        return Target(self.action, levels)

    def fit_states(self, train: Array, types: Mapping[str, str]) -> Encoder:
        forced = {self.table.require(name): kind for name, kind in types.items()}
        columns = {name: self._typed(name, train, forced.get(name)) for name in self.following}
        both = np.arange(2 * len(train))
        return fit_encoder(columns, both, np.zeros_like(both), self.table.findings)

    def _typed(self, name: str, train: Array, kind: str | None) -> infer.Typed:
        """A state column's train rows, followed by their next values."""
        values = infer.type_column(replace(self.table, findings=[]), name, kind).values[train]
        if not isinstance(values, Cells):
            distinct = np.unique(values[np.isfinite(values)])
            are_few = len(self.following) == 1 or len(distinct) <= _MOST_CODES
            if kind == "number" or np.any(distinct % 1) or not are_few:
                return infer.Typed("number", np.tile(values, 2))
        now, then = (as_cells(self.table.columns[at][train]) for at in (name, self.following[name]))
        later = np.where(then.codes == BLANK, BLANK, then.codes + len(now.values))
        joined = Cells.of(np.append(now.codes, later), now.values + then.values)
        return infer.Typed("category", joined)

    def transitions(self, encoder: Encoder, actions: Target, rows: Array) -> Transitions:
        """Without the rows that lack a part. A blank next state is terminal."""
        table = replace(self.table, findings=[])
        if lacking := [c.column for c in encoder.coders if not self._partner(c.column)]:
            raise UserError(f"{table.source} lacks the next value of {listing(lacking)}.", _SHAPE)
        onward = Encoder(tuple(replace(c, column=self._partner(c.column)) for c in encoder.coders))
        (x, blank), (following, blank_next) = (_encoded(e, table, rows) for e in (encoder, onward))
        y = actions.encode(table.columns[self.action][rows])
        rewards = infer.accept(
            infer.parse_numbers(table, self.reward), table, self.reward, "number"
        )[rows]
        terminal = self._ends()[rows] | blank_next.all(axis=1)
        usable = (np.abs(rewards) < _LARGEST_REWARD) & (y < len(actions.classes))
        usable &= ~blank.any(axis=1) & (terminal | ~blank_next.any(axis=1))
        if not usable.all():
            first = table.locate(int(rows[usable.argmin()]))
            message = (
                f"Left out {counted(int((~usable).sum()), 'row')} with a blank or unreadable "
                f"value, or an action unseen in training; the first is on {first}."
            )
            if not usable.any():
                raise UserError(f"No row of {table.source} can be used.", message)
            self.table.findings.append(Finding("incomplete_rows", message))
        log = Transitions(
            *(x, encoder.features, y, len(actions.classes)),
            rewards=rewards,
            following=np.where(blank_next, x, following),
            terminal=terminal,
        ).take(np.flatnonzero(usable))
        return log if self.done else log.with_dead_ends()

    def _partner(self, column: str) -> str:
        return self.following.get(self.table.find(column) or "", "")

    def _ends(self) -> Array:
        if self.done is None:
            return np.zeros(self.table.rows, bool)
        cells = as_cells(self.table.columns[self.done])
        flags = [
            0 if is_marker(text) else _DONE_WORDS.get(text.casefold(), to_number(text))
            for text in cells.values
        ]
        for at, flag in enumerate(flags):
            if flag not in (0, 1):
                where = self.table.locate(int(np.argmax(cells.codes == at)))
                raise UserError(
                    f"{quoted(self.done)} has {quoted(cells.values[at])} on {where}.",
                    "Write 1 or true where the next state is terminal, and 0 or false elsewhere.",
                )
        return cells.mapped(np.array(flags), 0) > 0


def _encoded(encoder: Encoder, table: RawTable, rows: Array) -> tuple[Array, Array]:
    """The states, and which of their cells are blank. An unseen category is NaN, but not blank."""
    columns = encoder.parse(table)
    blank = np.column_stack([blanks_in(column[rows]) for column in columns.values()])
    return encoder.encode(columns, rows), blank
