"""What a model keeps of its held-out predictions, for intervals and for thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlcli.core.matrix import Array
from mlcli.core.stored import Stored
from mlcli.inspection.conformal import Conformal, ConformalSets
from mlcli.io.target import Target
from mlcli.metrics.error_costs import COUNTS_SHAPE


@dataclass(frozen=True, eq=False)
class Calibration(Stored):
    # For each target, unless there were no held-out rows.
    conformal: tuple[Conformal, ...] = ()
    # With two classes, the held-out rows of each in fixed bins of probability.
    class_counts: Array | None = None

    def matches(self, targets: Sequence[Target]) -> bool:
        are_sets = [isinstance(own, ConformalSets) for own in self.conformal]
        return are_sets in ([], [bool(target.classes) for target in targets]) and (
            self.class_counts is None or self.class_counts.shape == COUNTS_SHAPE
        )
