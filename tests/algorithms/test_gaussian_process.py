"""The Gaussian process against scikit-learn, and its gradient against finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import datasets, gaussian_process
from sklearn.gaussian_process import kernels
from sklearn.metrics import log_loss, root_mean_squared_error
from tables import dataset, fitted, numeric_gradient

from mlcli.algorithms.gaussian_process import covariance
from mlcli.algorithms.gaussian_process.covariance import Covariance, Observations
from mlcli.algorithms.gaussian_process.experts import GaussianProcessModel, fit_experts
from mlcli.core.composition import find_step
from mlcli.core.fitting import FitContext
from mlcli.core.monitor import Monitor


def make_waves(rows, seed):
    """Two of five columns matter."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5))
    return x, np.sin(2 * x[:, 0]) + x[:, 1] + 0.1 * rng.normal(size=rows)


def observe(rows):
    x, y = make_waves(rows, 0)
    return Observations(x, y[:, None], np.linspace(0.5, 1.5, rows))


def test_fixed_settings_give_the_posterior_mean_of_scikit_learn():
    (x, y), (new, _) = make_waves(200, 0), make_waves(50, 1)
    settings = {"iterations": 0, "ranks": False, "length_scale": 1.5, "noise": 0.1, "linear": 0.5}
    model, _ = fitted("gaussian-process", dataset(x, y), scale="none", **settings)
    kernel = kernels.Matern(1.5, nu=1.5) + 0.5 / 5 * kernels.DotProduct(0, "fixed")
    reference = gaussian_process.GaussianProcessRegressor(
        kernel, alpha=0.1, optimizer=None, normalize_y=True
    )
    assert model.predict(new)[:, 0] == pytest.approx(reference.fit(x, y).predict(new), abs=1e-5)


def test_the_gradient_of_the_likelihood_matches_finite_differences():
    seen, point = observe(70), np.random.default_rng(1).normal(0, 0.3, 8)

    def differentiate(at):
        return covariance._differentiate(Covariance(np.exp(at[3:]), *np.exp(at[:3])), seen)

    expected = numeric_gradient(lambda at: 70 * differentiate(at)[0], point)
    assert np.concatenate(differentiate(point)[1:]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("fold_ids", [None, np.arange(40) // 8])
def test_held_out_predictions_are_those_of_a_fit_without_the_rows(fold_ids):
    seen, kernel = observe(40), Covariance(np.ones(5), 1, 0.3, 0.1)
    held_out = fit_experts(seen, kernel, 40, fold_ids, Monitor(FitContext()))[1]
    count = 1 if fold_ids is None else 8
    without = fit_experts(seen.take(np.arange(count, 40)), kernel, 40, None, Monitor(FitContext()))[
        0
    ]
    assert held_out[:count] == pytest.approx(without.predict(seen.x[:count]), abs=1e-5)


def test_idle_columns_get_long_length_scales_and_experts_lose_little():
    (x, y), (new, truth) = make_waves(900, 0), make_waves(300, 1)
    exact, local = (
        fitted("gaussian-process", dataset(x, y), ranks=False, expert_rows=rows, batch_size=150)[0]
        for rows in (900, 150)
    )
    scales = find_step(exact, GaussianProcessModel).covariance.length_scales
    assert scales[2:].min() > 4 * scales[0]
    assert len(find_step(local, GaussianProcessModel).centers) > 5
    errors = [root_mean_squared_error(truth, model.predict(new)[:, 0]) for model in (exact, local)]
    assert errors[0] < 0.125
    assert errors[1] < 1.15 * errors[0]


def test_it_predicts_new_groups_whose_rows_share_a_target():
    def draw(seed):
        rng = np.random.default_rng(seed)
        traits, groups = rng.normal(size=(120, 4)), np.arange(720) // 6
        y = traits[:, 0] + 0.7 * rng.normal(size=120)
        x = traits[groups] + 0.1 * rng.normal(size=(720, 4))
        return replace(dataset(x, y[groups]), groups=groups)

    model, new = fitted("gaussian-process", draw(0))[0], draw(1)
    assert root_mean_squared_error(new.y, model.predict(new.x)[:, 0]) < 0.8


def test_classes_are_as_well_predicted_as_by_scikit_learn():
    (x, y), (new, truth) = (
        datasets.make_moons(300, noise=0.3, random_state=seed) for seed in (0, 1)
    )
    reference = gaussian_process.GaussianProcessClassifier(1.0 * kernels.RBF()).fit(x, y)
    model, _ = fitted("gaussian-process", dataset(x, y, 2))
    assert log_loss(truth, model.predict(new)) < 1.1 * log_loss(truth, reference.predict_proba(new))
