"""Learners that fit other learners many times, and combine the models."""
