"""Data checks: target leakage, duplicates, and other faults that make scores mislead."""

import math
from collections.abc import Collection

import numpy as np

from mlcli.core.dataset import Dataset, TargetInfo
from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited, pluralize, quote
from mlcli.core.matrix import Array, digest_sparse_block
from mlcli.core.splitters import list_class_rows
from mlcli.engines.mutual_information import make_strata
from mlcli.io.near_duplicates import MIN_SHARE, estimate_near_duplicate_shares
from mlcli.io.screening import hash_rows
from mlcli.metrics.uncertainty import estimate_design_effect, list_clusterings

SMALL_DEV = 50
DRIFT_ROWS = 5000
_RARE = 5
_MIN_LEAK_ROWS, _LEAK_ROWS = 30, 1500
_GIVEN_AWAY = 0.98
# The least agreement of an imperfect copy: with classes, and beyond chance with a number's order.
_COPIES_CLASSES, _COPIES_NUMBER = 0.9, 0.7


def check_split_sizes(rows: dict[str, int], supervised: bool) -> list[Finding]:
    findings = []
    if not rows["dev"]:
        message = "There is no dev part, so nothing shows how the model does on new rows."
        findings.append(Finding("no_dev", message))
    elif rows["dev"] < SMALL_DEV:
        message = f"Dev is too small to trust: {pluralize(rows['dev'], 'row')}."
        if supervised:
            message += " `compare` and `--cv` score the train rows too."
        findings.append(Finding("small_dev", message))
    if not rows["test"]:
        message = (
            "There is no test part, so no unbiased score is left once dev has guided a choice."
        )
        findings.append(Finding("no_test", message))
    return findings


def check_class_balance(train: Dataset, target: TargetInfo) -> list[Finding]:
    if not train.n_classes:
        return []
    counts = np.bincount(make_strata(train.y, True), minlength=train.n_classes + 1)[1:]
    findings = []
    rare = np.flatnonzero((counts < _RARE) & (counts < counts.max() / 4))
    if len(rare):
        names = join_limited([f"{quote(target.classes[i])} ({counts[i]})" for i in rare])
        message = f"Too few train rows to learn or score these classes: {names}."
        findings.append(Finding("rare_class", message, target.column))
    if (share := counts.max() / counts.sum()) >= 0.9:
        message = (
            f"Imbalanced classes: always saying {quote(target.classes[counts.argmax()])} is "
            f"{share:.1%} accurate. Judge by f1 or average_precision."
        )
        findings.append(Finding("imbalanced", message, target.column))
    return findings


def check_target_leakage(train: Dataset, target: TargetInfo) -> list[Finding]:
    """Columns that alone, or as a plain sum, give the target away."""
    candidates = train.find_columns("number", "category")
    if len({feature.column for feature in train.features}) < 2 or not len(candidates):
        return []
    sample = _leak_sample(train)
    shares = _explained_by_neighbors(sample, candidates)
    leaking = candidates[shares >= _GIVEN_AWAY]
    if len(leaking) > 1 and 2 * len(leaking) >= len(candidates):
        # Where most columns tell the target, the problem is easy; only its copies are leaks.
        leaking = leaking[[_restates(sample.x[:, i], sample) for i in leaking]]
    is_copy = _copies_classes if sample.n_classes else _copies_number
    copies = candidates[is_copy(sample, candidates)]
    columns = {sample.features[i].column for i in (*leaking, *copies)}
    advice = "That is a leak, unless it will be known when predicting."
    findings = [
        Finding("leak", f"{quote(name)} alone gives {quote(target.column)} away. {advice}", name)
        for name in sorted(columns)
    ]
    if not findings and (terms := _summands(sample)):
        names = " and ".join(map(quote, terms))
        message = f"{quote(target.column)} is exactly the sum or difference of {names}: a leak."
        findings = [Finding("leak", message, name) for name in terms]
    return findings


def _restates(values: Array, sample: Dataset) -> bool:
    if sample.n_classes:
        return len(np.unique(values)) <= sample.n_classes + 1
    steps = np.diff(values[np.argsort(sample.y)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def _copies_classes(sample: Dataset, candidates: Array) -> Array:
    """For each feature, whether nearly all rows of each class have a value of that class's own."""
    members = [rows for rows in list_class_rows(sample) if len(rows) >= _RARE]
    if len(members) < 2 or len(sample) < _MIN_LEAK_ROWS:
        return np.zeros(len(candidates), bool)
    x = sample.x[:, candidates]
    x = np.where(np.isnan(x), np.inf, x)
    # A value that most rows share is the median of a few of them.
    usual = np.array([np.sort(x[rows[:15]], axis=0)[len(rows[:15]) // 2] for rows in members])
    hits = np.array(
        [np.sum(x[rows] == own, axis=0) for rows, own in zip(members, usual, strict=True)]
    )
    sizes, ordered = np.array([*map(len, members)]), np.sort(usual, axis=0)
    return np.asarray(
        (ordered[1:] != ordered[:-1]).all(axis=0)
        & (hits.sum(axis=0) >= _COPIES_CLASSES * sizes.sum())
        # One miss is excused, as it is a large share of a rare class.
        & (np.mean(np.minimum((hits + 1) / sizes[:, None], 1), axis=0) >= _COPIES_CLASSES)
    )


def _copies_number(sample: Dataset, candidates: Array) -> Array:
    """For each feature, whether sorting by it puts most rows beside their neighbours in the target.

    A copy with some wrong cells does that, and a feature that only tracks the target does not.
    """
    values, ranks = np.unique(sample.y, return_inverse=True)
    reach = 2 if len(values) > max(len(sample) / 10, _MIN_LEAK_ROWS) else 0
    by_chance = np.mean(np.abs(np.diff(ranks)) <= reach) if len(sample) >= _MIN_LEAK_ROWS else 1
    if (1 - by_chance) * len(sample) < _MIN_LEAK_ROWS:
        return np.zeros(len(candidates), bool)
    steps = np.diff(ranks.astype(np.int16)[np.argsort(sample.x[:, candidates].T, axis=1)], axis=1)
    # Even an exact copy must step from each value of the target to the next.
    needed = 0 if reach else len(values) - 1
    shares = (np.sum(np.abs(steps) <= reach, axis=1) + needed) / steps.shape[1]
    return np.asarray(shares - by_chance >= _COPIES_NUMBER * (1 - by_chance))


def _leak_sample(train: Dataset) -> Dataset:
    """Shuffled, and with enough rows of each class."""
    rng = np.random.default_rng(0)
    rows = rng.choice(len(train), min(len(train), 100_000), replace=False)
    rows = rows[~np.isnan(train.y[rows])]
    if train.n_classes:
        most = max(10, _LEAK_ROWS // train.n_classes)
        by_class = [
            rows[train.y[rows] == label][:most] for label in range(min(train.n_classes, 150))
        ]
        rows = rng.permutation(np.concatenate(by_class))
    return train.take(rows[:_LEAK_ROWS])


def _explained_by_neighbors(sample: Dataset, candidates: Array) -> Array:
    """For each feature, the share of the target's variation that its nearest neighbour explains.

    Rows are sorted by the feature; the target then changes from row to row only if the feature
    fails to fix it. Numbers are compared by rank, so that no outlier decides.
    """
    order = np.argsort(sample.x[:, candidates].T, axis=1)
    rows = len(sample)
    if sample.n_classes:
        counts = np.bincount(sample.labels)
        labels = sample.labels.astype(np.int16)[order]
        changes = np.count_nonzero(labels[:, 1:] != labels[:, :-1], axis=1)
        # A code for the target may put its classes in any order, but must change between them.
        needed = np.count_nonzero(counts) - 1
        observed, by_chance = changes - needed, rows - counts @ counts / rows - needed
    else:
        ranks = np.searchsorted(np.sort(sample.y), sample.y).astype(np.float32)
        # Stricter than for classes: honest features often track a number closely.
        observed = 4 * np.sum(np.diff(ranks[order], axis=1) ** 2, axis=1)
        by_chance = 2 * ranks.var() * rows
    if rows < _MIN_LEAK_ROWS or by_chance < 12:
        return np.zeros(len(candidates))
    return np.asarray(1 - observed / by_chance)


def _summands(sample: Dataset) -> list[str]:
    numbers = sample.find_columns("number")
    numbers = numbers[np.isfinite(sample.x[:, numbers]).all(axis=0)][:100]
    if sample.n_classes or not 3 <= len(numbers) < len(sample) / 3:
        return []
    x, y = sample.x[:400, numbers], sample.y[:400]
    size = np.abs(x).max(axis=0) + 1e-300
    with np.errstate(over="ignore", invalid="ignore"):
        signs = np.round(np.linalg.lstsq(x / size, y, rcond=None)[0] / size)
        used = np.flatnonzero(signs)
        is_exact = np.abs(sample.x[:, numbers] @ signs - sample.y).max() <= 1e-4 * np.ptp(y)
    if is_exact and np.abs(signs).max() == 1 and 2 * len(used) <= len(numbers):
        return [sample.features[i].column for i in numbers[used]]
    return []


def check_distribution_shift(
    first: Dataset, second: Dataset, parts: tuple[str, str], target: str, ignored: Collection[str]
) -> list[Finding]:
    """Columns whose values differ between two parts by more than chance, and enough to matter."""
    rng = np.random.default_rng(0)
    first, second = first.sample(DRIFT_ROWS, rng), second.sample(DRIFT_ROWS, rng)
    pairs = [
        (feature.column, first.x[:, i], second.x[:, i])
        for i, feature in enumerate(first.features)
        if feature.kind != "word" and feature.column not in ignored
    ]
    if target:
        pairs.append((target, first.y, second.y))
    distances: dict[str, float] = {}
    for name, a, b in pairs:
        own, other = first, second
        if name == target:
            own, other = first.drop_unlabelled(), second.drop_unlabelled()
            a, b = own.y, other.y
        if not (len(a) and len(b)):
            continue
        # The Kolmogorov–Smirnov distance, against its bound at 0.1% over all the columns.
        by_chance = math.sqrt(math.log(2000 * len(pairs)) / 2 * (1 / len(a) + 1 / len(b)))
        if (distance := _distance(a, b)) > max(by_chance, 0.1):
            effect = max(_estimate_dependence(a, own), _estimate_dependence(b, other))
            if distance > by_chance * math.sqrt(effect):
                distances[name] = distance
    if not distances:
        return []
    worst = sorted(distances, key=lambda name: -distances[name])
    message = (
        f"{parts[0].capitalize()} and {parts[1]} do not come from one distribution: they differ in "
        f"{join_limited([*map(quote, worst)], 4)}. Scores on one may not hold on the other."
    )
    return [Finding("distribution_shift", message, worst[0])]


def _estimate_dependence(values: Array, data: Dataset) -> float:
    """The design effect of a column's ranks: how many rows of a group or a period count as one."""
    ordered = np.sort(values)
    ranks = (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / 2
    if not np.ptp(ranks):
        return 1.0
    if data.time is not None:
        # A trend is a shift to report, so only the variation about it counts as chance.
        design = np.column_stack(
            [np.ones(len(data)), np.searchsorted(np.sort(data.time), data.time)]
        )
        ranks = ranks - design @ np.linalg.lstsq(design, ranks, rcond=None)[0]
        if np.ptp(ranks) < 1:
            return 1.0
    clusterings, weights = list_clusterings(data.groups, data.time), np.ones(len(data))
    return max((estimate_design_effect(ranks, weights, each) for each in clusterings), default=1.0)


def _distance(a: Array, b: Array) -> float:
    """The largest gap between two cumulative distributions. Blanks and unseen levels sort last."""
    both = np.concatenate([a, b])
    below = [np.searchsorted(np.sort(part), both, "right") / len(part) for part in (a, b)]
    return float(np.abs(below[0] - below[1]).max())


def check_overlap(train: Dataset, other: Dataset, part: str) -> list[Finding]:
    """Rows of a ready part that are also train rows, beyond the repeats within train itself."""
    seen, given = (
        hash_rows([*digest_sparse_block(data.x).T, data.y], np.arange(len(data)))
        for data in (train, other)
    )
    distinct, counts = np.unique(seen, return_counts=True)
    shared = int(np.isin(given, distinct).sum())
    if shared <= (2 * counts[counts > 1].sum() / len(train) + 0.01) * len(other):
        return _check_near_overlap(train, other, part)
    message = (
        f"{part.capitalize()} has {pluralize(shared, 'duplicate')} of train rows, "
        "so its scores are "
        "too optimistic. Remove the duplicates."
    )
    return [Finding("duplicate_rows", message)]


def _check_near_overlap(train: Dataset, other: Dataset, part: str) -> list[Finding]:
    places = train.find_columns("number", "category", "flag")
    own, given = ([*(data.x[:, i] for i in places), data.y] for data in (train, other))
    is_category = [*train.is_category[places], bool(train.n_classes)]
    within, across = estimate_near_duplicate_shares(own, given, is_category)
    if across < 2 * within + MIN_SHARE:
        return []
    message = (
        f"About {across:.0%} of the {part} rows are near-duplicates of train rows, so its scores "
        "are too optimistic. Remove them, or keep each with its original."
    )
    return [Finding("duplicate_rows", message)]
