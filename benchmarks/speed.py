"""mlcli and its peers in turn, on the same files and cores. Run nothing else meanwhile."""

import argparse
import json
import os
import re
import sys
import tempfile
import timeit
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

import cases
import pandas as pd
from harness import MLCLI, in_turn, print_header, print_row, seconds, timed_process
from peer_script import Job
from tables import DATASETS, Synthetic

import mlcli
from mlcli.core import registry
from mlcli.core.params import format_value

PEER = [sys.executable, Path(__file__).resolve().parent / "peer_script.py"]


@dataclass(frozen=True)
class Measured:
    name: str
    fit: float
    predict: float
    process: float
    megabytes: float
    quality: float

    @property
    def amounts(self):
        return self.fit, self.predict, self.process, self.megabytes


def own_command(case, path):
    settings = [f"--set={key}={format_value(value)}" for key, value in case.settings.items()]
    held = 50 * case.table.held
    split = f"--split={100 - 2 * held:g}/{held:g}/{held:g}"
    options = ["-t", "y", "-a", case.algorithm, split, "-o", "model.mlcli", "--json"]
    options += ["--task=classification"] if case.metric in ("log_loss", "accuracy") else []
    # On a large table the peer's work, one fit, is matched. A small one gets the default.
    options += [] if case in cases.SMALL else ["--no-refit"]
    return [*MLCLI, "train", path, *options, *settings]


def peer_command(case, name, path, fresh=None):
    learner, (estimator, settings) = registry.create(case.algorithm), case.peers[name]
    # A detector scores every train row, to find the oddest.
    scored = sys.maxsize if "anomaly" in learner.tasks else learner.max_eval_rows
    job = Job(
        *(estimator, str(path), "y", case.metric, settings),
        *(learner.scaling is not None, case.table.held, scored, case.table.text),
        fresh and str(fresh),
    )
    return [*PEER, json.dumps(asdict(job))]


def measure(case, options):
    """mlcli, then each peer. A first round warms the caches, and scores each on fresh rows."""
    folder = options.folder
    path, fresh = case.table.files(folder, options.real)
    commands = [own_command(case, path), *(peer_command(case, name, path) for name in case.peers)]
    timed_process(commands[0], folder)
    model, rows = mlcli.load(folder / "model.mlcli"), pd.read_csv(fresh)
    scores = timed_process([*MLCLI, "evaluate", "model.mlcli", fresh, "--json"], folder).document
    first = [
        {
            "predict": min(timeit.repeat(lambda: model.predict(rows), number=1, repeat=2)),
            "fresh": scores["metrics"][case.metric],
        },
        *(timed_process(peer_command(case, n, path, fresh), folder).document for n in case.peers),
    ]
    rounds = in_turn(commands, folder, options.repeats, warm=False)
    return [
        Measured(
            name,
            median(run.document.get("seconds", run.document)["fit"] for run in runs),
            scored["predict"],
            seconds(runs),
            median(run.megabytes for run in runs),
            scored["fresh"],
        )
        for name, scored, runs in zip(["mlcli", *case.peers], first, rounds, strict=True)
    ]


def chosen(listed, options):
    for case in listed:
        is_there = options.real or case not in cases.LARGE or isinstance(case.table, Synthetic)
        if is_there and re.search(options.only, f"{case.algorithm}: {case.table}"):
            yield case


def large(options):
    print_header("job", "tool", "fit, s", "predict, s", "process, s", "peak, MB", "quality")
    for case in chosen(cases.LARGE, options):
        own, *peers = measure(case, options)
        cells = (*own.amounts[:3], round(own.megabytes), f"{case.metric} {own.quality:.4f}")
        print_row(f"{case.algorithm}: {case.table}", own.name, *cells)
        for peer in peers:
            texts = (*(f"{value:.3f}" for value in peer.amounts[:3]), f"{peer.megabytes:.0f}")
            ratios = (theirs / mine for theirs, mine in zip(peer.amounts, own.amounts, strict=True))
            cells = (f"{text} ({ratio:.1f}x)" for text, ratio in zip(texts, ratios, strict=True))
            print_row("", peer.name, *cells, f"{peer.quality:.4f}")


def small(options):
    print_header("algorithm", "table", "process, s", "peak, MB", "quality")
    for case in chosen(cases.SMALL, options):
        own, peer = measure(case, options)
        print_row(
            case.algorithm,
            case.table,
            f"{own.process:.2f}, {peer.process:.2f} ({peer.process / own.process:.1f}x)",
            f"{own.megabytes:.0f}, {peer.megabytes:.0f}",
            f"{case.metric} {own.quality:.4g}, {peer.quality:.4g}",
        )


MINERS = {
    "mlxtend": """
from mlxtend.frequent_patterns import fpgrowth
from mlxtend.preprocessing import TransactionEncoder
import pandas
frame = pandas.DataFrame(TransactionEncoder().fit_transform(baskets))
start = time.perf_counter()
count = len(fpgrowth(frame, min_support=0.001))
""",
    "pyfim": """
import fim
start = time.perf_counter()
count = len(fim.eclat(baskets, supp=0.1))
""",
}
MINING = """
import json, sys, time
baskets = [line.strip().split(",") for line in open(sys.argv[1])]
{}
print(json.dumps([time.perf_counter() - start, count]))
"""


def itemsets(options):
    path = options.real / "groceries.csv"
    ours = [*MLCLI, "train", path, "-a", "association-rules", "-s", "min_support=0.001"]
    ours += ["-s", "min_confidence=0.8", "--split", "100", "--json"]
    scripts = [[sys.executable, "-c", MINING.format(code), path] for code in MINERS.values()]
    mine, *others = in_turn([ours, *scripts], options.folder, options.repeats)
    own = median(run.document["seconds"]["fit"] for run in mine)
    print_header("tool", "mining, s", "process, s", "peak, MB", "itemsets")
    count = mine[0].document["details"]["frequent_itemsets"]
    print_row("mlcli, with its rules", own, seconds(mine), round(mine[0].megabytes), count)
    for name, runs in zip(MINERS, others, strict=True):
        theirs = median(run.document[0] for run in runs)
        mining = f"{theirs:.3f} ({theirs / own:.1f}x)"
        print_row(name, mining, seconds(runs), round(runs[0].megabytes), runs[0].document[1])


PREDICTING = """
import sys, pandas, pickle
model = pickle.load(open("model.pickle", "rb"))
rows = pandas.read_csv(sys.argv[1]).drop(columns="y").to_numpy("float32")
out = pandas.DataFrame(model.predict_proba(rows), columns=["p_0", "p_1"])
out.insert(0, "prediction", model.classes_[out.to_numpy().argmax(axis=1)])
out.to_csv("peer.csv", index=False)
"""


def predict(options):
    case, folder = cases.boosting(cases.two_classes(50_000)), options.folder
    path, fresh = case.table.files(folder, None)
    for command in (own_command(case, path), peer_command(case, "LightGBM", path, fresh)):
        timed_process(command, folder)
    print_header("rows", "mlcli predict, s", "LightGBM script, s", "peak, MB")
    for rows in (1, 1_000_000):
        file = case.table.written(folder, rows, 0)
        ours = [*MLCLI, "predict", "model.mlcli", file, "-o", "own.csv"]
        script = [sys.executable, "-c", PREDICTING, file]
        mine, theirs = in_turn([ours, script], folder, options.repeats)
        peer = f"{seconds(theirs):.3f} ({seconds(theirs) / seconds(mine):.1f}x)"
        peaks = f"{mine[0].megabytes:.0f}, {theirs[0].megabytes:.0f}"
        print_row(f"{rows:,}", seconds(mine), peer, peaks)


def commands(options):
    """Ten times the rows or columns should take at most about ten times as long."""
    names = ("train", "evaluate", "inspect", "explain", "diagnose", "report", "compare")
    print_header("table", *names)
    for rows, columns in ((1000, 28), (100_000, 28), (1_000_000, 28), (5000, 200), (5000, 2000)):
        if not re.search(options.only, f"{rows:,} × {columns:,}"):
            continue
        table = cases.two_classes(rows, columns=columns)
        path = table.written(options.folder, rows, 0)
        given = {"train": [path, "-o", "model.mlcli"], "inspect": [path], "compare": [path]}
        runs = [
            timed_process([*MLCLI, name, *given.get(name, ["model.mlcli"])], options.folder)
            for name in names
        ]
        cells = (f"{run.seconds:.1f} s, {run.megabytes:,.0f} MB" for run in runs)
        print_row(f"{rows:,} × {columns:,}", *cells)


def ten_million(options):
    print_header("rows", "process, s", "fit, s", "peak, MB")
    for rows in (1_000_000, 10_000_000):
        case = cases.boosting(cases.two_classes(rows))
        command = own_command(case, case.table.written(options.folder, rows, 0))
        (runs,) = in_turn([command], options.folder, options.repeats, warm=False)
        fit = median(run.document["seconds"]["fit"] for run in runs)
        print_row(f"{rows:,}", seconds(runs), fit, round(max(run.megabytes for run in runs)))


READING = """
import sys, time, pandas
start = time.perf_counter()
pandas.read_csv(sys.argv[1])
print(time.perf_counter() - start)
"""


def reading(options):
    folder = options.folder
    path = cases.TALL.written(folder, cases.TALL.rows, 0)
    names = ("naive-bayes", "logistic-regression", "gradient-boosting")
    ours = [[*MLCLI, "train", path, "-a", name, "--json"] for name in names]
    theirs, *mine = in_turn([[sys.executable, "-c", READING, path], *ours], folder, options.repeats)
    steps = [run.document["seconds"] for run in mine[0]]
    own, peer = median(s["read"] + s["prepare"] for s in steps), median(r.document for r in theirs)
    print_header("read and prepare, s", "pandas.read_csv, s", "ratio")
    print_row(own, peer, f"{own / peer:.2f}")
    print_header("algorithm", "process, s", "audit's share", "verdict's share")
    for name, runs in zip(names, mine, strict=True):
        shares = (
            median(run.document["seconds"][step] / run.seconds for run in runs)
            for step in ("audit", "diagnose")
        )
        print_row(name, seconds(runs), *(f"{share:.1%}" for share in shares))


def first_run(options):
    os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=options.folder)
    command = [*MLCLI, "train", DATASETS / "penguins.csv", "-t", "species"]
    print_header("first train, s", "second train, s")
    print_row(*(timed_process(command, options.folder).seconds for _ in range(2)))
    del os.environ["NUMBA_CACHE_DIR"]


LAZY = """
import sys, pandas
from lazypredict.Supervised import LazyClassifier
from sklearn.model_selection import train_test_split
x = pandas.read_csv(sys.argv[1]); y = x.pop("Survived")
parts = train_test_split(x, y, train_size=0.6, test_size=0.2, random_state=0)
print(LazyClassifier().fit(*parts)[0])
"""


def lazypredict(options):
    path = options.real / "titanic.csv"
    both = [[*MLCLI, "compare", path, "-t", "Survived"], [sys.executable, "-c", LAZY, path]]
    mine, theirs = map(seconds, in_turn(both, options.folder, options.repeats))
    print_header("mlcli compare, s", "lazypredict, s", "ratio")
    print_row(mine, theirs, f"{theirs / mine:.2f}")


def main():
    synthetic = (small, large, predict, commands, ten_million, reading, first_run)
    parts = {part.__name__.replace("_", "-"): part for part in (*synthetic, itemsets, lazypredict)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Of {', '.join(parts)}. Default: all.")
    parser.add_argument("--real", type=Path, help="The folder of public tables.")
    parser.add_argument("--only", default="", help="A pattern for the names of the jobs to run.")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="Keep the synthetic tables here, for reuse.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.folder = (options.folder or Path(scratch)).resolve()
        options.real = options.real and options.real.resolve()
        for name in options.parts or list(parts)[: None if options.real else len(synthetic)]:
            parts[name](options)


if __name__ == "__main__":
    main()
