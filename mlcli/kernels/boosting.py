"""Grows one boosting tree, best leaf first, from histograms of gradients.

A gradient and its Hessian are the fixed-point halves of one int64, so a histogram cell costs one
addition and sums are exact in any order. Every thread runs `grow` on a share of the rows, and
they meet at a barrier thrice per split; the tree is the same for any number of threads.
"""

import numpy as np

from mlcli.core.dataset import Array
from mlcli.kernels.compiler import (
    add_four,
    add_one,
    add_two,
    atomic_add,
    atomic_load,
    helper,
    index,
    kernel,
    prefetch,
    vector_helper,
    yield_processor,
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

# The entries of `rules`.
GRADIENT_UNIT, HESSIAN_UNIT, L2, MIN_LEAF, MAX_DEPTH, RATE, CUTS, NOISE, SMOOTHING = range(9)
RULES = 9
# The entries of `signals`, a cache line apart.
ARRIVALS, ABORT, SIGNALS = 0, 8, 16
# The columns of a thread's `leaves`: its rows that were drawn for this tree, and the rest.
_START, _END, _REST_START, _REST_END, _NODE, _DEPTH, _COUNT, _SLOT = range(8)
LEAF_FIELDS = 8
# The columns of `splits`.
_GAIN, _FEATURE, _CUT, _ORDERING = range(4)
SPLIT_FIELDS = 4
_HESSIAN = 0xFFFFFFFF
_LOOK_AHEAD = 24
_SPINS = 2000


@kernel
def pack(
    gradients: Array, hessians: Array, gradient_unit: float, hessian_unit: float, packed: Array
) -> None:
    """Round to fixed point. The dither keeps sums right when one outlier makes the unit coarse."""
    for at in range(len(packed)):
        dither = ((at * 40503) & 0xFFFF) / 65536
        gradient = np.int64(np.floor(gradients[at] * (1 / gradient_unit) + dither))
        packed[at] = (gradient << 32) + np.int64(hessians[at] * (1 / hessian_unit) + dither)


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
def _add_outputs(target: Array, at: int, source: Array, start: int, outputs: int) -> None:
    """The compiler's own SIMD loop takes longer to set up than a few classes take to add."""
    done = 0
    while done + 4 <= outputs:
        add_four(target, at + done, source, start + done)
        done += 4
    if outputs & 2:
        add_two(target, at + done, source, start + done)
    if outputs & 1:
        add_one(target, at + outputs - 1, source, start + outputs - 1)


@helper
def _sum_cells(cells: Array, total: Array) -> None:
    """Any one feature's cells sum to their leaf's gradients and Hessians."""
    for output in range(len(total)):
        total[output] = 0
    for at in range(0, len(cells), len(total)):
        _add_outputs(total, 0, cells, at, len(total))


@helper
def _fill_histogram(
    words: Array, offsets: Array, packed: Array, rows: Array, start: int, end: int, cells: Array
) -> None:
    """`words` holds a row's bins four at a time; `offsets` is where each feature's cells begin."""
    for at in range(len(cells)):
        cells[at] = 0
    outputs, stride = packed.shape[1], words.shape[1]
    for at in range(start, end):
        if at + _LOOK_AHEAD < end:
            coming = rows[index(at + _LOOK_AHEAD)]
            prefetch(words, coming * stride)
            prefetch(words, coming * stride + stride - 1)
            prefetch(packed, coming * outputs)
        row = rows[index(at)]
        if outputs == 1:
            amount = packed[row, 0]
            for group in range(stride):
                word, first = np.int64(words[row, group]), 4 * group
                cells[index(offsets[index(first)] + (word & 255))] += amount
                cells[index(offsets[index(first + 1)] + ((word >> 8) & 255))] += amount
                cells[index(offsets[index(first + 2)] + ((word >> 16) & 255))] += amount
                cells[index(offsets[index(first + 3)] + (word >> 24))] += amount
        else:
            for feature in range(4 * stride):
                code = (np.int64(words[row, feature >> 2]) >> (8 * (feature & 3))) & 255
                cell = (offsets[index(feature)] + code) * outputs
                _add_outputs(cells, cell, packed, row * outputs, outputs)


@vector_helper
def _score(left: Array, total: Array, l2: float) -> tuple[float, int]:
    """Σ G²/(H + λ) over both sides and all outputs, and the Hessian on the left."""
    score, hessian = 0.0, 0
    for output in range(len(total)):
        mine, other = left[output], total[output] - left[output]
        mine_g, mine_h = float(np.int32(mine >> 32)), np.int32(mine) + l2
        other_g, other_h = float(np.int32(other >> 32)), np.int32(other) + l2
        score += (mine_g * mine_g * other_h + other_g * other_g * mine_h) / (mine_h * other_h)
        hessian += mine & _HESSIAN
    return score, hessian


@helper
def _order_categories(
    cells: Array, bins: int, outputs: int, output: int, smoothing: float, order: Array, keys: Array
) -> int:
    """List the bins in use by their Newton step for one output; return how many there are."""
    count = 0
    for code in range(bins):
        cell = cells[code * outputs + output]
        if cell:
            keys[code] = (cell >> 32) / ((cell & _HESSIAN) + smoothing)
            order[count] = code
            count += 1
    sort_by_key(order, keys, count)
    return count


@helper
def _offer_split(
    cells: Array,
    feature: int,
    is_category: bool,
    rows: int,
    rules: Array,
    draw: int,
    scratch: Array,
    keys: Array,
    split: Array,
) -> None:
    """Put this feature's best cut into `split`, if it beats the one there.

    scratch[0] holds the leaf's totals.
    """
    outputs = scratch.shape[1] - BINS
    total, left, order = scratch[0, :outputs], scratch[1, :outputs], scratch[2]
    bins, l2 = len(cells) // outputs, rules[L2]
    unsplit, hessian = _score(total, total, l2)
    # Rows are counted by their share of the Hessian, which spares a histogram of counts.
    least = (rules[MIN_LEAF] - 0.5) * hessian / rows
    has_blanks = False
    for output in range(outputs):
        has_blanks |= cells[MISSING_BIN + output] != 0
    luck = 1 - rules[NOISE] * mix(draw) / 2**31

    # Numbers try blanks on the left, then on the right. Categories are ordered for one output.
    for attempt in range(2 if has_blanks and not is_category else 1):
        ordering, count, stride = attempt, bins, 1
        if is_category:
            ordering = mix(draw + 1) % outputs
            count = _order_categories(cells, bins, outputs, ordering, rules[SMOOTHING], order, keys)
        elif bins > rules[CUTS] + 2:
            stride = int(bins / rules[CUTS] + 0.5)
        wait = 1 + mix(draw + 2) % stride
        best, best_cut, running = unsplit, -1, 0
        for output in range(outputs):
            left[output] = 0
        for cut in range(0 if is_category else attempt, count):
            code = order[index(cut)] if is_category else cut
            if outputs == 1:
                running += cells[index(code)]
            else:
                _add_outputs(left, 0, cells, code * outputs, outputs)
            wait -= 1
            if wait > 0 and cut > 0 and cut < count - 1:
                continue
            wait = wait or stride
            if outputs == 1:
                left[0] = running
            score, on_left = _score(left, total, l2)
            if score > best and on_left >= least and hessian - on_left >= least:
                best, best_cut = score, cut
        gain = (best - unsplit) * luck
        if gain > split[_GAIN]:
            split[_GAIN], split[_FEATURE] = gain, feature
            split[_CUT], split[_ORDERING] = best_cut, ordering


@helper
def _route(
    cells: Array,
    is_category: bool,
    split: Array,
    smoothing: float,
    scratch: Array,
    keys: Array,
    subset: Array,
) -> None:
    """Fill scratch[3] and `subset` with the bins that go right."""
    outputs = scratch.shape[1] - BINS
    order, goes_right = scratch[2], scratch[3]
    bins, cut, ordering = len(cells) // outputs, int(split[_CUT]), int(split[_ORDERING])
    if is_category:
        count = _order_categories(cells, bins, outputs, ordering, smoothing, order, keys)
    else:
        count = 0
        for code in range(bins):
            order[code] = code
        count = bins
    lean = blanks = 0
    for at in range(count):
        for output in range(outputs):
            hessian = cells[order[at] * outputs + output] & _HESSIAN
            lean += hessian if at > cut else -hessian
            blanks += hessian if order[at] == MISSING_BIN else 0
    # What this leaf never saw follows the larger side.
    for code in range(BINS):
        goes_right[code] = lean > 0
    for at in range(count):
        goes_right[order[at]] = at > cut
    if not is_category:
        goes_right[MISSING_BIN] = ordering if blanks else lean > 0
    for word in range(BINS // 64):
        bits = 0
        for bit in range(64):
            bits |= goes_right[64 * word + bit] << bit
        subset[word] = bits


@kernel
def grow(
    thread: int,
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
    threads, outputs, leaves = len(partials), packed.shape[1], all_leaves[thread]
    first, last = len(scores) * thread // threads, len(scores) * (thread + 1) // threads
    used = unused = 0
    for row in range(first, last):
        rows[index(used)] = spare[index(unused)] = row
        used += drawn[index(row)]
        unused += 1 - drawn[index(row)]
    for at in range(unused):
        rows[used + at] = spare[at]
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
                splits[leaf, thread, _GAIN] = leaves[leaf, _COUNT] = 0
                for other in range(threads):
                    share = all_leaves[other, leaf]
                    leaves[leaf, _COUNT] += share[_END] - share[_START]
        low, high = offsets[first_place] * outputs, offsets[last_place] * outputs
        summed = histograms[leaves[built, _SLOT], low:high]
        for other in range(1, threads):
            addend = partials[other, low:high]
            for at in range(high - low):
                summed[at] += addend[at]
        if sibling >= 0:
            rest = histograms[leaves[sibling, _SLOT], low:high]
            for at in range(high - low):
                rest[at] -= summed[at]
        for leaf in (built, sibling):
            if leaf < 0 or leaf_count == len(leaves) or leaves[leaf, _DEPTH] >= rules[MAX_DEPTH]:
                continue
            count, slot = leaves[leaf, _COUNT], leaves[leaf, _SLOT]
            for place in range(first_place, last_place if count >= 2 * rules[MIN_LEAF] else 0):
                cells = histograms[slot, offsets[place] * outputs : offsets[place + 1] * outputs]
                if place == first_place:
                    _sum_cells(cells, total)
                draw = seed + 3 * (leaves[leaf, _NODE] * len(features) + place)
                unordered, split = is_category[features[place]], splits[leaf, thread]
                _offer_split(cells, place, unordered, count, rules, draw, scratch, keys, split)
        if not _meet(signals, threads):
            return 0

        leaf, split = -1, splits[0, 0]
        for candidate in range(leaf_count):
            for other in range(threads):
                if splits[candidate, other, _GAIN] > (split[_GAIN] if leaf >= 0 else 0):
                    leaf, split = candidate, splits[candidate, other]
        if leaf < 0 or leaf_count == len(leaves):
            break
        place = int(split[_FEATURE])
        feature, node, child = features[place], leaves[leaf, _NODE], 2 * leaf_count - 1
        slot = leaves[leaf, _SLOT]
        cells = histograms[slot, offsets[place] * outputs : offsets[place + 1] * outputs]
        goes_right = scratch[3]
        _route(cells, is_category[feature], split, rules[SMOOTHING], scratch, keys, subsets[node])
        if thread == 0:
            nodes[node, FEATURE], nodes[node, CHILD] = feature, child
            nodes[node, RULE] = ~node if is_category[feature] else goes_right[MISSING_BIN]
            cut_bins[node] = split[_CUT]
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
        _sum_cells(histograms[leaves[leaf, _SLOT], : offsets[1] * outputs], total)
        for output in range(outputs):
            keys[output] = -step * (total[output] >> 32) / ((total[output] & _HESSIAN) + rules[L2])
            values[leaf, output] = keys[output]
        for bound in (_START, _REST_START):
            for at in range(leaves[leaf, bound], leaves[leaf, bound + 1]):
                if outputs == 1:
                    scores[rows[index(at)], 0] += keys[0]
                else:
                    for output in range(outputs):
                        scores[rows[index(at)], output] += keys[output]
    return leaf_count
