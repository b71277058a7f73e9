"""Reinforcement learning: environments, offline data, agents and their evaluation."""
