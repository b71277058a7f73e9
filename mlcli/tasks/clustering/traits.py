"""What sets each cluster apart from the table as a whole."""

from dataclasses import dataclass

import numpy as np

from mlcli.tasks.clustering.assignment import ClusterAssignment

_MAX_TRAITS = 10
# A smaller difference, in standard deviations, sets nothing apart.
_MIN_DIFFERENCE = 0.2
# What a cluster has describes it better than what it lacks.
_WEIGHT_OF_ABSENCE = 0.5


@dataclass(frozen=True)
class Trait:
    """A number's mean, or the share of a category's `level`, in a cluster and in all rows."""

    column: str
    level: str | None
    # A mean date is text.
    value: float | str
    overall: float | str
    # Their difference, in standard deviations of all rows.
    difference: float


def find_traits(assignment: ClusterAssignment) -> list[list[Trait]]:
    """Find the traits of each cluster: at most one for a feature, and the strongest first."""
    rows = assignment.rows
    with np.errstate(all="ignore"):
        by_feature = [
            *(_compare_means(assignment, i) for i in rows.find_columns("number", "flag")),
            *(_compare_levels(assignment, i) for i in rows.find_columns("category")),
        ]
    found = []
    for cluster in range(assignment.k):
        traits = [own[cluster] for own in by_feature if own]
        traits = [trait for trait in traits if abs(trait.difference) >= _MIN_DIFFERENCE]
        found.append(sorted(traits, key=lambda trait: -abs(trait.difference))[:_MAX_TRAITS])
    return found


def _compare_means(assignment: ClusterAssignment, place: int) -> list[Trait]:
    feature, values = assignment.rows.features[place], assignment.rows.x[:, place]
    is_present = ~np.isnan(values)
    present, weights = values[is_present], assignment.rows.weights[is_present]
    if not weights.any():
        return []
    # Scaled, so that no square overflows.
    size = np.abs(present).max() or 1.0
    overall = np.average(present / size, weights=weights)
    deviation = np.sqrt(np.average((present / size - overall) ** 2, weights=weights))
    means = assignment.means(values / size)
    differences = np.nan_to_num((means - overall) / (deviation or np.inf)).tolist()
    name, shown = feature.name, (np.append(np.nan_to_num(means), overall) * size).tolist()
    if name == f"{feature.column} (days)":
        name, shown = feature.column, [str(np.datetime64(round(days), "D")) for days in shown]
    return [Trait(name, None, shown[i], shown[-1], own) for i, own in enumerate(differences)]


def _compare_levels(assignment: ClusterAssignment, place: int) -> list[Trait]:
    feature, codes = assignment.rows.features[place], assignment.rows.x[:, place]
    is_present = ~np.isnan(codes)
    if not (weights := assignment.rows.weights[is_present]).any():
        return []
    totals = np.bincount(codes[is_present].astype(np.intp), weights, len(feature.levels))
    overall, shares = totals / totals.sum(), assignment.level_shares(place)
    differences = np.nan_to_num((shares - overall) / np.sqrt(overall * (1 - overall)), posinf=0)
    best = np.maximum(differences, -_WEIGHT_OF_ABSENCE * differences).argmax(axis=1)
    return [
        Trait(
            feature.name,
            feature.levels[level],
            *map(float, (shares[i, level], overall[level], differences[i, level])),
        )
        for i, level in enumerate(best)
    ]
