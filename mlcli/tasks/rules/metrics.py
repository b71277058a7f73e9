"""The metrics of association rules on a set of transactions."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.matrix import Array
from mlcli.tasks.rules.rule_set import NO_RULE, RuleCounts, RuleSet
from mlcli.tasks.rules.transactions import Transactions

RULE_METRICS = ("hit_rate", "coverage", "confidence", "lift")


@dataclass(frozen=True)
class RuleScores:
    tally: RuleCounts
    metrics: dict[str, float]
    # The hit rate of always suggesting the commonest item that a basket lacks.
    baseline: float


def score_rules(
    rules: RuleSet, baskets: Transactions, tally: RuleCounts, most: int, seed: int
) -> RuleScores:
    """Hide an item in each of up to `most` baskets, and see if the first suggestion restores it.

    Where no rule applies, the baseline's suggestion stands in.
    """
    rest, hidden = _with_one_hidden(baskets, rules.wanted, most, np.random.default_rng([seed, 3]))
    usual, suggested = (_first_items(some, rest) for some in (rules.popular(), rules))
    covered = suggested != NO_RULE
    metrics = {
        "hit_rate": _mean(np.where(covered, suggested, usual) == hidden),
        "coverage": _mean(covered),
        "confidence": _mean(tally.confidence),
        "lift": _mean(tally.lift),
    }
    return RuleScores(tally, metrics, _mean(usual == hidden))


def compute_pooled_lift(tally: RuleCounts, rules: Array) -> float:
    """How many times as often as by chance `rules` come true, taken together."""
    return float(tally.both[rules].sum() / (tally.expected[rules].sum() or np.nan))


def _with_one_hidden(
    baskets: Transactions, wanted: Array, most: int, rng: np.random.Generator
) -> tuple[Transactions, Array]:
    """The baskets that have a `wanted` item and another, each less one such item; and those."""
    is_choice = wanted[baskets.items] & (baskets.sizes[baskets.owners] > 1)
    counts = np.bincount(baskets.owners[is_choice], minlength=len(baskets))
    rows = np.sort(rng.permutation(np.flatnonzero(counts))[:most])
    hidden = np.flatnonzero(is_choice)[np.cumsum(counts)[rows] - 1 - rng.integers(counts[rows])]
    shown = np.ones(len(is_choice), bool)
    shown[hidden] = False
    return baskets.keeping(shown).take(rows), baskets.items[hidden]


def _first_items(rules: RuleSet, baskets: Transactions) -> Array:
    return np.asarray(np.append(rules.consequents, NO_RULE)[rules.suggest(baskets, 1)[:, 0]])


def _mean(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan
