"""Binning, the layout of a tree, and what the growers share."""

import numpy as np

from mlcli.core.matrix import Array
from mlcli.kernels.compiler import helper, kernel
from mlcli.kernels.intrinsics import STRETCH, count_below, index

# A tree is an int32 array with a row per node. A node's children are CHILD and CHILD + 1.
# In a leaf, FEATURE is LEAF and CHILD is the row of its value.
FEATURE, CHILD, RULE = 0, 1, 2
LEAF = -1
# RULE for a number: 0 or 1, whether a missing value goes right. For a category: ~(row of the
# subset), where a subset is four words with a bit per bin that goes right.
BINS = 256
MISSING_BIN = 0


@kernel
def assign_bins(values: Array, edges: Array, ends: Array, bins: Array) -> None:
    """Bin 1 + (edges below the value). `edges` is padded with infinity to BINS.

    `ends` holds the last edge of each stretch.
    """
    for row in range(len(values)):
        value = values[row]
        i = STRETCH * count_below(ends, 0, value)
        i += count_below(edges, i, value)
        bins[row] = (i + 1) * (value == value)


@helper
def mix(value: int) -> int:
    """A 31-bit hash. Random choices made with it don't depend on which thread makes them."""
    # The products are unsigned, since the compiler assumes that signed ones never overflow.
    once = np.int64(np.uint64(value ^ (value >> 31)) * np.uint64(0x2545F4914F6CDD1D))
    twice = np.int64(np.uint64(once ^ (once >> 29)) * np.uint64(0x1B873593CC9E2D51))
    return int((twice >> 32) & 0x7FFFFFFF)


@helper
def sort_by_key(order: Array, keys: Array, count: int) -> None:
    """Insertion sort of order[:count] by keys[order]; there are at most BINS items."""
    for position in range(1, count):
        item = order[position]
        while position > 0 and keys[order[position - 1]] > keys[item]:
            order[position] = order[position - 1]
            position -= 1
        order[position] = item


@helper
def partition(
    rows: Array, start: int, end: int, column: Array, goes_right: Array, spare: Array
) -> int:
    """Move the rows that go left to the front, keeping order, and return where the rest start."""
    left, right = start, start
    for i in range(start, end):
        row = rows[index(i)]
        side = goes_right[column[row]]
        rows[index(left)] = row
        spare[index(right)] = row
        left += 1 - side
        right += side
    for i in range(end - left):
        rows[index(left + i)] = spare[index(start + i)]
    return left
