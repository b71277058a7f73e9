"""The metrics that match a cost, and those of non-negative targets."""

import numpy as np
import pytest
from sklearn import metrics

from mlcli.core.cost import CostSettings, find_cost
from mlcli.core.dataset import TargetInfo
from mlcli.engines.costs import compute_group_quantiles
from mlcli.engines.losses import Huber, Pinball, Tweedie
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.uncertainty import compute_intervals


def score(predicted, y, weights, **params):
    target = TargetInfo("y", cost=CostSettings(**params).make_cost(), domain="positive")
    return Predictions(predicted[:, None], y, target, weights)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_metrics_equal_scikit_learns(unit):
    y, predicted, weights = np.random.default_rng(0).gamma(2, size=(3, 200))
    pair, weighted = (unit * y, unit * predicted), {"sample_weight": weights}
    for name, power in (("poisson", 1), ("tweedie", 1.5), ("gamma", 2)):
        found = score(*pair[::-1], weights, cost=name).metrics()[f"{name}_deviance"]
        assert found == pytest.approx(metrics.mean_tweedie_deviance(*pair, power=power, **weighted))
    found = score(*pair[::-1], weights, cost="quantile", quantile=0.8).metrics()
    assert [found["pinball_loss"], found["rmsle"], found["mape"]] == pytest.approx(
        [
            metrics.mean_pinball_loss(*pair, alpha=0.8, **weighted),
            metrics.root_mean_squared_log_error(*pair, **weighted),
            metrics.mean_absolute_percentage_error(*pair, **weighted),
        ]
    )


def test_an_undefined_metric_has_no_value_or_interval():
    scored = score(np.ones(20), np.arange(20.0), np.ones(20))
    assert np.isnan(scored.metrics()["mape"])
    assert set(compute_intervals(scored)) == {"rmse", "mae", "r2", "rmsle"}


def test_intervals_cover_the_true_scores():
    rng = np.random.default_rng(0)

    def draw(rows):
        means = np.exp(rng.normal(size=rows))
        return score(means, rng.gamma(3, means / 3), np.ones(rows), cost="gamma")

    truth, each = draw(200_000).metrics(), [compute_intervals(draw(80)) for _ in range(30)]
    for name in ("gamma_deviance", "rmsle", "mape"):
        low, high = np.array([own[name] for own in each]).T
        assert np.mean((low < truth[name]) & (truth[name] < high)) >= 0.9
        assert np.median(high / low) < 4


@pytest.mark.parametrize("loss", [*map(Tweedie, (1, 1.3, 2)), Pinball(0.8, 0.01), Huber(0.7)])
def test_gradients_equal_finite_differences(loss):
    rng = np.random.default_rng(0)
    scores, y = rng.normal(size=(50, 1)), rng.gamma(1, size=50)
    above, below = (loss.evaluate(scores + step, y)[0] for step in (1e-6, -1e-6))
    assert loss.evaluate(scores, y)[1][:, 0] == pytest.approx((above - below) / 2e-6, abs=1e-6)


def test_group_quantiles_equal_numpys():
    rng = np.random.default_rng(0)
    values, weights, groups = rng.normal(size=99), rng.random(99), rng.choice([0, 2, 3], 99)
    expected = np.zeros(5)
    for group in np.unique(groups):
        rows = groups == group
        expected[group] = np.quantile(
            values[rows], 0.8, weights=weights[rows], method="inverted_cdf"
        )
    assert compute_group_quantiles(values, weights, groups, 5, 0.8).tolist() == expected.tolist()


def test_a_cost_is_found_at_any_depth():
    assert find_cost({"base_params": {"cost": "Poisson"}}).power == 1
    assert find_cost({"a.cost": "quantile", "quantile": "0.9"}).quantile == 0.9
    assert find_cost({"a.cost": "gamma", "b.cost": "poisson"}) is None
    assert find_cost({"cost": "auto"}) is None
