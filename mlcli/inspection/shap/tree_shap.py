"""Exact Shapley values of a sum of trees, under the shares of rows that took each branch.

Lundberg et al., "From local explanations to global understanding with explainable AI for trees".
"""

import numpy as np

from mlcli.core.deadline import require_time
from mlcli.core.matrix import Array
from mlcli.engines.trees import Trees
from mlcli.inspection.shap.attribution import Attribution
from mlcli.kernels.tree_shap import PATH_FIELDS, add_shap_values
from mlcli.kernels.trees import CHILD, FEATURE, LEAF

# The sums of one depth should stay in the processor's first cache.
_DEPTH_CELLS, _MIN_ROWS, _MAX_ROWS = 2048, 32, 256
# A leaf whose rows had next to no weight still counts as reached.
_MIN_COVER = 1e-12


class TreeExplainer:
    """Explains trees that have covers. The features of one player come and go together."""

    def __init__(self, trees: Trees, players: Array, n_players: int) -> None:
        assert trees.covers is not None
        self._trees, self._players, self._n_players = trees, players.astype(np.int64), n_players
        nodes, levels = trees.nodes, trees.levels()
        is_leaf, self._covers = nodes[:, FEATURE] == LEAF, np.zeros(len(nodes))
        self._covers[is_leaf] = np.maximum(trees.covers, _MIN_COVER)
        splits = [level[~is_leaf[level]] for level in levels]
        for inner in reversed(splits):
            left = nodes[inner, CHILD]
            self._covers[inner] = self._covers[left] + self._covers[left + 1]
        reached = np.concatenate(levels)
        leaves = reached[is_leaf[reached]]
        roots = trees.roots[np.searchsorted(trees.roots, leaves, "right") - 1]
        shares = self._covers[leaves] / self._covers[roots]
        self._base = np.bincount(nodes[leaves, CHILD], shares, len(trees.values)) @ trees.values
        self._n_levels = len(levels)
        # n points integrate a polynomial of degree 2n − 1, which is that of a path of 2n players.
        counts = (_count_path_players(trees, splits, self._players) + 1) // 2
        self._groups = [
            (trees.roots[counts == count], np.polynomial.legendre.leggauss(count))
            for count in np.unique(counts[counts > 0]).tolist()
        ]

    def __call__(self, x: Array) -> Attribution:
        width = len(self._base)
        values = np.empty((len(x), self._n_players, width))
        step = int(np.clip(_DEPTH_CELLS // (4 * width), _MIN_ROWS, _MAX_ROWS))
        for start in range(0, len(x), step):
            require_time()
            values[start : start + step] = self._explain_block(x[start : start + step])
        return Attribution(self._base, values)

    def _explain_block(self, x: Array) -> Array:
        trees, depth, shape = self._trees, self._n_levels, (len(self._base), len(x))
        columns, totals = trees.lay_out_columns(x), np.zeros((self._n_players, *shape))
        for roots, (points, weights) in self._groups:
            add_shap_values(
                columns,
                self._players,
                roots,
                trees.nodes,
                trees.cuts,
                trees.subsets,
                trees.values,
                self._covers,
                (points + 1) / 2,
                weights / 2,
                totals,
                np.zeros((depth, PATH_FIELDS), np.int64),
                np.zeros(self._n_players, np.int64),
                np.ones(depth),
                np.ones((depth, len(x))),
                np.ones((depth, len(points), len(x))),
                np.zeros((depth, len(points), *shape)),
            )
        return totals.transpose(2, 0, 1)


def _count_path_players(trees: Trees, splits: list[Array], players: Array) -> Array:
    """Bound, for each tree, the number of players on any path. `splits` holds those by depth."""
    depths = np.zeros(len(trees.roots), np.intp)
    for depth, inner in enumerate(splits, 1):
        depths[np.searchsorted(trees.roots, inner, "right") - 1] = depth
    return np.asarray(np.minimum(depths, len(np.unique(players))))
