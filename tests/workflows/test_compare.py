"""Ranking out of fold, and the blend that `compare` and `tune` save."""

import numpy as np
import pandas as pd
import pytest
from tables import dataset, mixed_frame, read_split_ids, write, write_mixed

import mlcli as library
from mlcli.core.composition import PredictorUnion, WeightedSum, find_step
from mlcli.core.errors import TimedOut
from mlcli.ensemble.blend_weights import fit_blend_weights, make_blend_prior
from mlcli.workflows import ranking

MEMBERS = ["gradient-boosting", "linear-regression", "knn"]
FLAGS = [word for name in MEMBERS for word in ("-a", name)]


def read_amounts(rows=400, seed=0):
    return mixed_frame(rows, seed).drop(columns=["pair", "grade"])


def test_the_blend_is_saved_with_its_fold_models_and_train_repeats_it(mlcli):
    board = mlcli(
        "compare", write_mixed("amount"), "-t", "amount", *FLAGS, "-o", "a.mlcli", "--json"
    ).json
    assert (board["best"], board["validation"]["folds"]) == ("ensemble", 4)
    assert board["model_bytes"] > 0 < board["rows_per_second"]
    saved = library.load("a.mlcli")
    assert len(find_step(saved.fitted.model, PredictorUnion).models[0].members) == 4
    assert isinstance(find_step(saved.fitted.model, PredictorUnion).models[0], WeightedSum)
    flags = ["-a", "ensemble", "-s", f"members={','.join(MEMBERS)}", "--cv", 4, "-o", "b.mlcli"]
    again = mlcli("train", "data.csv", "-t", "amount", *flags, "--json").json
    assert again["metrics"]["dev"] == pytest.approx(board["results"][0]["metrics"]["dev"])
    new = read_amounts(2000, 1)
    pd.testing.assert_frame_equal(library.load("b.mlcli").predict(new), saved.predict(new))
    fresh = library.evaluate(saved, new).metrics["rmse"]
    assert fresh == pytest.approx(board["expected"]["rmse"], rel=0.15)
    alone = mlcli("train", "data.csv", "-t", "amount", "-a", "knn", "--cv", 4, "--json").json
    assert alone["metrics"] in [entry["metrics"] for entry in board["results"]]


@pytest.mark.parametrize(
    "options",
    [{}, {"cv": 3}, {"split": "100"}, {"order_by": "c"}, {"refit": False}, {"threads": 1}],
    ids=str,
)
def test_the_score_of_a_blend_of_noise_is_no_better_than_the_baseline(options):
    frame = read_amounts().assign(amount=np.random.default_rng(1).normal(size=400))
    board = library.compare(frame, "amount", algorithms=[*MEMBERS, "extra-trees"], **options)
    assert board.cv > 1
    assert board.metrics["dev"]["rmse"] > 0.98 * board.baseline["rmse"]
    if board.winner.rows["dev"]:
        assert library.evaluate(board.winner).metrics["r2"] < 0.05


def test_test_rows_play_no_part(mlcli):
    def predict():
        mlcli("compare", "data.csv", "-t", "amount", *FLAGS, "-o", "m.mlcli")
        return library.load("m.mlcli").predict(read_amounts(50, 1))

    frame = pd.read_csv(write_mixed("amount"))
    before = predict()
    frame.loc[read_split_ids("m.mlcli") == 2, ["a", "amount"]] *= -3
    write(frame)
    pd.testing.assert_frame_equal(predict(), before)


def test_a_clearly_better_member_is_saved_alone_and_the_simplest_tie_is_named():
    frame = read_amounts().dropna()
    frame["amount"] = frame["a"] + 9 * frame["b"] + np.random.default_rng(0).normal(size=len(frame))
    board = library.compare(
        frame, "amount", algorithms=["linear-regression", "knn", "decision-tree"]
    )
    assert board.best == board.simplest == "linear-regression"
    board = library.compare(frame, "amount", algorithms=["gaussian-process", "linear-regression"])
    assert (board.best, board.simplest) == ("ensemble", "linear-regression")


def test_members_that_add_nothing_are_pruned():
    rng = np.random.default_rng(0)
    y, (first, second, third) = rng.normal(size=2000), rng.normal(size=(3, 2000))
    outputs = np.stack([y + first, y + 2 * second, 3 * third, y + 3 * first], axis=1)[:, :, None]
    prior = make_blend_prior(["knn", "bagging", "adaboost", "decision-tree"])
    weights = fit_blend_weights(outputs, dataset(np.empty((2000, 0)), y), prior).weights
    assert weights[:2] / weights[:2].sum() == pytest.approx([0.8, 0.2], abs=0.03)
    assert weights[3] == 0


def test_a_slow_algorithm_that_adds_nothing_is_scored_on_dev_alone(monkeypatch):
    monkeypatch.setattr(ranking, "_CHEAP_SECONDS", 0)
    board = library.compare(read_amounts(), "amount", params={"knn.k": 150})
    entries = {entry.algorithm: entry for entry in board.results}
    assert (entries["knn"].folds, entries["knn"].tied) == (1, False)
    assert entries["knn"].diagnosis.verdict == "underfitting"
    assert entries["gradient-boosting"].folds == entries["ensemble"].folds == 4


def test_without_time_for_the_folds_the_holdout_decides(monkeypatch):
    def run_out_of_time(*arguments):
        raise TimedOut("No time.")

    monkeypatch.setattr(ranking, "fit_other_fold", run_out_of_time)
    board = library.compare(read_amounts(), "amount", algorithms=MEMBERS, threads=1)
    assert (board.cv, board.winner.validation.folds) == (None, 1)
    assert board.winner.validation.learned_parts == ("train", "dev")
    assert library.evaluate(board.winner).metrics == pytest.approx(board.metrics["dev"])


def test_tune_blends_its_trials_and_its_config_repeats_the_blend(process):
    flags = [
        "-t",
        "amount",
        "-a",
        "knn",
        "-a",
        "extra-trees",
        "-s",
        "trees=10",
        "--trials",
        8,
        "--json",
    ]
    tuned = process("tune", write_mixed("amount"), *flags).json
    assert tuned["best"] == "ensemble"
    assert any(name[-1].isdigit() for name in tuned["params"]["members"])
    again = process("train", "-c", tuned["config_file"], "--json").json
    assert again["metrics"]["dev"] == pytest.approx(tuned["metrics"]["dev"])


def test_tune_reports_the_score_of_its_search_and_not_of_its_luckiest_trial():
    reported, luckiest = [], []
    for seed in range(3):
        frame = read_amounts(150).assign(amount=np.random.default_rng(seed).normal(size=150))
        options = {"algorithm": "knn", "ranges": {"k": "20..60"}, "trials": 13, "cv": "none"}
        tuned = library.tune(frame, "amount", **options)
        assert library.evaluate(tuned).metrics == pytest.approx(tuned.metrics["dev"])
        reported.append(tuned.metrics["dev"]["rmse"])
        luckiest.append(min(trial.score for trial in tuned.trials[1:] if trial.score))
    assert sum(reported) > sum(luckiest)
