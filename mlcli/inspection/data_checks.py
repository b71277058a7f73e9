"""Data checks: target leakage, duplicates, and other faults that make scores mislead."""

import math
from collections.abc import Collection

import numpy as np

from mlcli.core.dataset import Dataset, TargetInfo
from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited, pluralize, quote
from mlcli.core.matrix import Array
from mlcli.engines.mutual_information import make_strata
from mlcli.io.screening import hash_rows

SMALL_DEV = 50
DRIFT_ROWS = 5000
_RARE = 5
_LEAK_ROWS = 1500
_GIVEN_AWAY = 0.98


def check_split_sizes(rows: dict[str, int], supervised: bool) -> list[Finding]:
    findings = []
    if not rows["dev"]:
        message = "There is no dev part, so nothing shows how the model does on new rows."
        findings.append(Finding("no_dev", message))
    elif rows["dev"] < SMALL_DEV:
        message = f"Dev is too small to trust: {pluralize(rows['dev'], 'row')}."
        if supervised:
            message += " `compare --cv 5` uses more."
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
    columns = {sample.features[i].column for i in leaking}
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
    if rows < 30 or by_chance < 12:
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
        pairs.append((target, first.drop_unlabelled().y, second.drop_unlabelled().y))
    distances: dict[str, float] = {}
    for name, a, b in pairs:
        if len(a) and len(b):
            # The Kolmogorov–Smirnov distance, against its bound at 0.1% over all the columns.
            by_chance = math.sqrt(math.log(2000 * len(pairs)) / 2 * (1 / len(a) + 1 / len(b)))
            if (distance := _distance(a, b)) > max(by_chance, 0.1):
                distances[name] = distance
    if not distances:
        return []
    worst = sorted(distances, key=lambda name: -distances[name])
    message = (
        f"{parts[0].capitalize()} and {parts[1]} do not come from one distribution: they differ in "
        f"{join_limited([*map(quote, worst)], 4)}. Scores on one may not hold on the other."
    )
    return [Finding("distribution_shift", message, worst[0])]


def _distance(a: Array, b: Array) -> float:
    """The largest gap between two cumulative distributions. Blanks and unseen levels sort last."""
    both = np.concatenate([a, b])
    below = [np.searchsorted(np.sort(part), both, "right") / len(part) for part in (a, b)]
    return float(np.abs(below[0] - below[1]).max())


def check_overlap(train: Dataset, other: Dataset, part: str) -> list[Finding]:
    """Rows of a ready part that are also train rows, beyond the repeats within train itself."""
    seen, given = (hash_rows([*data.x.T, data.y], np.arange(len(data))) for data in (train, other))
    distinct, counts = np.unique(seen, return_counts=True)
    shared = int(np.isin(given, distinct).sum())
    if shared <= (2 * counts[counts > 1].sum() / len(train) + 0.01) * len(other):
        return []
    message = (
        f"{part.capitalize()} has {pluralize(shared, 'duplicate')} of train rows, "
        "so its scores are "
        "too optimistic. Remove the duplicates."
    )
    return [Finding("duplicate_rows", message)]
