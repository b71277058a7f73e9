import json
import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from batches import SLOW, batch, recorded, scores, start, wait_for
from tables import PENGUINS, ROOT, mixed_frame, read_output, read_split_ids, write, write_mixed

from mlcli.model_selection.executors import open_executor

GRID = """
data: data.csv
target: pair
grid:
  algorithm: [knn, naive-bayes]
  params.k: [1, 25]
  seed: [0, 1]
"""


def test_workers_that_are_spawned_as_on_windows_and_macos(mlcli, monkeypatch):
    write_mixed("pair")
    forked, context = scores(batch(mlcli, GRID).json), multiprocessing.get_context("spawn")
    monkeypatch.setattr(multiprocessing, "get_context", lambda _: context)
    assert scores(batch(mlcli, GRID, "--runs-dir", "spawned").json) == forked


def test_a_batch_gives_what_train_gives_and_repeats_only_what_changed(process):
    write_mixed("pair")
    first = batch(process, GRID).json
    assert (first["planned"], first["ran"]) == (6, 6)
    alone = process(
        "train", "data.csv", "-t", "pair", "-a", "knn", "-s", "k=25", "--seed", 1, "--json"
    ).json
    assert scores(first)["knn", 25, 1] == alone["metrics"]
    assert batch(process, GRID).json["ran"] == 0
    assert batch(process, GRID.replace("25", "9")).json["ran"] == 2
    write_mixed("pair", seed=1)
    assert batch(process, GRID).json["ran"] == 6


@pytest.mark.parametrize(
    ("old", "new", "word"),
    [
        ("naive-bayes", "naive-bays", "'naive-bayes'"),
        ("[1, 25]", "[1, 0]", "at least 1"),
        ("params.k", "params.kk", "'k'"),
        ("seed: [0, 1]", "sed: [0, 1]", "'seed'"),
        ("seed: [0, 1]", "split: [70/30, 70/40]", "add up"),
        ("seed: [0, 1]", "data: [data.csv, gone.csv]", "gone.csv"),
        ("seed: [0, 1]", "target: [pair, par]", "'pair'"),
        ("target: pair", "target: pair\nmetric: acuracy", "'accuracy'"),
        ("seed: [0, 1]", "seed: []", "0 runs"),
    ],
)
def test_the_whole_file_is_checked_first(mlcli, old, new, word):
    write_mixed("pair")
    batch(mlcli, GRID.replace(old, new)).refused(word)
    assert not recorded()


def test_failures_and_timeouts_are_recorded_and_the_rest_go_on(process):
    write_mixed("pair")
    text = GRID.replace("25", "999").replace("seed: [0, 1]", "params.epochs: [9999999]")
    text = (
        text.replace("naive-bayes", "logistic-regression") + "params: {solver: sgd}\ntimeout: 5\n"
    )
    outcome = batch(process, text)
    assert outcome.status == 1
    assert sorted(run["status"] for run in json.loads(outcome.out)["runs"]) == [
        "failed",
        "ok",
        "timeout",
    ]
    assert json.loads(batch(process, text).out)["ran"] == 0
    assert json.loads(batch(process, text, "--retry", "--timeout", 0.3).out)["ran"] == 2


def test_only_the_best_models_are_kept(process):
    write_mixed("pair")
    runs = batch(process, GRID, "--keep", 2).json["runs"]
    assert [bool(run["model"]) for run in runs] == [True] * 2 + [False] * 4
    assert (len(list(Path("runs").glob("*.mlcli"))), len(recorded())) == (2, 6)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_batch_resumes(process, stop):
    write_mixed("pair")
    running = start("batch", write(SLOW, "grid.yaml"))
    wait_for(lambda: len(recorded()) >= 2)
    running.send_signal(stop)
    # The pipes close only when the workers have gone too.
    errors = running.communicate(timeout=20)[1]
    assert running.returncode == (130 if stop == signal.SIGINT else -stop)
    assert "Traceback" not in errors
    done = len(recorded())
    assert 0 < batch(process, SLOW).json["ran"] == 16 - done
    assert len(recorded()) == 16


def test_parallel_processes_lose_no_run(process):
    def train(seed):
        arguments = (
            "train",
            PENGUINS,
            "-t",
            "species",
            "-a",
            "knn",
            "--split",
            100,
            "--seed",
            seed,
        )
        return process(*arguments, "--json", MLCLI_RUNS_DIR="store").json["id"]

    with ThreadPoolExecutor(6) as pool:
        ids = set(pool.map(train, range(6)))
    assert {run["id"] for run in process("runs", "--runs-dir", "store", "--json").json} == ids
    assert len(ids) == 6


def test_runs_are_listed_filtered_grouped_compared_and_removed(mlcli, process):
    write_mixed("pair")
    ranked = batch(process, GRID).json["runs"]
    write("{", "runs/20200101-000000-0000000000.json")
    write("mine", "runs/notes.json")
    listed = mlcli("runs", "--sort", "log_loss", "--json")
    assert [run["id"] for run in listed.json] == [run["id"] for run in ranked]
    assert "20200101" in listed.err
    assert (
        len(mlcli("runs", "-a", "knn", "--where", "k>1", "--where", "seed=0", "--json").json) == 1
    )
    assert len(mlcli("runs", "--where", "data=data.csv", "--json").json) == 6
    assert mlcli("runs", "--best").out == f"{ranked[0]['model']}\n"
    table = read_output(mlcli("runs", "--csv"), na_values=[""])
    expected = table[table["params.k"] == 1]["log_loss"]
    group = next(g for g in mlcli("runs", "--group", "--json").json if g["options"].get("k") == "1")
    assert (group["mean"]["log_loss"], group["sd"]["log_loss"]) == pytest.approx(
        (expected.mean(), expected.std())
    )
    pair = [run["id"][-7:] for run in ranked if run["algorithm"] == "knn" and run["seed"] == 0]
    differences = mlcli("runs", "--diff", *pair, "--json").json["differences"]
    assert sorted(differences["params.k"]) == [1, 25]
    assert "seed" not in differences
    assert all(mlcli("runs", *more).status == 0 for more in ([], ["--group"], ["--diff", *pair]))
    mlcli("runs", "--remove").refused("which runs")
    mlcli("runs", "--where", "acuracy>1").refused("'accuracy'")
    mlcli("train", "data.csv", "-t", "pair", "-a", "knn", "-o", "own.mlcli")
    mlcli("runs", "--remove", "--where", "accuracy!=abc").refused("number")
    assert len(mlcli("runs", "--remove", "-a", "knn", "--json").json["removed"]) == 5
    assert len(list(Path("runs").iterdir())) == 2 * 2 + 2
    assert Path("own.mlcli").exists()


def test_the_best_run_has_dev_scores_and_its_own_model(mlcli):
    data = ("train", write_mixed("pair"), "-t", "pair")
    mlcli(*data, "-a", "logistic-regression", "-o", "replaced.mlcli")
    mlcli(*data, "-a", "knn", "-s", "k=1", "--split", 100, "-o", "replaced.mlcli")
    mlcli(*data, "-a", "knn", "-o", "honest.mlcli")
    best = mlcli("runs", "--best")
    assert (best.out, "ranks higher" in best.err) == ("honest.mlcli\n", True)


def test_a_record_never_leads_to_another_runs_model(mlcli):
    data = ("train", write_mixed("pair"), "-t", "pair", "-o", "same.mlcli", "--json")
    good = mlcli(*data, "-a", "logistic-regression").json["id"]
    mlcli(*data, "-a", "knn", "-s", "k=1")
    best = mlcli("runs", "--best")
    assert (best.status, best.out, good in best.err) == (1, "", True)
    assert [bool(run["model"]) for run in mlcli("runs", "--json").json] == [True, False]
    mlcli("predict", good, "data.csv").refused("replaced")
    mlcli(*data, "-a", "logistic-regression")
    assert mlcli("runs", "--best").out == "same.mlcli\n"
    Path("same.mlcli").unlink()
    mlcli("evaluate").refused("removed")


def test_a_batch_remakes_lost_models_and_follows_a_renamed_table(mlcli):
    write_mixed("pair")
    Path(batch(mlcli, GRID).json["runs"][0]["model"]).unlink()
    assert batch(mlcli, GRID).json["ran"] == 1
    batch(mlcli, GRID, "--keep", 2)
    kept = batch(mlcli, GRID, "--keep", 2).json
    assert kept["ran"] == 0
    Path(kept["runs"][0]["model"]).unlink()
    assert batch(mlcli, GRID, "--keep", 2).json["ran"] == 1
    Path("data.csv").rename("renamed.csv")
    resumed = batch(mlcli, GRID.replace("data.csv", "renamed.csv"), "--keep", 2).json
    assert (resumed["ran"], {Path(r["data"]).name for r in resumed["runs"]}) == (0, {"renamed.csv"})
    assert mlcli("evaluate", resumed["runs"][0]["model"]).status == 0


@pytest.mark.parametrize("edited", ["data.csv", "dev.csv"])
def test_a_table_edited_during_a_batch_gives_no_record(mlcli, monkeypatch, edited):
    text = "data: data.csv\ndev: dev.csv\ngrid: {target: [pair, grade], algorithm: [naive-bayes]}"
    write(mixed_frame())
    write(mixed_frame(seed=1), "dev.csv")
    expected = batch(mlcli, text, "--runs-dir", "clean").json["runs"]
    original = Path(edited).read_bytes()
    with monkeypatch.context() as patch:

        def edit_and_open(*arguments):
            write(mixed_frame(seed=2), edited)
            return open_executor(*arguments)

        patch.setattr("mlcli.workflows.batch.open_executor", edit_and_open)
        stopped = batch(mlcli, text, "--threads", 1)
    assert (stopped.status, f"{edited} changed" in stopped.err) == (1, True)
    write(original, edited)
    assert [r["metrics"] for r in batch(mlcli, text).json["runs"]] == [
        r["metrics"] for r in expected
    ]


def test_tune_starts_from_the_defaults_and_its_config_repeats_the_winner(process):
    arguments = (
        "tune",
        write_mixed("amount"),
        "-t",
        "amount",
        "-a",
        "decision-tree",
        "--trials",
        14,
    )
    tuned = process(*arguments, "-o", "deep/best.mlcli", "--json").json
    trials = tuned["trials"]
    assert (len(trials), trials[0]["params"], tuned["cv"]) == (14, {}, 4)
    assert min(trial["score"] or 99 for trial in trials) < trials[0]["score"]
    assert any(trial["status"] == "dropped" for trial in trials)
    repeated = process("train", "-c", "deep/best.yaml", "--json").json["metrics"]
    assert repeated["train"] == tuned["metrics"]["train"]
    # The search reports its own score, which lacks the winner's luck.
    best = min(trial["score"] or 99 for trial in trials)
    assert repeated["dev"]["rmse"] == best <= tuned["metrics"]["dev"]["rmse"]
    frame = pd.read_csv("data.csv")
    frame.loc[read_split_ids("deep/best.mlcli") == 2, ["a", "amount"]] *= -3
    write(frame)
    assert process(*arguments, "--json").json["trials"] == trials


def test_tune_keeps_to_the_users_ranges_and_chooses_among_algorithms(mlcli, process):
    data = (write_mixed("pair"), "-t", "pair", "--json")
    tuned = process("tune", *data, "-a", "knn", "--range", "k=1,20", "-s", "weights=distance").json
    assert sorted(trial["params"].get("k", 0) for trial in tuned["trials"]) == [0, 1, 20]
    assert tuned["params"] == {"k": 20, "weights": "distance"}
    chosen = process("tune", *data, "--trials", 4, "--cv", 2).json
    assert len({trial["algorithm"] for trial in chosen["trials"]}) == 4
    assert (
        process("train", "-c", chosen["config_file"], "--json").json["algorithm"] == chosen["best"]
    )
    assert mlcli("tune", *data, "--time-limit", 0.01).json["model"]


def test_the_example_script_runs():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = ROOT / "configs" / "sweep.sh"
    done = subprocess.run(
        ["bash", script], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert len(pd.read_csv("predictions.csv")) == 344


def test_the_shell_completes_commands_and_flags(process):
    for words, expected in (("mlcli tr", "train"), ("mlcli train --ta", "--target")):
        state = {"COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        assert expected in process(_MLCLI_COMPLETE="complete_bash", **state).out
