"""Finding the best split of a boosting leaf. See kernels.boosting for its histogram."""

import numpy as np

from mlcli.core.matrix import Array
from mlcli.kernels.compiler import helper, vector_helper
from mlcli.kernels.intrinsics import add_four, add_one, add_two, bits_of, index
from mlcli.kernels.trees import BINS, MISSING_BIN, mix, sort_by_key

# The entries of `rules`.
GRADIENT_UNIT, HESSIAN_UNIT, L2, MIN_LEAF, MAX_DEPTH, RATE, CUTS, NOISE, SMOOTHING = range(9)
RULES = 9
# The columns of `splits`.
GAIN, PLACE, CUT, ORDERING = range(4)
SPLIT_FIELDS = 4
HESSIAN = 0xFFFFFFFF


@helper
def add_outputs(target: Array, i: int, source: Array, start: int, outputs: int) -> None:
    """The compiler's own SIMD loop takes longer to set up than a few classes take to add."""
    done = 0
    while done + 4 <= outputs:
        add_four(target, i + done, source, start + done)
        done += 4
    if outputs & 2:
        add_two(target, i + done, source, start + done)
    if outputs & 1:
        add_one(target, i + outputs - 1, source, start + outputs - 1)


@helper
def sum_cells(cells: Array, total: Array) -> None:
    """Any one feature's cells sum to their leaf's gradients and Hessians."""
    for output in range(len(total)):
        total[output] = 0
    for i in range(0, len(cells), len(total)):
        add_outputs(total, 0, cells, i, len(total))


@helper
def _gain(mine: int, total: int, l2: float) -> float:
    """G²/(H + λ), summed over both sides of a cut."""
    other = total - mine
    mine_g, mine_h = float(np.int32(mine >> 32)), float(np.int32(mine)) + l2
    other_g, other_h = float(np.int32(other >> 32)), float(np.int32(other)) + l2
    return (mine_g * mine_g * other_h + other_g * other_g * mine_h) / (mine_h * other_h)


@vector_helper
def _score(left: Array, total: Array, l2: float) -> tuple[float, int]:
    """The gain of all outputs, and the Hessian on the left."""
    score, hessian = 0.0, 0
    for output in range(len(total)):
        score += _gain(left[output], total[output], l2)
        hessian += left[output] & HESSIAN
    return score, hessian


@helper
def _best_single_cut(
    cells: Array, order: Array, tried: Array, total: int, least: float, l2: float, lefts: Array
) -> tuple[float, int]:
    """For one output: the gain of the best of the cuts after order[tried], and that cut.

    A gain's bits sort as it does, and with a place as their last few the search runs in SIMD.
    """
    running = 0
    for i in range(len(order)):
        running += cells[index(order[i])]
        lefts[i] = running
    for i in range(len(tried) if len(tried) < len(order) else 0):
        lefts[i] = lefts[index(tried[i])]
    best, most = -1, (total & HESSIAN) - least
    for i in range(len(tried)):
        key = (bits_of(_gain(lefts[i], total, l2)) | (BINS - 1)) - i
        on_left = float(np.int32(lefts[i]))
        best = max(best, key if (on_left >= least) & (on_left <= most) else -1)
    i = ~best & (BINS - 1)
    return (0.0, 0) if best < 0 else (_gain(lefts[i], total, l2), tried[i])


@helper
def _best_joint_cut(
    cells: Array, order: Array, tried: Array, total: Array, least: float, l2: float, left: Array
) -> tuple[float, int]:
    """As `_best_single_cut`, for several outputs."""
    best, best_cut, done, outputs = 0.0, 0, 0, len(total)
    most = _score(total, total, l2)[1] - least
    for output in range(outputs):
        left[output] = 0
    for cut in tried:
        for i in range(done, cut + 1):
            add_outputs(left, 0, cells, order[index(i)] * outputs, outputs)
        done, (score, on_left) = cut + 1, _score(left, total, l2)
        if score > best and least <= on_left <= most:
            best, best_cut = score, cut
    return best, best_cut


@helper
def _order_categories(
    cells: Array, bins: int, outputs: int, output: int, smoothing: float, order: Array, keys: Array
) -> int:
    """List the bins in use by their Newton step for one output; return how many there are."""
    count = 0
    for code in range(bins):
        cell = cells[code * outputs + output]
        if cell:
            keys[code] = (cell >> 32) / ((cell & HESSIAN) + smoothing)
            order[count] = code
            count += 1
    sort_by_key(order, keys, count)
    return count


@helper
def offer_split(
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

    scratch[0] holds the leaf's totals, and scratch[4] counts from 0.
    """
    outputs = scratch.shape[1] - BINS
    total, left, counting = scratch[0, :outputs], scratch[1], scratch[4]
    bins, l2 = len(cells) // outputs, rules[L2]
    unsplit, hessian = _score(total, total, l2)
    # Rows are counted by their share of the Hessian, which spares a histogram of counts.
    least = (rules[MIN_LEAF] - 0.5) * hessian / rows
    has_blanks = False
    for output in range(outputs):
        has_blanks |= cells[MISSING_BIN + output] != 0
    jitter = 1 - rules[NOISE] * mix(draw) / 2**31

    # Numbers try blanks on the left, then on the right. Categories are ordered for one output.
    for attempt in range(2 if has_blanks and not is_category else 1):
        ordering, stride, order, tried = attempt, 1, counting[attempt:bins], counting
        if is_category:
            ordering = mix(draw + 1) % outputs
            count = _order_categories(
                cells, bins, outputs, ordering, rules[SMOOTHING], scratch[2], keys
            )
            order = scratch[2, :count]
        elif bins > rules[CUTS] + 2:
            stride = int(bins / rules[CUTS] + 0.5)
        count = len(order)
        if stride > 1:
            # Evenly spaced from a random start, and the cuts that set the blanks apart.
            tried, count = scratch[2], 1 - attempt
            tried[0] = 0
            for cut in range(mix(draw + 2) % stride, len(order) - 1, stride):
                tried[count] = cut
                count += cut + attempt > 0
            tried[count], count = len(order) - 1, count + 1
        if outputs == 1:
            best, cut = _best_single_cut(cells, order, tried[:count], total[0], least, l2, left)
        else:
            best, cut = _best_joint_cut(cells, order, tried[:count], total, least, l2, left)
        gain = (best - unsplit) * jitter
        if gain > split[GAIN]:
            split[GAIN], split[PLACE] = gain, feature
            split[CUT], split[ORDERING] = attempt + cut, ordering


@helper
def route(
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
    bins, cut, ordering = len(cells) // outputs, int(split[CUT]), int(split[ORDERING])
    if is_category:
        count = _order_categories(cells, bins, outputs, ordering, smoothing, order, keys)
    else:
        order, count = scratch[4], bins
    lean = blanks = 0
    for i in range(count):
        for output in range(outputs):
            hessian = cells[order[i] * outputs + output] & HESSIAN
            lean += hessian if i > cut else -hessian
            blanks += hessian if order[i] == MISSING_BIN else 0
    # What this leaf never saw follows the larger side.
    for code in range(BINS):
        goes_right[code] = lean > 0
    for i in range(count):
        goes_right[order[i]] = i > cut
    if not is_category:
        goes_right[MISSING_BIN] = ordering if blanks else lean > 0
    for word in range(BINS // 64):
        bits = 0
        for bit in range(64):
            bits |= goes_right[64 * word + bit] << bit
        subset[word] = bits
