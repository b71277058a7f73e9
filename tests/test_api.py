"""The Python functions give the commands' numbers, and leave the process as they found it."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tables import PENGUINS, mixed_frame, read_output, write, write_mixed
from threadpoolctl import threadpool_info

import mlcli as library

QUICK = ["logistic-regression", "knn"]


def make_table(target="pair", rows=300, seed=0):
    return mixed_frame(rows, seed).drop(columns=list({"amount", "pair", "grade"} - {target}))


@pytest.mark.parametrize("target", ["amount", "pair", "grade"])
def test_train_gives_the_numbers_of_the_command(mlcli, target):
    command = mlcli("train", write_mixed(target), "-t", target, "-o", "m.mlcli", "--json").json
    written = read_output(mlcli("predict", "m.mlcli", "data.csv"))
    for data in ("data.csv", Path("data.csv"), pd.read_csv("data.csv")):
        result = library.train(data, target=target)
        assert result.metrics == command["metrics"]
        assert result.diagnosis.verdict == command["diagnosis"]["verdict"]
        pd.testing.assert_frame_equal(result.model.predict(data), written, rtol=1e-6, atol=1e-8)
        tested = library.evaluate(result.model, on="test")
        assert tested.metrics == mlcli("evaluate", "--on", "test", "--json").json["metrics"]


def test_compare_tune_and_inspect_give_the_numbers_of_the_commands(mlcli):
    frame, flags = pd.read_csv(write_mixed("pair")), ["data.csv", "-t", "pair", "--json"]
    compared = mlcli("compare", *flags, "-a", QUICK[0], "-a", QUICK[1]).json
    board = library.compare(frame, "pair", algorithms=QUICK)
    assert board.best == compared["best"]
    assert [entry.metrics for entry in board.results] == [r["metrics"] for r in compared["results"]]
    assert list(board.to_frame()["algorithm"]) == [r["algorithm"] for r in compared["results"]]
    tuned = mlcli("tune", *flags, "-a", "knn", "--trials", 4).json
    assert library.tune(frame, "pair", algorithm="knn", trials=4).metrics == tuned["metrics"]
    inspected = library.inspect(frame, "pair").to_dict()
    assert inspected["columns"] == mlcli("inspect", *flags).json["columns"]


def test_results_show_in_a_notebook_and_nothing_is_printed_or_written(capfd):
    frame = make_table().rename(columns={"colour": "<script>"})
    before, trained = frame.copy(), library.train(frame, "pair")
    results = [
        trained,
        library.compare(frame, "pair", algorithms=QUICK),
        library.tune(frame, "pair", algorithm="knn", trials=3),
        library.evaluate(trained.model, frame),
        library.inspect(frame, "pair"),
    ]
    for result in results:
        page = result._repr_html_()
        assert "<table" in page
        assert "<script" not in page
        assert len(repr(result)) < 100
        assert json.dumps(result.to_dict(), allow_nan=False)
    assert "<svg" in trained._repr_html_() or "<img" in trained._repr_html_()
    assert (tuple(capfd.readouterr()), list(Path().iterdir())) == (("", ""), [])
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series([True, False]),
        pd.Series([7, 3], dtype="int8"),
        pd.Series([7, 3], dtype="Int64"),
        pd.Series([1.0, 0.0]),
        pd.Series(["01", "1"]),
        pd.Series(["NA", "EU"]),
        pd.Series(pd.Categorical(["hi", "lo"], ["lo", "unused", "hi"], ordered=True)),
    ],
    ids=lambda labels: f"{labels.dtype}-{labels[0]}",
)
def test_labels_come_back_in_their_dtype_with_the_frames_index(labels):
    frame = make_table().set_axis(np.arange(300)[::-1] * 2)
    frame["pair"] = labels.iloc[(frame["pair"] == "no").astype(int)].set_axis(frame.index)
    library.train(frame, "pair", algorithm="logistic-regression").model.save("m.mlcli")
    found = library.load("m.mlcli").predict(frame.drop(columns="pair"))["prediction"]
    assert found.dtype == labels.dtype
    assert (found == frame["pair"]).mean() > 0.8


def test_a_frames_dtypes_are_trusted():
    codes = np.arange(300) % 30
    frame = make_table().assign(
        shop=pd.Categorical(codes),
        zip=[f"{code + 100}" for code in codes],
        when=pd.Timestamp("2024-01-02") + pd.to_timedelta(codes * 9, "D"),
    )
    kinds = {c["name"]: c["type"] for c in library.inspect(frame, "pair").to_dict()["columns"]}
    assert [kinds[name] for name in ("shop", "zip", "when")] == ["category", "category", "date"]


def test_a_level_that_pandas_reads_as_missing_is_never_silently_blank(mlcli):
    veneer = np.array(["None", "brick", "", "stone"])[np.arange(400) % 4]
    frame = make_table("amount", 400).assign(veneer=veneer)
    frame["amount"] += 30 * (veneer == "None")
    mlcli("train", write(frame), "-t", "amount", "-o", "m.mlcli")
    model, expected = library.load("m.mlcli"), read_output(mlcli("predict", "m.mlcli", "data.csv"))
    with pytest.raises(library.UserError, match=r"(?s)veneer.*None.*keep_default_na"):
        model.predict(pd.read_csv("data.csv"))
    for data in ("data.csv", pd.read_csv("data.csv", keep_default_na=False)):
        pd.testing.assert_frame_equal(model.predict(data), expected, rtol=1e-6)


def test_a_level_that_pandas_reads_as_missing_is_restored_if_no_blank_was_seen(mlcli):
    cellar = np.array(["NA", "dry", "damp"])[np.arange(400) % 3]
    frame = make_table("amount", 400).assign(cellar=cellar)
    frame["amount"] += 30 * (cellar == "NA")
    mlcli("train", write(frame), "-t", "amount", "-o", "m.mlcli")
    found = library.load("m.mlcli").predict(pd.read_csv("data.csv"))
    expected = read_output(mlcli("predict", "m.mlcli", "data.csv"))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda frame: library.train(frame, "piar"), "pair"),
        (lambda frame: library.train(frame, "pair", algoritm="knn"), "algorithm"),
        (lambda frame: library.train(frame, "pair", algorithm="knn", params={"k": 0}), "k"),
        (lambda frame: library.train(frame.to_numpy(), "pair"), "DataFrame"),
        (lambda frame: library.train(frame[:0], "pair"), "empty"),
        (lambda frame: library.evaluate(frame, frame), "model"),
    ],
)
def test_bad_input_raises_a_user_error(call, words):
    with pytest.raises(library.UserError, match=words):
        call(make_table())


@pytest.mark.parametrize("algorithm", ["gradient-boosting", "neural-network", "knn", "svm"])
def test_one_model_serves_many_threads_and_leaves_blas_alone(algorithm):
    model = library.train(make_table(), "pair", algorithm=algorithm).model
    frames = [make_table(rows=3000, seed=seed) for seed in range(8)]
    expected, pools = [*map(model.predict, frames)], threadpool_info()
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(pickle.loads(pickle.dumps(model)).predict, frames * 3))
    for one, other in zip(found, expected * 3, strict=True):
        pd.testing.assert_frame_equal(one, other, rtol=1e-5, atol=1e-6)
    assert threadpool_info() == pools


def test_importing_and_calling_change_nothing_process_wide():
    script = """
import csv, gc, logging, os, random, signal, sys, warnings
import numba, numpy as np, pandas as pd, rich.style, scipy.linalg, threadpoolctl

def observe():
    return {
        "csv": csv.field_size_limit(),
        "environment": dict(os.environ),
        "warnings": list(warnings.filters),
        "numpy": (np.geterr(), np.random.get_state()[1].tolist()),
        "random": random.getstate(),
        "signal": signal.getsignal(signal.SIGINT),
        "logging": list(logging.root.handlers),
        "gc": (gc.isenabled(), gc.get_freeze_count()),
        "blocked": [name for name, module in sys.modules.items() if module is None],
        "blas": threadpoolctl.threadpool_info()[0]["num_threads"],
    }

before = observe()
import mlcli
result = mlcli.compare(sys.argv[1], "species", threads=1)
result.model.predict(sys.argv[1]), mlcli.inspect(sys.argv[1]), result._repr_html_()
print([key for key, value in observe().items() if value != before[key]])
"""
    done = subprocess.run([sys.executable, "-c", script, PENGUINS], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")


def test_the_package_is_marked_as_typed():
    assert Path(library.__file__).with_name("py.typed").is_file()
