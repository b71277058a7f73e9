"""What every algorithm that learns from an ordinary table must do."""

import numpy as np
import pandas as pd
import pytest
import yaml
from tables import (
    ALGORITHM_CASES,
    ROOT,
    mixed_frame,
    read_output,
    read_split_ids,
    write,
    write_mixed,
)

import mlcli as library
from mlcli.algorithms.cost_learner import FlexibleCostLearner
from mlcli.core import registry
from mlcli.core.params import flatten_settings, format_value, get_settings

SUPERVISED = [case for case in ALGORITHM_CASES if case[1]]


def train(mlcli, name, target, *more, data="data.csv", out="model.mlcli"):
    aim = ["-t", target] if target else []
    return mlcli("train", data, *aim, "-a", name, "-o", out, "--json", *more).json


def predictions(path="model.mlcli", rows=slice(None)):
    return library.load(path).predict(mixed_frame(60, seed=9)[rows])


@pytest.mark.parametrize(("name", "target"), ALGORITHM_CASES)
def test_the_life_of_a_model(mlcli, name, target):
    write_mixed(target)
    trained = train(mlcli, name, target, "--no-final")
    first = predictions()
    if target:
        cost = "rmse" if target == "amount" else "log_loss"
        gain = "r2" if target == "amount" else "accuracy"
        assert trained["metrics"]["dev"][gain] > trained["baseline"][gain] + 0.15
        assert trained["metrics"]["dev"][cost] > 0
        probabilities = first.filter(like="p_").to_numpy()
        assert ((probabilities > 0) & (probabilities < 1)).all()
        assert target == "amount" or np.allclose(probabilities.sum(axis=1), 1)

    # Saving and loading change nothing.
    evaluated = mlcli("evaluate", "model.mlcli", "--json").json["metrics"]
    assert evaluated == pytest.approx(trained["metrics"]["dev"], rel=1e-5)
    assert mlcli("evaluate", "model.mlcli", "--on", "test").status == 0
    written = read_output(
        mlcli("predict", "model.mlcli", write(mixed_frame(60, seed=9), "new.csv"))
    )
    pd.testing.assert_frame_equal(written.astype(first.dtypes), first, rtol=1e-6, atol=1e-8)

    # A row's prediction doesn't depend on its batch.
    pd.testing.assert_frame_equal(predictions(rows=slice(7, 8)), first[7:8], rtol=1e-4, atol=1e-5)

    # The seed fixes the result, and test rows have no part in it.
    frame = pd.read_csv("data.csv")
    frame.loc[read_split_ids("model.mlcli") == 2, ["a", "c"]] += 1000.5
    train(mlcli, name, target, "--no-final", data=write(frame, "changed.csv"))
    pd.testing.assert_frame_equal(predictions(), first, rtol=1e-6, atol=1e-8)

    # Threads change only the rounding, which a solver carries as far as its tolerance.
    train(mlcli, name, target, "--no-final", "--threads", 1)
    pd.testing.assert_frame_equal(predictions(), first, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("name", "target"), [case for case in SUPERVISED if case[1] != "grade"])
def test_rows_count_by_their_weight(mlcli, name, target):
    """Half of the rows say the opposite, and weigh next to nothing."""
    frame, flipped = pd.read_csv(write_mixed(target, 600)), np.arange(600) % 2 == 1
    opposite = {"amount": lambda y: 100 - y, "pair": lambda y: y.map({"yes": "no", "no": "yes"})}
    frame[target] = frame[target].mask(flipped, opposite[target](frame[target]))
    write(frame.assign(w=np.where(flipped, 0, 2.5)))
    dev = train(mlcli, name, target, "--weight", "w")["metrics"]["dev"]
    assert dev["r2"] > 0.5 if target == "amount" else dev["accuracy"] > 0.75


@pytest.mark.parametrize(("name", "target"), [case for case in SUPERVISED if case[1] != "pair"])
def test_it_fits_without_dev_rows_and_refits(mlcli, name, target):
    write_mixed(target, 150)
    assert "dev" not in train(mlcli, name, target, "--split", "100")["metrics"]
    trained = train(mlcli, name, target, "--refit")
    evaluated = mlcli("evaluate", "model.mlcli", "--json").json["metrics"]
    assert evaluated == pytest.approx(trained["metrics"]["dev"], rel=1e-5)


def hints_for(name):
    """settings/NAME.yaml may give settings to hold `beside` a change, and `other` values."""
    path = ROOT / "tests" / "settings" / f"{name}.yaml"
    return {"beside": {}, "other": {}} | (
        yaml.safe_load(path.read_bytes()) if path.exists() else {}
    )


def other_values(name, key, rule):
    if key in hints_for(name)["other"]:
        return [hints_for(name)["other"][key]]
    if rule.kind is bool:
        return [True, False]
    known = (*rule.setting.choices, *rule.setting.tune)
    return known or ([3, 7] if rule.kind is int else [0.3, 0.03])


@pytest.mark.parametrize("name", sorted({name for name, _ in ALGORITHM_CASES}))
def test_every_setting_has_an_effect(mlcli, name):
    targets = [target for case, target in ALGORITHM_CASES if case == name]
    beside = hints_for(name)["beside"]

    def outputs(target, settings):
        flags = [
            word
            for key, value in flatten_settings(settings).items()
            for word in ("-s", f"{key}={format_value(value)}")
        ]
        frame = pd.read_csv(write_mixed(target, 250))
        if registry.get_learner_type(name).is_semi_supervised:
            frame[target] = frame[target].where(frame.index % 3 == 0)
        train(mlcli, name, target, *flags, data=write(frame))
        return predictions()

    usual = {target: outputs(target, beside) for target in targets}
    rules = get_settings(registry.get_learner_type(name))
    # The settings of a cost depend on each other. They and interactions have tests of their own.
    skipped = {*get_settings(FlexibleCostLearner), "interactions"}
    for key, rule in ((k, r) for k, r in rules.items() if k not in skipped):
        assert any(
            not outputs(target, beside | {key: value}).equals(usual[target])
            for value in other_values(name, key, rule)
            for target in targets
        ), key
