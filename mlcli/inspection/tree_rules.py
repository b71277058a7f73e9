"""A decision tree as a rule for each leaf."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlcli.core.dataset import Feature, TargetInfo
from mlcli.core.formatting import join_limited, quote
from mlcli.core.matrix import Array
from mlcli.engines.trees import Trees
from mlcli.io.timestamps import counts_days, format_days
from mlcli.kernels.trees import CHILD, FEATURE, LEAF, RULE
from mlcli.metrics.predictions import predict_classes


@dataclass(frozen=True)
class TreeRule:
    """The path to one leaf, and its prediction."""

    conditions: list[str]
    prediction: str | float
    # Of the predicted class.
    probability: float | None
    # The training rows that reach it, where those are known.
    rows: int | None


def extract_rules(
    tree: Trees,
    features: Sequence[Feature],
    target: TargetInfo,
    x: Array | None,
    threshold: float | None,
) -> list[TreeRule]:
    """List a rule for each leaf, the largest first. `x` is the training rows."""
    counts = None if x is None else np.bincount(tree.leaves_of(x), minlength=len(tree.nodes))
    has_blanks = np.ones(len(features), bool) if x is None else np.isnan(x.sum(axis=0))
    rules = []
    for leaf, limits in _paths(tree, features):
        conditions = [_condition(features[i], limit, has_blanks[i]) for i, limit in limits.items()]
        value, rows = (
            tree.values[tree.nodes[leaf, CHILD]],
            None if counts is None else int(counts[leaf]),
        )
        if target.classes:
            label = predict_classes(value[None], target, threshold)[0]
            rules.append(TreeRule(conditions, target.classes[label], float(value[label]), rows))
        else:
            rules.append(TreeRule(conditions, float(value[0]), None, rows))
    return sorted(rules, key=lambda rule: -(rule.rows or 0))


def _paths(tree: Trees, features: Sequence[Feature]) -> Iterator[tuple[int, dict[int, Any]]]:
    """Each leaf, with the limits on each feature on the way to it."""
    # For a number: above, at most, and whether blanks come this way. For a category: its bins.
    pending: list[tuple[int, dict[int, Any]]] = [(0, {})]
    while pending:
        node, limits = pending.pop()
        i, child, rule = tree.nodes[node, [FEATURE, CHILD, RULE]].tolist()
        if i == LEAF:
            yield node, limits
            continue
        cut = tree.cuts[node]
        if rule >= 0:
            low, high, blanks = limits.get(i, (-np.inf, np.inf, True))
            sides: Any = (
                (low, min(high, cut), blanks and not rule),
                (max(low, cut), high, blanks and rule),
            )
        else:
            codes = np.arange(len(features[i].levels))
            bits = np.unpackbits(
                tree.subsets[~rule].astype("<i8").view(np.uint8), bitorder="little"
            )
            right, reaching = bits[np.where(codes < cut, codes + 1, 0)] > 0, limits.get(i, True)
            sides = reaching & ~right, reaching & right
        pending += [(child + side, limits | {i: sides[side]}) for side in (1, 0)]


def _condition(feature: Feature, limit: Any, has_blanks: bool) -> str:
    if feature.kind == "category":
        inside, outside = ([feature.levels[i] for i in np.flatnonzero(s)] for s in (limit, ~limit))
        if len(inside) > max(3, len(outside)):
            return (
                f"{feature.name} is not {join_limited(outside)}"
                if outside
                else f"{feature.name} is known"
            )
        return f"{feature.name} is {join_limited(inside).replace(', ', ' or ') or 'blank'}"
    low, high, blanks = limit
    if low >= high:
        return f"{feature.name} is blank"
    if feature.kind == "word" and (high < 1 or (low < 1 and high == np.inf)):
        word = feature.name.removeprefix(f"{feature.column}: ")
        return f"{feature.column} {'lacks' if high < 1 else 'has'} {quote(word)}"
    above, most = (f"{cut:.{6 if 1e-3 < abs(cut) < 1e4 else 12}g}" for cut in (low, high))
    name = feature.name
    if counts_days(feature):
        name = feature.column
        above, most = (format_days(cut) if np.isfinite(cut) else "" for cut in (low, high))
    if high < np.inf:
        text = f"{above} < {name} <= {most}" if low > -np.inf else f"{name} <= {most}"
    else:
        text = f"{name} > {above}" if low > -np.inf else f"{name} is not blank"
    return f"{text} (or blank)" if blanks and has_blanks else text
