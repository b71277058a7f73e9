"""Rows descend trees in blocks, so that no branch depends on the data. See kernels.trees."""

import numpy as np

from mlcli.core.matrix import Array
from mlcli.kernels.compiler import helper, kernel
from mlcli.kernels.intrinsics import index
from mlcli.kernels.trees import CHILD, FEATURE, LEAF, MISSING_BIN, RULE

# A large tree comes into the cache once for this many rows.
WALKED_ROWS = 2048
_SWEPT_ROWS = 256
_MAX_SWEPT_NODES = 400


@helper
def _bin_of(level: float, levels: float) -> int:
    return int(np.int64(level) + 1) if (level >= 0) & (level < levels) else MISSING_BIN


@helper
def goes_right(value: float, rule: int, cut: float, subsets: Array) -> int:
    if rule >= 0:
        return (value > cut) | ((value != value) & rule)
    bit = _bin_of(value, cut)
    return int((subsets[index(~rule), index(bit >> 6)] >> (bit & 63)) & 1)


@helper
def _sweep(
    columns: Array,
    first: int,
    root: int,
    end: int,
    nodes: Array,
    cuts: Array,
    subsets: Array,
    reached: Array,
) -> None:
    """Ask every node's question of every row. For a small tree, SIMD makes that the quicker way."""
    for node in range(root, end):
        feature, rule, cut = (
            nodes[index(node), FEATURE],
            nodes[index(node), RULE],
            cuts[index(node)],
        )
        if feature == LEAF:
            continue
        column, here = columns[index(feature), first:], np.uint32(node)
        left, right = np.uint32(nodes[index(node), CHILD]), np.uint32(nodes[index(node), CHILD] + 1)
        if rule == 0:
            for i in range(len(reached)):
                child = right if column[i] > cut else left
                reached[i] = child if reached[i] == here else reached[i]
        elif rule == 1:
            for i in range(len(reached)):
                child = left if column[i] <= cut else right
                reached[i] = child if reached[i] == here else reached[i]
        else:
            subset = subsets[index(~rule)]
            word0, word1, word2, word3 = subset[0], subset[1], subset[2], subset[3]
            for i in range(len(reached)):
                bit = _bin_of(column[i], cut)
                word = (word3 if bit & 64 else word2) if bit & 128 else word1 if bit & 64 else word0
                child = right if (word >> (bit & 63)) & 1 else left
                reached[i] = child if reached[i] == here else reached[i]


@helper
def _walk(
    columns: Array,
    first: int,
    nodes: Array,
    cuts: Array,
    subsets: Array,
    reached: Array,
    rows: Array,
    places: Array,
) -> None:
    """Take the rows down a level at a time, so that their loads overlap."""
    for i in range(len(reached)):
        rows[i], places[i] = i, reached[i]
    active = len(reached)
    while active:
        kept = 0
        for i in range(active):
            row, node = rows[index(i)], places[index(i)]
            value = columns[index(nodes[node, FEATURE]), index(first + row)]
            right = goes_right(value, nodes[node, RULE], cuts[node], subsets)
            child = index(nodes[node, CHILD] + right)
            reached[row] = child
            rows[index(kept)] = row
            places[index(kept)] = child
            kept += nodes[child, FEATURE] != LEAF
        active = kept


@kernel
def add_leaf_values(
    columns: Array,
    start: int,
    end: int,
    bounds: Array,
    nodes: Array,
    cuts: Array,
    subsets: Array,
    values: Array,
    totals: Array,
    work: Array,
) -> None:
    """Add to totals[start:end] the value of the leaf that each row reaches in each tree."""
    is_small = bounds[-1] - bounds[0] <= _MAX_SWEPT_NODES * (len(bounds) - 1)
    block = _SWEPT_ROWS if is_small else WALKED_ROWS
    for first in range(start, end, block):
        reached = work[0, : end - first if end - first < block else block]
        for tree in range(len(bounds) - 1):
            root = bounds[tree]
            for i in range(len(reached)):
                reached[i] = root
            if is_small:
                _sweep(columns, first, root, bounds[tree + 1], nodes, cuts, subsets, reached)
            elif nodes[root, FEATURE] != LEAF:
                _walk(columns, first, nodes, cuts, subsets, reached, work[1], work[2])
            if values.shape[1] == 1:
                for i in range(len(reached)):
                    totals[index(first + i), 0] += values[index(nodes[reached[i], CHILD]), 0]
            else:
                for i in range(len(reached)):
                    leaf = index(nodes[reached[i], CHILD])
                    for output in range(values.shape[1]):
                        totals[index(first + i), output] += values[leaf, output]
