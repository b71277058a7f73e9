"""Every option of a run has an effect, through every kind of learner that it applies to."""

import pytest
from tables import PENGUINS, mixed_frame, write

import mlcli as library
from mlcli.core.params import get_settings
from mlcli.core.specs import ReadingSpec, RunSpec

# By option: the target, the options to hold beside it, and a value that must change the outcome.
CHANGES = {
    "positive": ("pair", {}, "no"),
    "order": ("grade", {"algorithm": "ordinal-regression"}, ["2", "1", "3"]),
    "drop": ("amount", {}, ["a"]),
    "types": ("amount", {}, {"shop": "category"}),
    "weight": ("amount", {}, "shop"),
    "split": ("amount", {}, "50/30/20"),
    "group": ("amount", {}, "shop"),
    "order_by": ("amount", {}, "c"),
    "cv": ("amount", {}, 3),
    "refit": ("amount", {}, False),
    "final": ("amount", {}, True),
    "seed": ("amount", {}, 1),
    "scale": ("amount", {}, "minmax"),
    "target_encode": ("amount", {}, 2),
    "select": ("amount", {}, 2),
    "pca": ("amount", {}, 2),
    "remove_outliers": ("amount", {}, 0.2),
    "detector": ("amount", {"remove_outliers": 0.2}, "gaussian-anomaly"),
    "log_target": ("amount", {}, True),
    "class_weight": ("pair", {}, "yes=5,no=1"),
    "threshold": ("pair", {}, "0.9"),
    "error_costs": ("pair", {}, "fp=1,fn=5"),
    "task": ("grade", {}, "regression"),
    "goal": ("amount", {}, "rmse=0.001"),
    "metric": ("amount", {}, "mae"),
    "dev": ("amount", {}, "other.csv"),
    "test": ("amount", {}, "other.csv"),
}
# The tests of reading, reinforcement learning, several targets and interactions vary these.
TESTED_ELSEWHERE = {
    "data",
    "target",
    "env",
    "alone",
    "exposure",
    "pairs",
    "crosses",
    *get_settings(ReadingSpec),
}
LEARNERS = {
    "knn": {"algorithm": "knn"},
    "ensemble": {"algorithm": "ensemble", "params": {"members": ["knn"], "weights": [1]}},
    "bagging": {"algorithm": "bagging", "params": {"base": "knn", "trees": 12}},
}


def make_table(target, seed):
    frame = mixed_frame(200, seed).assign(shop=lambda frame: 1 + frame.index % 20)
    return frame.drop(columns=list({"amount", "pair", "grade"} - {target}))


def test_every_option_is_listed():
    assert set(get_settings(RunSpec)) == {*CHANGES, *TESTED_ELSEWHERE}


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("key", CHANGES)
def test_an_option_has_an_effect(key, learner):
    target, beside, value = CHANGES[key]
    write(make_table(target, 1), "other.csv")

    def find_outcome(**options):
        chosen = {"algorithm": beside["algorithm"]} if "algorithm" in beside else LEARNERS[learner]
        result = library.train(make_table(target, 0), target, **beside | chosen | options)
        predictions = result.model.predict(make_table(target, 2)).to_csv()
        return predictions, result.metrics, result.metric, result.rows, result.diagnosis.evidence

    assert find_outcome(**{key: value}) != find_outcome()


@pytest.mark.parametrize("scale", ["standard", "minmax"])
def test_an_ensemble_scales_as_its_member_alone_does(scale):
    alone, blended = (
        library.train(PENGUINS, "body_mass_g", scale=scale, **LEARNERS[name]).metrics["dev"]["rmse"]
        for name in ("knn", "ensemble")
    )
    assert blended == pytest.approx(alone)
