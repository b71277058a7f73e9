"""Growing an isolation tree. See kernels.trees for its layout."""

import numpy as np

from mlcli.core.matrix import Array
from mlcli.kernels.compiler import helper, kernel
from mlcli.kernels.trees import CHILD, FEATURE, LEAF, RULE, mix

# The columns of `spans`: where a node's rows are, and how deep it is.
START, END, DEPTH = 0, 1, 2


@helper
def _varying_feature(
    columns: Array, rows: Array, features: Array, seed: int
) -> tuple[int, float, float]:
    """One at random of those that vary in `rows`, with its range; LEAF if there is none."""
    for tried in range(len(features)):
        pick = tried + mix(seed + tried) % (len(features) - tried)
        features[tried], features[pick] = features[pick], features[tried]
        low, high = np.inf, -np.inf
        for row in rows:
            value = columns[features[tried], row]
            low, high = value if value < low else low, value if value > high else high
        if low < high:
            return features[tried], low, high
    return LEAF, 0.0, 0.0


@kernel
def grow_isolation_tree(
    columns: Array,
    is_category: Array,
    rows: Array,
    features: Array,
    seeds: Array,
    shares: Array,
    deepest: int,
    nodes: Array,
    cuts: Array,
    spans: Array,
) -> int:
    """Fill the last three arrays, and return the number of nodes. A leaf's value is its own row.

    Node i picks its feature by seeds[i], and cuts it at shares[i] of the way along its range.
    """
    spans[0, START], spans[0, END], spans[0, DEPTH] = 0, len(rows), 0
    node, count = 0, 1
    while node < count:
        start, end, depth = spans[node, START], spans[node, END], spans[node, DEPTH]
        feature, low, high = LEAF, 0.0, 0.0
        if end - start > 1 and depth < deepest:
            feature, low, high = _varying_feature(columns, rows[start:end], features, seeds[node])
        nodes[node, FEATURE], nodes[node, CHILD] = feature, node
        if feature != LEAF:
            column, cut = columns[feature], (1 - shares[node]) * low + shares[node] * high
            cut = cut if low <= cut < high else low
            # A blank number is no anomaly, so it goes with the majority. Levels are numbered
            # from the commonest, and a blank or unseen one goes with the rarest.
            lead = 0
            for row in rows[start:end]:
                lead += (column[row] > cut) - (column[row] <= cut)
            blank_right = is_category[feature] or lead > 0
            middle = start
            for i in range(start, end):
                if not (blank_right if np.isnan(column[rows[i]]) else column[rows[i]] > cut):
                    rows[i], rows[middle] = rows[middle], rows[i]
                    middle += 1
            nodes[node, CHILD], nodes[node, RULE], cuts[node] = count, blank_right, cut
            spans[count, START], spans[count, END] = start, middle
            spans[count + 1, START], spans[count + 1, END] = middle, end
            spans[count, DEPTH] = spans[count + 1, DEPTH] = depth + 1
            count += 2
        node += 1
    return count
