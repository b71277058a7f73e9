"""The saved model learns from all that it may, and no score comes from rows that it learned."""

import numpy as np
import pandas as pd
import pytest
from tables import codes_of, mixed_frame, read_output, read_split_ids, write, write_mixed

import mlcli as library
from mlcli.core.specs import RunSpec
from mlcli.tasks.load_table import load_table

MEMORIZE = ["-t", "amount", "-a", "knn", "-s", "k=1", "-o", "m.mlcli", "--json"]


def find_memorized(mlcli, name="data.csv"):
    found = read_output(mlcli("predict", "m.mlcli", name))["prediction"]
    return np.isclose(found, pd.read_csv(name)["amount"])


@pytest.mark.parametrize(("flags", "last"), [([], 1), (["--no-refit"], 0), (["--final"], 2)])
def test_the_saved_model_learns_its_parts_and_is_never_scored_on_them(mlcli, flags, last):
    trained = mlcli("train", write_mixed("amount"), *MEMORIZE, *flags).json
    assert (find_memorized(mlcli) == (read_split_ids("m.mlcli") <= last)).all()
    assert mlcli("evaluate", "--json").json["metrics"] == trained["metrics"]["dev"]
    assert mlcli("evaluate", "--on", "test", "--json").json["metrics"]["rmse"] > 3
    assert trained["metrics"]["dev"]["rmse"] > 3


def test_final_needs_a_refit(mlcli):
    mlcli("train", write_mixed("amount"), *MEMORIZE, "--final", "--no-refit").refused("--final")


@pytest.mark.parametrize("is_ready", [False, True])
def test_a_level_that_only_dev_has_is_learned(mlcli, is_ready):
    frame = pd.read_csv(write_mixed("amount")).assign(day=range(400))
    frame.loc[260:319, ["colour", "amount"]] = "gold", 500
    flags = ["--order-by", "day", "--drop", "day", "--no-final"]
    if is_ready:
        flags = ["--dev", write(frame[240:320], "dev.csv"), "--drop", "day"]
    table = write(frame[:240] if is_ready else frame)
    assert (
        mlcli(
            "train", table, "-t", "amount", "-a", "linear-regression", "-o", "m.mlcli", *flags
        ).status
        == 0
    )
    outcome = mlcli("predict", "m.mlcli", write(frame[:1].assign(colour="gold"), "new.csv"))
    assert (read_output(outcome)["prediction"][0] > 450, outcome.err) == (True, "")


def test_learned_rows_are_left_out_of_any_file(mlcli):
    mlcli("train", write_mixed("amount"), *MEMORIZE)
    frame, parts = pd.read_csv("data.csv"), read_split_ids("m.mlcli")
    fresh = pd.read_csv(write_mixed("amount", 50, seed=1, name="fresh.csv"))
    expected = mlcli("evaluate", "m.mlcli", "fresh.csv", "--json").json
    assert "training_rows" not in codes_of(expected)
    mixed = pd.concat([frame[parts < 2][:100], fresh]).iloc[:, ::-1]
    text = mixed.to_csv(index=False, sep=";", float_format="%.6f")
    found = mlcli("evaluate", "m.mlcli", write(text, "mixed.csv"), "--json").json
    assert (found["rows"], "training_rows" in codes_of(found)) == (50, True)
    assert found["metrics"] == pytest.approx(expected["metrics"])
    assert mlcli("evaluate", "m.mlcli", "data.csv", "--json").json["rows"] == 80
    only_learned = mlcli("evaluate", "m.mlcli", write(frame[parts == 1], "dev.csv"))
    assert "training scores" in " ".join(only_learned.err.split())


def test_the_dev_file_gets_the_dev_scores(mlcli):
    dev = write_mixed("amount", 80, seed=1, name="dev.csv")
    trained = mlcli("train", write_mixed("amount"), *MEMORIZE, "--dev", dev).json
    assert find_memorized(mlcli, dev).all()
    assert mlcli("evaluate", "m.mlcli", dev, "--json").json["metrics"] == trained["metrics"]["dev"]


def test_new_rows_that_repeat_by_chance_are_scored():
    def make(seed):
        cells = np.random.default_rng(seed).integers(4, size=(500, 5))
        return pd.DataFrame(cells).add_prefix("x").assign(y=cells[:, 0] > 1)

    assert library.evaluate(library.train(make(0), "y").model, make(1)).rows == 500


def test_importance_comes_from_a_fit_that_has_not_learned_dev(mlcli):
    frame = pd.read_csv(write_mixed("amount"))
    frame["amount"] = np.random.default_rng(0).permutation(frame["amount"])
    found = []
    for flag in ("--refit", "--no-refit"):
        mlcli("train", write(frame), *MEMORIZE, flag)
        found.append(mlcli("explain", "--json").json["importance"])
    assert found[0] == found[1]


@pytest.mark.parametrize("algorithm", ["kmeans", "pca", "gaussian-anomaly"])
def test_a_model_without_a_target_is_of_all_rows(algorithm):
    frame = mixed_frame()[["a", "b", "c"]]
    params = {"kmeans": {"k": 3}, "pca": {"components": 2}}.get(algorithm, {})
    split, whole, held = (
        library.train(frame, algorithm=algorithm, params=params, **options)
        for options in ({}, {"split": "100"}, {"refit": False})
    )
    pd.testing.assert_frame_equal(split.model.predict(frame), whole.model.predict(frame))
    assert split.metrics == held.metrics
    tested = [library.evaluate(result, on="test").metrics for result in (split, held)]
    assert tested[0] == tested[1]


def make_noise(seed, rows=150):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(rows, 5))).add_prefix("x").assign(y=rng.random(rows) < 0.3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"algorithm": "decision-tree", "params": {"prune": "auto"}},
        {"algorithm": "neural-network"},
    ],
    ids=["boosting", "tree", "network"],
)
def test_stopping_on_dev_finds_no_skill_in_noise(options):
    results = [library.train(make_noise(seed), "y", refit=False, **options) for seed in range(15)]
    assert np.mean([r.metrics["dev"]["log_loss"] - r.baseline["log_loss"] for r in results]) > 0


def test_a_threshold_chosen_on_dev_is_scored_out_of_fold():
    scores = []
    for seed in range(25):
        result = library.train(
            make_noise(seed), "y", algorithm="knn", threshold="balanced_accuracy"
        )
        scores.append(result.metrics["dev"]["balanced_accuracy"])
        assert library.evaluate(result).metrics == result.metrics["dev"]
    assert np.mean(scores) < 0.54


def test_the_winner_of_a_comparison_is_expected_to_do_no_better_than_it_will():
    names = ["knn", "naive-bayes", "logistic-regression", "decision-tree"]
    boards = [
        library.compare(make_noise(seed), "y", algorithms=names, metric="roc_auc", cv="none")
        for seed in range(25)
    ]
    luckiest = [max(entry.metrics["dev"]["roc_auc"] for entry in own.results) for own in boards]
    assert np.mean(luckiest) > 0.55
    assert np.mean([board.metrics["dev"]["roc_auc"] for board in boards]) < 0.53
    assert np.mean([board.expected["roc_auc"] for board in boards]) < 0.53


def test_compare_ranks_a_small_table_out_of_fold(mlcli):
    flags = [write_mixed("pair"), "-t", "pair", "-a", "knn", "-a", "naive-bayes", "--json"]
    assert mlcli("compare", *flags).json["validation"]["folds"] == 4
    assert mlcli("compare", *flags, "--cv", "none").json["validation"]["folds"] == 1


@pytest.mark.parametrize(("target", "weights"), [("pair", "yes=5,no=1"), ("grade", "1=6")])
def test_class_weights_move_the_decision_and_not_the_probabilities(target, weights):
    frame = pd.read_csv(write_mixed(target))
    plain, weighted = (
        library.train(frame, target, algorithm="knn", class_weight=given)
        for given in (None, weights)
    )
    before, after = plain.model.predict(frame), weighted.model.predict(frame)
    pd.testing.assert_frame_equal(before.filter(like="p_"), after.filter(like="p_"))
    counts = [
        (own["prediction"].astype(str) == weights.split("=")[0]).sum() for own in (before, after)
    ]
    assert counts[1] > 1.1 * counts[0]
    dev = weighted.metrics["dev"]
    assert dev["log_loss"] == plain.metrics["dev"]["log_loss"]
    assert dev["recall"] != plain.metrics["dev"]["recall"]
    assert library.evaluate(weighted).metrics == dev


def test_a_dev_file_keeps_its_groups_apart_from_those_of_train():
    frame = pd.read_csv(write_mixed("amount", 300)).assign(shop=lambda own: own.index // 10)
    names = {"data": write(frame[:200], "train.csv"), "dev": write(frame[200:], "dev.csv")}
    splits = load_table(RunSpec(target=("amount",), group="shop", **names), [], None)
    assert len(set(splits.dev.groups)) == 10
    assert set(splits.dev.groups).isdisjoint(splits.train.groups)
