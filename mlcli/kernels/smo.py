"""Sequential minimal optimisation on a kernel matrix that is held whole."""

import numpy as np

from mlcli.core.matrix import Array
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
def _subgradient_bounds(
    beta: float, low: float, high: float, epsilon: float
) -> tuple[float, float]:
    """The slope of ε|β| just above β and just below it; infinite at a bound."""
    above = np.inf if beta >= high else epsilon if beta >= 0 else -epsilon
    below = -np.inf if beta <= low else -epsilon if beta <= 0 else epsilon
    return above, below


@kernel
def optimize_pairs(
    gram: Array,
    beta: Array,
    low: Array,
    high: Array,
    epsilon: float,
    tolerance: float,
    max_steps: int,
    work: Array,
) -> int:
    """Move weight from one β to another until no pair gains `tolerance` a unit. Counts the steps.

    `work` has four float32 rows, of which the first holds the residuals on entry. The pair is
    chosen by second-order information (Fan, Chen and Lin, 2005).
    """
    residuals, above, below, diagonal = work[0], work[1], work[2], work[3]
    size, best = len(beta), _LEAST_KEY
    for i in range(size):
        above[i], below[i] = _subgradient_bounds(beta[i], low[i], high[i], epsilon)
        diagonal[i] = gram[i, i]
        best = max(best, _key(residuals[i] - above[i], i))
    for step in range(max_steps):
        up = best & _PLACE
        top, up_row, own = residuals[up] - above[up], gram[up], diagonal[up]
        best, violated, least = _LEAST_KEY, False, np.float32(tolerance)
        for i in range(size):
            slope = top - (residuals[i] - below[i])
            hessian = max(own + diagonal[i] - up_row[i] - up_row[i], _FLAT)
            best = max(best, _key(slope * abs(slope) / hessian, i))
            violated |= slope > least
        if not violated:
            return step
        down = best & _PLACE
        down_row = gram[down]
        # A step ends at a bound, or at zero, where the slope of ε|β| changes.
        ceiling = high[up] if beta[up] >= 0 else 0.0
        floor = low[down] if beta[down] <= 0 else 0.0
        room_up, room_down = ceiling - beta[up], beta[down] - floor
        hessian = max(own + diagonal[down] - up_row[down] - up_row[down], _FLAT)
        move = min((top - (residuals[down] - below[down])) / hessian, room_up, room_down)
        beta[up] = ceiling if move == room_up else beta[up] + move
        beta[down] = floor if move == room_down else beta[down] - move
        for i in (up, down):
            above[i], below[i] = _subgradient_bounds(beta[i], low[i], high[i], epsilon)
        best, moved = _LEAST_KEY, np.float32(move)
        for i in range(size):
            residuals[i] -= moved * (up_row[i] - down_row[i])
            best = max(best, _key(residuals[i] - above[i], i))
    return max_steps
