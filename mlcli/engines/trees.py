"""Any number of trees in flat arrays, whose leaf values are summed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlcli.core.errors import UserError
from mlcli.core.matrix import Array
from mlcli.core.model import Predictor
from mlcli.core.parallel import map_blocks
from mlcli.core.stored import InvalidModel
from mlcli.kernels.tree_predict import WALKED_ROWS, add_leaf_values
from mlcli.kernels.trees import BINS, CHILD, FEATURE, LEAF, RULE


@dataclass(frozen=True, eq=False)
class Trees(Predictor):
    """A sum of decision trees, in flat arrays.

    See kernels.trees for the layout. A number goes right when it is above its node's cut.
    """

    roots: Array
    nodes: Array
    cuts: Array
    subsets: Array
    values: Array
    # The weight of the training rows in each leaf, in the order of the nodes, for Shapley values.
    covers: Array | None = None

    @staticmethod
    def single(
        nodes: Array, cuts: Array, subsets: Array, values: Array, covers: Array | None = None
    ) -> "Trees":
        return Trees(np.zeros(1, np.int32), nodes, cuts, subsets, values, covers)

    @staticmethod
    def joined(parts: Sequence["Trees"]) -> "Trees":
        sizes = np.array([(len(t.nodes), len(t.subsets), len(t.values)) for t in parts])
        starts = (np.cumsum(sizes, axis=0) - sizes).astype(np.int32)
        node_start, subset_start, value_start = np.repeat(starts, sizes[:, 0], axis=0).T
        nodes = np.concatenate([part.nodes for part in parts])
        nodes[:, CHILD] += np.where(nodes[:, FEATURE] == LEAF, value_start, node_start)
        nodes[:, RULE] -= np.where(nodes[:, RULE] < 0, subset_start, 0)
        covers = [part.covers for part in parts if part.covers is not None]
        return Trees(
            np.concatenate([t.roots + i for t, i in zip(parts, starts[:, 0], strict=True)]),
            nodes,
            np.concatenate([part.cuts for part in parts]),
            np.concatenate([part.subsets for part in parts]),
            np.concatenate([part.values for part in parts]),
            np.concatenate(covers) if len(covers) == len(parts) else None,
        )

    def compacted(self) -> "Trees":
        """The same trees without the subsets and values that no node uses, or uses twice."""
        nodes = self.nodes.copy()
        leaves = nodes[:, FEATURE] == LEAF
        nodes[leaves, RULE] = 0
        by_subset = nodes[:, RULE] < 0
        kept_subsets, subset_rows = np.unique(~nodes[by_subset, RULE], return_inverse=True)
        kept_values, nodes[leaves, CHILD] = np.unique(nodes[leaves, CHILD], return_inverse=True)
        nodes[by_subset, RULE] = ~subset_rows
        subsets, values = self.subsets[kept_subsets], self.values[kept_values]
        return replace(self, nodes=nodes, subsets=subsets, values=values)

    def predict(self, x: Array) -> Array:
        columns, totals = self.lay_out_columns(x), np.zeros((len(x), self.values.shape[1]))
        block = max(WALKED_ROWS if len(x) > WALKED_ROWS else 256, 200_000 // len(self.roots))
        map_blocks(lambda rows: self._add(columns, rows, self._bounds, totals), len(x), block)
        return totals

    def predict_each(self, x: Array) -> Array:
        """The outputs of the trees side by side, in place of their sum."""
        columns = self.lay_out_columns(x)
        outputs = np.zeros((len(self.roots), len(x), self.values.shape[1]))

        def add(some: slice) -> None:
            for i in range(some.start, some.stop):
                self._add(columns, slice(0, len(x)), self._bounds[i : i + 2], outputs[i])

        map_blocks(add, len(outputs), max(1, 200_000 // len(x)))
        return np.hstack(list(outputs))

    @cached_property
    def _bounds(self) -> Array:
        """Where each tree's nodes begin, and where the last one's end."""
        return np.append(self.roots, len(self.nodes)).astype(np.int64)

    @cached_property
    def _width(self) -> int:
        return int(self.nodes[:, FEATURE].max()) + 1

    def lay_out_columns(self, x: Array) -> Array:
        if self._width > x.shape[1]:
            raise UserError("The model is damaged: a tree uses a feature that does not exist.")
        return np.require(x.T, np.float64, ("C", "W"))

    def _add(self, columns: Array, rows: slice, bounds: Array, totals: Array) -> None:
        arrays = (self.nodes, self.cuts, self.subsets, self.values)
        work = np.empty((3, WALKED_ROWS), np.uint32)
        add_leaf_values(columns, rows.start, rows.stop, bounds, *arrays, totals, work)

    def leaves_of(self, x: Array) -> Array:
        """For a single tree, the node in which each row ends."""
        nodes, numbers = self.nodes.copy(), np.arange(len(self.nodes))
        nodes[:, CHILD] = np.where(nodes[:, FEATURE] == LEAF, numbers, nodes[:, CHILD])
        numbered = replace(self, nodes=nodes, values=numbers[:, None].astype(float))
        return numbered.predict(x)[:, 0].astype(np.intp)

    def levels(self) -> list[Array]:
        """The nodes at each depth, from the roots down."""
        found = [self.roots]
        while len(inner := found[-1][self.nodes[found[-1], FEATURE] != LEAF]):
            found.append(np.concatenate([self.nodes[inner, CHILD], self.nodes[inner, CHILD] + 1]))
        return found

    def check(self) -> None:
        """The compiled walk trusts every index, and that children come after their parent."""
        arrays = (self.roots, self.nodes, self.cuts, self.subsets, self.values)
        layout = [(array.dtype.name, array.ndim, array.flags.c_contiguous) for array in arrays]
        kinds = [("int32", 1), ("int32", 2), ("float64", 1), ("int64", 2), ("float64", 2)]
        count = len(self.cuts)
        if layout != [(*kind, True) for kind in kinds] or self.nodes.shape != (count, 3):
            raise InvalidModel("the arrays of a tree have the wrong shape")
        sizes = np.diff(self._bounds)
        if not len(sizes) or self.roots[0] or sizes.min() < 1:
            raise InvalidModel("the trees overlap")
        (feature, child, rule), ends = self.nodes.T, np.repeat(self._bounds[1:], sizes)
        leaf = (feature == LEAF) & (child >= 0) & (child < len(self.values))
        inner = (feature >= 0) & (child > np.arange(count)) & (child < ends - 1) & (rule <= 1)
        inner &= (rule >= 0) | ((~rule < len(self.subsets)) & (self.cuts < BINS))
        if not ((leaf | inner).all() and self.subsets.shape[1] == BINS // 64):
            raise InvalidModel("a tree points outside itself")
        if self.covers is not None and self.covers.shape != (np.count_nonzero(leaf),):
            raise InvalidModel("the covers of a tree do not match its leaves")
