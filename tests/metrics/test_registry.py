"""Each metric's direction has one home."""

import pytest
from tables import write_mixed

from mlcli.metrics.registry import METRICS


def test_runs_are_sorted_best_first_by_a_cost(mlcli):
    for components in (1, 3, 2):
        mlcli("train", write_mixed(None), "-a", "pca", "-s", f"components={components}")
    listed = mlcli("runs", "--sort", "reconstruction_error", "--json").json
    assert [run["params"]["components"] for run in listed] == [3, 2, 1]


@pytest.mark.parametrize(
    ("target", "flags"),
    [
        ("amount", "-t amount -a knn"),
        ("grade", "-t grade -a knn"),
        ("pair", "-t pair -a gaussian-mixture"),
        ("pair", "-t pair -a kmeans"),
        ("pair", "-t pair -a gaussian-anomaly"),
        (None, "-a pca"),
        (None, "-a association-rules --split 60/20/20"),
    ],
)
def test_every_reported_metric_is_registered(mlcli, target, flags):
    reported = mlcli("train", write_mixed(target), *flags.split(), "--json").json["metrics"]
    assert {name for part in reported.values() for name in part} <= set(METRICS)
