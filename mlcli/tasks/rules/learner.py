"""The learner of association rules."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.deadline import run_with_cutoff
from mlcli.core.errors import UserError, unknown_name_error
from mlcli.core.fitting import FitContext, FitResult
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array
from mlcli.core.monitor import Monitor, run_monitored
from mlcli.core.params import format_value, setting
from mlcli.tasks.rules.eclat import TooManyItemsets, find_frequent_itemsets
from mlcli.tasks.rules.rule_set import RuleSet, derive_rules
from mlcli.tasks.rules.transactions import ItemVocabulary, Transactions

MAX_ITEMSETS = 500_000
MAX_RULES = 250_000
# Round supports to choose from: 0.9, 0.8 ... 0.1, 0.07, 0.05, 0.03, 0.02, 0.01, 0.007 ...
_SUPPORTS = (
    *(tenths / 10 for tenths in range(9, 0, -1)),
    *(digit / 10**power for power in range(2, 8) for digit in (7, 5, 3, 2, 1)),
)
# An automatic support falls until this many rules are significant, or rests on too few baskets.
_ENOUGH_RULES = 200
_MIN_BASKETS = 10
_SHORT_LENGTHS = (3, 2)


@dataclass(frozen=True)
class AssociationRules(Learner[RuleSet]):
    """Association rules from frequent itemsets (Eclat): which items go together.

    Zaki, "Scalable Algorithms for Association Mining", 2000.
    """

    tasks: ClassVar = ("rules",)
    max_eval_rows: ClassVar = 10_000

    min_support: float | None = setting(
        None,
        f"Share of baskets that must hold a rule. auto aims at {_ENOUGH_RULES} significant rules.",
        above=0,
        high=1,
        tune=(0.1, 0.05, 0.02, 0.01, 0.005, 0.002),
    )
    min_confidence: float = setting(
        0.25,
        "Of the baskets with a rule's left side, the share that must hold its right.",
        low=0,
        high=1,
        tune=(0.8, 0.5, 0.25, 0.1),
    )
    max_length: int | None = setting(
        None, "Maximum items in a rule. auto is 3, or no limit if min_support is set.", low=2
    )
    then: str | None = setting(None, "Keep only the rules that lead to this item or column.")
    layout: str = setting(
        "auto",
        "lines: a basket a line. transactions: a row per item. table: a row per basket.",
        choices=("auto", "lines", "transactions", "table"),
    )
    transaction: str | None = setting(None, "The column that says which basket a row is in.")
    item: str | None = setting(None, "The column that says which item a row is.")
    ignore: tuple[str, ...] | None = setting(
        None, "Items to leave out. auto is placeholders such as NA and NONE."
    )
    bins: int = setting(4, "Ranges that a table's numbers are cut into.", low=2, high=100)

    @property
    def scaling(self) -> None:
        return None

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> RuleSet:
        """Each feature is an item, which a row holds if its value is positive."""
        vocabulary = ItemVocabulary(tuple(feature.name for feature in data.features))
        return self._mine(Transactions.of(vocabulary, len(data), *np.nonzero(data.x > 0)), monitor)

    def fit_transactions(self, baskets: Transactions, context: FitContext) -> FitResult[RuleSet]:
        """Mine rules from transactions, which are too sparse to be a `Dataset`."""
        monitor = Monitor(context, scored_rows=min(len(baskets), self.max_eval_rows))
        mine = partial(self._mine, baskets)
        return run_with_cutoff(partial(run_monitored, mine, asdict(self), monitor))

    def _mine(self, baskets: Transactions, monitor: Monitor) -> RuleSet:
        """The rules by falling lift. Thresholds that were left open go to `best_params`."""
        try:
            if self.min_support is None:
                rules = self._at_automatic_support(baskets, monitor)
            else:
                rules = self._rules(baskets, monitor)
        except TooManyItemsets:
            raise self._refusal(baskets, monitor) from None
        tally = rules.training
        return rules.take(np.lexsort((-tally.both, -tally.lift)))

    def _rules(self, baskets: Transactions, monitor: Monitor) -> RuleSet:
        wanted = self._wanted(baskets.vocabulary)
        # Rounded first, as 0.07 × 100 is a little over 7.
        least = max(1, math.ceil(round((self.min_support or 0) * len(baskets), 9)))
        # Scoring visits each item that rules lead to, which may be any frequent one.
        monitor.reserve_scoring_time(3e-8 * int(np.sum(wanted & (baskets.item_counts >= least))))
        found = find_frequent_itemsets(
            baskets, least, self.max_length, MAX_ITEMSETS, monitor.advance, monitor.has_time
        )
        rules = derive_rules(found, baskets, wanted, self.min_confidence)
        if len(rules) > MAX_RULES:
            raise TooManyItemsets
        monitor.details["frequent_itemsets"] = len(found.counts)
        return rules

    def _wanted(self, vocabulary: ItemVocabulary) -> Array:
        if self.then is None:
            return np.ones(len(vocabulary.items), bool)
        name = self.then.strip().casefold()
        wanted = np.array([item.casefold() == name for item in vocabulary.items])
        if vocabulary.columns:
            wanted |= np.array([c.name.casefold() == name for c in vocabulary.columns])[
                vocabulary.slots
            ]
        if not wanted.any():
            raise unknown_name_error(
                "item", self.then, [*(c.name for c in vocabulary.columns), *vocabulary.items]
            )
        return wanted

    def _descent(
        self, baskets: Transactions, lowest: float, monitor: Monitor
    ) -> Iterator[tuple["AssociationRules", RuleSet]]:
        """The rules at each round support down to `lowest`, until they become too many."""
        commonest = baskets.item_counts.max() / len(baskets)
        supports = [support for support in _SUPPORTS if lowest <= support <= commonest]
        for done, support in enumerate(supports or [lowest], 1):
            learner = replace(self, min_support=support)
            try:
                yield learner, learner._rules(baskets, monitor)
            except TooManyItemsets:
                return
            if not monitor.advance(done, len(supports)):
                return

    def _at_automatic_support(self, baskets: Transactions, monitor: Monitor) -> RuleSet:
        lowest = min(np.clip(len(baskets) // 20, 2, _MIN_BASKETS) / len(baskets), 1)
        # One outcome has far fewer rules to find.
        enough = _ENOUGH_RULES // (1 if self.then is None else 4)
        rules = None
        for length in [self.max_length] if self.max_length else _SHORT_LENGTHS:
            for step, found in replace(self, max_length=length)._descent(baskets, lowest, monitor):
                # A search that was cut short may hold less than the one before it.
                if monitor.timed_out and rules and len(found) < len(rules):
                    break
                rules = found
                monitor.best_params.update(min_support=step.min_support, max_length=length)
                if np.count_nonzero(rules.training.is_significant) >= enough:
                    break
            if rules or (monitor.timed_out and rules is not None):
                break
        if rules is None:
            raise TooManyItemsets
        return rules

    def _refusal(self, baskets: Transactions, monitor: Monitor) -> UserError:
        """With settings that have just been seen to work."""
        asked = self.min_support or 1 / len(baskets)
        problem = (
            f"min_support {format_value(self.min_support)} gives over {MAX_RULES:,} rules or "
            f"{MAX_ITEMSETS:,} frequent itemsets, which is too many."
        )
        for length in dict.fromkeys((self.max_length, *_SHORT_LENGTHS)):
            trial = monitor.spawn()
            steps = replace(self, max_length=length)._descent(baskets, asked, trial)
            tried = [
                (s.min_support, len(rules)) for s, rules in steps if rules and not trial.timed_out
            ]
            if tried:
                support, count = tried[-1]
                shorter = "" if length == self.max_length else f" -s max_length={length}"
                flags = f"-s min_support={format_value(support)}{shorter}"
                hint = f"Try {flags}: it gives {count:,} rules."
                return UserError(problem, hint)
            if trial.timed_out:
                return UserError(problem, "Raise min_support, or lower max_length.")
        return UserError(problem, "Leave out the commonest items, with --drop or -s ignore=ITEM.")
