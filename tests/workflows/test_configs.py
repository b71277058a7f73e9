from pathlib import Path

import pytest
import yaml
from tables import PENGUINS, ROOT, write

from mlcli.core import registry

CONFIGS = sorted((ROOT / "configs").glob("*.yaml"))


def keys_of(path):
    return yaml.safe_load(path.read_text("utf-8"))


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_example_runs(mlcli, path):
    keys = keys_of(path)
    outcome = mlcli(
        "batch" if "grid" in keys else "compare" if "algorithms" in keys else "train",
        *([] if "grid" in keys else ["-c"]),
        path,
    )
    assert outcome.status == 0, outcome.err
    assert all(
        len(line) <= 80 or "mlcli " in line or "/" in line for line in outcome.out.splitlines()
    )


def test_every_algorithm_has_an_example():
    assert {keys_of(path).get("algorithm") for path in CONFIGS} >= set(registry.ALGORITHMS)


def test_examples_are_copied_without_overwriting(mlcli):
    assert len(mlcli("examples", "--json").json["copied"]) > len(CONFIGS)
    assert mlcli("train", "-c", "configs/knn.yaml").status == 0
    write("mine", "configs/knn.yaml")
    assert mlcli("examples", "--json").json["copied"] == []


def config(text):
    return write(f"data: {PENGUINS}\ntarget: species\n{text}\n", "run.yaml")


def test_flags_override_the_file_key_by_key(mlcli):
    config("algorithm: knn\nparams: {k: 3, weights: distance}\nseed: 4")
    document = mlcli("train", "-c", "run.yaml", "-s", "k=9", "--json").json
    assert document["params"] == {"k": 9, "weights": "distance"}
    assert document["config"]["seed"] == 4
    assert mlcli("train", "-c", "run.yaml", "-a", "naive_bayes").status == 0


def test_values_are_converted_by_their_declared_type(mlcli):
    write("no,x\n" + "".join(f"{'yes' if i % 2 else 'no'},{i % 2 + i / 100}\n" for i in range(50)))
    text = "data: data.csv\ntarget: no\npositive: no\nsplit: 60:20:20\n"
    text += "algorithm: logistic-regression\nparams: {l2: 1e-3}"
    document = mlcli("train", "-c", write(text, "run.yaml"), "--json").json
    assert document["params"]["l2"] == 0.001
    assert document["rows"] == {"train": 30, "dev": 10, "test": 10}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("algoritm: knn", ["algoritm", "'algorithm'"]),
        ("algorithm: random-forrest", ["'random-forest'"]),
        ("algorithm: knn\nparams: {weight: distance}", ["'weights'"]),
        ("algorithm: knn\nparams: {k: 0}", ["at least 1"]),
        ("algorithm: knn\nparams: {k: 2.5}", ["whole number"]),
        ("drop: [iland]", ["'island'"]),
        ("seed: 1\nseed: 2", ["twice", "line 4"]),
        ("params:\n\tk: 1", ["line 4", "tabs"]),
        ("split: 60/20/30", ["add up to 100"]),
        ("params: [1]", ["mapping"]),
        ("drop: &a [*a]", ["nested"]),
    ],
)
def test_bad_config_is_refused(mlcli, text, words):
    mlcli("train", "-c", config(text)).refused(*words)


def test_the_recorded_config_repeats_the_run(mlcli):
    first = mlcli("train", PENGUINS, "-t", "sex", "--seed", 3, "--drop", "year", "--json").json
    again = mlcli(
        "train", "-c", write(yaml.safe_dump(first["config"]), "again.yaml"), "--json"
    ).json
    assert again["metrics"] == first["metrics"]


def test_init_writes_a_config_that_runs(mlcli):
    write(mlcli("init", PENGUINS, "-t", "species", "-a", "knn").out, "made.yaml")
    assert mlcli("train", "-c", "made.yaml", "--json").json["algorithm"] == "knn"
    write(PENGUINS.read_bytes())
    assert mlcli("init", "data.csv", "-t", "species", "-o", "deep/made.yaml").status == 0
    uncommented = Path("deep/made.yaml").read_text("utf-8").replace("\n  # ", "\n  ")
    assert mlcli("train", "-c", write(uncommented, "deep/made.yaml")).status == 0
    mlcli("init", "data.csv", "-o", "deep/made.yaml").refused("already exists")
