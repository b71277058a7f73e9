"""Rules with one item on the right: derived from itemsets, counted in baskets, and applied."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlcli.core.dataset import Array
from mlcli.core.learner import Model
from mlcli.core.parallel import map_blocks
from mlcli.tasks.rules.eclat import NO_ITEM, Itemsets, ones_in, packed
from mlcli.tasks.rules.transactions import Baskets, Stock

NO_RULE = -1
_BLOCK_BASKETS = 2048
_BLOCK_RULES = 2048
# A rule is telling if its outcome is this many times as likely as usual, even with bad luck.
_TELLING_LIFT = 1.2
_MOST_POPULAR = 200


@dataclass(frozen=True)
class Tally:
    """For each rule, the baskets with its conditions, with its outcome, and with both."""

    baskets: int
    conditions: Array
    outcome: Array
    both: Array

    @property
    def support(self) -> Array:
        return self.both / self.baskets

    @property
    def confidence(self) -> Array:
        """P(outcome | conditions), or NaN where the conditions are never met."""
        return _ratio(self.both, self.conditions)

    @property
    def expected(self) -> Array:
        """How many baskets would have both by chance."""
        return np.asarray(self.conditions / self.baskets * self.outcome)

    @property
    def lift(self) -> Array:
        return _ratio(self.both * float(self.baskets), self.conditions * self.outcome.astype(float))

    @property
    def cautious_lift(self) -> Array:
        """With a standard error taken off the count, so that a rule seen often ranks higher."""
        return _ratio(self.both - np.sqrt(self.both), self.expected)

    @property
    def is_telling(self) -> Array:
        return self.cautious_lift >= _TELLING_LIFT


def _ratio(above: Array, below: Array) -> Array:
    return np.asarray(above / np.where(below > 0, below, np.nan))


@dataclass(frozen=True)
class RuleSet(Model):
    """If a basket holds a row of `conditions`, it may well hold that row's outcome."""

    stock: Stock
    # The training baskets, how many of them hold each item, and the items that may be outcomes.
    baskets: int
    item_counts: Array
    wanted: Array
    conditions: Array
    outcomes: Array
    # The training baskets with each rule's conditions, and with its outcome too.
    met: Array
    confirmed: Array

    def check(self) -> None:
        by_rule = {
            self.outcomes.shape,
            self.met.shape,
            self.confirmed.shape,
            self.conditions.shape[:1],
        }
        if len(by_rule) > 1 or self.item_counts.shape != (len(self.stock.items),):
            raise ValueError("the counts do not match the rules and items")

    def __len__(self) -> int:
        return len(self.outcomes)

    @property
    def training(self) -> Tally:
        return Tally(self.baskets, self.met, self.item_counts[self.outcomes], self.confirmed)

    def take(self, rules: Array) -> "RuleSet":
        fields = ("conditions", "outcomes", "met", "confirmed")
        return replace(self, **{name: getattr(self, name)[rules] for name in fields})

    def popular(self) -> "RuleSet":
        """Rules without conditions, for the commonest items: the baseline."""
        items = np.flatnonzero(self.wanted)
        items = items[np.argsort(-self.item_counts[items], kind="stable")[:_MOST_POPULAR]]
        return replace(
            self,
            conditions=np.full((len(items), 1), NO_ITEM),
            outcomes=items,
            met=np.full(len(items), self.baskets),
            confirmed=self.item_counts[items],
        )

    def tally(self, baskets: Baskets) -> Tally:
        counts = np.zeros((2, len(self)), int)
        for start in range(0, len(baskets), 8 * _BLOCK_BASKETS):
            rows = slice(start, min(start + 8 * _BLOCK_BASKETS, len(baskets)))
            bits = self._item_bits(baskets.block(rows))
            for first in range(0, len(self), _BLOCK_RULES):
                some = slice(first, first + _BLOCK_RULES)
                met = self._meeting(bits, some)
                counts[:, some] += ones_in(met), ones_in(met & bits[self._row[self.outcomes[some]]])
        return Tally(len(baskets), counts[0], baskets.item_counts[self.outcomes], counts[1])

    def suggest(self, baskets: Baskets, count: int) -> Array:
        """For each basket, its `count` most confident rules for different items that it lacks.

        NO_RULE fills the places that are left.
        """
        ranked = np.argsort(-self.training.confidence, kind="stable")
        by_outcome = np.argsort(self.outcomes[ranked], kind="stable")
        starts = np.flatnonzero(np.diff(self.outcomes[ranked][by_outcome], prepend=-1))
        groups = np.split(by_outcome, starts)[1:]
        slots = self.stock.slots

        def best_in(rows: slice) -> Array:
            block = baskets.block(rows)
            bits = self._item_bits(block)
            best = np.full((len(block), max(len(groups), count)), len(self), np.int32)
            for column, ranks in enumerate(groups):
                first, owners = _first_ones(self._meeting(bits, ranked[ranks]))
                best[owners, column] = ranks[first]
                rivals = slots[block.items] == slots[self.outcomes[ranked[ranks[0]]]]
                best[block.owners[rivals], column] = len(self)
            return np.sort(best, axis=1)[:, :count].copy()

        best = np.vstack(map_blocks(best_in, len(baskets), _BLOCK_BASKETS))
        return np.asarray(np.append(ranked, NO_RULE)[best])

    def predict(self, x: Array) -> Array:
        """For 0/1 rows with a column per item: the confidence of each suggestion, else 0."""
        chosen = self.suggest(Baskets.of(self.stock, len(x), *np.nonzero(x > 0)), x.shape[1])
        rows, rules = np.nonzero(chosen != NO_RULE)[0], chosen[chosen != NO_RULE]
        outputs = np.zeros(x.shape)
        outputs[rows, self.outcomes[rules]] = self.training.confidence[rules]
        return outputs

    @cached_property
    def _row(self) -> Array:
        """Each item's row of bits. Items in no rule have row 0, and NO_ITEM has the last."""
        is_used = np.zeros(len(self.stock.items) + 1, bool)
        is_used[self.conditions] = is_used[self.outcomes] = is_used[NO_ITEM] = True
        return np.asarray(np.cumsum(is_used) * is_used)

    def _item_bits(self, baskets: Baskets) -> Array:
        everyone, last = np.arange(len(baskets)), self._row[NO_ITEM]
        rows = np.append(self._row[baskets.items], np.full(len(baskets), last))
        return packed(rows, np.append(baskets.owners, everyone), last + 1, len(baskets))

    def _meeting(self, bits: Array, rules: Array | slice) -> Array:
        """A row of bits per rule: the baskets that meet its conditions."""
        first, *others = self._row[self.conditions[rules]].T
        met: Array = bits.take(first, axis=0)
        for rows in others:
            met &= bits.take(rows, axis=0)
        return met


def _first_ones(bits: Array) -> tuple[Array, Array]:
    """The row and the place of the first 1 in each column of bits that has any."""
    bits[1:] &= ~np.bitwise_or.accumulate(bits[:-1], axis=0)
    rows, words = np.nonzero(bits)
    ones = np.unpackbits(bits[rows, words].astype("<u8").view(np.uint8), bitorder="little")
    at = np.flatnonzero(ones.view(bool))
    return rows[at >> 6], 64 * words[at >> 6] + (at & 63)


def rules_of(itemsets: Itemsets, baskets: Baskets, wanted: Array, confidence: float) -> RuleSet:
    """Each set gives a rule per `wanted` item in it, which is kept if it has this confidence."""
    items = itemsets.items
    is_outcome = np.append(wanted, False)[items] & (items[:, 1:2] != NO_ITEM).any(axis=1)[:, None]
    sets, places = np.nonzero(is_outcome)
    met = itemsets.counts_without(sets, places)
    kept = np.flatnonzero(itemsets.counts[sets] / met >= confidence)
    sets, places, others = sets[kept], places[kept], np.arange(items.shape[1] - 1)
    conditions = items[sets[:, None], others + (others >= places[:, None])].astype(np.int32)
    return RuleSet(
        *(baskets.stock, len(baskets), baskets.item_counts, wanted),
        *(conditions, items[sets, places], met[kept], itemsets.counts[sets]),
    )
