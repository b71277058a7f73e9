"""Grows one tree depth first, by the purity of classes or the variance of a number."""

import math

import numpy as np

from mlcli.core.matrix import Array
from mlcli.kernels.compiler import helper, kernel
from mlcli.kernels.intrinsics import (
    add_four,
    add_two,
    clear_four,
    index,
    select,
    take_marks,
    trailing_zeros,
)
from mlcli.kernels.trees import (
    BINS,
    CHILD,
    FEATURE,
    LEAF,
    MISSING_BIN,
    RULE,
    mix,
    partition,
    sort_by_key,
)

# A histogram row holds a bin's rows, their weight, and then a sum for each class in the node.
# Numbers have the one sum of weight × target, and so have two classes: their Gini impurity is the
# variance of a 0/1 target.
_ROWS, _WEIGHT, _SUMS = 0, 1, 2
# A row's own entry for a histogram has those three, and then the place of its sum.
_SLOT, ENTRY_FIELDS = 3, 4
_MAX_ORDERINGS = 8


@helper
def _best_cut(
    histogram: Array,
    order: Array,
    count: int,
    total: Array,
    min_leaf: int,
    sums: Array,
    width: int,
    entropy: bool,
    only: int,
) -> tuple[float, int]:
    """The purity of the best cut of order[:count], and how many bins are to its left.

    If `only` is above 0, the one cut that is tried has that many bins to its left.

    Purity is Σ s²/w over both sides for Gini and variance, and Σ s·log(s/w) for entropy.
    sums[1] is left with the weight to the left of each cut.
    """
    rows, weights, running, on_left, on_right = sums[0], sums[1], sums[2], sums[3], sums[4]
    all_rows, all_weight, cuts = total[_ROWS], total[_WEIGHT], index(count - 1)
    cuts = index(only) if only else cuts
    first = cuts - index(1) if only else index(0)
    row_sum = weight_sum = amount = 0.0
    for i in range(cuts):
        code = index(order[i])
        row_sum += histogram[code, _ROWS]
        weight_sum += histogram[code, _WEIGHT]
        amount += histogram[code, _SUMS]
        rows[i], weights[i], running[i] = row_sum, weight_sum, amount
        on_left[i] = on_right[i] = 0.0
    for slot in range(_SUMS, width):
        amount, whole = 0.0, total[index(slot)]
        for i in range(cuts if slot > _SUMS else index(0)):
            amount += histogram[index(order[i]), index(slot)]
            running[i] = amount
        for i in range(first, cuts):
            mine, other = running[i], whole - running[i]
            if entropy:
                rest = all_weight - weights[i]
                on_left[i] += mine * math.log(mine / weights[i]) if mine > 0 else 0.0
                on_left[i] += other * math.log(other / rest) if other > 0 and rest > 0 else 0.0
            else:
                on_left[i] += mine * mine
                on_right[i] += other * other
    best, best_at = -math.inf, 0
    for i in range(first, cuts):
        weight, rest = weights[i], all_weight - weights[i]
        purity = (
            on_left[i] if entropy else (on_left[i] * rest + on_right[i] * weight) / (weight * rest)
        )
        is_allowed = (rows[i] >= min_leaf) & (all_rows - rows[i] >= min_leaf)
        purity = purity if is_allowed & (weight > 0) & (rest > 0) else -math.inf
        best_at, best = select(purity > best, np.int64(i), best_at), max(best, purity)
    return best, best_at + 1


@helper
def _enter_rows(
    rows: Array,
    start: int,
    end: int,
    labels: Array,
    targets: Array,
    weights: Array,
    entropy: bool,
    entries: Array,
    places: Array,
    slot_of: Array,
    total: Array,
) -> int:
    """Fill the node's `entries` and `total`. Returns how wide its histograms are, or 0 if pure.

    Classes get slots as they appear, so that deep nodes scan few. Numbers are taken from the
    node's first, so that a large common offset costs no precision.
    """
    width, varies, first = _SUMS, False, targets[rows[start]]
    offset = first if len(slot_of) == 1 else 0.0
    total[_ROWS], total[_WEIGHT] = end - start, 0.0
    for i in range(start, end):
        row, entry = rows[index(i)], entries[index(i)]
        if slot_of[labels[row]] == 0:
            slot_of[labels[row]], total[width] = width, 0.0
            width += 1
        slot, amount = slot_of[labels[row]], weights[row] * (targets[row] - offset)
        entry[_ROWS], entry[_WEIGHT], entry[_SUMS], entry[_SLOT] = 1, weights[row], amount, slot
        places[row] = i
        varies |= targets[row] != first
        total[_WEIGHT] += weights[row]
        total[index(slot)] += amount
    for label in range(len(slot_of)):
        slot_of[label] = 0
    if width > _SUMS + 2 - entropy:
        return width
    for i in range(start, end):
        entry = entries[index(i)]
        entry[_SUMS], entry[_SLOT] = entry[_SUMS] * (entry[_SLOT] == _SUMS), 0
    return _SUMS + 1 if varies or width > _SUMS + 1 else 0


@helper
def _add_entry(histogram: Array, code: int, entries: Array, i: int, width: int) -> None:
    cell = np.int64(code) * histogram.shape[1]
    if width == _SUMS + 1:
        add_four(histogram, cell, entries, i * ENTRY_FIELDS)
    else:
        add_two(histogram, cell, entries, i * ENTRY_FIELDS)
        histogram[code, index(entries[index(i), _SLOT])] += entries[index(i), _SUMS]


@helper
def _fill_sparsely(
    column: Array,
    usual: int,
    unusual: Array,
    rows: Array,
    start: int,
    end: int,
    entries: Array,
    places: Array,
    total: Array,
    width: int,
    histogram: Array,
    marks: Array,
) -> None:
    """From the `unusual` rows alone; the bin that holds all the others gets what is left."""
    rest = histogram[usual]
    for slot in range(width):
        rest[slot] = total[slot]
    for row in unusual:
        i = places[row]
        if start <= i < end and rows[i] == row:
            _add_entry(histogram, column[row], entries, int(i), width)
            marks[column[row]] = 1
            rest[_ROWS] -= 1
            rest[_WEIGHT] -= entries[i, _WEIGHT]
            rest[max(int(entries[i, _SLOT]), _SUMS)] -= entries[i, _SUMS]
    marks[usual] = rest[_ROWS] > 0
    for slot in range(0 if marks[usual] else width):
        rest[slot] = 0.0


@helper
def _list_marked(marks: Array, order: Array) -> int:
    """Small nodes, which are most nodes, must not pay for a scan of every bin."""
    count = 0
    for first in range(0, BINS, 64):
        used = take_marks(marks, first)
        while used:
            order[index(count)] = first + trailing_zeros(used)
            count += 1
            used &= used - 1
    return count


@helper
def _draw_cut(order: Array, count: int, is_category: bool, chance: int) -> tuple[int, int]:
    """Draw a cut: how many bins of `order` are to its left, and after which bin a number is cut.

    A number's cut is uniform over the bins of its range in the node, empty ones included.
    """
    low, high = np.int64(order[0]), np.int64(order[count - 1])
    low = np.int64(order[1]) if low == MISSING_BIN else low
    high = np.int64(order[count - 2]) if high == MISSING_BIN else high
    if is_category or low == high:
        return 1 + (chance * (count - 1) >> 31), -1
    edge, left = low + (chance * (high - low) >> 31), 1
    while order[left] <= edge:
        left += 1
    return left, int(edge)


@kernel
def grow(
    columns: Array,
    upper: Array,
    is_category: Array,
    usual: Array,
    unusual: Array,
    unusual_starts: Array,
    labels: Array,
    targets: Array,
    row_weights: Array,
    rows: Array,
    max_depth: int,
    min_leaf: int,
    tries: int,
    entropy: bool,
    random_cuts: bool,
    seed: int,
    nodes: Array,
    cuts: Array,
    spans: Array,
    subsets: Array,
    entries: Array,
    by_row: Array,
    marks: Array,
    histogram: Array,
    sums: Array,
    by_bin: Array,
    slot_of: Array,
    features: Array,
) -> tuple[int, int]:
    """Fill `nodes` and `cuts`, and return the number of nodes and of subsets.

    For classes `targets` are all 1, and for numbers `labels` are all 0. Each node tries `tries`
    random features that vary in it, with `random_cuts` at one cut each. Node i ends with
    rows[spans[i, 0]:spans[i, 1]], is at depth spans[i, 2], and skips features[:spans[i, 3]],
    which were constant in an ancestor. See algorithms.tree.cart for `usual` and `unusual`.
    """
    places, spare = by_row[0], by_row[1]
    total, keys = sums[5], sums[6]
    order, goes_right, pending = by_bin[0], by_bin[1], by_bin[2]
    best_order = by_bin[3]
    spans[0, 0], spans[0, 1], spans[0, 2], spans[0, 3] = 0, len(rows), 0, 0
    node_count, subset_count, waiting = 1, 0, 1
    pending[0] = 0
    while waiting:
        waiting -= 1
        node = pending[waiting]
        start, end, depth = spans[node, 0] + 0, spans[node, 1] + 0, spans[node, 2]
        nodes[node, FEATURE], nodes[node, RULE], cuts[node] = LEAF, 0, 0.0
        if depth >= max_depth or end - start < 2 * min_leaf:
            continue
        width = _enter_rows(
            rows, start, end, labels, targets, row_weights, entropy, entries, places, slot_of, total
        )
        if not width:
            continue

        best, best_feature, best_at, best_count, right_is_larger = -math.inf, LEAF, 0, 0, False
        tried, constants, best_edge = 0, spans[node, 3], -1
        for drawn in range(constants, len(features)):
            chance = mix(seed + node * len(features) + drawn)
            pick = drawn + (chance * (len(features) - drawn) >> 31)
            feature = features[pick]
            features[pick] = features[drawn]
            features[drawn] = feature
            column = columns[feature]
            few = unusual[unusual_starts[feature] : unusual_starts[feature + 1]]
            if usual[feature] >= 0 and len(few) < end - start:
                _fill_sparsely(
                    column,
                    usual[feature],
                    few,
                    rows,
                    start,
                    end,
                    entries,
                    places,
                    total,
                    width,
                    histogram,
                    marks,
                )
            else:
                for i in range(start, end):
                    code = column[rows[index(i)]]
                    _add_entry(histogram, code, entries, i, width)
                    marks[code] = 1
            count = _list_marked(marks, order)
            # Categories are cut in order of their mean, which is optimal for a number or two
            # classes. Numbers are cut in their own order, with blanks first and then last.
            orderings = 2 if order[0] == MISSING_BIN else 1
            if is_category[feature]:
                orderings = 1 if width <= _SUMS + 2 else width - _SUMS
            for ordering in range(orderings if count > 1 else 0):
                if ordering == _MAX_ORDERINGS:
                    break
                if is_category[feature]:
                    for i in range(count):
                        code = order[i]
                        keys[code] = histogram[code, _SUMS + ordering] / histogram[code, _WEIGHT]
                    sort_by_key(order, keys, count)
                elif ordering:
                    for i in range(count - 1):
                        order[i] = order[i + 1]
                    order[count - 1] = MISSING_BIN
                only, edge = 0, -1
                if random_cuts:
                    only, edge = _draw_cut(order, count, is_category[feature], mix(chance))
                purity, cut_at = _best_cut(
                    histogram, order, count, total, min_leaf, sums, width, entropy, only
                )
                if purity > best:
                    best_edge = edge
                    best, best_feature, best_at, best_count = purity, feature, cut_at, count
                    right_is_larger = 2 * sums[1, cut_at - 1] < total[_WEIGHT]
                    for i in range(count):
                        best_order[i] = order[i]
            for slot in range(0, width, 4):
                for i in range(count):
                    clear_four(histogram, order[index(i)] * histogram.shape[1] + slot)
            if count == 1:
                features[drawn], features[constants] = features[constants], feature
                constants += 1
            tried += count > 1
            if tried >= tries and best_feature != LEAF:
                break
        if best_feature == LEAF:
            continue

        # What this node never saw follows the larger side.
        goes_right[MISSING_BIN] = right_is_larger
        for i in range(best_count):
            goes_right[index(best_order[i])] = i >= best_at
        if is_category[best_feature]:
            for word in range(BINS // 64):
                subsets[subset_count, word] = -1 if right_is_larger else 0
            for i in range(best_count):
                if (i >= best_at) != right_is_larger:
                    subsets[subset_count, best_order[i] >> 6] ^= 1 << (best_order[i] & 63)
            nodes[node, RULE], cuts[node] = ~subset_count, upper[best_feature, 0]
            subset_count += 1
        else:
            nodes[node, RULE] = goes_right[MISSING_BIN]
            # A cut lies midway between the last bin on its left and the first on its right.
            below, above = best_order[best_at - 1], best_order[best_at] - 1
            if best_edge >= 0:
                below = above = best_edge
            cuts[node] = upper[best_feature, below] / 2 + upper[best_feature, above] / 2
        middle = partition(rows, start, end, columns[best_feature], goes_right, spare)
        nodes[node, FEATURE], nodes[node, CHILD] = best_feature, node_count
        spans[node_count, 0], spans[node_count, 1] = start, middle
        spans[node_count + 1, 0], spans[node_count + 1, 1] = middle, end
        spans[node_count, 2] = spans[node_count + 1, 2] = depth + 1
        spans[node_count, 3] = spans[node_count + 1, 3] = constants
        # The smaller child goes first, which keeps the stack under log₂(rows).
        smaller = node_count + (middle - start > end - middle)
        pending[waiting], pending[waiting + 1] = 2 * node_count + 1 - smaller, smaller
        waiting += 2
        node_count += 2
    return node_count, subset_count


@kernel
def fill_leaves(
    nodes: Array, spans: Array, rows: Array, weights: Array, y: Array, classes: int, values: Array
) -> int:
    """Give each leaf its rows' mean or class shares, and return how many `values` are used.

    Leaves of one class, which are most leaves, share the rows of an identity matrix.
    """
    for label in range(classes):
        values[label, label] = 1.0
    count = classes
    for node in range(len(nodes)):
        if nodes[node, FEATURE] != LEAF:
            continue
        start, end = spans[node, 0], spans[node, 1]
        first, is_pure, total = y[rows[start]], classes > 0, 0.0
        for i in range(start, end):
            is_pure &= y[rows[index(i)]] == first
            total += weights[rows[index(i)]]
        nodes[node, CHILD] = int(first) if is_pure else count
        if is_pure:
            continue
        for i in range(start, end):
            row = rows[index(i)]
            if classes:
                values[count, int(y[row])] += weights[row]
            else:
                values[count, 0] += weights[row] * y[row]
        for output in range(values.shape[1]):
            values[count, output] /= total
        count += 1
    return count
