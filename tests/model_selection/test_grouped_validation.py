"""Every inner validation split keeps groups together and heeds time."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from tables import dataset, write

from mlcli.core import splitters

SPLITTERS = [
    splitters.KFold(4),
    splitters.StratifiedKFold(4),
    splitters.SortedKFold(4),
    splitters.StratifiedHoldout(0.2),
    splitters.SortedHoldout(0.2),
]


def write_groups():
    """150 synthetic groups of 10 near copies. The noise in y is the group's own."""
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(150), 10)
    x = rng.normal(size=(150, 5))[groups] + 0.01 * rng.normal(size=(1500, 5))
    y = x[:, 0] + 1.5 * rng.normal(size=150)[groups]
    return write(pd.DataFrame(x).add_prefix("x").assign(g=[f"g{i}" for i in groups], y=y))


def train(mlcli, *flags):
    return mlcli("train", write_groups(), "-t", "y", "--group", "g", "--json", *flags).json


@pytest.mark.parametrize("splitter", SPLITTERS, ids=repr)
@pytest.mark.parametrize("classes", [0, 3])
def test_a_splitter_keeps_groups_together_and_validates_on_later_rows(splitter, classes):
    rng = np.random.default_rng(0)
    data = dataset(rng.normal(size=(300, 2)), rng.integers(3, size=300), classes)
    groups, time = rng.permutation(300) % 40, rng.integers(50, size=300) * 1.0
    by_group = splitter.split(replace(data, groups=groups), rng)
    by_time = splitter.split(replace(data, time=time), rng)
    assert by_group
    assert by_time
    assert all(set(groups[train]).isdisjoint(groups[valid]) for train, valid in by_group)
    assert all(time[train].max() <= time[valid].min() for train, valid in by_time)


def test_an_svm_does_not_tune_itself_to_memorize_groups(mlcli):
    trained = train(mlcli, "-a", "svm")
    assert trained["details"]["gamma"] < 1
    assert trained["metrics"]["dev"]["r2"] > 0.1


def test_boosting_without_dev_rows_stops_before_it_memorizes_groups(mlcli):
    assert train(mlcli, "--split", "100")["details"]["trees"] < 200


def test_cross_validation_folds_stop_early_on_whole_groups(mlcli):
    assert train(mlcli, "--cv", 3)["metrics"]["dev"]["r2"] > 0.05
