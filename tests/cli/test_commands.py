import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from tables import (
    ELECTION,
    PENGUINS,
    codes_of,
    mixed_frame,
    read_output,
    read_split_ids,
    write,
    write_mixed,
)

import mlcli as library
from mlcli.cli.app import COMMANDS


def test_train_fits_on_a_screen_in_plain_text(process):
    outcome = process("train", write(PENGUINS.read_bytes()), "-t", "species")
    lines = outcome.out.splitlines()
    assert len(lines) <= 30
    assert max(map(len, lines)) <= 80
    assert "\x1b" not in outcome.out + outcome.err
    assert all(word in outcome.out for word in ("baseline", "by tree", "Verdict", "Next", "runs/"))


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_a_terminal_gets_colour_unless_told_not_to(no_colour):
    reader, terminal = pytest.importorskip("pty").openpty()
    environment = os.environ | {"NO_COLOR": no_colour, "TERM": "xterm"}
    subprocess.run(
        [sys.executable, "-m", "mlcli", "algorithms", "knn"],
        stdout=terminal,
        env=environment,
        check=True,
    )
    assert (b"\x1b[" in os.read(reader, 10_000)) == (not no_colour)


def test_help_imports_no_numerical_library(process):
    imported = process("train", "--help", PYTHONPROFILEIMPORTTIME="1").err
    assert "typer" in imported
    assert not any(name in imported for name in ("numpy", "pandas", "numba"))


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_and_json(mlcli, name):
    shown = mlcli(name, "--help").out
    assert f"  mlcli {name}" in shown
    assert "--json" in shown


def test_compiling_is_announced_once_and_cached_where_asked(process):
    arguments = ("train", PENGUINS, "-t", "species", "-a", "decision-tree", "--split", "100")
    assert "only once" in process(*arguments, NUMBA_CACHE_DIR="cache").err
    assert list(Path("cache").rglob("*.nbi"))
    assert "only once" not in process(*arguments, NUMBA_CACHE_DIR="cache").err


def test_the_target_and_task_are_found_or_asked_for(mlcli):
    mlcli("train", PENGUINS).refused("--target", "species")
    mlcli("train", PENGUINS, "-t", "specis").refused("'species'")
    mlcli("train", PENGUINS, "-t", "species", "-a", "linear-regression").refused(
        "'Adelie'", "line 2"
    )
    write(pd.read_csv(write_mixed("grade")).rename(columns={"grade": "Label"}))
    assert mlcli("train", "data.csv", "-a", "knn", "--json").json["task"] == "classification"
    assert (
        mlcli("train", "data.csv", "-a", "linear-regression", "--json").json["task"] == "regression"
    )


def test_evaluate_agrees_with_the_predictions(mlcli):
    mlcli("train", ELECTION, "-t", "vote", "-a", "logistic-regression", "-o", "m.mlcli")
    rows = read_split_ids("m.mlcli") == 2
    truth, p = (
        pd.read_csv(ELECTION)["vote"][rows],
        read_output(mlcli("predict", "m.mlcli", ELECTION))["p_1"][rows],
    )
    found = mlcli("evaluate", "--on", "test", "--threshold", 0.2, "--json").json
    assert found["confusion"]["counts"] == metrics.confusion_matrix(truth, p >= 0.2).tolist()
    assert found["metrics"]["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, p))
    assert found["intervals"]["f1"][0] < found["metrics"]["f1"] < found["intervals"]["f1"][1]
    assert (found["positive"], found["rows"]) == ("1", rows.sum())
    other = mlcli("evaluate", "--on", "test", "--positive", "0", "--json").json
    assert other["metrics"]["recall"] == pytest.approx(
        metrics.recall_score(truth, p >= 0.5, pos_label=0)
    )
    assert (
        mlcli("evaluate", "--fail-under", "accuracy=0.5", "--fail-over", "log_loss=1").status == 0
    )
    assert mlcli("evaluate", "--fail-under", "accuracy=0.999").status == 1
    assert mlcli("evaluate", "--fail-over", "log_loss=0.01").status == 1
    mlcli("evaluate", "--fail-under", "acuracy=1").refused("'accuracy'")


def test_evaluate_refuses_a_changed_file_and_follows_a_moved_one(mlcli):
    trained = mlcli("train", write_mixed("amount"), "-t", "amount", "-a", "knn", "--json").json
    write(Path("data.csv").read_bytes(), "moved.csv")
    write_mixed("amount", seed=1)
    mlcli("evaluate").refused("changed since training")
    found = mlcli("evaluate", trained["id"], "moved.csv", "--on", "dev", "--json").json
    assert found["metrics"] == trained["metrics"]["dev"]
    assert found["residuals"]["min"] < found["residuals"]["median"] < found["residuals"]["max"]


def test_new_files_are_matched_by_name_and_checked(mlcli):
    mlcli("train", write_mixed("pair"), "-t", "pair", "-a", "naive-bayes", "-o", "m.mlcli")
    frame = pd.read_csv("data.csv")

    def run(command, changed, *more):
        return mlcli(command, "m.mlcli", write(changed, "new.csv"), *more)

    expected = run("predict", frame).out
    for columns in (frame, frame.drop(columns="pair")):
        assert (
            run("predict", columns.to_csv(index=False, header=False), "--no-header").out == expected
        )
    run("predict", frame.drop(columns="c")).refused("'c'")
    run("predict", frame.assign(c="high")).refused("'c'", "'high'", "line 2")
    run("predict", frame.assign(colour=1.5)).refused("'colour'", "numbers")
    assert "no values" in run("predict", frame.assign(c="?")).err
    assert "%, but was none" in run("predict", frame.assign(c="5%")).err
    unseen = run("predict", frame.replace({"colour": {"green": "gren"}}))
    assert len(read_output(unseen)) == 400
    assert f"'gren' (like 'green'), in {(frame['colour'] == 'green').sum()} rows" in unseen.err
    run("evaluate", frame.assign(pair=frame["pair"] + ".")).refused(
        "'yes.' (like 'yes')", "400 rows"
    )
    frame = mixed_frame(seed=1)
    some = run(
        "evaluate", frame.assign(pair=frame["pair"].mask(frame.index < 200, "maybe")), "--json"
    ).json
    assert some["rows"] == 400
    assert some["metrics"]["accuracy"] < 0.5
    assert "unseen_label" in codes_of(some)


def test_python_gets_what_the_command_writes(mlcli):
    mlcli("train", PENGUINS, "-t", "species", "-o", "m.mlcli")
    frame = pd.read_csv(PENGUINS).set_index(np.arange(344) * 2)
    found, written = (
        library.load("m.mlcli").predict(frame),
        read_output(mlcli("predict", "m.mlcli", PENGUINS)),
    )
    assert (found.index == frame.index).all()
    assert found["prediction"].tolist() == written["prediction"].tolist()
    assert found["p_Adelie"].to_numpy() == pytest.approx(written["p_Adelie"])


def test_python_gets_numeric_labels_as_numbers(mlcli):
    mlcli("train", ELECTION, "-t", "vote", "-a", "naive-bayes", "-o", "m.mlcli")
    frame = pd.read_csv(ELECTION)
    assert (library.load("m.mlcli").predict(frame)["prediction"] == frame["vote"]).mean() > 0.85


def test_users_text_stays_text(mlcli):
    labels = ["=SUM(A1)", "-1", "+", "\x1b[31m[bold]:smile:"]
    x = np.arange(200) % 4
    write(
        pd.DataFrame({"it's $x": x + np.arange(200) / 1000, "the y": np.array(labels)[x]}),
        "my data.csv",
    )
    trained = mlcli(
        "train", "my data.csv", "-t", "the y", "-a", "decision-tree", "-s", "max_depth=1", "--json"
    ).json
    assert mlcli(*shlex.split(trained["diagnosis"]["next"][0])[1:], "-o", "m.mlcli").status == 0
    shown = mlcli("evaluate").out
    assert "\x1b" not in shown
    assert ":smile:" in shown
    written = read_output(mlcli("predict", "m.mlcli", "my data.csv"), dtype=str)["prediction"][:3]
    assert written.tolist() == ["'=SUM(A1)", "-1", "+"]


def test_no_output_overwrites_an_input(mlcli):
    before = Path(write_mixed("pair")).read_bytes()
    Path("link.csv").symlink_to("data.csv")
    mlcli("train", "data.csv", "-t", "pair", "-o", "link.csv").refused("overwrite")
    mlcli("train", "data.csv", "-t", "pair", "-o", write("notes", "notes.txt")).refused(
        "not a model"
    )
    mlcli("train", "data.csv", "-t", "pair", "-a", "knn", "-o", "m.mlcli")
    for out in ("data.csv", "m.mlcli"):
        mlcli("predict", "m.mlcli", "data.csv", "-o", out).refused("overwrite")
    assert Path("data.csv").read_bytes() == before


def test_compare_ranks_on_the_split_that_train_uses(mlcli):
    document = mlcli(
        "compare",
        write_mixed("amount"),
        "-t",
        "amount",
        "-s",
        "knn.k=100",
        "--cv",
        "none",
        "--json",
    ).json
    results = {result["algorithm"]: result for result in document["results"]}
    costs = [result["metrics"]["dev"]["rmse"] for result in results.values()]
    # The blend comes first unless another is clearly better.
    assert costs[1:] == sorted(costs[1:])
    assert document["best"] == document["results"][0]["algorithm"]
    assert (results[document["best"]]["tied"], results["knn"]["tied"]) == (True, False)
    assert mlcli("evaluate", "--json").json["metrics"]["rmse"] == pytest.approx(costs[0])
    for name in ("random-forest", "ensemble"):
        alone = mlcli("train", "data.csv", "-t", "amount", "-a", name, "--json").json["metrics"][
            "dev"
        ]
        assert alone == pytest.approx(
            results[name]["metrics"]["dev"], rel=0.05 * (name == "ensemble")
        )


def test_compare_goes_on_past_a_failure_or_the_time_limit(mlcli):
    arguments = ("compare", write_mixed("pair"), "-t", "pair", "--json")
    results = mlcli(*arguments, "-a", "knn", "-a", "naive-bayes", "-s", "k=999").json["results"]
    assert [(r["algorithm"], r["status"]) for r in results] == [
        ("naive-bayes", "ok"),
        ("knn", "failed"),
    ]
    statuses = [r["status"] for r in mlcli(*arguments, "--time-limit", 1e-6).json["results"]]
    assert statuses == ["ok"] + ["skipped"] * (len(statuses) - 1)


def test_cross_validation_and_blending_find_nothing_in_noise(mlcli):
    rng = np.random.default_rng(0)
    write(pd.DataFrame(rng.normal(size=(300, 21)), columns=[*"abcdefghijklmnopqrst", "y"]))
    chosen = (
        "-a",
        "gradient-boosting",
        "-a",
        "knn",
        "-a",
        "linear-regression",
        "-a",
        "decision-tree",
    )
    document = mlcli("compare", "data.csv", *chosen, "--cv", 4, "--select", 3, "--json").json
    assert len(document["results"]) == 5
    assert max(result["metrics"]["dev"]["r2"] for result in document["results"]) < 0.005


def test_class_weights_and_a_chosen_threshold_raise_recall(mlcli):
    frame = mixed_frame(1500).eval("y = amount > amount.quantile(0.9)")[["a", "c", "y"]]
    arguments = ("train", write(frame), "-a", "logistic-regression", "-o", "m.mlcli", "--json")
    usual = mlcli(*arguments).json["metrics"]["dev"]
    for weights in ("balanced", "True=9"):
        weighted = mlcli(*arguments, "--class-weight", weights).json
        assert weighted["metrics"]["dev"]["recall"] > usual["recall"] + 0.2
        assert weighted["metrics"]["dev"]["log_loss"] == usual["log_loss"]
    chosen = mlcli(*arguments, "--threshold", "f1").json
    assert chosen["metrics"]["dev"]["f1"] > usual["f1"]
    written = read_output(mlcli("predict", "m.mlcli", "data.csv"))
    assert (written["prediction"] == (written["p_True"] >= chosen["threshold"])).all()


def test_refit_learns_from_dev_rows_but_not_test_rows(mlcli):
    mlcli(
        "train",
        write_mixed("amount"),
        "-t",
        "amount",
        "-a",
        "knn",
        "-s",
        "k=1",
        "--refit",
        "-o",
        "m.mlcli",
    )
    exact = (
        read_output(mlcli("predict", "m.mlcli", "data.csv"))["prediction"]
        == pd.read_csv("data.csv")["amount"]
    )
    assert (exact == (read_split_ids("m.mlcli") < 2)).mean() > 0.99


def test_a_refit_that_runs_out_of_time_is_not_saved(mlcli):
    arguments = ("train", write_mixed("amount"), "-t", "amount", "--refit", "--json")
    trained = mlcli(*arguments, "-s", "early_stopping=false", "--time-limit", 1e-6).json
    assert "refitted" not in codes_of(trained)
    assert (
        mlcli("evaluate", "--on", "train", "--json").json["metrics"] == trained["metrics"]["train"]
    )


def test_bad_weights_are_refused(mlcli):
    frame = pd.read_csv(write_mixed("pair")).assign(day=np.arange(400)).eval("w = 1 * (day < 200)")
    arguments = ("train", write(frame), "-t", "pair", "-a", "knn")
    mlcli(*arguments, "--weight", "w", "--order-by", "day").refused("weight 0")
    mlcli(*arguments, "--class-weight", "yes=5,no=abc").refused("--class-weight")


def test_selection_and_a_log_target(mlcli):
    frame = pd.read_csv(write_mixed("amount")).eval("amount = exp(amount / 8) / 1e9")
    frame.loc[frame["amount"].nsmallest(5).index, "amount"] = 0
    arguments = ("train", write(frame), "-t", "amount", "-a", "linear-regression", "--json")
    assert (
        mlcli(*arguments, "--log-target").json["metrics"]["dev"]["mae"]
        < 0.75 * mlcli(*arguments).json["metrics"]["dev"]["mae"]
    )
    assert "features: 'a'." in mlcli(*arguments, "--select", 1).err


def test_shared_layers_and_unlabelled_rows_are_shown_beside_a_fit_without_them(mlcli):
    data = ("train", write(mixed_frame().drop(columns="grade")), "-a", "neural-network", "--json")
    both = mlcli(*data, "-t", "pair", "-t", "amount", "--alone").json
    assert both["alone"]["amount"]["r2"] > 0.8
    assert both["alone"]["amount"] != both["metrics"]["dev"]["amount"]
    few = (
        "train",
        PENGUINS.with_name("penguins_few_labels.csv"),
        "-t",
        "species",
        "-a",
        "self-training",
    )
    document = mlcli(*few, "--json").json
    assert (document["unlabelled_rows"], document["rows"]["dev"] + document["rows"]["test"]) == (
        292,
        20,
    )
    assert document["labelled_only"]["log_loss"] != document["metrics"]["dev"]["log_loss"]
    assert "dev, labelled only" in mlcli(*few).out


def test_other_algorithms_fit_one_model_per_target(mlcli):
    frame = mixed_frame().drop(columns="grade")
    frame.loc[:30, "pair"], frame.loc[20:50, "amount"] = None, None
    document = mlcli(
        "train", write(frame), "-t", "pair", "-t", "amount", "-o", "m.mlcli", "--json"
    ).json
    assert sum(document["rows"].values()) == 389
    assert document["metrics"]["dev"]["amount"]["r2"] > 0.8
    assert mlcli("evaluate", "--fail-under", "pair.accuracy=0.8").status == 0
    names = ["prediction_pair", "p_pair_no", "p_pair_yes", "prediction_amount"]
    assert list(read_output(mlcli("predict", "m.mlcli", "data.csv"))) == names
    assert (
        mlcli("compare", "data.csv", "-t", "pair", "-t", "amount", "--json").json["metric"]
        == "relative_cost"
    )
