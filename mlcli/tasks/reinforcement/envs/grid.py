"""A grid world with a start, goals, walls and holes."""

from dataclasses import dataclass
from functools import cached_property
from random import Random

from mlcli.core.dataset import Feature
from mlcli.core.stored import InvalidModel
from mlcli.tasks.reinforcement.envs.base import Environment, Move, State, make_numbered_feature

START, GOAL, HOLE, WALL, ICE, FLOOR = SYMBOLS = tuple("SGH#~.")
LEGEND = "S start, G goal, H hole, # wall, ~ ice, . floor"

_ENDINGS = {GOAL: 1.0, HOLE: -1.0}
_STEP_REWARD = -0.01
# Clockwise, so that the neighbours of a direction are at right angles to it.
_DIRECTIONS = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}


@dataclass(frozen=True)
class GridWorld(Environment):
    """A grid world. The state is the number of a cell, counted from 0 along the rows."""

    rows: tuple[str, ...]

    def check(self) -> None:
        if len(set(map(len, self.rows))) != 1 or not self._starts:
            raise InvalidModel("not a grid")

    @property
    def features(self) -> tuple[Feature, ...]:
        return (make_numbered_feature("state", len(self._cells)),)

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(_DIRECTIONS)

    @property
    def max_steps(self) -> int:
        return max(100, 2 * len(self._cells))

    @property
    def chart(self) -> tuple[tuple[str, ...], str]:
        return self.rows, "^>v<"

    def begin(self, rng: Random) -> tuple[State, Move]:
        cells, neighbors = self._cells, self._neighbors

        def move(state: State, action: int) -> tuple[State, float, bool, bool]:
            cell = int(state[0])
            if cells[cell] == ICE:
                action = (action + rng.choice((-1, 0, 1))) % len(_DIRECTIONS)
            cell = neighbors[cell][action]
            return (cell,), _ENDINGS.get(cells[cell], _STEP_REWARD), cells[cell] in _ENDINGS, False

        return (rng.choice(self._starts),), move

    def is_solvable(self) -> bool:
        """Whether some path leads from a start to a goal."""
        reached, edge = set[int](), set(self._starts)
        while edge:
            reached |= edge
            walked = (cell for cell in edge if self._cells[cell] not in _ENDINGS)
            edge = {near for cell in walked for near in self._neighbors[cell]} - reached
        return any(self._cells[cell] == GOAL for cell in reached)

    @cached_property
    def _cells(self) -> str:
        return "".join(self.rows)

    @cached_property
    def _starts(self) -> list[int]:
        return [cell for cell, symbol in enumerate(self._cells) if symbol == START]

    @cached_property
    def _neighbors(self) -> list[list[int]]:
        """Where each direction leads from each cell. A wall or the edge leads nowhere."""
        height, width = len(self.rows), len(self.rows[0])

        def beside(cell: int, down: int, across: int) -> int:
            row, column = cell // width + down, cell % width + across
            is_open = 0 <= row < height and 0 <= column < width and self.rows[row][column] != WALL
            return row * width + column if is_open else cell

        cells = range(height * width)
        return [[beside(cell, *step) for step in _DIRECTIONS.values()] for cell in cells]
