"""Tic-tac-toe against an opponent whose skill changes from game to game."""

from dataclasses import dataclass
from functools import cache
from random import Random
from typing import ClassVar

import numpy as np

from mlcli.core.dataset import Feature
from mlcli.core.matrix import Array
from mlcli.tasks.reinforcement.envs.base import Environment, Move, State

EMPTY, OWN, OTHER = range(3)

_SQUARES = tuple("123456789")
_LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))


@dataclass(frozen=True)
class TicTacToe(Environment):
    """The state is the board as the agent sees it. Either side may move first."""

    id: ClassVar = "tic-tac-toe"

    # The chance that the opponent's move is a best one and not random. None draws it for each game.
    skill: float | None = None

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(Feature(i, i, "category", ("empty", "own", "other")) for i in _SQUARES)

    @property
    def actions(self) -> tuple[str, ...]:
        return _SQUARES

    @property
    def max_steps(self) -> int:
        return 5

    @property
    def results(self) -> dict[str, float]:
        return {"win": 1, "draw": 0, "loss": -1}

    @property
    def opponents(self) -> dict[str, Environment]:
        return {"random": TicTacToe(0.0), "perfect": TicTacToe(1.0)}

    def action_mask(self, states: Array) -> Array:
        return np.where(states == EMPTY, 0.0, -np.inf)

    def begin(self, rng: Random) -> tuple[State, Move]:
        skill = rng.random() if self.skill is None else self.skill

        def answered(board: State) -> State:
            squares = _best_answers(board) if rng.random() < skill else _free(board)
            return _marked(board, rng.choice(squares), OTHER)

        def move(board: State, square: int) -> tuple[State, float, bool, bool]:
            board = _marked(board, square, OWN)
            if outcome(board) is None:
                board = answered(board)
            result = outcome(board)
            return board, result or 0.0, result is not None, False

        empty = (EMPTY,) * len(_SQUARES)
        return empty if rng.random() < 0.5 else answered(empty), move


@cache
def outcome(board: State) -> float | None:
    """1 if the agent has won, −1 if it has lost, 0 for a draw, and None while play goes on."""
    for a, b, c in _LINES:
        if board[a] == board[b] == board[c] != EMPTY:
            return 1.0 if board[a] == OWN else -1.0
    return None if EMPTY in board else 0.0


def _free(board: State) -> list[int]:
    return [square for square, mark in enumerate(board) if mark == EMPTY]


def _marked(board: State, square: int, mark: int) -> State:
    return (*board[:square], mark, *board[square + 1 :])


@cache
def _minimax(board: State, mover: int) -> float:
    """The outcome if both sides play their best from here."""
    if (result := outcome(board)) is not None:
        return result
    results = (_minimax(_marked(board, i, mover), OWN + OTHER - mover) for i in _free(board))
    return max(results) if mover == OWN else min(results)


@cache
def _best_answers(board: State) -> list[int]:
    best = _minimax(board, OTHER)
    return [i for i in _free(board) if _minimax(_marked(board, i, OTHER), OWN) == best]
