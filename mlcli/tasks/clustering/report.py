"""What a clustering found: the profile of each cluster, and points to draw."""

from dataclasses import dataclass

import numpy as np

from mlcli.algorithms.cluster.base import ClusterCountSearch
from mlcli.core.dataset import TargetInfo
from mlcli.core.matrix import Array
from mlcli.preprocessing.lsa import find_leading_axes
from mlcli.tasks.clustering.assignment import ClusterAssignment
from mlcli.tasks.clustering.traits import Trait, find_traits
from mlcli.tasks.run import TaskReport

_MAX_DRAWN_ROWS = 400


@dataclass(frozen=True)
class ClusterProfile:
    cluster: int
    rows: int
    # Each number's mean and each category's most frequent level, the most separating first.
    center: dict[str, float | str | None]
    words: list[str] | None
    # The columns that most set it apart from all rows, the strongest first.
    traits: list[Trait]


@dataclass(frozen=True, eq=False)
class Projection:
    """A sample of the rows in two dimensions, with their clusters."""

    names: tuple[str, str]
    points: Array
    clusters: Array


@dataclass(frozen=True, eq=False)
class ClusteringReport(TaskReport):
    profiles: list[ClusterProfile]
    # Whether the profiles are of a sample of the rows.
    is_sample: bool
    target: TargetInfo | None
    # For classes, the rows by cluster and label; for numbers, each cluster's mean.
    target_by_cluster: Array | None
    projection: Projection | None
    search: ClusterCountSearch | None


def describe_clusters(assignment: ClusterAssignment, is_sample: bool = False) -> ClusteringReport:
    rows, by_cluster = assignment.rows, None
    if rows.targets:
        by_cluster = (
            assignment.label_counts().astype(int) if rows.n_classes else assignment.means(rows.y)
        )
    target = rows.targets[0] if rows.targets else None
    return ClusteringReport(
        _make_profiles(assignment),
        is_sample,
        target,
        by_cluster,
        _project(assignment),
        assignment.model.trials,
    )


def _make_profiles(assignment: ClusterAssignment) -> list[ClusterProfile]:
    rows, columns = assignment.rows, dict[str, list[float | str | None]]()
    for i in sorted(
        rows.find_columns("number", "category"), key=assignment.separation, reverse=True
    ):
        feature = rows.features[i]
        if feature.kind == "category":
            columns[feature.name] = [
                f"{feature.levels[shares.argmax()]} {shares.max():.0%}" if shares.any() else None
                for shares in np.nan_to_num(assignment.level_shares(i))
            ]
        else:
            columns[feature.name] = assignment.means(rows.x[:, i]).tolist()
    words = assignment.top_words() if rows.has_text or len(rows.find_columns("word")) else None
    traits = find_traits(assignment)
    return [
        ClusterProfile(
            i,
            int(size),
            {name: values[i] for name, values in columns.items()},
            words[i] if words else None,
            traits[i],
        )
        for i, size in enumerate(assignment.sizes)
    ]


def _project(assignment: ClusterAssignment) -> Projection | None:
    """Take two numbers as the table has them, and anything else by its first two principal axes."""
    rng, features = np.random.default_rng(0), assignment.rows.features
    drawn = rng.permutation(len(assignment.rows))[:_MAX_DRAWN_ROWS]
    if len(features) == len(assignment.rows.find_columns("number")) == 2:
        points, names = assignment.rows.x[drawn], (features[0].name, features[1].name)
    else:
        centered = assignment.points.x[drawn] - assignment.points.x[drawn].mean(axis=0)
        points, names = centered @ find_leading_axes(centered, 2, rng), ("pc1", "pc2")
    return Projection(names, points, assignment.clusters[drawn]) if points.shape[1] == 2 else None
