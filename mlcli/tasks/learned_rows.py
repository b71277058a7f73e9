"""Recognising, in any table, the rows that a model learned from."""

import math

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array, digest_sparse_block
from mlcli.core.parallel import map_blocks

_BLOCK_CELLS = 200_000
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def hash_encoded_rows(data: Dataset) -> Array:
    """Hash the features and targets of each row. Formatting and column order play no part."""
    x, labels = digest_sparse_block(data.x), data.y.reshape(len(data), -1)
    counters = np.arange(1, x.shape[1] + labels.shape[1] + 1, dtype=np.uint64)
    factors = _mix(_mix(counters)) | np.uint64(1)

    def hash_block(rows: slice) -> Array:
        # In float32, a number that was saved with fewer digits is still the same.
        with np.errstate(over="ignore"):
            values = np.hstack([x[rows], labels[rows]], dtype=np.float32)
        values += 0
        values[np.isnan(values)] = np.inf
        sums = np.einsum("ij,j->i", values.view(np.uint32), factors, dtype=np.uint64)
        return (_mix(sums) >> np.uint64(32)).astype(np.uint32)

    return np.concatenate(map_blocks(hash_block, len(data), max(1, _BLOCK_CELLS // len(factors))))


def _mix(values: Array) -> Array:
    values = values * _MULTIPLIER
    return np.asarray((values ^ values >> np.uint64(29)) * _MULTIPLIER)


def find_learned_rows(data: Dataset, learned: Array) -> Array:
    """Mark the rows whose hash is among `learned`, unless chance explains that many.

    In a table with few possible rows, a new row equals a learned one as often as a learned row
    equals another (the Good-Turing estimate), and leaving those out would bias the score.
    """
    distinct, counts = np.unique(learned, return_counts=True)
    found = np.isin(hash_encoded_rows(data), distinct)
    chance = 1 - np.count_nonzero(counts == 1) / len(learned)
    spread = math.sqrt(chance * (1 - chance) * (1 / len(data) + 2 / len(learned)))
    return found if found.mean() > chance + 3 * spread else np.zeros(len(data), bool)
