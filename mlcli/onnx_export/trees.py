"""The converters of trees.

TreeEnsembleRegressor compares in double precision, but its outputs are single. So it only finds
each row's leaves, whose values are then looked up. Its successor, TreeEnsemble, has one output for
a leaf, and fewer runtimes have it.
"""

from collections.abc import Iterator

import numpy as np
from onnx import numpy_helper

from mlcli.algorithms.tree.series import BoostedModel
from mlcli.core.matrix import Array
from mlcli.engines.trees import Trees
from mlcli.ensemble.averaging import TreeOutputs
from mlcli.kernels.trees import BINS, CHILD, FEATURE, LEAF, MISSING_BIN, RULE
from mlcli.onnx_export.converter import convert
from mlcli.onnx_export.graph import ML_DOMAIN, Tensor, concatenate

# Trees are taken a group at a time, so that a row holds about this many leaf values at once.
_GROUP_VALUES = 128


@convert.register
def _convert_boosting(model: BoostedModel, x: Tensor) -> Tensor:
    linear = 0.0 if model.slopes is None else x[-len(model.slopes) :] @ model.slopes
    return convert(model.loss, convert(model.trees, x) + (model.start + linear))


@convert.register
def _convert_trees(trees: Trees, x: Tensor) -> Tensor:
    """The sum runs in the order of the trees, as in `predict`, so that tied votes stay tied."""
    graph, totals = x.graph, list[Tensor]()
    for _, values in _find_leaf_values(trees, x):
        terms = graph.apply("Concat", *totals, values, axis=1)
        sums = terms.apply("CumSum", graph.add_integers(1))
        totals = [sums.apply("Gather", graph.add_integers([-1]), axis=1)]
    return totals[0].reshape(0, totals[0].width)


@convert.register
def _convert_tree_outputs(model: TreeOutputs, x: Tensor) -> Tensor:
    groups = _find_leaf_values(model.trees, x)
    return concatenate([values.reshape(0, count * values.width) for count, values in groups])


def _find_leaf_values(trees: Trees, x: Tensor) -> Iterator[tuple[int, Tensor]]:
    """Yield the size of each group of trees, and its values by row, tree and output."""
    reached = np.sort(np.concatenate(trees.levels()))
    step = max(1, _GROUP_VALUES // trees.values.shape[1])
    for places in np.split(reached, np.searchsorted(reached, trees.roots[step::step])):
        tree_ids = np.searchsorted(trees.roots, places, side="right") - 1
        tree_ids -= tree_ids[0]
        count, nodes = int(tree_ids[-1]) + 1, trees.nodes[places]
        leaves = x.apply(
            "TreeEnsembleRegressor",
            domain=ML_DOMAIN,
            width=count,
            n_targets=count,
            **_describe_nodes(trees, places, tree_ids),
        )
        yield count, leaves.look_up(trees.values[nodes[nodes[:, FEATURE] == LEAF, CHILD]])


def _describe_nodes(trees: Trees, places: Array, tree_ids: Array) -> dict[str, object]:
    """Make the attributes by which each tree outputs the number of a leaf among `places`."""
    owners, cuts, true_goes_right, missing_goes_right = _list_comparisons(trees, places)
    feature, child = trees.nodes[places[owners]].T[[FEATURE, CHILD]]
    is_leaf, tree_ids = feature == LEAF, tree_ids[owners]
    roots = np.searchsorted(tree_ids, tree_ids)
    ids = np.arange(len(owners)) - roots

    def find_children(goes_right: Array) -> Array:
        children = np.searchsorted(places, child + goes_right)
        return np.asarray(np.searchsorted(owners, children) - roots)

    is_last = np.diff(owners, append=len(places)) > 0
    if_false = np.where(is_last, find_children(~true_goes_right), ids + 1)
    return {
        "nodes_treeids": tree_ids,
        "nodes_nodeids": ids,
        "nodes_modes": np.where(is_leaf, b"LEAF", b"BRANCH_LEQ"),
        "nodes_featureids": np.where(is_leaf, 0, feature),
        "nodes_values_as_tensor": numpy_helper.from_array(np.where(is_leaf, 0, cuts)),
        "nodes_truenodeids": np.where(is_leaf, 0, find_children(true_goes_right)),
        "nodes_falsenodeids": np.where(is_leaf, 0, if_false),
        "nodes_missing_value_tracks_true": (true_goes_right == missing_goes_right).astype(int),
        "target_treeids": tree_ids[is_leaf],
        "target_nodeids": ids[is_leaf],
        "target_ids": tree_ids[is_leaf],
        "target_weights": np.arange(is_leaf.sum(), dtype=float),
    }


def _list_comparisons(trees: Trees, places: Array) -> tuple[Array, Array, Array, Array]:
    """List the tests x ≤ cut: each one's node and cut, and whether true and a blank go right.

    A split of a category is a chain of tests, one for each run of levels that go the same way.
    """
    feature, rule, cuts = (
        trees.nodes[places, FEATURE],
        trees.nodes[places, RULE],
        trees.cuts[places],
    )
    by_subset = (feature != LEAF) & (rule < 0)
    plain, chained = np.flatnonzero(~by_subset), np.flatnonzero(by_subset)
    words = trees.subsets[~rule[chained]].astype("<i8")
    bits = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little").astype(bool)
    # Level i is bin i + 1, and those from the node's cut on count as missing.
    missing = bits[:, [MISSING_BIN]]
    sides = np.where(np.arange(BINS) < cuts[chained, None], np.roll(bits, -1, axis=1), missing)
    splits, levels = np.nonzero(np.diff(sides, axis=1))
    owners = np.concatenate([plain, chained[splits]])
    order = np.argsort(owners, kind="stable")
    return (
        owners[order],
        np.concatenate([cuts[plain], levels + 0.5])[order],
        np.concatenate([np.zeros(len(plain), bool), sides[splits, levels]])[order],
        np.concatenate([rule[plain] == 1, missing[splits, 0]])[order],
    )
