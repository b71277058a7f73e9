"""What the two errors of a yes-or-no decision cost, and the threshold that costs least."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.matrix import Array

EXPECTED_COST = "expected_cost"
# The thresholds that are tried: dense in the middle, and reaching as far as a float does.
_CUTS = np.append(0, 1 / (1 + np.exp(-0.5 * np.sinh(np.linspace(-4.9, 4.9, 199)))))
COUNTS_SHAPE = (2, len(_CUTS))
# How many standard errors of its saving count against a threshold other than the Bayes one.
_CAUTION = 1.5


@dataclass(frozen=True)
class ErrorCosts:
    """The costs of a false positive and of a false negative."""

    fp: float
    fn: float

    def swap(self) -> "ErrorCosts":
        """Describe the same costs with the other class as the positive one."""
        return ErrorCosts(self.fn, self.fp)

    def compute(self, is_flagged: Array, is_positive: Array) -> Array:
        return np.where(is_positive, self.fn * ~is_flagged, self.fp * is_flagged)

    def find_threshold(self, counts: Array | None) -> float:
        """Find the cheapest threshold, given `count_by_probability` of any held-out rows.

        For calibrated probabilities it is fp/(fp + fn). The cheapest cut of a sample is noisy, so
        the threshold leaves that only as far as the rows show a saving beyond chance.
        """
        bayes = 1 / (1 + self.fn / self.fp)
        if counts is None:
            return bayes
        start = int(np.abs(_CUTS - bayes).argmin())
        below = np.cumsum(counts, axis=1, dtype=float) - counts
        # The rows that each cut stops flagging, which are negative where it flags more.
        negatives, positives = below - below[:, [start]]
        changes = (1 - bayes) * positives - bayes * negatives
        variances = np.abs((1 - bayes) ** 2 * positives + bayes**2 * negatives)
        distances = np.abs(np.arange(len(_CUTS)) - start)
        best = np.lexsort((distances, changes + _CAUTION * np.sqrt(variances)))[0]
        return bayes if best == start else float(_CUTS[best])


def count_by_probability(probabilities: Array, is_positive: Array, weights: Array) -> Array:
    """Count the negative and the positive rows in fixed bins, as Kish's effective number."""
    bins = np.searchsorted(_CUTS[1:], probabilities, side="right") + len(_CUTS) * is_positive
    counts = np.bincount(bins, weights, 2 * len(_CUTS)).reshape(COUNTS_SHAPE)
    return np.asarray(counts * (weights.sum() / (weights @ weights or 1.0)), np.float32)
