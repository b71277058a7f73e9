"""A decision tree as a rule for each leaf."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mlcli.core.dataset import Array, Feature
from mlcli.core.errors import counted, listing, quoted
from mlcli.engines.trees import Trees
from mlcli.io.target import Target
from mlcli.kernels.trees import CHILD, FEATURE, LEAF, RULE
from mlcli.metrics.predictions import decide
from mlcli.render.blocks import Verbatim, figure
from mlcli.render.views.common import Reading

_MOST_SHOWN = 15
_MOST_RULES = 2000


def read_tree(
    tree: Trees,
    features: Sequence[Feature],
    target: Target,
    name: str,
    x: Array | None,
    threshold: float | None,
) -> Reading:
    counts = None if x is None else np.bincount(tree.leaves_of(x), minlength=len(tree.nodes))
    rules: list[dict[str, Any]] = []
    has_blanks = np.ones(len(features), bool) if x is None else np.isnan(x.sum(axis=0))
    for leaf, limits in _paths(tree, features):
        conditions = [
            _condition(features[at], limit, has_blanks[at]) for at, limit in limits.items()
        ]
        value = tree.values[tree.nodes[leaf, CHILD]]
        chosen = decide(value[None], target, threshold)[0]
        rule: dict[str, Any] = {
            "if": conditions,
            "then": target.classes[chosen] if target.classes else float(value[0]),
        }
        rule |= {"probability": float(value[chosen])} if target.classes else {}
        rules.append(rule | ({} if counts is None else {"rows": int(counts[leaf])}))
    rules.sort(key=lambda rule: -rule.get("rows", 0))
    lines = []
    for rule in rules[:_MOST_SHOWN]:
        lines += [f"{'and' if at else ' if'} {text}" for at, text in enumerate(rule["if"])]
        about = [f"{rule['probability']:.0%}"] if target.classes else []
        about += [counted(rule["rows"], "row")] if "rows" in rule else []
        outcome = rule["then"] if target.classes else figure(rule["then"])
        lines += [f"  -> {name} = {outcome}" + f"  ({', '.join(about)})" * bool(about), ""]
    title = (
        "Rules"
        if len(rules) <= _MOST_SHOWN
        else f"The {_MOST_SHOWN} largest of {len(rules):,} rules"
    )
    return {"rules": rules[:_MOST_RULES]}, [Verbatim("\n".join(lines[:-1]), title)]


def _paths(tree: Trees, features: Sequence[Feature]) -> Iterator[tuple[int, dict[int, Any]]]:
    """Each leaf, with the limits on each feature on the way to it."""
    # For a number: above, at most, and whether blanks come this way. For a category: its bins.
    pending: list[tuple[int, dict[int, Any]]] = [(0, {})]
    while pending:
        node, limits = pending.pop()
        at, child, rule = tree.nodes[node, [FEATURE, CHILD, RULE]].tolist()
        if at == LEAF:
            yield node, limits
            continue
        cut = tree.cuts[node]
        if rule >= 0:
            low, high, blanks = limits.get(at, (-np.inf, np.inf, True))
            sides: Any = (
                (low, min(high, cut), blanks and not rule),
                (max(low, cut), high, blanks and rule),
            )
        else:
            codes = np.arange(len(features[at].levels))
            bits = np.unpackbits(
                tree.subsets[~rule].astype("<i8").view(np.uint8), bitorder="little"
            )
            right, reaching = bits[np.where(codes < cut, codes + 1, 0)] > 0, limits.get(at, True)
            sides = reaching & ~right, reaching & right
        pending += [(child + side, limits | {at: sides[side]}) for side in (1, 0)]


def _condition(feature: Feature, limit: Any, has_blanks: bool) -> str:
    if feature.kind == "category":
        inside, outside = (
            [feature.levels[at] for at in np.flatnonzero(s)] for s in (limit, ~limit)
        )
        if len(inside) > max(3, len(outside)):
            return (
                f"{feature.name} is not {listing(outside)}"
                if outside
                else f"{feature.name} is known"
            )
        return f"{feature.name} is {listing(inside).replace(', ', ' or ') or 'blank'}"
    low, high, blanks = limit
    if low >= high:
        return f"{feature.name} is blank"
    if feature.kind == "word" and (high < 1 or (low < 1 and high == np.inf)):
        word = feature.name.removeprefix(f"{feature.column}: ")
        return f"{feature.column} {'lacks' if high < 1 else 'has'} {quoted(word)}"
    above, most = (f"{cut:.{6 if 1e-3 < abs(cut) < 1e4 else 12}g}" for cut in (low, high))
    if high < np.inf:
        text = f"{above} < " * bool(low > -np.inf) + f"{feature.name} <= {most}"
    else:
        text = f"{feature.name} > {above}" if low > -np.inf else f"{feature.name} is not blank"
    return text + " (or blank)" * bool(blanks and has_blanks)
