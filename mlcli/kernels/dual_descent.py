"""Dual coordinate descent for a linear model of sparse rows, under a squared loss.

Hsieh, Chang, Lin, Keerthi and Sundararajan, "A Dual Coordinate Descent Method for Large-scale
Linear SVM", 2008. Row i of a CSR matrix is `starts[i]` to `starts[i + 1]` of the other two arrays.
"""

from mlcli.core.matrix import Array
from mlcli.kernels.compiler import helper, kernel
from mlcli.kernels.intrinsics import prefetch

# The columns of `terms`, side by side so that one cache line holds both.
WEIGHT, VARIANCE = 0, 1
# The values of four bytes in a cache line.
_LINE = 16


@kernel
def count_holders(starts: Array, columns: Array, rows: Array, sides: Array, counts: Array) -> None:
    """Add to `counts[term, side]` the rows of each side that hold the term."""
    for row in rows:
        side = sides[row]
        for column in columns[starts[row] : starts[row + 1]]:
            counts[column, side] += 1


@helper
def _score_row(columns: Array, values: Array, terms: Array) -> tuple[float, float]:
    """Return the row's score, and the prior variance of that."""
    score = variance = 0.0
    for i in range(len(columns)):
        score += values[i] * terms[columns[i], WEIGHT]
        variance += values[i] * values[i] * terms[columns[i], VARIANCE]
    return score, variance


@kernel
def run_epoch(
    starts: Array,
    columns: Array,
    values: Array,
    rows: Array,
    y: Array,
    costs: Array,
    is_hinge: bool,
    duals: Array,
    terms: Array,
) -> float:
    """Update each row's dual once, and return the gain in the dual objective.

    It minimises ½·Σ weight²/variance + Σ cost·(y − score)². With `is_hinge`, y is ±1 and a score
    beyond it costs nothing. The last term is the intercept.
    """
    gain, intercept = 0.0, terms[-1]
    for place, row in enumerate(rows):
        # Rows come in a random order, and waiting for them would take two thirds of the time.
        ahead, further = rows[min(place + 2, len(rows) - 1)], rows[min(place + 8, len(rows) - 1)]
        for i in range(starts[ahead], starts[ahead + 1], _LINE):
            prefetch(columns, i)
            prefetch(values, i)
        prefetch(starts, further)
        prefetch(y, further)
        prefetch(costs, further)
        prefetch(duals, further)
        own, own_values = columns[starts[row] : starts[row + 1]], values[starts[row] :]
        score, variance = _score_row(own, own_values, terms)
        ridge = 0.5 / costs[row]
        curvature = variance + intercept[VARIANCE] + ridge
        step = (y[row] - score - intercept[WEIGHT] - ridge * duals[row]) / curvature
        if is_hinge and (duals[row] + step) * y[row] < 0:
            step = -duals[row]
        if step:
            duals[row] += step
            gain += 0.5 * curvature * step * step
            intercept[WEIGHT] += step * intercept[VARIANCE]
            for i in range(len(own)):
                terms[own[i], WEIGHT] += step * own_values[i] * terms[own[i], VARIANCE]
    return gain
