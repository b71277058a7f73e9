"""Grows one boosting tree, best leaf first, from histograms of gradients.

A gradient and its Hessian are the fixed-point halves of one int64, so a histogram cell costs one
addition and sums are exact in any order. Every thread runs `grow` on a share of the rows, and
they meet at a barrier thrice per split; the tree is the same for any number of threads.
"""

import numpy as np

from mlcli.core.matrix import Array
from mlcli.kernels.compiler import helper, kernel
from mlcli.kernels.intrinsics import atomic_add, atomic_load, index, prefetch, yield_processor
from mlcli.kernels.split_finding import (
    CUT,
    GAIN,
    GRADIENT_UNIT,
    HESSIAN,
    HESSIAN_UNIT,
    L2,
    MAX_DEPTH,
    MIN_LEAF,
    PLACE,
    RATE,
    SMOOTHING,
    add_outputs,
    offer_split,
    route,
    sum_cells,
)
from mlcli.kernels.trees import CHILD, FEATURE, LEAF, MISSING_BIN, RULE, partition

# The entries of `signals`, a cache line apart.
ARRIVALS, ABORT, SIGNALS = 0, 8, 16
# The columns of a thread's `leaves`: its rows that were drawn for this tree, and the rest.
_START, _END, _REST_START, _REST_END, _NODE, _DEPTH, COUNT, _SLOT = range(8)
LEAF_FIELDS = 8
_LOOK_AHEAD = 24
_SPINS = 2000


@kernel
def pack(
    gradients: Array, hessians: Array, gradient_unit: float, hessian_unit: float, packed: Array
) -> None:
    """Round to fixed point. The dither keeps sums right when one outlier makes the unit coarse."""
    for i in range(len(packed)):
        dither = ((i * 40503) & 0xFFFF) / 65536
        gradient = np.int64(np.floor(gradients[i] * (1 / gradient_unit) + dither))
        packed[i] = (gradient << 32) + np.int64(hessians[i] * (1 / hessian_unit) + dither)


@kernel
def label_rows(leaves: Array, rows: Array, labels: Array) -> None:
    """Give each row its leaf, from the `leaves` and `rows` that one thread of `grow` left."""
    for leaf in range(len(leaves)):
        for bound in (_START, _REST_START):
            for i in range(leaves[leaf, bound], leaves[leaf, bound + 1]):
                labels[rows[index(i)]] = leaf


@helper
def _meet(signals: Array, threads: int) -> bool:
    """Wait for all threads, and say whether the fit goes on."""
    if threads > 1:
        everyone = (atomic_add(signals, ARRIVALS, 1) // threads + 1) * threads
        spins = 0
        while atomic_load(signals, ARRIVALS) < everyone:
            spins += 1
            if spins > _SPINS:
                if atomic_load(signals, ABORT):
                    return False
                yield_processor()
    return True


@helper
def _fill_histogram(
    words: Array, offsets: Array, packed: Array, rows: Array, start: int, end: int, cells: Array
) -> None:
    """`words` holds a row's bins four at a time; `offsets` is where each feature's cells begin."""
    for i in range(len(cells)):
        cells[i] = 0
    outputs, stride = packed.shape[1], words.shape[1]
    # Two rows at a time share the loads of the offsets. An odd last row's partner adds nothing.
    for i in range(start, end, 2):
        for ahead in range(2 if i + _LOOK_AHEAD + 1 < end else 0):
            coming = rows[index(i + _LOOK_AHEAD + ahead)]
            prefetch(words, coming * stride)
            prefetch(words, coming * stride + stride - 1)
            prefetch(packed, coming * outputs)
        is_paired = i + 1 < end
        row, partner = rows[index(i)], rows[index(i + is_paired)]
        if outputs == 1:
            amount, more = packed[row, 0], packed[partner, 0] * is_paired
            for group in range(stride):
                word, other = np.int64(words[row, group]), np.int64(words[partner, group])
                for byte in range(4):
                    first = offsets[index(4 * group + byte)]
                    cells[index(first + ((word >> (8 * byte)) & 255))] += amount
                    cells[index(first + ((other >> (8 * byte)) & 255))] += more
            continue
        for place in range(i, i + 1 + is_paired):
            row = rows[index(place)]
            for feature in range(4 * stride):
                code = (np.int64(words[row, feature >> 2]) >> (8 * (feature & 3))) & 255
                cell = (offsets[index(feature)] + code) * outputs
                add_outputs(cells, cell, packed, row * outputs, outputs)


@kernel
def grow(
    thread: int,
    threads: int,
    seed: int,
    rules: Array,
    signals: Array,
    words: Array,
    columns: Array,
    features: Array,
    offsets: Array,
    is_category: Array,
    packed: Array,
    drawn: Array,
    scores: Array,
    nodes: Array,
    cut_bins: Array,
    subsets: Array,
    values: Array,
    histograms: Array,
    partials: Array,
    splits: Array,
    all_leaves: Array,
    rows: Array,
    spare: Array,
    scratch: Array,
    keys: Array,
) -> int:
    """Fit a tree to the `drawn` rows, add it to all rows' `scores`, and return its leaf count.

    `words` holds the bins of `features` alone. The arguments from `rows` on are this thread's own.
    """
    outputs, leaves = packed.shape[1], all_leaves[thread]
    first, last = len(scores) * thread // threads, len(scores) * (thread + 1) // threads
    used = unused = 0
    for row in range(first, last):
        rows[index(used)] = spare[index(unused)] = row
        used += drawn[index(row)]
        unused += 1 - drawn[index(row)]
    for i in range(unused):
        rows[used + i] = spare[i]
    leaves[0, _START], leaves[0, _END] = 0, used
    leaves[0, _REST_START], leaves[0, _REST_END] = used, used + unused
    leaves[0, _NODE] = leaves[0, _DEPTH] = leaves[0, _SLOT] = 0
    nodes[0, FEATURE], nodes[0, CHILD] = LEAF, 0

    # Of two new leaves only `built` is summed from rows; its sibling is their parent less that.
    leaf_count, built, sibling = 1, 0, -1
    size, total = offsets[len(offsets) - 1] * outputs, scratch[0, :outputs]
    first_place = len(features) * thread // threads
    last_place = len(features) * (thread + 1) // threads
    while True:
        start, end = leaves[built, _START], leaves[built, _END]
        cells = partials[thread, :size] if thread else histograms[leaves[built, _SLOT], :size]
        _fill_histogram(words, offsets, packed, rows, start, end, cells)
        if not _meet(signals, threads):
            return 0
        for leaf in (built, sibling):
            if leaf >= 0:
                splits[leaf, thread, GAIN] = leaves[leaf, COUNT] = 0
                for other in range(threads):
                    share = all_leaves[other, leaf]
                    leaves[leaf, COUNT] += share[_END] - share[_START]
        low, high = offsets[first_place] * outputs, offsets[last_place] * outputs
        summed = histograms[leaves[built, _SLOT], low:high]
        for other in range(1, threads):
            addend = partials[other, low:high]
            for i in range(high - low):
                summed[i] += addend[i]
        if sibling >= 0:
            rest = histograms[leaves[sibling, _SLOT], low:high]
            for i in range(high - low):
                rest[i] -= summed[i]
        for leaf in (built, sibling):
            if leaf < 0 or leaf_count == len(leaves) or leaves[leaf, _DEPTH] >= rules[MAX_DEPTH]:
                continue
            count, slot = leaves[leaf, COUNT], leaves[leaf, _SLOT]
            for place in range(first_place, last_place if count >= 2 * rules[MIN_LEAF] else 0):
                cells = histograms[slot, offsets[place] * outputs : offsets[place + 1] * outputs]
                if place == first_place:
                    sum_cells(cells, total)
                draw = seed + 3 * (leaves[leaf, _NODE] * len(features) + place)
                unordered, split = is_category[features[place]], splits[leaf, thread]
                offer_split(cells, place, unordered, count, rules, draw, scratch, keys, split)
        if not _meet(signals, threads):
            return 0

        leaf, split = -1, splits[0, 0]
        for candidate in range(leaf_count):
            for other in range(threads):
                if splits[candidate, other, GAIN] > (split[GAIN] if leaf >= 0 else 0):
                    leaf, split = candidate, splits[candidate, other]
        if leaf < 0 or leaf_count == len(leaves):
            break
        place = int(split[PLACE])
        feature, node, child = features[place], leaves[leaf, _NODE], 2 * leaf_count - 1
        slot = leaves[leaf, _SLOT]
        cells = histograms[slot, offsets[place] * outputs : offsets[place + 1] * outputs]
        goes_right = scratch[3]
        route(cells, is_category[feature], split, rules[SMOOTHING], scratch, keys, subsets[node])
        if thread == 0:
            nodes[node, FEATURE], nodes[node, CHILD] = feature, child
            nodes[node, RULE] = ~node if is_category[feature] else goes_right[MISSING_BIN]
            cut_bins[node] = split[CUT]
            nodes[child, FEATURE], nodes[child, CHILD] = LEAF, leaf
            nodes[child + 1, FEATURE], nodes[child + 1, CHILD] = LEAF, leaf_count
        for bound in (_START, _REST_START):
            start, end = leaves[leaf, bound], leaves[leaf, bound + 1]
            middle = partition(rows, start, end, columns[feature], goes_right, spare)
            leaves[leaf, bound + 1] = leaves[leaf_count, bound] = middle
            leaves[leaf_count, bound + 1] = end
        leaves[leaf, _NODE], leaves[leaf_count, _NODE] = child, child + 1
        leaves[leaf, _DEPTH] = leaves[leaf_count, _DEPTH] = leaves[leaf, _DEPTH] + 1
        if not _meet(signals, threads):
            return 0
        lean = 0
        for other in range(threads):
            lean += all_leaves[other, leaf_count, _END] + all_leaves[other, leaf, _START]
            lean -= 2 * all_leaves[other, leaf, _END]
        built, sibling = (leaf, leaf_count) if lean > 0 else (leaf_count, leaf)
        leaves[built, _SLOT], leaves[sibling, _SLOT] = leaf_count, slot
        leaf_count += 1

    # A leaf's value is the Newton step −G/(H + λ).
    step = rules[RATE] * rules[GRADIENT_UNIT] / rules[HESSIAN_UNIT]
    for leaf in range(leaf_count):
        sum_cells(histograms[leaves[leaf, _SLOT], : offsets[1] * outputs], total)
        for output in range(outputs):
            keys[output] = -step * (total[output] >> 32) / ((total[output] & HESSIAN) + rules[L2])
            values[leaf, output] = keys[output]
        for bound in (_START, _REST_START):
            for i in range(leaves[leaf, bound], leaves[leaf, bound + 1]):
                if outputs == 1:
                    scores[rows[index(i)], 0] += keys[0]
                else:
                    for output in range(outputs):
                        scores[rows[index(i)], output] += keys[output]
    return leaf_count
