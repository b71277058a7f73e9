"""Every division of rows: into train, dev and test, into folds, and into inner holdouts.

All of them keep the rows of a group together, and validate on later rows if there is a time.

"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.formatting import pluralize, quote
from mlcli.core.matrix import Array, digest_sparse_block

PARTS = ("train", "dev", "test")
TRAIN, DEV, TEST, UNUSED = range(4)
_LARGE = 200_000


def parse_shares(text: str, rows: int) -> tuple[float, ...]:
    """The shares of train, dev and test, summing to 1."""
    if text.strip().lower() == "auto":
        text = "60/20/20" if rows < _LARGE else "98/1/1"
    try:
        shares = [
            float(part.rstrip("%")) for part in re.split(r"\s*[/:,-]\s*|\s+", text.strip("[] "))
        ]
    except ValueError:
        shares = []
    total = sum(shares)
    if not (
        1 <= len(shares) <= 3
        and shares[0] > 0
        and min(abs(total - 100) / 100, abs(total - 1)) < 0.011
    ):
        raise UserError(
            f"The split {quote(text)} is not up to three shares that add up to 100.",
            "Write it as 60/20/20, 98/1/1, 70/30 (no test part) or 100 (all train).",
        )
    return (*(share / total for share in shares), 0.0, 0.0)[:3]


def shuffle_stratified(
    strata: Array, units: Array | None, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The units in a random order in which every stretch has its share of each stratum.

    `units` numbers the rows that must stay together, from 0; without it each row is a unit.
    Returns that order and each unit's size. One unit of each stratum comes first, so that
    training sees them all.
    """
    sizes = np.ones(len(strata), np.intp) if units is None else np.bincount(units)
    if units is not None:
        # A unit counts for its rarest stratum, which is the one that most needs spreading.
        by_rarity = np.argsort(-np.bincount(strata)[strata], kind="stable")
        strata, row_strata = np.empty(len(sizes), strata.dtype), strata
        strata[units[by_rarity]] = row_strata[by_rarity]
    order, narrow = rng.permutation(len(sizes)), strata.astype(np.min_scalar_type(strata.max()))
    order = order[np.argsort(narrow[order], kind="stable")]
    positions = []
    for members in np.split(
        sizes if units is None else sizes[order], np.cumsum(np.bincount(strata))[:-1]
    ):
        positions.append((np.cumsum(members) - members / 2) / max(members.sum(), 1))
        positions[-1][:1] = -1
    return order[np.argsort(np.concatenate(positions), kind="stable")], sizes


def _sort_by_time(times: Array, units: Array | None) -> tuple[Array, Array, Array]:
    """Units from earliest to latest, their sizes, and each row's. Equal times are one unit."""
    if units is None:
        units = np.unique(times, return_inverse=True)[1]
    latest = np.full(units.max() + 1, -np.inf)
    np.maximum.at(latest, units, times)
    return np.argsort(latest, kind="stable"), np.bincount(units), units


def cut_order(order: Array, sizes: Array, shares: Sequence[float], what: str = "row") -> Array:
    """Deal the units to parts in `order`. Every part with a share gets a unit."""
    wanted = [part for part, share in enumerate(shares) if share]
    if len(order) < len(wanted):
        raise UserError(
            f"{pluralize(len(order), what)} cannot be split into {len(wanted)} parts.",
            "Use --split 100 to train on everything.",
        )
    ends = np.cumsum(sizes[order])
    middles = ends - sizes[order] / 2
    parts, end = np.empty(len(order), np.uint8), len(order)
    for place, part in reversed(list(enumerate(wanted))):
        taken = ends[end - 1] - round(shares[part] * int(ends[-1]))
        start = int(np.clip(np.searchsorted(middles, taken), place, end - 1)) if place else 0
        parts[order[start:end]], end = part, start
    return parts


def _deal_folds(strata: Array, units: Array | None, count: int, rng: np.random.Generator) -> Array:
    """Each row's fold, for cross-validation."""
    order, sizes = shuffle_stratified(strata, units, rng)
    if len(order) < count:
        raise UserError(f"There are too few rows or groups for {count} folds.")
    # Dealing each stratum in turn spreads even a small class over the folds.
    unit_strata = strata if units is None else strata[np.unique(units, return_index=True)[1]]
    order = order[np.argsort(unit_strata[order], kind="stable")]
    dealt = np.empty(len(sizes), np.intp)
    dealt[order] = np.arange(len(order)) % count
    return dealt if units is None else dealt[units]


def assign_parts(
    strata: Array,
    units: Array | None,
    times: Array | None,
    shares: Sequence[float],
    rng: np.random.Generator,
    what: str = "row",
) -> Array:
    """Give each row the index of its part. Rows with equal `units` stay together."""
    units = _renumber(units)
    if times is None:
        order, sizes = shuffle_stratified(strata, units, rng)
    else:
        order, sizes, units = _sort_by_time(times, units)
    parts = cut_order(order, sizes, shares, what)
    return parts if units is None else np.asarray(parts[units])


def assign_folds(
    strata: Array, units: Array | None, times: Array | None, count: int, rng: np.random.Generator
) -> Array:
    """Give each row the fold that predicts it. By time, the earliest rows get −1, for none."""
    if times is None:
        return _deal_folds(strata, _renumber(units), count, rng)
    shares = [1 / (count + 1)] * (count + 1)
    return np.asarray(
        assign_parts(strata, units, times, shares, rng, "distinct time").astype(int) - 1
    )


def iterate_folds(fold_ids: Array, by_time: bool) -> Iterator[tuple[Array, Array]]:
    """Yield each fold's training and validation rows. By time, it trains on earlier rows only."""
    for fold in np.unique(fold_ids[fold_ids >= 0]):
        is_train = fold_ids < fold if by_time else fold_ids != fold
        yield np.flatnonzero(is_train), np.flatnonzero(fold_ids == fold)


def list_class_rows(data: Dataset) -> list[Array]:
    """List the labelled rows, by class if there is one target with classes."""
    if not data.n_classes or len(data.targets) > 1:
        return [np.flatnonzero(data.has_target)]
    return [np.flatnonzero(data.y == label) for label in range(data.n_classes)]


def _renumber(units: Array | None) -> Array | None:
    return None if units is None else np.unique(units, return_inverse=True)[1]


class Splitter(ABC):
    """A division of a dataset into folds. A holdout has one fold.

    Subclasses differ only in how they spread independent rows.
    """

    def assign(self, data: Dataset, rng: np.random.Generator) -> Array:
        """Give each row the fold that validates on it, or −1 if it is only trained on."""
        rows = np.flatnonzero(data.has_target)
        groups, times = (None if keys is None else keys[rows] for keys in (data.groups, data.time))
        keys = times if groups is None else groups
        # One group or one time gives nothing to divide by.
        if keys is None or (n_units := len(np.unique(keys))) < 2:
            return self._assign_rows(data, rng)
        strata = np.zeros(len(data), np.intp)
        for label, members in enumerate(list_class_rows(data)):
            strata[members] = label
        fold_ids = np.full(len(data), -1)
        fold_ids[rows] = self._assign_units(strata[rows], groups, times, n_units, rng)
        return fold_ids

    def split(self, data: Dataset, rng: np.random.Generator) -> list[tuple[Array, Array]]:
        """List the training and validation rows of each fold that has both."""
        by_time = data.time is not None and np.ptp(data.time) > 0
        folds = iterate_folds(self.assign(data, rng), by_time)
        return [(train, valid) for train, valid in folds if len(train)]

    def split_dataset(
        self, data: Dataset, rng: np.random.Generator
    ) -> list[tuple[Dataset, Dataset]]:
        return [(data.take(train), data.take(valid)) for train, valid in self.split(data, rng)]

    @abstractmethod
    def _assign_rows(self, data: Dataset, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def _assign_units(
        self,
        strata: Array,
        groups: Array | None,
        times: Array | None,
        n_units: int,
        rng: np.random.Generator,
    ) -> Array: ...


@dataclass(frozen=True)
class KFold(Splitter):
    """Shuffled K-fold cross-validation."""

    n_folds: int

    def _assign_rows(self, data: Dataset, rng: np.random.Generator) -> Array:
        return rng.permutation(len(data)) % self.n_folds

    def _assign_units(
        self,
        strata: Array,
        groups: Array | None,
        times: Array | None,
        n_units: int,
        rng: np.random.Generator,
    ) -> Array:
        most = n_units if times is None else n_units - 1
        return assign_folds(strata, groups, times, min(self.n_folds, most), rng)

    def assign_all(self, data: Dataset, rng: np.random.Generator) -> Array:
        """Put every row in a fold, for features that are computed out of fold."""
        return self.assign(data, rng) % (self.n_folds + 1)


class StratifiedKFold(KFold):
    """K-fold that spreads each class evenly. A class's only row is never validated on."""

    def _assign_rows(self, data: Dataset, rng: np.random.Generator) -> Array:
        fold_ids, dealt = np.full(len(data), -1), 0
        for rows in list_class_rows(data):
            if len(rows) > 1:
                fold_ids[rng.permutation(rows)] = (dealt + np.arange(len(rows))) % self.n_folds
                dealt += len(rows)
        return fold_ids


class SortedKFold(KFold):
    """K-fold that spreads the target's values evenly, and keeps duplicate rows together."""

    def _assign_rows(self, data: Dataset, rng: np.random.Generator) -> Array:
        return _rank_by_target(data, rng) % self.n_folds


@dataclass(frozen=True)
class StratifiedHoldout(Splitter):
    """One validation set, with `fraction` of the labelled rows of each class."""

    fraction: float

    def _assign_rows(self, data: Dataset, rng: np.random.Generator) -> Array:
        fold_ids = np.full(len(data), -1)
        for rows in list_class_rows(data):
            fold_ids[rng.choice(rows, int(self.fraction * len(rows) + 0.5), replace=False)] = 0
        if len(data.targets) > 1:
            # Each target must keep a training row that counts.
            for single in data.split_by_target():
                fold_ids[np.argmax(single.weights * single.has_target)] = -1
        return fold_ids

    def _assign_units(
        self,
        strata: Array,
        groups: Array | None,
        times: Array | None,
        n_units: int,
        rng: np.random.Generator,
    ) -> Array:
        shares = (1 - self.fraction, self.fraction)
        return np.asarray(assign_parts(strata, groups, times, shares, rng).astype(int) - 1)


class SortedHoldout(StratifiedHoldout):
    """A holdout that spreads the target's values evenly, and keeps duplicate rows together."""

    def _assign_rows(self, data: Dataset, rng: np.random.Generator) -> Array:
        return np.where(_rank_by_target(data, rng) * self.fraction % 1 < self.fraction, 0, -1)


def _rank_by_target(data: Dataset, rng: np.random.Generator) -> Array:
    """Rank the rows by their target, with ties broken at random.

    Copies of a row share a place, or memorising would score well; unless repeats are the norm.
    """
    x = digest_sparse_block(data.x)
    prints = np.einsum("ij,j->i", x, rng.random(x.shape[1])) + data.y
    _, firsts, originals = np.unique(prints, return_index=True, return_inverse=True)
    if len(firsts) < max(3, len(data) / 2):
        firsts = originals = np.arange(len(data))
    return np.asarray(np.lexsort((rng.random(len(firsts)), data.y[firsts])).argsort()[originals])


def assign_choice_folds(data: Dataset, n_folds: int) -> Array:
    """Divide validation rows, so that each can be scored by a choice made on the other folds.

    A choice of one number cannot tell earlier from later, so time only keeps neighbours together.
    """
    if data.groups is None and data.time is not None:
        ranks = np.searchsorted(np.sort(data.time), data.time)
        data = replace(data, groups=ranks * 4 * n_folds // len(data))
    fold_ids = StratifiedKFold(n_folds).assign(replace(data, time=None), np.random.default_rng(0))
    return np.asarray(np.maximum(fold_ids, 0))


def list_choice_folds(data: Dataset, n_folds: int) -> list[tuple[Array, Array]]:
    """List, for each fold of `assign_choice_folds`, the rows that choose and its own."""
    pairs = iterate_folds(assign_choice_folds(data, n_folds), by_time=False)
    return [(others, own) for others, own in pairs if len(others)]
