"""Learners that wrap no other learner, found through the registry."""
