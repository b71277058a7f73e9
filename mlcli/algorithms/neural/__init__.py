"""Multilayer perceptrons and autoencoders."""
