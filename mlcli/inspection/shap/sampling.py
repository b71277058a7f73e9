"""Shapley values of any function, estimated along random orders of the players."""

from typing import cast

import numpy as np

from mlcli.core.deadline import require_time
from mlcli.core.matrix import (
    Array,
    FeatureMatrix,
    get_dense_block,
    is_sparse,
    mix_features,
    take_rows,
)
from mlcli.inspection.shap.attribution import Attribution, Function
from mlcli.inspection.shap.reference import Reference

_BLOCK_CELLS = 1 << 19
# With no more players, each background row is walked in an order and in its reverse.
_FEW_PLAYERS = 12


class SamplingExplainer:
    """A path starts at a background row, and takes on the explained row's players one by one.

    Each player is credited with the change that it makes, so the values add up exactly. All rows
    take the same paths, so that none depends on its batch. Every second path reverses the one
    before, which cancels most of the error from interactions.
    """

    def __init__(self, function: Function, reference: Reference, used: Array | None = None) -> None:
        """`used` lists the features that `function` reads, if that is not all."""
        self._function, self._reference, rng = function, reference, np.random.default_rng(0)
        players = np.unique(reference.players if used is None else reference.players[used])
        n_rows = len(reference.rows)
        n_paths = n_rows * (2 if len(players) <= _FEW_PLAYERS else 1)
        self._starts = np.arange(n_paths) * n_rows // n_paths
        orders = rng.permuted(np.tile(players, (-(-n_paths // 2), 1)), axis=1)
        self._orders = np.hstack([orders, orders[:, ::-1]]).reshape(-1, len(players))[:n_paths]
        # For each path, the step at which each feature is taken on.
        turns = np.zeros((n_paths, reference.n_players), np.int32)
        np.put_along_axis(turns, self._orders, np.arange(len(players)), axis=1)
        self._turns = turns[:, reference.players]
        self._outputs = function(reference.rows)

    def __call__(self, x: Array) -> Attribution:
        step = max(1, _BLOCK_CELLS // (self._turns.size * self._outputs.shape[1]))
        blocks = [self._explain_block(x[i : i + step]) for i in range(0, len(x), step)]
        return Attribution(self._outputs.mean(axis=0), np.concatenate(blocks))

    def _explain_block(self, x: Array) -> Array:
        rows, paths, steps = self._list_changes(x)
        n_players, width = self._reference.n_players, self._outputs.shape[1]
        size, outputs = max(256, _BLOCK_CELLS * len(x) // x.size), np.empty((len(rows), width))
        for some in (slice(i, i + size) for i in range(0, len(rows), size)):
            require_time()
            is_taken = steps[some, None] >= self._turns.T.take(paths[some], axis=1).T
            starts = take_rows(self._reference.rows, self._starts[paths[some]])
            outputs[some] = self._function(mix_features(is_taken, take_rows(x, rows[some]), starts))
        is_first = np.diff(rows * len(self._starts) + paths, prepend=-1) != 0
        before = np.roll(outputs, 1, axis=0)
        before[is_first] = self._outputs[self._starts[paths[is_first]]]
        cells = rows * n_players + self._orders[paths, steps]
        totals = [np.bincount(cells, own, len(x) * n_players) for own in (outputs - before).T]
        return np.stack(totals, axis=1).reshape(len(x), n_players, width) / len(self._starts)

    def _list_changes(self, x: Array) -> tuple[Array, ...]:
        """List by row, path and step where a player differs from the path's background row."""
        own, other = get_dense_block(x)[:, None], get_dense_block(self._reference.rows)
        differs = (own != other) & ~(np.isnan(own) & np.isnan(other))
        if is_sparse(x):
            differs |= np.array(cast(FeatureMatrix, x).spans) > 0
        rows, starts, features = differs.nonzero()
        changes = np.zeros((len(x), len(other), self._reference.n_players), bool)
        changes[rows, starts, self._reference.players[features]] = True
        return changes[:, self._starts[:, None], self._orders].nonzero()
