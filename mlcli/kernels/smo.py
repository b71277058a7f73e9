"""Sequential minimal optimisation on a kernel matrix that is held whole."""

import numpy as np

from mlcli.core.dataset import Array
from mlcli.kernels.compiler import helper, kernel

_PLACE = 0xFFFFFFFF
_LEAST_KEY = -(1 << 63)
# Stands in for the curvature between two equal rows.
_FLAT = np.float32(1e-6)


@helper
def _key(value: float, place: int) -> int:
    """An integer that sorts as `value` does and ends in `place`, so that argmax runs in SIMD."""
    bits = np.int32(np.float32(value).view(np.int32))
    return int(np.int64(bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32 | place)


@helper
def _tolls(beta: float, low: float, high: float, epsilon: float) -> tuple[float, float]:
    """The slope of ε|β| just above β and just below it; infinite at a bound."""
    above = np.inf if beta >= high else epsilon if beta >= 0 else -epsilon
    below = -np.inf if beta <= low else -epsilon if beta <= 0 else epsilon
    return above, below


@kernel
def optimise_pairs(
    gram: Array,
    beta: Array,
    low: Array,
    high: Array,
    epsilon: float,
    tolerance: float,
    most_steps: int,
    work: Array,
) -> int:
    """Move weight from one β to another until no pair gains `tolerance` a unit. Counts the steps.

    `work` has four float32 rows, of which the first holds the residuals on entry. The pair is
    chosen by second-order information (Fan, Chen and Lin, 2005).
    """
    residuals, above, below, diagonal = work[0], work[1], work[2], work[3]
    size, best = len(beta), _LEAST_KEY
    for at in range(size):
        above[at], below[at] = _tolls(beta[at], low[at], high[at], epsilon)
        diagonal[at] = gram[at, at]
        best = max(best, _key(residuals[at] - above[at], at))
    for step in range(most_steps):
        up = best & _PLACE
        top, up_row, own = residuals[up] - above[up], gram[up], diagonal[up]
        best, violated, least = _LEAST_KEY, False, np.float32(tolerance)
        for at in range(size):
            slope = top - (residuals[at] - below[at])
            curvature = max(own + diagonal[at] - up_row[at] - up_row[at], _FLAT)
            best = max(best, _key(slope * abs(slope) / curvature, at))
            violated |= slope > least
        if not violated:
            return step
        down = best & _PLACE
        down_row = gram[down]
        # A step ends at a bound, or at zero, where the slope of ε|β| changes.
        ceiling = high[up] if beta[up] >= 0 else 0.0
        floor = low[down] if beta[down] <= 0 else 0.0
        room_up, room_down = ceiling - beta[up], beta[down] - floor
        curvature = max(own + diagonal[down] - up_row[down] - up_row[down], _FLAT)
        move = min((top - (residuals[down] - below[down])) / curvature, room_up, room_down)
        beta[up] = ceiling if move == room_up else beta[up] + move
        beta[down] = floor if move == room_down else beta[down] - move
        for at in (up, down):
            above[at], below[at] = _tolls(beta[at], low[at], high[at], epsilon)
        best, moved = _LEAST_KEY, np.float32(move)
        for at in range(size):
            residuals[at] -= moved * (up_row[at] - down_row[at])
            best = max(best, _key(residuals[at] - above[at], at))
    return most_steps
