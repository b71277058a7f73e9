"""A floor under the anomaly scores of rows that are mostly blank."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.composition import PipelineModel
from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array, get_dense_block
from mlcli.core.model import ScoreFloor
from mlcli.core.stored import InvalidModel

_MAX_ROWS = 2000


@dataclass(frozen=True, eq=False)
class BlankScoreFloor(ScoreFloor):
    """The lowest anomaly score for each number of blanks.

    Detectors take a blank as a typical value, which would make an empty row the most normal one.
    """

    # The features that may be blank, and the words, which together count as one.
    cells: Array
    words: Array
    floors: Array

    def check(self) -> None:
        if self.floors.shape != (len(self.cells) + bool(len(self.words)) + 1,):
            raise InvalidModel("a score floor does not match its features")

    def compute_floors(self, x: Array) -> Array:
        return np.asarray(self.floors[_count_blanks(get_dense_block(x), self.cells, self.words)])


def _count_blanks(x: Array, cells: Array, words: Array) -> Array:
    counts = np.count_nonzero(np.isnan(x)[:, cells], axis=1)
    return np.asarray(counts + ~x[:, words].any(axis=1) if len(words) else counts)


def fit_blank_score_floor(detector: PipelineModel, train: Dataset) -> BlankScoreFloor:
    """A row that lacks a share of the usual values scores at least that quantile of training."""
    x = train.x[:: 1 + len(train) // _MAX_ROWS]
    cells, words = train.find_columns("number", "category"), train.find_columns("word", "text")
    blanks, most = _count_blanks(get_dense_block(x), cells, words), len(cells) + bool(len(words))
    lacking = (np.arange(most + 1) - blanks.mean()) / max(most - blanks.mean(), 1e-9)
    # What is common in training is not anomalous, however blank.
    rarity = np.searchsorted(np.sort(blanks), np.arange(most + 1)) / len(blanks)
    levels = np.clip(np.minimum(lacking, rarity), 0, 1)
    floors = np.quantile(detector.score_samples(x), levels)
    return BlankScoreFloor(cells, words, np.where(levels > 0, floors, np.finfo(float).min))
