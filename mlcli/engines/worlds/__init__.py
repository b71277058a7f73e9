"""What an agent acts in. All are imported here, as any agent's file may hold any of them."""

from mlcli.engines.worlds.base import State, World
from mlcli.engines.worlds.grid import GridWorld
from mlcli.engines.worlds.gym import GymWorld
from mlcli.engines.worlds.tic_tac_toe import TicTacToe

__all__ = ["GridWorld", "GymWorld", "State", "TicTacToe", "World"]
