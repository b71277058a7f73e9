"""Error costs, lift, the scores of subgroups, and the file of held-out predictions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import log_loss
from tables import mixed_frame, read_output, write, write_mixed

import mlcli as library
from mlcli.metrics.error_costs import ErrorCosts, count_by_probability

COSTS = ("--error-costs", "fp=1,fn=5")
TRAIN = ("train", "data.csv", "-t", "y", "-a", "logistic-regression", "-o", "m.mlcli")


def make_churn(rows, seed, copies=0):
    """Copies of the one feature make naive Bayes overconfident."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    columns = {f"x{i}": x + 0.05 * rng.normal(size=rows) for i in range(copies)}
    y = np.where(rng.random(rows) < 1 / (1 + np.exp(1.5 - 1.5 * x)), "yes", "no")
    return pd.DataFrame({"x": x, **columns, "y": y})


def compute_cost(predicted, y, fp=1, fn=5):
    return np.mean(np.where(y == "yes", fn, fp) * (predicted != y))


def test_calibrated_probabilities_keep_near_the_bayes_threshold():
    rng, thresholds = np.random.default_rng(0), []
    for _ in range(50):
        p = rng.beta(1, 3, 300)
        counts = count_by_probability(p, rng.random(300) < p, np.ones(300))
        thresholds.append(ErrorCosts(1, 5).find_threshold(counts))
    assert np.median(thresholds) == pytest.approx(1 / 6)
    assert np.mean(np.abs(np.array(thresholds) - 1 / 6)) < 0.02


def test_overconfident_probabilities_get_a_cheaper_threshold():
    options = {"algorithm": "naive-bayes", "error_costs": {"fp": 1, "fn": 10}}
    model, new = library.train(make_churn(6000, 0, 8), "y", **options).model, make_churn(9000, 1, 8)
    chosen, bayes = (model.predict(new, threshold=cut)["prediction"] for cut in (None, 1 / 11))
    ideal = np.where(1.5 * new.x - 1.5 > np.log(0.1), "yes", "no")
    assert compute_cost(chosen, new.y, 1, 10) < 0.9 * compute_cost(bayes, new.y, 1, 10)
    assert compute_cost(chosen, new.y, 1, 10) < 1.08 * compute_cost(ideal, new.y, 1, 10)


def test_costs_give_one_threshold_in_train_evaluate_and_predict(mlcli):
    write(make_churn(1500, 0))
    name = write(new := make_churn(500, 1), "new.csv")
    trained = mlcli(*TRAIN, *COSTS, "--json").json
    assert trained["decision"]["expected_cost"] == pytest.approx(
        trained["metrics"]["dev"]["expected_cost"]
    )
    assert mlcli("evaluate", "m.mlcli", "--json").json["decision"] == trained["decision"]
    found = read_output(mlcli("predict", "m.mlcli", name))
    assert ((found["p_yes"] >= trained["threshold"]) == (found["prediction"] == "yes")).all()
    decision = mlcli("evaluate", "m.mlcli", name, "--json").json["decision"]
    assert decision["expected_cost"] == pytest.approx(compute_cost(found["prediction"], new.y))
    assert decision["do_nothing_cost"] == pytest.approx(compute_cost("no", new.y))
    assert decision["flag_all_cost"] == pytest.approx(compute_cost("yes", new.y))
    assert mlcli("evaluate", "m.mlcli", name, "--fail-over", "expected_cost=0.1").status == 1
    other = ("evaluate", "m.mlcli", name, "--positive", "no", "--json")
    assert mlcli(*other).json["metrics"]["expected_cost"] == pytest.approx(
        decision["expected_cost"]
    )
    # A model that was trained without them keeps what they need.
    mlcli(*TRAIN)
    assert read_output(mlcli("predict", "m.mlcli", name, *COSTS)).equals(found)
    assert mlcli("evaluate", "m.mlcli", name, *COSTS, "--json").json["decision"] == decision
    swapped = mlcli(*other, "--error-costs", "fp=5,fn=1").json
    assert swapped["metrics"]["expected_cost"] == pytest.approx(decision["expected_cost"])


def test_the_threshold_of_a_scored_row_is_not_chosen_on_it():
    frame = make_churn(400, 0, 8)
    result = library.train(frame, "y", algorithm="naive-bayes", error_costs="fp=1,fn=10", cv=2)
    held = result.predictions
    assert ((held["p_yes"] >= result.details["threshold"]) != (held["prediction"] == "yes")).any()
    cost = compute_cost(held["prediction"], held["actual"], 1, 10)
    assert result.metrics["dev"]["expected_cost"] == pytest.approx(cost)


@pytest.mark.parametrize("command", [("compare",), ("tune", "--trials", 4, "--threads", 1)])
def test_a_search_ranks_by_expected_cost(mlcli, command):
    write(make_churn(400, 0))
    options = (
        "-a",
        "knn",
        "-a",
        "naive-bayes",
        "--metric",
        "expected_cost",
        "--predictions",
        "p.csv",
    )
    found = mlcli(*command, "data.csv", "-t", "y", *COSTS, *options, "--json").json
    held = pd.read_csv("p.csv")
    assert len(held) == 320
    assert found["decision"]["expected_cost"] == pytest.approx(
        compute_cost(held["prediction"], held["actual"])
    )
    assert found["decision"]["expected_cost"] < found["decision"]["do_nothing_cost"]


def test_bad_costs_are_refused(mlcli):
    write(make_churn(200, 0))
    for text in ("5", "fp=1", "fp=0,fn=1", "fp=1,fn=x", "fp=1,fn=inf", "fp=1,fn=2,fn=3"):
        mlcli(*TRAIN, "--error-costs", text).refused("fp=1,fn=5")
    mlcli(*TRAIN, *COSTS, "--class-weight", "balanced").refused("both")
    mlcli("train", "data.csv", "-t", "x", *COSTS).refused("two classes")
    assert mlcli(*TRAIN, *COSTS, "--split", 100, "--json").json["threshold"] == pytest.approx(1 / 6)
    mlcli("predict", "m.mlcli", "data.csv", *COSTS, "--threshold", 0.5).refused("--error-costs")


def test_lift_and_subgroups_agree_with_the_predictions(mlcli):
    write(make_churn(600, 0))
    mlcli(*TRAIN)
    new = make_churn(400, 1).assign(shop=["01", "02", "", "02"] * 100)
    new.loc[[3, 10], "y"] = ""
    by = ("--by", "shop", "--by", "x", "--predictions", "p.csv")
    document = mlcli("evaluate", "m.mlcli", write(new, "new.csv"), *by, "--json").json
    held = pd.read_csv("p.csv")
    held["shop"] = new.shop.to_numpy()[held["row"] - 1]
    assert list(document["by"]["shop"]) == ["02", "01", "(blank)"]
    assert len(document["by"]["x"]) == 5
    for level, rows in held.groupby("shop"):
        found, misses = document["by"]["shop"][level or "(blank)"], rows[rows["actual"] == "yes"]
        assert found["rows"] == len(rows)
        assert found["metrics"]["log_loss"] == pytest.approx(
            log_loss(rows["actual"], rows["p_yes"])
        )
        assert found["metrics"]["selection_rate"] == pytest.approx(
            (rows["prediction"] == "yes").mean()
        )
        test = binomtest(int((misses["prediction"] == "no").sum()), len(misses))
        assert found["metrics"]["false_negative_rate"] == pytest.approx(test.statistic)
        expected = test.proportion_ci(method="wilson")
        assert found["intervals"]["false_negative_rate"] == pytest.approx(expected, abs=1e-4)
    half, is_positive = document["lift"][6], held.sort_values("p_yes")["actual"] == "yes"
    assert (half["share"], half["rows"]) == (0.5, 199)
    assert half["lift"] == pytest.approx(is_positive[199:].mean() / is_positive.mean())


def test_subgroups_of_numbers_appear_in_a_report_and_too_many_are_refused(mlcli):
    frame = pd.read_csv(write_mixed("amount", 600))
    write(frame.assign(name=[f"n{i}" for i in range(600)]))
    mlcli("train", "data.csv", "-t", "amount", "-a", "knn", "--drop", "name", "-o", "m.mlcli")
    assert mlcli("report", "m.mlcli", "--by", "colour").status == 0
    page = Path("report.html").read_text("utf-8")
    assert "mean_residual" in page and "Coverage of the 90% intervals" in page
    mlcli("evaluate", "m.mlcli", "--by", "name").refused("120 groups")
    mlcli("evaluate", "m.mlcli", "--by", "color").refused("colour")


@pytest.mark.parametrize("options", [{}, {"cv": 4}, {"cv": 3, "order_by": "c"}])
def test_held_out_predictions_join_to_their_rows(options):
    frame = mixed_frame(200).drop(columns="grade").set_axis(np.arange(200)[::-1] * 2)
    frame.loc[frame.index[::9], "amount"] = np.nan
    result = library.train(
        frame, ["amount", "pair"], algorithm="knn", predictions="p.csv", **options
    )
    held = result.predictions
    assert [path.name for path in Path().iterdir()] == ["p.csv"]
    assert held["actual_amount"].equals(frame.loc[held.index, "amount"])
    assert [*pd.read_csv("p.csv")["actual_pair"]] == [*frame["pair"].iloc[held["row"] - 1]]
    error = (held["actual_amount"] - held["prediction_amount"]).abs().mean()
    assert error == pytest.approx(result.metrics["dev"]["amount"]["mae"])
    tested = library.evaluate(result, on="test").predictions
    assert [*tested["actual_pair"]] == [*frame.loc[tested.index, "pair"]]


def test_row_numbers_count_skipped_rows_and_no_other_file_is_replaced(mlcli):
    header, *lines = mixed_frame(200)[["a", "c", "amount"]].to_csv(index=False).splitlines()
    write("\n".join([header, "kg,cm,EUR", *lines[:50], ",,", *lines[50:]]))
    train = ("train", "data.csv", "-t", "amount", "-a", "knn", "--predictions")
    for command in (train, ("evaluate", "--predictions")):
        assert mlcli(*command, "p.csv").status == 0
        held, source = pd.read_csv("p.csv"), pd.read_csv("data.csv")
        assert [*held["actual"]] == [*source["amount"][held["row"] - 1].astype(float)]
    mlcli(*train, "data.csv").refused("of its own")
    mlcli(*train, write("row,note\n1,mine\n", "mine.csv")).refused("holds more")
    mlcli(*train, "p.csv", "--split", 100).refused("--cv 5")
    mlcli("train", "data.csv", "-a", "pca", "--predictions", "p.csv").refused("--predictions")
