"""Environments: Gymnasium's, grid worlds and tic-tac-toe."""
