import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from mlcli.core.dataset import TargetInfo
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.ranking import find_best_threshold
from mlcli.metrics.uncertainty import compute_intervals, is_tied


def classes(count):
    return TargetInfo("y", tuple("abcdef"[:count]), 1 if count == 2 else None, True)


def guesses(rng, y, count, skill=1.0):
    # Rounding makes ties, which ranking metrics must handle.
    odds = np.exp((skill * np.eye(count)[y] + rng.normal(size=(len(y), count))).round())
    return odds / odds.sum(axis=1, keepdims=True)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(2, 5), st.booleans())
def test_class_metrics_match_scikit_learn(seed, count, weighted):
    rng = np.random.default_rng(seed)
    y = np.append(np.arange(count), rng.integers(count, size=60))
    p, w = guesses(rng, y, count), rng.random(len(y)) if weighted else np.ones(len(y))
    called, flags, by = p.argmax(axis=1), np.eye(count)[y], {"sample_weight": w}
    mean = {"average": "binary" if count == 2 else "macro", "zero_division": 0, **by}
    ranked = (y, p[:, 1]) if count == 2 else (flags, p)
    expected = {
        "accuracy": metrics.accuracy_score(y, called, **by),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, called, **by),
        "precision": metrics.precision_score(y, called, **mean),
        "recall": metrics.recall_score(y, called, **mean),
        "f1": metrics.f1_score(y, called, **mean),
        "roc_auc": metrics.roc_auc_score(*ranked, **by),
        "average_precision": metrics.average_precision_score(*ranked, **by),
        "log_loss": metrics.log_loss(y, p, **by),
    }
    if count > 2:
        expected["rank_mae"] = metrics.mean_absolute_error(y, called, **by)
        expected["quadratic_kappa"] = metrics.cohen_kappa_score(
            y, called, weights="quadratic", **by
        )
    assert Predictions(p, y * 1.0, classes(count), w).metrics() == pytest.approx(expected)


@pytest.mark.parametrize("unit", [1, 1e200, 1e-200])
def test_number_metrics_match_scikit_learn_in_any_unit(unit):
    y, noise, w = np.random.default_rng(0).random((3, 50))
    found = Predictions((y + noise)[:, None] * unit, y * unit, TargetInfo("y"), w).metrics()
    assert found["rmse"] / unit == pytest.approx(
        metrics.root_mean_squared_error(y, y + noise, sample_weight=w)
    )
    assert found["mae"] / unit == pytest.approx(
        metrics.mean_absolute_error(y, y + noise, sample_weight=w)
    )
    assert found["r2"] == pytest.approx(metrics.r2_score(y, y + noise, sample_weight=w))


def sample(seed, rows, skill=1.5):
    y = np.random.default_rng(seed).integers(2, size=rows)
    return Predictions(
        guesses(np.random.default_rng([seed, int(100 * skill)]), y, 2, skill),
        y * 1.0,
        classes(2),
        np.ones(rows),
    )


def test_intervals_cover_the_truth():
    truth = sample(0, 200_000).metrics()
    found = [compute_intervals(sample(seed, 150)) for seed in range(1, 41)]
    for name, value in truth.items():
        assert sum(each[name][0] <= value <= each[name][1] for each in found) >= 34, name
    low, high = compute_intervals(sample(0, 50, skill=30))["accuracy"]
    assert low < 0.95 < high


@pytest.mark.parametrize("metric", ["log_loss", "roc_auc"])
def test_the_paired_test_tells_real_differences_from_luck(metric):
    assert sum(is_tied(sample(s, 300), sample(s, 300, 1.51), metric) for s in range(20)) >= 17
    assert not is_tied(sample(0, 300), sample(0, 300, 0.3), metric)


def test_the_chosen_threshold_is_the_best():
    scored = sample(0, 200)
    p = scored.outputs[:, 1]
    chosen = find_best_threshold(scored.rankings[0], scored.weights, "f1")
    assert metrics.f1_score(scored.y, p >= chosen) == max(
        metrics.f1_score(scored.y, p >= cut) for cut in set(p)
    )
