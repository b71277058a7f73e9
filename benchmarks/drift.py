"""How often `drift` and `predict` raise an alarm on unchanged rows, and on changed ones.

python benchmarks/drift.py FOLDER [REPEATS]

Each table is halved at random, or by its groups. A model learns from one half, and files of
several sizes are drawn from the other. FOLDER/manifest.yaml lists the real tables.
"""

import sys
import warnings
from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd
from harness import print_header, print_row, real_tables

import mlcli

GROUPS = {"liver_visits": "id", "verbal_aggression": "id", "pupil_scores": "childid"}
GROSS = {"scale_changed", "out_of_range", "gone_blank"}
MAX_ROWS, MAX_COLUMNS = 10_000, 40
SIZES = (5, 30, 300)


def make_synthetic(rng, rows, group_size=1):
    """Numbers of several shapes and categories, of which most belong to the group."""
    group = np.arange(rows) // group_size
    count = group[-1] + 1
    return pd.DataFrame(
        {
            "patient_id": rng.choice(10**9, count, replace=False)[group],
            "normal": rng.normal(size=count)[group] + 0.3 * rng.normal(size=rows),
            "amount": rng.lognormal(5, 1.5, count)[group],
            "pareto": rng.pareto(1.5, rows),
            "claims": rng.poisson(0.1, count)[group],
            "gaps": np.where(rng.random(count) < 0.3, np.nan, rng.random(count))[group],
            "kind": rng.choice(list("abcd"), count, p=[0.7, 0.2, 0.09, 0.01])[group],
            "town": np.char.add("t", np.minimum(rng.zipf(1.5, count), 500).astype(str))[group],
            "y": rng.normal(size=rows),
        }
    )


def train(frame, target, **options):
    params = {"trees": 10, "early_stopping": False}
    return mlcli.train(frame, target, params=params, order_by="none", **options)


def draw(frame, group, rows, rng):
    """Draw about this many rows, in whole groups, and return them and the others."""
    codes = pd.factorize(frame[group])[0] if group else np.arange(len(frame))
    count = codes.max() + 1
    is_drawn = np.isin(codes, rng.permutation(count)[: max(1, rows * count // len(frame))])
    return frame[is_drawn], frame[~is_drawn]


def record(outcomes, case, model, frame, changed=None):
    result = mlcli.drift(model, frame)
    drifted = {column.column for column in result.columns if column.drifted}
    noted = {finding.column for finding in result.findings if finding.code in GROSS}
    outcomes[case].append([changed in own if changed else bool(own) for own in (drifted, noted)])


def try_changes(note, model, new):
    numbers = [
        column.column
        for column in mlcli.drift(model, new).columns
        if column.column in new.select_dtypes("number") and new[column.column].nunique() > 20
    ]
    for name in numbers[:1]:
        values = new[name]
        changes = {
            "shifted by half a deviation": values + values.std() / 2,
            "times 30": values * 30,
            "over 100": values / 100,
            "half blank": values.where(np.arange(len(values)) % 2 == 0),
        }
        for change, changed in changes.items():
            note(f"real, 300 rows, one column {change}", model, new.assign(**{name: changed}), name)


def run_real(note, folder, rng):
    for table in real_tables(folder):
        frame = pd.read_csv(table.path, header=0 if table.header else None, skipinitialspace=True)
        frame = frame if table.header else frame.rename(columns=lambda i: f"c{i + 1}")
        if frame.shape[1] > MAX_COLUMNS or len(frame) < 100 or table.target not in frame:
            continue
        group = GROUPS.get(table.name)
        frame = draw(frame, group, MAX_ROWS, rng)[0]
        learned, pool = draw(frame, group, len(frame) // 2, rng)
        try:
            model = train(learned, table.target, group=group or "none")
        except mlcli.UserError as refusal:
            print(f"Skipped {table.name}: {refusal}")
            continue
        kind = "real and grouped" if group else "real"
        for rows in SIZES:
            note(f"{kind}, unchanged, {rows} rows", model, draw(pool, group, rows, rng)[0])
        note(f"{kind}, unchanged, the other half", model, pool)
        if not group:
            try_changes(note, model, draw(pool, None, 300, rng)[0])


def run_synthetic(note, rng):
    for _ in range(10):
        learned = make_synthetic(rng, 2000, 20)
        named, unnamed = (train(learned, "y", group=group) for group in ("patient_id", "none"))
        dropped = train(learned, "y", group="none", drop="patient_id")
        for rows in (20, 200, 4000):
            new, case = make_synthetic(rng, rows, 20), "synthetic groups of 20, unchanged"
            note(case, named, new)
            note(f"{case}, no group column", named, new.drop(columns="patient_id"))
            note(f"{case}, trained without groups", unnamed, new)
            note(f"{case}, group column dropped in training", dropped, new)
    for rows in (100, 1000, 50_000):
        model = train(make_synthetic(rng, rows), "y", group="none", drop="patient_id")
        note("synthetic, unchanged, 200,000 rows", model, make_synthetic(rng, 200_000))


def main(folder, repeats=5):
    warnings.simplefilter("ignore")
    outcomes = defaultdict(list)
    for seed in range(int(repeats)):
        run_real(partial(record, outcomes), folder, rng := np.random.default_rng(seed))
        run_synthetic(partial(record, outcomes), rng)
    print_header("files", "count", "drifted", "noted by predict")
    for case, found in sorted(outcomes.items()):
        print_row(case, len(found), *(f"{share:.1%}" for share in np.mean(found, axis=0)))


if __name__ == "__main__":
    main(*sys.argv[1:])
