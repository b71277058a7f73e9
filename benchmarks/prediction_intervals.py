"""The coverage and width of `predict --interval` on fresh rows, beside MAPIE's with LightGBM.

python benchmarks/prediction_intervals.py FOLDER [REPEATS] [NAME...]

Each table in FOLDER/manifest.yaml is cut at random: both sides get 70% of the rows, to fit and to
calibrate on, and are checked on the rest. Figures are means over the repeats.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from harness import geometric_mean, print_header, print_row, real_tables
from lightgbm import LGBMClassifier, LGBMRegressor
from mapie.classification import SplitConformalClassifier
from mapie.regression import SplitConformalRegressor

import mlcli

LEVEL, MIN_ROWS, MAX_ROWS, MAX_COLUMNS = 0.9, 1000, 10_000, 90


def make_synthetic(rows=6000):
    """The noise depends on a feature that says nothing of the mean."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    return frame.assign(y=3 * frame.a + frame.b**2 + np.exp(0.7 * frame.c) * rng.normal(size=rows))


def summarize(predicted, is_covered, sizes):
    """The coverage, the mean width, and the coverage in each fifth of the predictions."""
    fifths = np.array_split(np.argsort(predicted, kind="stable"), 5)
    return [is_covered.mean(), sizes.mean(), *(is_covered[rows].mean() for rows in fifths)]


def run_mlcli(known, fresh, target, task, seed):
    options = {"task": task, "group": "none", "order_by": "none", "split": "75/25", "seed": seed}
    found = mlcli.train(known, target, **options).model.predict(fresh, interval=LEVEL)
    if task == "regression":
        is_covered = fresh[target].between(found.lower, found.upper).to_numpy()
        return summarize(found.prediction, is_covered, found.upper - found.lower)
    sets = found["set"].str.split("|")
    is_covered = np.array([y in own for y, own in zip(fresh[target], sets, strict=True)])
    return summarize(found.filter(regex="^p_").max(axis=1), is_covered, sets.str.len())


def run_mapie(frame, n_known, target, task):
    x, y = frame.drop(columns=target), frame[target]
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
    x = x.set_axis([f"x{i}" for i in range(x.shape[1])], axis=1)
    fit, held, fresh = (
        slice(n_known * 3 // 4),
        slice(n_known * 3 // 4, n_known),
        slice(n_known, None),
    )
    if task == "regression":
        model = LGBMRegressor(verbose=-1, n_jobs=1).fit(x[fit], y[fit])
        mapie = SplitConformalRegressor(model, LEVEL).conformalize(x[held], y[held])
        predicted, bounds = mapie.predict_interval(x[fresh])
        lower, upper = bounds[:, :, 0].T
        return summarize(predicted, y[fresh].between(lower, upper).to_numpy(), upper - lower)
    model = LGBMClassifier(verbose=-1, n_jobs=1).fit(x[fit], y[fit])
    mapie = SplitConformalClassifier(model, LEVEL).conformalize(x[held], y[held])
    sets = mapie.predict_set(x[fresh])[1][:, :, 0]
    is_covered = (sets & (y[fresh].to_numpy()[:, None] == model.classes_)).any(axis=1)
    return summarize(model.predict_proba(x[fresh]).max(axis=1), is_covered, sets.sum(axis=1))


def list_tables(folder, names):
    if not names or "synthetic" in names:
        yield "synthetic", make_synthetic(), "y", "regression"
    for table in real_tables(folder):
        if table.header and (not names or table.name in names):
            frame = pd.read_csv(table.path, sep=None, engine="python", skipinitialspace=True)
            frame = frame.dropna(subset=table.target)
            if table.task == "classification":
                frame = frame.astype({table.target: str})
                frame = frame[frame.groupby(table.target)[table.target].transform("size") >= 30]
            if len(frame) >= MIN_ROWS and frame.shape[1] <= MAX_COLUMNS:
                yield table.name, frame, table.target, table.task


def main(folder, repeats=5, *names):
    warnings.simplefilter("ignore")
    print_header("table", "coverage", "worst fifth", "MAPIE", "its worst fifth", "width / MAPIE's")
    ratios = {"regression": [], "classification": []}
    for name, table, target, task in list_tables(folder, names):
        ours, theirs = [], []
        for seed in range(int(repeats)):
            frame = table.sample(min(len(table), MAX_ROWS), random_state=seed, ignore_index=True)
            n_known = len(frame) * 7 // 10
            ours.append(run_mlcli(frame[:n_known], frame[n_known:], target, task, seed))
            theirs.append(run_mapie(frame, n_known, target, task))
        means, cells = [np.mean(own, axis=0) for own in (ours, theirs)], []
        for coverage, _, *fifths in means:
            worst = max(fifths, key=lambda own: abs(own - LEVEL))
            cells += [f"{coverage:.1%}", f"{worst:.1%}" if task == "regression" else ""]
        ratios[task].append(means[0][1] / means[1][1])
        print_row(name, *cells, f"{ratios[task][-1]:.2f}")
    for task, own in ratios.items():
        if own:
            print_row(f"geometric mean, {task}", "", "", "", "", f"{geometric_mean(own):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
