import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from tables import write

from mlcli.core.dataset import TargetInfo
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.uncertainty import Z95, Estimate, compute_intervals, compute_t_quantile, is_tied


@pytest.mark.parametrize(("dof", "expected"), [(3, 3.182), (4, 2.776), (29, 2.045)])
def test_t_quantiles_match_the_table(dof, expected):
    assert compute_t_quantile(Z95, dof) == pytest.approx(expected, rel=0.02)


def count_covered(make_estimate):
    estimates = [make_estimate(np.random.default_rng(seed)) for seed in range(200)]
    return sum(abs(each.mean) <= each.compute_margin() for each in estimates)


def test_a_mean_of_grouped_rows_has_a_cluster_robust_error():
    def make_estimate(rng, heeds=True):
        groups = np.repeat(np.arange(8), rng.integers(5, 40, 8))
        values = rng.normal(size=8)[groups] + rng.normal(size=len(groups))
        return Estimate.of(values, np.ones(len(groups)), groups if heeds else None)

    assert 182 <= count_covered(make_estimate) < 200
    assert count_covered(lambda rng: make_estimate(rng, heeds=False)) < 140
    assert Estimate.of(np.arange(5.0), np.ones(5), np.zeros(5)).error == math.inf


def test_a_mean_of_autocorrelated_rows_is_judged_by_blocks_of_time():
    def make_estimate(rng):
        values, order = (
            np.convolve(rng.normal(size=209), np.ones(10), "valid"),
            rng.permutation(200),
        )
        return Estimate.of(values[order], np.ones(200), time=order * 1.0)

    assert 180 <= count_covered(make_estimate) < 200


def predict_numbers(errors, **keys):
    y = np.linspace(1, 2, len(errors))
    return Predictions((y + errors)[:, None], y, TargetInfo("y"), np.ones(len(y)), **keys)


def predict_classes(chances, y, **keys):
    target = TargetInfo("y", ("no", "yes"), 1)
    outputs = np.column_stack([1 - chances, chances])
    return Predictions(outputs, 1.0 * y, target, np.ones(len(y)), **keys)


def test_the_interval_of_the_rmse_allows_for_a_heavy_tail():
    draws = np.random.default_rng(0).lognormal(size=(60, 120))
    found = [compute_intervals(predict_numbers(errors))["rmse"] for errors in draws]
    assert sum(low <= math.e <= high for low, high in found) >= 54


@pytest.mark.parametrize("keys", [{}, {"groups": np.arange(40) // 4}, {"groups": np.zeros(40)}])
def test_no_interval_is_without_width(keys):
    rare = np.arange(40) < 2
    for scored in (
        predict_numbers(np.zeros(40), **keys),
        predict_classes(np.full(40, 0.05), rare, **keys),
        predict_classes(np.where(rare, 0.999, 0.001), rare, **keys),
    ):
        values = scored.metrics()
        for name, (low, high) in compute_intervals(scored).items():
            assert low <= values[name] <= high and high - low > 0.01, name


def test_recorded_decisions_give_the_same_intervals():
    scored = predict_classes(np.full(40, 0.05), np.arange(40) < 2)
    recorded = replace(scored, decisions=scored.predicted)
    assert compute_intervals(recorded) == compute_intervals(scored)


def test_a_large_part_keeps_its_rare_class_when_it_is_sampled():
    rng = np.random.default_rng(0)
    y = np.arange(100_000) < 100
    low, high = compute_intervals(predict_classes(0.2 + 0.6 * y * rng.random(len(y)), y))["recall"]
    assert high - low == pytest.approx(2 * Z95 * 0.05, rel=0.25)


@pytest.mark.parametrize(("metric", "seeds"), [("log_loss", 200), ("roc_auc", 20)])
@pytest.mark.parametrize("key", ["groups", "time"])
def test_the_paired_test_does_not_count_repeats_as_evidence(metric, seeds, key):
    def count_ties(**keys):
        ties = 0
        for seed in range(seeds):
            noise = np.random.default_rng(seed).normal(size=(2, 20)).repeat(20, axis=1)
            y = np.arange(400) // 20 % 2
            pair = [predict_classes(1 / (1 + np.exp(0.5 - y + each)), y, **keys) for each in noise]
            ties += is_tied(*pair, metric) and is_tied(*pair[::-1], metric)
        return ties

    assert count_ties(**{key: np.arange(400) // 20}) >= 0.85 * seeds
    assert count_ties() <= 0.6 * seeds


def test_evaluate_gives_an_interval_to_a_class_that_was_never_found(mlcli):
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=300), "y": np.arange(300) < 15})
    mlcli("train", write(frame), "-a", "logistic-regression")
    document = mlcli("evaluate", "--on", "test", "--json").json
    low, high = document["intervals"]["f1"]
    assert document["metrics"]["f1"] == low == 0 and high > 0.2
