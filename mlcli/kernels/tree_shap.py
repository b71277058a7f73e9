"""Path-dependent TreeSHAP, for a block of rows at a time. See kernels.trees for the layout.

Let o be whether a row passes all of a player's splits on the way to a leaf, and z the share of
the cover that does. With f(t) = z + (o − z)·t, the leaf adds to that player's Shapley value

    value · ∫₀¹ (o − z)/f(t) · Π f(t) dt,

where the product is over the players of the path. The integrand is a polynomial, so Gauss-Legendre
quadrature is exact. Products are passed down the tree and summed up it, which visits an edge twice.
"""

from mlcli.core.matrix import Array
from mlcli.kernels.compiler import helper, kernel
from mlcli.kernels.tree_predict import goes_right
from mlcli.kernels.trees import CHILD, FEATURE, LEAF, RULE

# The columns of `path`, which has a row per depth: the node, how many of its children have been
# entered, and the depth of the previous edge of the same player, or 0.
_NODE, _ENTERED, _PREVIOUS = range(3)
PATH_FIELDS = 3


@helper
def _multiply_down(
    above: Array,
    passes: Array,
    passed: Array,
    share: float,
    earlier: float,
    t: float,
    products: Array,
) -> None:
    """Replace the player's factor at its previous edge by that at this one."""
    before = earlier + (1 - earlier) * t
    if_passes, if_fails = (share + (1 - share) * t) / before, share * (1 - t) / before
    if_failed = share / earlier
    for i in range(len(products)):
        if_passed = if_passes if passes[i] else if_fails
        products[i] = above[i] * (if_passed if passed[i] else if_failed)


@helper
def _add_up(
    sums: Array,
    passes: Array,
    passed: Array,
    if_passes: float,
    if_fails: float,
    above: Array,
    totals: Array,
) -> None:
    for i in range(len(sums)):
        own = sums[i]
        above[i] += own
        totals[i] += own * passed[i] * (if_passes if passes[i] else if_fails)


@kernel
def add_shap_values(
    columns: Array,
    players: Array,
    roots: Array,
    nodes: Array,
    cuts: Array,
    subsets: Array,
    values: Array,
    covers: Array,
    points: Array,
    weights: Array,
    totals: Array,
    path: Array,
    latest: Array,
    shares: Array,
    passes: Array,
    products: Array,
    sums: Array,
) -> None:
    """Add to `totals`, which is players × outputs × rows. `players` has one for each feature.

    `latest` holds each player's last depth on the path, and starts as zeros. `shares`, `passes`,
    `products` and `sums` have a row per depth. At depth 0 the first three are ones.
    """
    n_rows, n_outputs = columns.shape[1], values.shape[1]
    for root in roots:
        depth = 0
        path[0, _NODE], path[0, _ENTERED] = root, 0
        while depth or (nodes[root, FEATURE] != LEAF and path[0, _ENTERED] < 2):
            node, side = path[depth, _NODE], path[depth, _ENTERED]
            feature = nodes[node, FEATURE]
            if feature != LEAF and side < 2:
                child, previous = nodes[node, CHILD] + side, latest[players[feature]]
                path[depth, _ENTERED] += 1
                depth += 1
                path[depth, _NODE], path[depth, _ENTERED] = child, 0
                path[depth, _PREVIOUS], latest[players[feature]] = previous, depth
                share = shares[depth] = shares[previous] * covers[child] / covers[node]
                column, rule, cut = columns[feature], nodes[node, RULE], cuts[node]
                now, before = passes[depth], passes[previous]
                for i in range(n_rows):
                    now[i] = before[i] * (goes_right(column[i], rule, cut, subsets) == side)
                for q in range(len(points)):
                    own, above = products[depth, q], products[depth - 1, q]
                    _multiply_down(above, now, before, share, shares[previous], points[q], own)
                    for output in range(n_outputs):
                        is_leaf = nodes[child, FEATURE] == LEAF
                        value = values[nodes[child, CHILD], output] if is_leaf else 0.0
                        started = sums[depth, q, output]
                        for i in range(n_rows):
                            started[i] = value * own[i]
                continue
            parent, previous = path[depth - 1, _NODE], path[depth, _PREVIOUS]
            player = players[nodes[parent, FEATURE]]
            share, earlier = shares[depth], shares[previous]
            for q in range(len(points)):
                # Credit the leaves below for this edge, less what the previous one gives them.
                t = points[q]
                given = (1 - earlier) / (earlier + (1 - earlier) * t)
                if_passes = weights[q] * ((1 - share) / (share + (1 - share) * t) - given)
                if_fails = weights[q] * (-1 / (1 - t) - given)
                for output in range(n_outputs):
                    _add_up(
                        sums[depth, q, output],
                        passes[depth],
                        passes[previous],
                        if_passes,
                        if_fails,
                        sums[depth - 1, q, output],
                        totals[player, output],
                    )
            latest[player] = previous
            depth -= 1
