"""The base class of anomaly detectors."""

from dataclasses import dataclass
from typing import ClassVar

from mlcli.core.learner import Learner
from mlcli.core.model import ModelT
from mlcli.core.params import setting

DEFAULT_CONTAMINATION = 0.05


@dataclass(frozen=True)
class AnomalyDetector(Learner[ModelT]):
    """An anomaly detector. Its model gives a higher score to a more anomalous row."""

    tasks: ClassVar[tuple[str, ...]] = ("anomaly",)

    contamination: float | None = setting(
        None,
        "Share of the train rows to flag. "
        f"auto is the cut with the best F1 on dev labels, or else {DEFAULT_CONTAMINATION}.",
        above=0,
        high=0.5,
    )
