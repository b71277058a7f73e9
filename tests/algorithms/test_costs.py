"""Counts, amounts and quantiles: the cost setting, and exposure."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import mean_poisson_deviance
from tables import write

import mlcli as api
from mlcli.core.cost import CostSettings
from mlcli.core.dataset import Dataset, TargetInfo
from mlcli.ensemble.blend_weights import fit_blend_weights, make_blend_prior
from mlcli.estimators import (
    AutoRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    LinearRegression,
)

WITH_COSTS = {
    "linear-regression": {},
    "gradient-boosting": {"learning_rate": 0.2},
    "neural-network": {"hidden": [32], "epochs": 30},
}
FEATURES = ["a", "b", "region"]
# Some rows are far from the training rows on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:.*training:UserWarning")


def make_policies(rows, seed=0):
    """Synthetic insurance policies, with the true mean of their claims."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows))
    region, years = rng.choice(["east", "north", "west"], rows), rng.uniform(0.1, 3, rows)
    mean = years * np.exp(0.7 * a - 0.3 * b + 0.4 * (region == "west") - 0.5)
    frame = pd.DataFrame({"a": a, "b": b, "region": region, "years": years})
    return frame.assign(y=rng.poisson(mean)), mean


def make_spread(rows, seed=0):
    """Synthetic rows whose noise grows with b."""
    rng = np.random.default_rng(seed)
    a, b = rng.random((2, rows))
    return pd.DataFrame({"a": a, "b": b, "y": 3 * a + (0.1 + b) * rng.normal(size=rows)})


def fit(frame, algorithm, params, **options):
    params = WITH_COSTS.get(algorithm, {}) | params
    return api.train(frame, "y", algorithm=algorithm, params=params, threads=1, **options)


def predict(result, frame):
    return result.model.predict(frame)["prediction"].to_numpy()


@pytest.mark.parametrize(("cost", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_a_glm_equals_statsmodels(mlcli, cost, power):
    frame, mean = make_policies(300)
    if cost == "gamma":
        frame["y"] = np.random.default_rng(1).gamma(2, 500 * mean)
    options = ("-a", "linear-regression", "-s", f"cost={cost}", "--exposure", "years")
    assert mlcli("train", write(frame, "t.csv"), *options, "--split", "100").status == 0
    found = mlcli("explain", "--json").json
    design = pd.get_dummies(frame[FEATURES], prefix_sep="=", dtype=float).assign(intercept=1.0)
    link, families = sm.families.links.Log(), sm.families
    family = families.Poisson() if power == 1 else families.Tweedie(link, power)
    model = sm.GLM(frame["y"], design[list(found["coefficients"])], family, exposure=frame["years"])
    expected = model.fit(tol=1e-12)
    assert found["coefficients"] == pytest.approx(expected.params.to_dict(), abs=1e-5)
    assert found["standard_errors"] == pytest.approx(expected.bse.to_dict(), rel=1e-5)


def test_linear_quantiles_equal_statsmodels():
    frame = make_spread(500)
    x, y = frame[["a", "b"]], frame["y"]
    model = LinearRegression(cost="quantile", quantile=0.8).fit(x, y)
    expected = sm.QuantReg(y, sm.add_constant(x)).fit(0.8).params
    assert [model.intercept_, *model.coef_] == pytest.approx(expected.tolist(), abs=5e-3)


@pytest.mark.parametrize("algorithm", WITH_COSTS)
def test_counts_are_fitted_scored_and_judged_by_their_deviance(algorithm):
    (frame, _), (fresh, mean) = make_policies(1500), make_policies(4000, 1)
    result = fit(frame, algorithm, {"cost": "poisson"}, exposure="years")
    deviance = mean_poisson_deviance(fresh["y"], predict(result, fresh))
    assert deviance < 1.06 * mean_poisson_deviance(fresh["y"], mean)
    assert (result.diagnosis.verdict, result.diagnosis.measure) == ("good_fit", "poisson_deviance")
    scores = api.evaluate(result.model, fresh)
    assert scores.metrics["poisson_deviance"] == pytest.approx(deviance)
    flat = fresh["years"] * frame["y"].sum() / frame["years"].sum()
    expected = mean_poisson_deviance(fresh["y"], flat)
    assert scores.baseline["poisson_deviance"] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("algorithm", WITH_COSTS)
@pytest.mark.parametrize("level", [0.1, 0.9])
def test_a_quantile_covers_its_share(algorithm, level):
    result = fit(make_spread(2500), algorithm, {"cost": "quantile", "quantile": level})
    fresh = make_spread(10_000, 1)
    covered = fresh["y"] <= predict(result, fresh)
    assert covered.mean() == pytest.approx(level, abs=0.025)
    assert covered.groupby(fresh["b"] > 0.5).mean().tolist() == pytest.approx([level] * 2, abs=0.05)
    constant = np.quantile(fresh["y"], level)
    assert result.priors[0][0] == pytest.approx(constant, abs=0.15)


@pytest.mark.parametrize("algorithm", WITH_COSTS)
@pytest.mark.parametrize("cost", ["absolute", "huber"])
def test_outliers_do_not_move_a_robust_fit(algorithm, cost):
    frame = make_spread(1000)
    frame.loc[::20, "y"] += 1e4
    result = fit(frame, algorithm, {"cost": cost})
    assert np.abs(predict(result, frame) - 3 * frame["a"]).mean() < 0.2
    assert result.diagnosis.measure == "mae"
    assert result.diagnosis.verdict != "no_signal"


@pytest.mark.parametrize("algorithm", ["gradient-boosting", "neural-network"])
def test_power_and_shifts_have_their_effect(algorithm):
    frame = make_policies(200)[0]
    poisson, first, usual, plain, shifted = (
        predict(fit(frame, algorithm, params), frame)
        for params in (
            {"cost": "poisson"},
            {"cost": "tweedie", "power": 1},
            {"cost": "tweedie"},
            {"cost": "quantile", "shifts": 1},
            {"cost": "quantile", "shifts": 3},
        )
    )
    assert first.tolist() == poisson.tolist() != usual.tolist()
    assert shifted == pytest.approx(plain + 2)


@pytest.mark.parametrize(
    "params", [{"cost": "poisson"}, {"cost": "gamma"}, {"cost": "quantile", "quantile": 0.9}]
)
def test_blend_weights_minimize_the_cost(params):
    rng = np.random.default_rng(0)
    y, target = rng.gamma(2, size=20_000), TargetInfo("y", cost=CostSettings(**params).make_cost())
    truth, members = Dataset(np.empty((len(y), 0)), (), y, (target,)), np.array([1.0, 5.0])
    prior = make_blend_prior(["knn", "bagging"])
    blend = fit_blend_weights(np.tile(members[:, None], (len(y), 1, 1)), truth, prior)
    best = np.quantile(y, 0.9) if "quantile" in params else y.mean()
    assert blend.weights @ members == pytest.approx(best, abs=0.02)


@pytest.mark.parametrize("cost", ["poisson", "gamma", "quantile"])
def test_boosting_bears_heavy_tails_in_any_unit(cost):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 2))
    y = np.exp(x[:, 0] + 2 * rng.normal(size=len(x)))
    small, large = (
        GradientBoostingRegressor(cost=cost, trees=40, early_stopping=False).fit(x, unit * y)
        for unit in (2.0**-30, 2.0**40)
    )
    assert large.predict(x) == pytest.approx(2.0**70 * small.predict(x), rel=1e-3)
    assert np.corrcoef(np.log(np.abs(small.predict(x))), x[:, 0])[0, 1] > 0.6


def test_quantile_leaves_are_the_same_at_any_number_of_threads():
    x = np.random.default_rng(0).normal(size=(30_000, 12))
    one, two = (
        GradientBoostingRegressor(cost="absolute", trees=5, early_stopping=False, threads=threads)
        .fit(x, x[:, 0] * x[:, 1])
        .predict(x)
        for threads in (1, 2)
    )
    assert one.tolist() == two.tolist()
    assert np.corrcoef(one, x[:, 0] * x[:, 1])[0, 1] > 0.7


@pytest.mark.parametrize("algorithm", ["linear-regression", "svm", "knn", "random-forest"])
def test_any_algorithm_takes_an_exposure(algorithm):
    frame, mean = make_policies(600)
    result = fit(frame, algorithm, {}, exposure="years")
    result.model.save("m.mlcli")
    longer = api.load("m.mlcli").predict(frame.assign(years=3 * frame["years"]))["prediction"]
    assert longer.tolist() == pytest.approx(3 * predict(result, frame))
    assert longer.min() >= 0
    assert np.corrcoef(longer, mean)[0, 1] > 0.8


def test_an_exposure_alone_is_no_signal():
    frame, _ = make_policies(1000)
    frame["y"] = np.random.default_rng(1).poisson(20 * frame["years"])
    result = fit(frame, "linear-regression", {"cost": "poisson"}, exposure="years")
    assert result.diagnosis.verdict == "no_signal"
    assert "leak" not in {finding.code for finding in result.findings}


def test_only_a_count_is_kept_from_falling_below_zero():
    frame, far = make_policies(300)[0], make_policies(5)[0].assign(a=-20.0)
    options = {"algorithm": "linear-regression", "params": {}}
    assert not predict(fit(frame, **options), far).any()
    assert predict(fit(frame.assign(y=frame["y"] + 0.5), **options), far).max() < 0
    amounts = frame.assign(y=frame["y"] / 3)
    assert not predict(fit(amounts, "linear-regression", {"cost": "absolute"}), far).any()
    line = pd.DataFrame({"a": range(30), "y": range(1, 60, 2)})
    assert predict(fit(line, **options), far) == pytest.approx(-39)


@pytest.mark.parametrize("cost", ["squared", "poisson"])
def test_a_cost_implies_regression(cost):
    frame = make_policies(200)[0]
    assert fit(frame.assign(y=frame["y"].clip(0, 1)), "gradient-boosting", {"cost": cost}).task == (
        "regression"
    )


def test_compare_ranks_by_the_cost_and_keeps_it(mlcli):
    write(make_policies(500)[0], "t.csv")
    names = [word for name in ("linear-regression", "knn", "svm") for word in ("-a", name)]
    board = mlcli(
        "compare", "t.csv", *names, "-s", "cost=poisson", "--exposure=years", "--json"
    ).json
    scores = [entry["metrics"]["dev"]["poisson_deviance"] for entry in board["results"]]
    assert (board["metric"], len(scores)) == ("poisson_deviance", 4)
    assert scores[1:] == sorted(scores[1:]) and scores[0] < 1.05 * scores[1]
    assert "poisson_deviance" in mlcli("evaluate", "--on", "test", "--json").json["intervals"]
    options = ("-a", "linear-regression", "-s", "cost=quantile", "-s", "quantile=0.9")
    tuned = mlcli("tune", "t.csv", *options, "--trials", 2, "--json").json
    assert tuned["diagnosis"]["measure"] == "pinball_loss"
    weak = mlcli("train", "t.csv", *options, "-s", "l1=10", "--exposure=years", "--json").json[
        "diagnosis"
    ]
    assert weak["verdict"] == "underfitting"
    assert all("cost=quantile" in line and "quantile=0.9" in line for line in weak["next"])


def test_estimators_take_a_cost_and_an_exposure():
    frame, mean = make_policies(800)
    x, y = frame[["a", "b", "years"]], frame["y"]
    model = LinearRegression(cost="poisson", exposure="years").fit(x, y)
    expected = sm.GLM(y, sm.add_constant(x[["a", "b"]]), sm.families.Poisson(), exposure=x["years"])
    assert [model.intercept_, *model.coef_] == pytest.approx(expected.fit().params.tolist(), 1e-4)
    names = ("linear-regression", "knn")
    auto = AutoRegressor(algorithms=names, params={"cost": "poisson"}, exposure="years").fit(x, y)
    assert auto.leaderboard_.metric == "poisson_deviance"
    assert np.corrcoef(auto.predict(x), mean)[0, 1] > 0.9
    with pytest.raises(ValueError, match="above 0 in every row"):
        model.predict(x.assign(years=np.nan))
    with pytest.raises(ValueError, match="needs a target above 0"):
        LinearRegression(cost="gamma").fit(x, y)
    with pytest.raises(ValueError, match="is for numbers"):
        GradientBoostingClassifier(cost="poisson").fit(x, y > 0)


@pytest.mark.parametrize(
    ("column", "cell", "options", "words"),
    [
        ("y", -1, "-s cost=poisson", ("0 or more", "-1 on line 5")),
        ("y", 0, "-s cost=gamma", ("above 0", "tweedie")),
        ("years", 0, "--exposure years", ("exposure", "is 0 on line 5")),
        ("years", -2, "--exposure years", ("exposure", "is -2 on line 5")),
        ("years", None, "--exposure years", ("exposure", "blank on line 5")),
        ("y", 1, "--exposure region", ("region", "number")),
        ("y", 1, "--exposure year", ("years",)),
        ("y", 1, "--exposure y", ("no other role",)),
        ("y", 1, "--exposure years -a kmeans", ("no use for --exposure",)),
        ("y", 1, "--exposure years -a logistic-regression", ("regression",)),
        ("y", 1, "-s cost=poisson --task classification", ("regression",)),
        ("y", 1, "-s cost=poisson --log-target", ("--log-target",)),
        ("y", 1, "-s quantile=0.9", ("cost=quantile",)),
        ("y", 0, "--task regression --metric mape", ("mape needs a target above 0",)),
        ("y", 1, "--task regression --metric pinball_loss", ("cost=quantile",)),
    ],
)
def test_bad_training_input_is_refused(mlcli, column, cell, options, words):
    frame = make_policies(60)[0]
    frame.loc[3, column] = cell
    mlcli("train", write(frame, "t.csv"), "-t", "y", *options.split()).refused(*words)


def test_a_bad_later_file_is_refused(mlcli):
    frame = make_policies(100)[0]
    fit(frame, "linear-regression", {"cost": "poisson"}, exposure="years").model.save("m.mlcli")
    for command, changed, words in (
        ("predict", frame.drop(columns="years"), ("lacks", "years")),
        ("predict", frame.assign(years=0), ("exposure", "is 0 on line 2")),
        ("evaluate", frame.assign(years=None), ("exposure", "blank on line 2")),
        ("evaluate", frame.assign(y=-1), ("0 or more", "line 2")),
    ):
        mlcli(command, "m.mlcli", write(changed, "new.csv")).refused(*words)
