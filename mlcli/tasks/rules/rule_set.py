"""Rules with one item on the right: derived from itemsets, counted in baskets, and applied."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlcli.core.deadline import require_time
from mlcli.core.matrix import Array
from mlcli.core.model import Model
from mlcli.core.parallel import map_blocks
from mlcli.core.stored import InvalidModel
from mlcli.tasks.rules.eclat import NO_ITEM, Itemsets, count_ones, pack_bits
from mlcli.tasks.rules.transactions import ItemVocabulary, Transactions

NO_RULE = -1
_BLOCK_BASKETS = 2048
_BLOCK_RULES = 2048
# A rule is significant if the lower confidence bound of its lift is above this.
_SIGNIFICANT_LIFT = 1.2
_MAX_POPULAR = 200


@dataclass(frozen=True, eq=False)
class RuleCounts:
    """For each rule, the baskets with its antecedent, with its consequent, and with both."""

    baskets: int
    antecedents: Array
    outcome: Array
    both: Array

    @property
    def support(self) -> Array:
        return self.both / self.baskets

    @property
    def confidence(self) -> Array:
        """P(outcome | conditions), or NaN where the conditions are never met."""
        return _ratio(self.both, self.antecedents)

    @property
    def expected(self) -> Array:
        """How many baskets would have both by chance."""
        return np.asarray(self.antecedents / self.baskets * self.outcome)

    @property
    def lift(self) -> Array:
        return _ratio(
            self.both * float(self.baskets), self.antecedents * self.outcome.astype(float)
        )

    @property
    def lift_lower_bound(self) -> Array:
        """With a standard error taken off the count, so that a rule seen often ranks higher."""
        return _ratio(self.both - np.sqrt(self.both), self.expected)

    @property
    def is_significant(self) -> Array:
        return self.lift_lower_bound >= _SIGNIFICANT_LIFT


def _ratio(above: Array, below: Array) -> Array:
    return np.asarray(above / np.where(below > 0, below, np.nan))


@dataclass(frozen=True, eq=False)
class RuleSet(Model):
    """Association rules, each with a row of `antecedents` and one of the `consequents`."""

    vocabulary: ItemVocabulary
    # The training baskets, how many of them hold each item, and the items that may be outcomes.
    baskets: int
    item_counts: Array
    wanted: Array
    antecedents: Array
    consequents: Array
    # The training baskets with each rule's conditions, and with its outcome too.
    met: Array
    confirmed: Array

    def check(self) -> None:
        by_rule = {
            self.consequents.shape,
            self.met.shape,
            self.confirmed.shape,
            self.antecedents.shape[:1],
        }
        if len(by_rule) > 1 or self.item_counts.shape != (len(self.vocabulary.items),):
            raise InvalidModel("the counts do not match the rules and items")

    def __len__(self) -> int:
        return len(self.consequents)

    @property
    def training(self) -> RuleCounts:
        return RuleCounts(
            self.baskets, self.met, self.item_counts[self.consequents], self.confirmed
        )

    def take(self, rules: Array) -> "RuleSet":
        fields = ("antecedents", "consequents", "met", "confirmed")
        return replace(self, **{name: getattr(self, name)[rules] for name in fields})

    def popular(self) -> "RuleSet":
        """Rules without conditions, for the commonest items: the baseline."""
        items = np.flatnonzero(self.wanted)
        items = items[np.argsort(-self.item_counts[items], kind="stable")[:_MAX_POPULAR]]
        return replace(
            self,
            antecedents=np.full((len(items), 1), NO_ITEM),
            consequents=items,
            met=np.full(len(items), self.baskets),
            confirmed=self.item_counts[items],
        )

    def tally(self, baskets: Transactions) -> RuleCounts:
        counts = np.zeros((2, len(self)), int)
        for start in range(0, len(baskets), 8 * _BLOCK_BASKETS):
            rows = slice(start, min(start + 8 * _BLOCK_BASKETS, len(baskets)))
            bits = self._item_bits(baskets.block(rows))
            for first in range(0, len(self), _BLOCK_RULES):
                require_time()
                some = slice(first, first + _BLOCK_RULES)
                met = self._meeting(bits, some)
                counts[:, some] += (
                    count_ones(met),
                    count_ones(met & bits[self._row[self.consequents[some]]]),
                )
        return RuleCounts(len(baskets), counts[0], baskets.item_counts[self.consequents], counts[1])

    def suggest(self, baskets: Transactions, count: int) -> Array:
        """For each basket, its `count` most confident rules for different items that it lacks.

        NO_RULE fills the places that are left.
        """
        ranked = np.argsort(-self.training.confidence, kind="stable")
        by_outcome = np.argsort(self.consequents[ranked], kind="stable")
        starts = np.flatnonzero(np.diff(self.consequents[ranked][by_outcome], prepend=-1))
        groups = np.split(by_outcome, starts)[1:]
        slots = self.vocabulary.slots

        def best_in(rows: slice) -> Array:
            block = baskets.block(rows)
            bits = self._item_bits(block)
            best = np.full((len(block), max(len(groups), count)), len(self), np.int32)
            for column, ranks in enumerate(groups):
                require_time()
                first, owners = _first_ones(self._meeting(bits, ranked[ranks]))
                best[owners, column] = ranks[first]
                rivals = slots[block.items] == slots[self.consequents[ranked[ranks[0]]]]
                best[block.owners[rivals], column] = len(self)
            return np.sort(best, axis=1)[:, :count].copy()

        best = np.vstack(map_blocks(best_in, len(baskets), _BLOCK_BASKETS))
        return np.asarray(np.append(ranked, NO_RULE)[best])

    @cached_property
    def _row(self) -> Array:
        """Each item's row of bits. Items in no rule have row 0, and NO_ITEM has the last."""
        is_used = np.zeros(len(self.vocabulary.items) + 1, bool)
        is_used[self.antecedents] = is_used[self.consequents] = is_used[NO_ITEM] = True
        return np.asarray(np.cumsum(is_used) * is_used)

    def _item_bits(self, baskets: Transactions) -> Array:
        everyone, last = np.arange(len(baskets)), self._row[NO_ITEM]
        rows = np.append(self._row[baskets.items], np.full(len(baskets), last))
        return pack_bits(rows, np.append(baskets.owners, everyone), last + 1, len(baskets))

    def _meeting(self, bits: Array, rules: Array | slice) -> Array:
        """A row of bits per rule: the baskets that meet its conditions."""
        first, *others = self._row[self.antecedents[rules]].T
        met: Array = bits.take(first, axis=0)
        for rows in others:
            met &= bits.take(rows, axis=0)
        return met


def _first_ones(bits: Array) -> tuple[Array, Array]:
    """The row and the place of the first 1 in each column of bits that has any."""
    bits[1:] &= ~np.bitwise_or.accumulate(bits[:-1], axis=0)
    rows, words = np.nonzero(bits)
    ones = np.unpackbits(bits[rows, words].astype("<u8").view(np.uint8), bitorder="little")
    i = np.flatnonzero(ones.view(bool))
    return rows[i >> 6], 64 * words[i >> 6] + (i & 63)


def derive_rules(
    itemsets: Itemsets, baskets: Transactions, wanted: Array, confidence: float
) -> RuleSet:
    """Each set gives a rule per `wanted` item in it, which is kept if it has this confidence."""
    items = itemsets.items
    is_outcome = np.append(wanted, False)[items] & (items[:, 1:2] != NO_ITEM).any(axis=1)[:, None]
    sets, places = np.nonzero(is_outcome)
    met = itemsets.counts_without(sets, places)
    kept = np.flatnonzero(_ratio(itemsets.counts[sets], met) >= confidence)
    sets, places, others = sets[kept], places[kept], np.arange(items.shape[1] - 1)
    antecedents = items[sets[:, None], others + (others >= places[:, None])].astype(np.int32)
    return RuleSet(
        *(baskets.vocabulary, len(baskets), baskets.item_counts, wanted),
        *(antecedents, items[sets, places], met[kept], itemsets.counts[sets]),
    )


def name_antecedents(rules: RuleSet) -> list[list[str]]:
    names = rules.vocabulary.items
    return [sorted(names[i] for i in row if i != NO_ITEM) for row in rules.antecedents.tolist()]
