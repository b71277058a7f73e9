"""Stores a tiny model, and its predictions, for each algorithm that has none in models/.

Never replace one: they stand for the files that users already have.
"""

import tempfile
from contextlib import chdir
from dataclasses import replace

from tables import ROOT, mixed_frame, write

from mlcli.algorithms import registry
from mlcli.cli.app import run
from mlcli.storage import modelfile

MODELS = ROOT / "tests" / "models"
TINY = {"trees": 3, "hidden": 4, "members": "knn,naive-bayes", "bins": 3, "episodes": 30}
TARGETS = {"classification": "grade", "regression": "amount"}


def table(rows, seed):
    frame = mixed_frame(rows, seed)
    frame["when"] = [f"2024-{at % 12 + 1:02}-{at % 27 + 1:02}" for at in range(rows)]
    frame["note"] = [f"{colour} thing number {at}" for at, colour in enumerate(frame["colour"])]
    return frame


def store(name):
    kind = registry.learner_type(name)
    settings = [
        f"--set={key}={value}" for key, value in TINY.items() if key in kind.__dataclass_fields__
    ]
    target = TARGETS.get(kind.tasks[0])
    data = [
        write(table(80, 0).drop(columns=[c for c in ("amount", "pair", "grade") if c != target]))
    ]
    data += ["-t", target] if target else []
    new = "table.csv"
    if "reinforcement" in kind.tasks:
        data, new = ["--env", "FrozenLake-v1"], "states.csv"
    if "rules" in kind.tasks:
        data, new = (
            [str(ROOT / "datasets" / "synthetic_baskets.csv"), "-s", "min_support=0.08"],
            "baskets.csv",
        )
    assert run(["train", *data, "-a", name, *settings, "-o", "model.mlcli"]) == 0
    saved = modelfile.load("model.mlcli")
    # Without the paths of the machine that made it.
    config = saved.config | {"data": saved.config["data"] and "data.csv"}
    training = saved.training | {
        "config": config,
        "diagnosis": saved.training["diagnosis"] | {"next": []},
    }
    modelfile.save(replace(saved, config=config, training=training), MODELS / f"{name}.mlcli")
    assert (
        run(["predict", "model.mlcli", str(MODELS / new), "-o", str(MODELS / f"{name}.{new}")]) == 0
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for algorithm in registry.ALGORITHMS:
            if not (MODELS / f"{algorithm}.mlcli").exists():
                store(algorithm)
