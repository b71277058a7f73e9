"""Grows one tree depth first, by the purity of classes or the variance of a number."""

import math

from mlcli.core.dataset import Array
from mlcli.kernels.compiler import helper, index, kernel, trailing_zeros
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

# A histogram row holds a bin's rows, their weight, and then a sum for each class in the node
# (for numbers, the one sum of weight × target).
_ROWS, _WEIGHT, _SUMS = 0, 1, 2
_MOST_ORDERINGS = 8


@helper
def _best_cut(
    histogram: Array,
    order: Array,
    count: int,
    total: Array,
    left: Array,
    width: int,
    min_leaf: int,
    entropy: bool,
) -> tuple[float, int, bool]:
    """The purity of the best cut of order[:count], its bins to the left, and if right is larger.

    Purity is Σ s²/w over both sides for Gini and variance, and Σ s·log(s/w) for entropy.
    """
    best, best_at, best_weight = -math.inf, 0, 0.0
    rows = weight = 0.0
    for slot in range(_SUMS, width):
        left[slot] = 0.0
    for at in range(count - 1):
        code = index(order[at])
        rows += histogram[code, _ROWS]
        weight += histogram[code, _WEIGHT]
        rest = total[_WEIGHT] - weight
        on_left = on_right = 0.0
        for slot in range(_SUMS, width):
            mine = left[index(slot)] + histogram[code, index(slot)]
            left[index(slot)] = mine
            other = total[index(slot)] - mine
            if entropy:
                on_left += mine * math.log(mine / weight) if mine > 0 else 0.0
                on_right += other * math.log(other / rest) if other > 0 and rest > 0 else 0.0
            else:
                on_left += mine * mine
                on_right += other * other
        purity = on_left + on_right
        if not entropy:
            purity = (on_left * rest + on_right * weight) / (weight * rest)
        if purity > best and rows >= min_leaf and total[_ROWS] - rows >= min_leaf and rest > 0:
            best, best_at, best_weight = purity, at + 1, weight
    return best, best_at, 2 * best_weight < total[_WEIGHT]


@helper
def _fill_histogram(
    column: Array,
    rows: Array,
    start: int,
    end: int,
    slots: Array,
    weights: Array,
    amounts: Array,
    histogram: Array,
    order: Array,
) -> int:
    """Sum the node's rows by bin, list the bins that they use, and return how many there are."""
    used0 = used1 = used2 = used3 = 0
    for at in range(start, end):
        place = index(at)
        code = column[rows[place]]
        histogram[code, _ROWS] += 1.0
        histogram[code, _WEIGHT] += weights[place]
        histogram[code, slots[place]] += amounts[place]
        if end - start < BINS:
            # Small nodes, which are most nodes, must not pay for a scan of every bin.
            bit, word = 1 << (code & 63), code >> 6
            used0 |= bit * (word == 0)
            used1 |= bit * (word == 1)
            used2 |= bit * (word == 2)
            used3 |= bit * (word == 3)
    count = 0
    if end - start >= BINS:
        for code in range(BINS):
            order[index(count)] = code
            count += histogram[code, _ROWS] > 0
    for word, used in enumerate((used0, used1, used2, used3)):
        while used:
            order[index(count)] = 64 * word + trailing_zeros(used)
            count += 1
            used &= used - 1
    return count


@kernel
def grow(
    columns: Array,
    upper: Array,
    is_category: Array,
    labels: Array,
    targets: Array,
    row_weights: Array,
    rows: Array,
    max_depth: int,
    min_leaf: int,
    tries: int,
    entropy: bool,
    seed: int,
    nodes: Array,
    cuts: Array,
    spans: Array,
    subsets: Array,
    by_row: Array,
    by_row_index: Array,
    histogram: Array,
    sums: Array,
    by_bin: Array,
    slot_of: Array,
    features: Array,
) -> tuple[int, int]:
    """Fill `nodes` and `cuts`, and return the number of nodes and of subsets.

    For classes `targets` are all 1, and for numbers `labels` are all 0. Each node tries `tries`
    random features that vary in it. Node i ends with rows[spans[i, 0]:spans[i, 1]], is at
    depth spans[i, 2], and skips features[:spans[i, 3]], which were constant in an ancestor.
    """
    weights, amounts = by_row[0], by_row[1]
    slots, spare = by_row_index[0], by_row_index[1]
    total, left, keys = sums[0], sums[1], sums[2]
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

        # Classes get slots as they appear, so that deep nodes scan few. Numbers are taken from
        # the node's first, so that a large common offset costs no precision.
        width, varies = _SUMS, False
        offset = targets[rows[start]] if len(slot_of) == 1 else 0.0
        total[_ROWS], total[_WEIGHT] = end - start, 0.0
        for at in range(start, end):
            place = index(at)
            row = rows[place]
            if slot_of[labels[row]] == 0:
                slot_of[labels[row]] = width
                total[width] = 0.0
                width += 1
            slots[place] = slot_of[labels[row]]
            weights[place] = row_weights[row]
            amounts[place] = row_weights[row] * (targets[row] - offset)
            varies |= targets[row] != targets[rows[start]]
            total[_WEIGHT] += weights[place]
            total[slots[place]] += amounts[place]
        for label in range(len(slot_of)):
            slot_of[label] = 0
        if width == _SUMS + 1 and not varies:
            continue

        best, best_feature, best_at, best_count, right_is_larger = -math.inf, LEAF, 0, 0, False
        tried, constants = 0, spans[node, 3]
        for drawn in range(constants, len(features)):
            pick = drawn + mix(seed + node * len(features) + drawn) % (len(features) - drawn)
            feature = features[pick]
            features[pick] = features[drawn]
            features[drawn] = feature
            count = _fill_histogram(
                columns[feature], rows, start, end, slots, weights, amounts, histogram, order
            )
            # Categories are cut in order of their mean, which is optimal for a number or two
            # classes. Numbers are cut in their own order, with blanks first and then last.
            orderings = 2 if order[0] == MISSING_BIN else 1
            if is_category[feature]:
                orderings = 1 if width <= _SUMS + 2 else width - _SUMS
            for ordering in range(orderings if count > 1 else 0):
                if ordering == _MOST_ORDERINGS:
                    break
                if is_category[feature]:
                    for at in range(count):
                        code = order[at]
                        keys[code] = histogram[code, _SUMS + ordering] / histogram[code, _WEIGHT]
                    sort_by_key(order, keys, count)
                elif ordering:
                    for at in range(count - 1):
                        order[at] = order[at + 1]
                    order[count - 1] = MISSING_BIN
                purity, cut_at, larger = _best_cut(
                    histogram, order, count, total, left, width, min_leaf, entropy
                )
                if purity > best:
                    best, best_feature, best_at, best_count = purity, feature, cut_at, count
                    right_is_larger = larger
                    for at in range(count):
                        best_order[at] = order[at]
            for at in range(count):
                for slot in range(width):
                    histogram[index(order[at]), slot] = 0.0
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
        for at in range(best_count):
            goes_right[index(best_order[at])] = at >= best_at
        if is_category[best_feature]:
            for word in range(BINS // 64):
                subsets[subset_count, word] = -1 if right_is_larger else 0
            for at in range(best_count):
                if (at >= best_at) != right_is_larger:
                    subsets[subset_count, best_order[at] >> 6] ^= 1 << (best_order[at] & 63)
            nodes[node, RULE], cuts[node] = ~subset_count, upper[best_feature, 0]
            subset_count += 1
        else:
            nodes[node, RULE] = goes_right[MISSING_BIN]
            # A cut lies midway between the last bin on its left and the first on its right.
            below, above = best_order[best_at - 1], best_order[best_at] - 1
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
        for at in range(start, end):
            is_pure &= y[rows[index(at)]] == first
            total += weights[rows[index(at)]]
        nodes[node, CHILD] = int(first) if is_pure else count
        if is_pure:
            continue
        for at in range(start, end):
            row = rows[index(at)]
            if classes:
                values[count, int(y[row])] += weights[row]
            else:
                values[count, 0] += weights[row] * y[row]
        for output in range(values.shape[1]):
            values[count, output] /= total
        count += 1
    return count
