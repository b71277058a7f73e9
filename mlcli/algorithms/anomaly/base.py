"""What the detectors share."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mlcli.core.composition import find_step
from mlcli.core.dataset import Array, Dataset
from mlcli.core.learner import Learner, Model, ModelT
from mlcli.core.params import setting

USUAL_CONTAMINATION = 0.05
_TYPICAL_ROWS = 2001


@dataclass(frozen=True)
class Detector(Learner[ModelT]):
    """The first output of its model is a score, which is higher for an odder row."""

    tasks: ClassVar[tuple[str, ...]] = ("anomaly",)

    contamination: float | None = setting(
        None,
        "Share of the train rows to flag. "
        f"auto is the cut with the best F1 on dev labels, or else {USUAL_CONTAMINATION}.",
        above=0,
        high=0.5,
    )


@dataclass(frozen=True)
class Typical(Model):
    """Passes rows on as they are, and remembers what the train rows were like."""

    # Each feature's median or commonest level, its mean distance from that, and its range.
    row: Array
    spread: Array
    low: Array
    high: Array

    @staticmethod
    def of(data: Dataset) -> "Typical":
        x = data.x[:: 1 + len(data) // _TYPICAL_ROWS]
        present = np.maximum(np.count_nonzero(~np.isnan(x), axis=0), 1)
        # Blanks are sorted last.
        medians = np.sort(x, axis=0)[(present - 1) // 2, np.arange(data.width)]
        row = np.where(data.is_category, 0, medians)
        spread = np.nansum(np.abs(x - row) / present, axis=0)
        return Typical(row, spread, np.fmin.reduce(x), np.fmax.reduce(x))

    @staticmethod
    def within(model: Model) -> "Typical":
        found = find_step(model, Typical)
        assert found is not None
        return found

    def predict(self, x: Array) -> Array:
        return x
