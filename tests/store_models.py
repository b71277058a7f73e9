"""Stores a tiny model, and its predictions, for each case that has none in models/.

Never replace one: they stand for the files that users already have.
"""

import io
import json
import re
import shlex
import shutil
import tempfile
import zipfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

from tables import ROOT, make_products, mixed_frame, write

import mlcli
from mlcli.cli.app import run
from mlcli.storage.model_file import FORMAT, read_model_file, write_model_file
from mlcli.storage.serialization import write_object

MODELS = ROOT / "tests" / "models"
CURRENT = MODELS / f"format-{FORMAT}"
# By name: the file to predict, and the arguments of `train`.
AMOUNT = "train.csv -t amount --drop pair --drop grade"
PAIR = "train.csv -t pair --drop amount --drop grade"
GRADE = "train.csv -t grade --drop amount --drop pair"
SEVERAL = "train.csv -t amount -t pair -t grade"
NO_TARGET = "train.csv --drop amount --drop pair --drop grade"
CASES = {
    "default-boosting": ("new.csv", f"{PAIR} -s learning_rate=0.5"),
    "default-boosting-amount": ("new.csv", f"{AMOUNT} -s learning_rate=0.5 --refit"),
    "interactions": ("products.csv", "products.csv -t y -s learning_rate=0.9 -s interactions=2"),
    "pair-features": (
        "products.csv",
        "products.csv -t y -a linear-regression --pairs 2 --crosses 1",
    ),
    "folds": (
        "new.csv",
        f"{PAIR} -a ensemble -s members=gradient-boosting,knn --cv 3 --drop note "
        "-s members.gradient-boosting.trees=3",
    ),
    "calibration": ("new.csv", f"{SEVERAL} -a decision-tree -s max_depth=2 --drop note --cv 2"),
    "gaussian-process": ("new.csv", f"{GRADE} -a gaussian-process --drop note"),
    "extra-trees": ("new.csv", f"{AMOUNT} -a extra-trees -s trees=3"),
    "embeddings": ("new.csv", f"{PAIR} -a neural-network -s hidden=4 --drop note"),
    "absolute-cost": ("new.csv", f"{AMOUNT} -a linear-regression -s cost=absolute -s degree=2"),
    "quantile-cost": ("new.csv", f"{AMOUNT} -s cost=quantile -s trees=3 --drop note"),
    "huber-cost": ("new.csv", f"{AMOUNT} -a linear-regression -s cost=huber --drop note"),
    "exposure": ("new.csv", f"{GRADE} --exposure w -s cost=poisson -s trees=3 --drop note"),
    "count-floor": ("amounts.csv", "amounts.csv -t visits -a linear-regression"),
    "svm-amount": ("new.csv", f"{AMOUNT} -a svm --drop note"),
    "adaboost-amount": ("new.csv", f"{AMOUNT} -a adaboost -s trees=3"),
    "adaboost-of-linear": ("new.csv", f"{AMOUNT} -a adaboost -s trees=3 -s base=linear-regression"),
    "adaboost-of-bayes": ("new.csv", f"{PAIR} -a adaboost -s trees=3 -s base=naive-bayes"),
    "bagging-of-boosting": (
        "new.csv",
        f"{PAIR} -a bagging -s trees=2 -s base=gradient-boosting -s base.trees=3",
    ),
    "calibrated-forest": ("new.csv", f"{GRADE} -a random-forest -s trees=10 -s max_depth=2"),
    "scale-minmax": ("new.csv", f"{PAIR} -a logistic-regression --scale minmax"),
    "scale-robust": ("new.csv", f"{AMOUNT} -a knn --scale robust --drop note"),
    "scale-none": ("new.csv", f"{AMOUNT} -a linear-regression --scale none"),
    "select": ("new.csv", f"{GRADE} -a decision-tree --select 3"),
    "select-several": ("new.csv", f"{SEVERAL} -a knn --select 3"),
    "components": ("new.csv", f"{PAIR} -a logistic-regression --pca 3"),
    "remove-outliers": ("new.csv", f"{AMOUNT} -a linear-regression --remove-outliers 0.1"),
    "log-target": (
        "new.csv",
        f"{AMOUNT} -a ensemble -s members=linear-regression,decision-tree --log-target",
    ),
    "weights": (
        "new.csv",
        f"{PAIR} -a naive-bayes --weight w --class-weight balanced --threshold f1 --positive no",
    ),
    "ordered": ("new.csv", f"{GRADE} -a ordinal-regression --order 3,2,1 --order-by when"),
    "grouped": ("new.csv", f"{PAIR} -a logistic-regression --group shop --type c=category"),
    "several-in-one": ("new.csv", f"{SEVERAL} -a neural-network -s hidden=4 -s bins=3"),
    "several-apart": ("new.csv", f"{SEVERAL} -s trees=3"),
    "clustered-components": ("new.csv", f"{NO_TARGET} -a kmeans --pca 2"),
    "heavy-tails": ("amounts.csv", "amounts.csv -a kmeans -s k=2"),
    "autoencoder-codes": ("new.csv", f"{NO_TARGET} -a autoencoder --task reduction -s hidden=4"),
    "blank-floor": ("new.csv", f"{NO_TARGET} -a isolation-forest -s trees=3"),
    "labelled-anomalies": ("new.csv", f"{PAIR} -a isolation-forest -s trees=3"),
    "table-rules": ("new.csv", "train.csv -a association-rules --drop mass -s min_support=0.1"),
    "semicolons": ("new-semicolons.csv", "semicolons.csv -t c5 --no-header -a linear-regression"),
    "written-values": ("written.csv", "written.csv -t amount -a linear-regression"),
    "trend": ("years.csv", "years.csv -t sales -s learning_rate=0.5 -s leaves=2"),
    "text-scores": ("new.csv", f"{GRADE} -s trees=3"),
    "text-weights": ("new.csv", f"{PAIR} -a logistic-regression"),
    "text-topics": ("new.csv", f"{NO_TARGET} -a isolation-forest -s trees=3"),
    "background": ("new.csv", f"{PAIR} -a decision-tree -s max_depth=2 --drop note"),
    "grid": ("states.csv", "maze.csv -a q-learning -s episodes=30"),
    "tic-tac-toe": ("boards.csv", "--env tic-tac-toe -a q-learning -s episodes=30"),
    "logged-steps": ("states.csv", "steps.csv -a q-learning"),
}


def make_table(rows, seed):
    """Synthetic rows with a column of every kind that a model can read."""
    frame, numbers = mixed_frame(rows, seed), range(rows)
    return frame.assign(
        when=[f"{at % 27 + 1:02}/{at % 12 + 1:02}/2024" for at in numbers],
        note=[f"{colour} thing number {at}" for at, colour in enumerate(frame["colour"])],
        shop=[f"shop {at * 7 % 40}" for at in numbers],
        cellar=[("NA", "dry", "damp")[at % 3] for at in numbers],
        veneer=[("None", "brick", "", "stone")[at % 4] for at in numbers],
        mass=[f"{at % 23 + 1}.5 kg" for at in numbers],
        price=[f"${at % 19 + 1},200" for at in range(1, rows + 1)],
        w=[1 + at % 2 for at in numbers],
    )


def write_inputs():
    for name, frame in (("train", make_table(160, 0)), ("new", make_table(14, 1))):
        write(frame, f"{name}.csv")
        text = frame.iloc[:, :5].to_csv(sep=";", decimal=",", header=False, index=False)
        write(text, "semicolons.csv" if name == "train" else "new-semicolons.csv")
    years = (f"{1990 + at},{3 * at + at % 5}.5\n" for at in range(60))
    write("year,sales\n" + "".join(years), "years.csv")
    amounts = (f"{1000 / (at * 7 % 60 + 1) ** 1.5:.2f},{at % 7}\n" for at in range(60))
    write("amount,visits\n" + "".join(amounts), "amounts.csv")
    write(make_products(300).round(2), "products.csv")
    write("S,.,.,.\n.,H,.,.\n.,.,#,.\n.,.,.,G\n", "maze.csv")
    write("state\n.........\nX...O....\n", "boards.csv")
    steps = (f"{at % 7},{at % 2},{at % 3},{(at % 7 + at % 2) % 7}\n" for at in range(120))
    write("state,action,reward,next_state\n" + "".join(steps), "steps.csv")


def write_written_values():
    """Synthetic rows with bounds, units, tags, local times, a code for missing and a total."""
    rows = [
        f"{'<0.5' if at % 4 == 0 else at / 8},{at % 3}h {at}m,{'abcd'[at % 4]}|{'abcde'[at % 5]},"
        f"2024-03-{at % 28 + 1:02}T{at % 24:02}:00+0{at % 3}:00,{-999 if at % 9 == 0 else at % 17},"
        f"{at * 7 % 31 + at}.5k\n"
        for at in range(60)
    ]
    header = "nitrate,elapsed,genres,stamp,age,amount\nmg/l,h,,local,years,EUR\n"
    write(header + "".join(rows) + "Total,,,,,\n", "written.csv")


def list_tags(path):
    """The tags of the types that a model file holds, once it is migrated."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        document = json.dumps(write_object(archive, read_model_file(path), "arrays", {}))
    return set(re.findall(r'\{"type": "([^"]+)", "fields"', document))


def store(name, model, new):
    # Without the paths of the machine that made it.
    config = model.config | {"data": model.config["data"] and Path(model.config["data"]).name}
    path = CURRENT / f"{name}.mlcli"
    write_model_file(path, model.fitted, replace(model.record, config=config | {"out": None}))
    assert run(["predict", str(path), new, "-o", str(MODELS / f"{name}.{new}")]) == 0


def store_new_cases():
    stored = {path.stem for path in MODELS.glob("*/*.mlcli")}
    for name, (new, arguments) in CASES.items():
        if name not in stored:
            assert run(["train", *shlex.split(arguments), "-o", "model.mlcli"]) == 0
            store(name, mlcli.load("model.mlcli"), new)
    if "from-frame" not in stored:
        frame = mixed_frame(160).drop(columns=["amount", "pair"]).astype({"grade": "category"})
        store("from-frame", mlcli.train(frame, "grade", algorithm="naive-bayes").model, "new.csv")


def store_missing_types():
    """Copy earlier models into the current format, until that has every type that they have."""
    covered = set().union(*map(list_tags, CURRENT.glob("*.mlcli")))
    for path in sorted(MODELS.glob("*/*.mlcli"), key=lambda path: path.stat().st_size):
        if (tags := list_tags(path)) - covered:
            write_model_file(CURRENT / path.name, *read_model_file(path))
            covered |= tags


if __name__ == "__main__":
    if not (MODELS / "train.csv").exists():
        with chdir(MODELS):
            write_inputs()
    if not (MODELS / "written.csv").exists():
        with chdir(MODELS):
            write_written_values()
    CURRENT.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        shutil.copytree(MODELS, scratch, dirs_exist_ok=True)
        store_new_cases()
    store_missing_types()
