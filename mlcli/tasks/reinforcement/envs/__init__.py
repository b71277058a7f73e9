"""What an agent acts in. All are imported here, as any agent's file may hold any of them."""

from mlcli.tasks.reinforcement.envs.base import State, World
from mlcli.tasks.reinforcement.envs.grid import GridWorld
from mlcli.tasks.reinforcement.envs.gym import GymWorld
from mlcli.tasks.reinforcement.envs.tic_tac_toe import TicTacToe

__all__ = ["GridWorld", "GymWorld", "State", "TicTacToe", "World"]
