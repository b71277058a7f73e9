"""Frequent itemsets by Eclat: a set is a row of bits, one per basket, and extending it is an AND.

Items are ranked from rare to common, and a set belongs to its rarest item. Its bits need only
cover the baskets that hold that item, which in sparse data is a few words.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mlcli.core.matrix import Array
from mlcli.tasks.rules.transactions import Transactions

# Fills the places after the last item of a set.
NO_ITEM = -1
# An item in this share of baskets gains too little from covering only its own.
_COMMON = 1 / 8
# Words that are worked on at once, which stay in the cache.
_STEP_WORDS = 1 << 16
_BATCH_ENTRIES = 1 << 20


class TooManyItemsets(Exception):
    """The thresholds let through more than the caller would accept."""


@dataclass(frozen=True, eq=False)
class Itemsets:
    """A row of items for each set, and how many baskets hold it."""

    items: Array
    counts: Array

    def counts_without(self, sets: Array, places: Array) -> Array:
        """The count of each of `sets` less its item at `places`, which must leave an item.

        It is 0 where a search that was cut short never reached the smaller set.
        """
        # A set's key is the sum of a random word per item: two collide once in 2⁶⁴.
        words = np.random.default_rng(0).bit_generator.random_raw(self.items.max(initial=0) + 2)
        words[NO_ITEM] = 0
        keys = words[self.items].sum(axis=1)
        order = np.argsort(keys)
        wanted = keys[sets] - words[self.items[sets, places]]
        found = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
        return np.where(keys[found] == wanted, self.counts[found], 0)


def pack_bits(rows: Array, places: Array, height: int, width: int) -> Array:
    """`height` rows of at least `width` bits, with a 1 at each distinct (row, place)."""
    words = -(-width // 64)
    bits = np.zeros(height * words, np.uint64)
    np.add.at(bits, rows * words + (places >> 6), np.uint64(1) << (places & 63).astype(np.uint64))
    return bits.reshape(height, words)


def count_ones(bits: Array) -> Array:
    return np.asarray(np.einsum("ij->i", np.bitwise_count(bits), dtype=np.int32))


def find_frequent_itemsets(
    baskets: Transactions,
    least: int,
    longest: int | None,
    most: int,
    advance: Callable[[int, int], bool] = lambda done, total: True,
    has_time: Callable[[], bool] = lambda: True,
) -> Itemsets:
    """Every set of up to `longest` items that `least` baskets hold; TooMany if over `most`.

    If `advance` says to stop, the result is complete for the commoner items and lacks the rest.
    If `has_time` does, which is asked far more often, it may lack any set of several items.
    """
    frequent = np.flatnonzero(baskets.item_counts >= least)
    frequent = frequent[np.argsort(baskets.item_counts[frequent], kind="stable")]
    search = _Search(baskets, frequent, least, longest or len(frequent), most, has_time)
    rare = int(np.searchsorted(search.counts, _COMMON * len(baskets)))
    search.from_common(rare)
    for start, stop in search.batches(rare):
        search.from_rare(start, stop)
        if not advance(len(frequent) - start, len(frequent)):
            break
    items = np.full((search.total, max(sets.shape[1] for sets, _ in search.found)), NO_ITEM)
    i = 0
    for sets, _ in search.found:
        items[i : i + len(sets), : sets.shape[1]] = frequent[sets]
        i += len(sets)
    return Itemsets(items, np.concatenate([counts for _, counts in search.found]))


def _followers(places: Array, ends: Array) -> tuple[Array, Array]:
    """Each index into `places`, paired with every later place that is before its end."""
    counts = ends - places - 1
    leaders = np.repeat(np.arange(len(places)), counts)
    return leaders, np.arange(len(leaders)) + (ends - np.cumsum(counts))[leaders]


class _Search:
    """Here an item is its rank among `frequent`."""

    def __init__(
        self,
        baskets: Transactions,
        frequent: Array,
        least: int,
        longest: int,
        most: int,
        has_time: Callable[[], bool],
    ) -> None:
        ranks = np.full(len(baskets.vocabulary.items), NO_ITEM)
        ranks[frequent] = np.arange(len(frequent))
        self._baskets = Transactions.of(
            baskets.vocabulary, len(baskets), baskets.owners, ranks[baskets.items]
        )
        self._least, self._longest, self._most = least, longest, most
        self._has_time = has_time
        self.counts = baskets.item_counts[frequent]
        # The entries of each item, and where each entry's basket ends.
        narrow = self._baskets.items.astype(np.min_scalar_type(len(frequent)))
        self._by_item = np.argsort(narrow, kind="stable")
        self._starts = np.append(0, np.cumsum(self.counts))
        self._ends = np.cumsum(self._baskets.sizes)[self._baskets.owners]
        self.found = [(np.arange(len(frequent))[:, None], self.counts)]
        self.total = len(frequent)

    def from_common(self, start: int) -> None:
        """The sets of the items from `start` on, with a bit for every basket."""
        baskets, count = self._baskets, len(self.counts) - start
        entries = self._by_item[self._starts[start] :]
        bits = pack_bits(
            baskets.items[entries] - start, baskets.owners[entries], count, len(baskets)
        )
        self._extend(start + np.arange(count)[:, None], bits, np.zeros(count, int))

    def batches(self, stop: int) -> Iterator[tuple[int, int]]:
        """Runs of the items before `stop`, commonest first, that need about as many bits."""
        later = self._ends - np.arange(len(self._ends))
        work = np.cumsum(np.bincount(self._baskets.items, later) + len(self.counts))
        while stop:
            alike = np.searchsorted(np.maximum(self.counts, 64), self.counts[stop - 1] / 2)
            start = int(max(alike, np.searchsorted(work, work[stop - 1] - _BATCH_ENTRIES)))
            yield start, stop
            stop = start

    def from_rare(self, start: int, stop: int) -> None:
        """The sets of these items. Pairs are counted from the entries, which skips the absent."""
        items, width = self._baskets.items, len(self.counts)
        entries = self._by_item[self._starts[start] : self._starts[stop]]
        leaders, followers = _followers(entries, self._ends[entries])
        pairs = ((items[entries] - start) * width)[leaders] + items[followers]
        counts = np.bincount(pairs)
        is_frequent = counts >= self._least
        kept, used = np.flatnonzero(is_frequent), np.flatnonzero(is_frequent[pairs])
        sets = np.column_stack([start + kept // width, kept % width])
        self._keep(sets, counts[kept])
        places = self._starts[start] + np.arange(len(entries)) - self._starts[items[entries]]
        rows = (np.cumsum(is_frequent) - 1)[pairs[used]]
        bits = pack_bits(rows, places[leaders[used]], len(kept), self.counts[stop - 1])
        self._extend(sets, bits, sets[:, 0])

    def _extend(self, sets: Array, bits: Array, parents: Array) -> None:
        """Join the sets that share a parent, depth first, so that few bits are held at a time."""
        if sets.shape[1] >= self._longest or len(sets) < 2:
            return
        ends = np.searchsorted(parents, parents, "right")
        steps = np.cumsum(ends - np.arange(len(sets)) - 1) * bits.shape[1] // _STEP_WORDS
        for some in np.split(np.arange(len(sets)), np.flatnonzero(np.diff(steps)) + 1):
            leaders, right = _followers(some, ends[some])
            left = some[leaders]
            joined = bits.take(left, axis=0)
            joined &= bits.take(right, axis=0)
            counts = count_ones(joined)
            kept = np.flatnonzero(counts >= self._least)
            longer = np.column_stack([sets[left[kept]], sets[right[kept], -1]])
            self._keep(longer, counts[kept])
            self._extend(longer, joined[kept], left[kept])
            if not self._has_time():
                return

    def _keep(self, sets: Array, counts: Array) -> None:
        if len(sets):
            self.found.append((sets, counts))
            self.total += len(sets)
            # Every subset of a frequent set is frequent too.
            if max(self.total, 2 ** sets.shape[1] - 1) > self._most:
                raise TooManyItemsets
