"""Minimisers of a smooth cost plus an L1 penalty. Each yields its parameters after every step."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from mlcli.core.matrix import Array

Objective: TypeAlias = Callable[[Array], tuple[float, Array]]

# Steps that L-BFGS remembers: fewer for so many parameters that they would pass this many values.
_MEMORY, _MIN_MEMORY, _MEMORY_VALUES = 20, 5, 1_000_000


def shrink(parameters: Array, amount: Array | float) -> Array:
    """The proximal step of an L1 penalty."""
    return np.asarray(np.sign(parameters) * np.maximum(np.abs(parameters) - amount, 0))


def quasi_newton(
    objective: Objective,
    start: Array,
    l1: Array | float = 0.0,
    precondition: Callable[[Array], Array] = lambda gradient: gradient,
    tolerance: float = 1e-9,
    is_newton: bool = False,
) -> Iterator[tuple[Array, float]]:
    """L-BFGS, kept within one orthant a step when there is an L1 penalty (OWL-QN).

    Yields parameters and their penalised cost, and ends when steps gain less than `tolerance`.
    If `precondition` is near the true inverse Hessian, a last step is taken without evaluating it.
    """
    sparse = np.broadcast_to(np.asarray(l1) > 0, start.shape)
    has_l1, memory = bool(np.any(l1)), min(_MEMORY, max(_MIN_MEMORY, _MEMORY_VALUES // start.size))
    position = start
    cost, gradient = objective(position)
    cost += float(np.sum(l1 * np.abs(position)))
    history: deque[tuple[Array, Array, float]] = deque(maxlen=memory)
    stalled = 0
    while stalled < 2:
        slope = gradient
        if has_l1:
            slope = np.where(position == 0, shrink(gradient, l1), gradient + l1 * np.sign(position))
        direction = -_inverse_hessian_times(slope, history, precondition)
        if has_l1:
            direction[sparse & (position == 0) & (direction * slope > 0)] = 0
            orthant = np.where(position == 0, -np.sign(slope), np.sign(position))
        if is_newton and (decrement := -float(np.vdot(slope, direction)) / 2) <= tolerance * cost:
            yield position + direction, cost - decrement
            return
        for halvings in range(40):
            trial = position + direction / 2**halvings
            if has_l1:
                trial[sparse & (np.sign(trial) != orthant)] = 0
            trial_cost, trial_gradient = objective(trial)
            trial_cost += float(np.sum(l1 * np.abs(trial))) if has_l1 else 0.0
            if trial_cost <= cost + 1e-4 * min(float(np.vdot(slope, trial - position)), 0):
                break
        else:
            if not history:
                return
            history.clear()
            continue
        s, y = trial - position, trial_gradient - gradient
        y[sparse & (s == 0)] = 0
        if (sy := float(np.vdot(s, y))) > 1e-300:
            history.append((s, y, sy))
        stalled = stalled + 1 if cost - trial_cost <= tolerance * abs(cost) else 0
        position, cost, gradient = trial, trial_cost, trial_gradient
        yield position, cost


def _inverse_hessian_times(
    vector: Array,
    history: deque[tuple[Array, Array, float]],
    precondition: Callable[[Array], Array],
) -> Array:
    shares = []
    for s, y, sy in reversed(history):
        shares.append(np.vdot(s, vector) / sy)
        vector = vector - shares[-1] * y
    vector = precondition(vector)
    if history:
        _, y, sy = history[-1]
        vector = vector * (sy / np.vdot(y, precondition(y)))
    for (s, y, sy), share in zip(history, reversed(shares), strict=True):
        vector = vector + (share - np.vdot(y, vector) / sy) * s
    return vector


def gradient_descent(
    objective: Objective, start: Array, l1: Array | float, rate: float
) -> Iterator[tuple[Array, float]]:
    position = start
    gradient = objective(position)[1]
    while True:
        position = shrink(position - rate * gradient, rate * l1)
        cost, gradient = objective(position)
        yield position, cost + float(np.sum(l1 * np.abs(position)))


def stochastic_descent(
    gradients_of_epoch: Callable[[], Iterator[Callable[[Array], Array]]],
    start: Array,
    l1: Array | float,
    rate: float,
    epochs: int,
) -> Iterator[Array]:
    """Yields once an epoch. The rate falls linearly to zero, which averages the noise away."""
    position, penalized = start, np.any(l1)
    for epoch in range(epochs):
        step = rate * (1 - epoch / epochs)
        for gradient_at in gradients_of_epoch():
            position = position - step * gradient_at(position)
            if penalized:
                position = shrink(position, step * l1)
        yield position
