"""Transactions (baskets) as a sparse matrix of items."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from mlcli.core.matrix import Array
from mlcli.core.stored import Stored
from mlcli.io.number_format import NumberFormat


@dataclass(frozen=True)
class ItemColumn(Stored):
    """A column of an ordinary table, which gives a basket at most one item.

    A flag is the item itself. A category has an item per level, and the numeric kinds have one
    per entry of `starts`: that very number, or the range that begins there.
    """

    name: str
    kind: Literal["flag", "category", "number", "range"]
    levels: tuple[str, ...] = ()
    starts: tuple[float, ...] = ()
    fold: bool = True
    # What may follow each number, such as kg, if there is no `format`.
    unit: str = ""
    format: NumberFormat | None = None

    @property
    def items(self) -> list[str]:
        if self.kind == "flag":
            return [self.name]
        return [f"{self.name}={level}" for level in self.levels]


@dataclass(frozen=True)
class ItemVocabulary(Stored):
    """The items that are known, and where a file holds them."""

    items: tuple[str, ...]
    fold: bool = True
    ignored: tuple[str, ...] = ()
    # For a file with a row per item.
    transaction: str | None = None
    item: str | None = None
    # For an ordinary table: their items, in order, are `items`.
    columns: tuple[ItemColumn, ...] = ()
    # The training file's columns in order, by which a file without a header is matched.
    header: tuple[str, ...] = ()

    @cached_property
    def slots(self) -> Array:
        """A number per item, shared by those that exclude each other."""
        sizes = [len(column.items) for column in self.columns] or [1] * len(self.items)
        return np.repeat(np.arange(len(sizes)), sizes)


@dataclass(frozen=True, eq=False)
class Transactions:
    """A sparse 0/1 matrix: an entry per item in a basket, by basket and then by item."""

    vocabulary: ItemVocabulary
    count: int
    owners: Array
    items: Array

    @staticmethod
    def of(vocabulary: ItemVocabulary, count: int, owners: Array, items: Array) -> "Transactions":
        """From entries in any order, with repeats. Those with a negative item are left out."""
        width = max(len(vocabulary.items), 1)
        keys = np.sort((owners.astype(np.int64) * width + items)[items >= 0])
        return Transactions(
            vocabulary, count, *np.divmod(keys[np.diff(keys, prepend=-1) > 0], width)
        )

    def __len__(self) -> int:
        return self.count

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.owners, minlength=self.count)

    @cached_property
    def item_counts(self) -> Array:
        return np.bincount(self.items, minlength=len(self.vocabulary.items))

    def keeping(self, entries: Array) -> "Transactions":
        return replace(self, owners=self.owners[entries], items=self.items[entries])

    def take(self, rows: Array) -> "Transactions":
        """`rows` are in rising order."""
        if len(rows) == self.count:
            return self
        places = np.full(self.count, -1)
        places[rows] = np.arange(len(rows))
        owners = places[self.owners]
        return Transactions(
            self.vocabulary, len(rows), owners[owners >= 0], self.items[owners >= 0]
        )

    def block(self, rows: slice) -> "Transactions":
        entries = slice(*np.searchsorted(self.owners, [rows.start, rows.stop]))
        owners = self.owners[entries] - rows.start
        return Transactions(self.vocabulary, rows.stop - rows.start, owners, self.items[entries])
