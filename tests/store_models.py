"""Stores a tiny model, and its predictions, for each case that has none in models/.

Never replace one: they stand for the files that users already have.
"""

import shlex
import shutil
import tempfile
from contextlib import chdir
from dataclasses import replace

from tables import ROOT, mixed_frame, write

from mlcli.cli.app import run
from mlcli.storage import model_file

MODELS = ROOT / "tests" / "models"
# By name: the file to predict, and the arguments of `train`.
AMOUNT = "train.csv -t amount --drop pair --drop grade"
PAIR = "train.csv -t pair --drop amount --drop grade"
GRADE = "train.csv -t grade --drop amount --drop pair"
SEVERAL = "train.csv -t amount -t pair -t grade"
NO_TARGET = "train.csv --drop amount --drop pair --drop grade"
CASES = {
    "default-boosting": ("new.csv", f"{PAIR} -s learning_rate=0.5"),
    "default-boosting-amount": ("new.csv", f"{AMOUNT} -s learning_rate=0.5 --refit"),
    "absolute-cost": ("new.csv", f"{AMOUNT} -a linear-regression -s cost=absolute -s degree=2"),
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
    "autoencoder-codes": ("new.csv", f"{NO_TARGET} -a autoencoder --task reduction -s hidden=4"),
    "labelled-anomalies": ("new.csv", f"{PAIR} -a isolation-forest -s trees=3"),
    "table-rules": ("new.csv", "train.csv -a association-rules --drop mass -s min_support=0.1"),
    "semicolons": ("new-semicolons.csv", "semicolons.csv -t c5 --no-header -a linear-regression"),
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
    write("S,.,.,.\n.,H,.,.\n.,.,#,.\n.,.,.,G\n", "maze.csv")
    write("state\n.........\nX...O....\n", "boards.csv")
    steps = (f"{at % 7},{at % 2},{at % 3},{(at % 7 + at % 2) % 7}\n" for at in range(120))
    write("state,action,reward,next_state\n" + "".join(steps), "steps.csv")


def store(name, new, arguments):
    assert run(["train", *shlex.split(arguments), "-o", "model.mlcli"]) == 0
    saved = model_file.load("model.mlcli")
    # Without the paths of the machine that made it.
    config = saved.config | {"data": saved.config["data"] and arguments.split()[0]}
    training = saved.training | {"config": config}
    model_file.save(replace(saved, config=config, training=training), MODELS / f"{name}.mlcli")
    assert run(["predict", "model.mlcli", new, "-o", str(MODELS / f"{name}.{new}")]) == 0


if __name__ == "__main__":
    if not (MODELS / "train.csv").exists():
        with chdir(MODELS):
            write_inputs()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        shutil.copytree(MODELS, scratch, dirs_exist_ok=True)
        for case, (file, words) in CASES.items():
            if not (MODELS / f"{case}.mlcli").exists():
                store(case, file, words)
