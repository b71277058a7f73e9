"""Dividing rows between train, dev and test."""

import re
from collections.abc import Sequence

import numpy as np

from mlcli.core.dataset import Array
from mlcli.core.errors import UserError, counted, quoted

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
            f"The split {quoted(text)} is not up to three shares that add up to 100.",
            "Write it as 60/20/20, 98/1/1, 70/30 (no test part) or 100 (all train).",
        )
    return (*(share / total for share in shares), 0.0, 0.0)[:3]


def shuffled_order(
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


def time_order(times: Array, units: Array | None) -> tuple[Array, Array, Array]:
    """Units from earliest to latest, their sizes, and each row's. Equal times are one unit."""
    if units is None:
        units = np.unique(times, return_inverse=True)[1]
    latest = np.full(units.max() + 1, -np.inf)
    np.maximum.at(latest, units, times)
    return np.argsort(latest, kind="stable"), np.bincount(units), units


def cut(order: Array, sizes: Array, shares: Sequence[float], what: str = "row") -> Array:
    """Each unit's part, when units are dealt in `order`. Every part with a share gets a unit."""
    wanted = [part for part, share in enumerate(shares) if share]
    if len(order) < len(wanted):
        raise UserError(
            f"{counted(len(order), what)} cannot be split into {len(wanted)} parts.",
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


def folds(strata: Array, units: Array | None, count: int, rng: np.random.Generator) -> Array:
    """Each row's fold, for cross-validation."""
    order, sizes = shuffled_order(strata, units, rng)
    if len(order) < count:
        raise UserError(f"There are too few rows or groups for {count} folds.")
    # Dealing each stratum in turn spreads even a small class over the folds.
    unit_strata = strata if units is None else strata[np.unique(units, return_index=True)[1]]
    order = order[np.argsort(unit_strata[order], kind="stable")]
    dealt = np.empty(len(sizes), np.intp)
    dealt[order] = np.arange(len(order)) % count
    return dealt if units is None else dealt[units]
