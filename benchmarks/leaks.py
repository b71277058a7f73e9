"""How often planted copies of the target, and near-copies of rows, are found in real tables.

Usage: python benchmarks/leaks.py FOLDER [choice|report]

Tables alternate, by name, between the half on which the thresholds were chosen and the half that
is reported. An alarm is a finding on a table as it is; some of those are true.
"""

import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
from harness import print_header, print_row, real_tables

from mlcli.core.specs import NONE, RunSpec
from mlcli.io.source import FrameSource
from mlcli.tasks.load_table import load_table

COPIED = 0.25


def read(table):
    header = 0 if table.header else None
    first = table.path.read_text(errors="replace").partition("\n")[0]
    separator = ";" if ";" in first else ","
    frame = pd.read_csv(
        table.path,
        header=header,
        sep=separator,
        skipinitialspace=True,
        index_col=False,
        skiprows=int(first.startswith("|")),
    )
    frame.columns = [name.strip() if table.header else f"c{name + 1}" for name in frame.columns]
    return frame.dropna(subset=[table.target]).reset_index(drop=True)


def copy_target(frame, table, rng):
    """A recoded copy of the target, in which 5% of the rows have another of its values."""
    y = frame[table.target].to_numpy()
    copy = y.copy()
    for row in rng.choice(len(y), round(0.05 * len(y)), replace=False):
        while copy[row] == y[row]:
            copy[row] = y[rng.integers(len(y))]
    is_number = table.task == "regression"
    return frame.copy().assign(planted=1.1 * copy + 0.5 if is_number else [f"is_{v}" for v in copy])


def add_noise(frame, table, rng, size):
    """Copies of some rows, with noise of `size` standard deviations in each numeric feature."""
    copies = frame.sample(frac=COPIED, random_state=rng)
    names = [
        n for n in frame.select_dtypes("number") if n != table.target and frame[n].nunique() > 10
    ]
    noise = size * frame[names].std().to_numpy() * rng.normal(size=(len(copies), len(names)))
    return copies.assign(**(copies[names] + noise)) if names else None


def change_cell(frame, table, rng):
    """Copies of some rows, each with another value in one feature."""
    copies = frame.sample(frac=COPIED, random_state=rng)
    names = [name for name in frame if name != table.target and frame[name].nunique() > 1]
    changed = rng.choice(names, len(copies))
    for name in names:
        values = frame[name].dropna().unique()
        own = pd.Index(values).get_indexer(copies[name][changed == name])
        others = (own + rng.integers(1, len(values), len(own))) % len(values)
        copies.loc[changed == name, name] = values[others]
    return copies


def audit(frame, table, dev=None):
    """The findings that `train` makes before it fits a model, under a random split."""
    frames = {"data": frame} if dev is None else {"data": frame, "dev": dev}
    sources = {
        name: FrameSource(name, rows.reset_index(drop=True)) for name, rows in frames.items()
    }
    spec = RunSpec(
        **{name: name for name in frames},
        sources=sources,
        target=(table.target,),
        group=NONE,
        order_by=NONE,
    )
    return load_table(spec, [], table.task).findings


def count_duplicates(findings):
    for finding in findings:
        if finding.code == "duplicate_rows" and finding.message.startswith("Kept"):
            return int(finding.message.split()[1].replace(",", ""))
    return 0


def has(findings, code, column=None):
    return any(each.code == code and column in (None, each.column) for each in findings)


def measure(table):
    frame, rng = read(table), np.random.default_rng(0)
    if pd.api.types.is_numeric_dtype(y := frame[table.target]) and y.nunique() > 30:
        table = replace(table, task="regression")
    plain, dev = audit(frame, table), frame.sample(frac=0.2, random_state=rng)
    rest = frame.drop(dev.index)
    yield "alarm: leak", has(plain, "leak")
    yield "alarm: duplicate rows", has(plain, "duplicate_rows")
    yield "alarm: duplicates in a dev file", has(audit(rest, table, dev), "duplicate_rows")
    copied = audit(copy_target(frame, table, rng), table)
    yield "95% copy of the target", has(copied, "leak", "planted")
    for name, copies in (
        ("noise of 1%", add_noise(frame, table, rng, 0.01)),
        ("noise of 3%", add_noise(frame, table, rng, 0.03)),
        ("one cell changed", change_cell(frame, table, rng)),
    ):
        if copies is not None:
            found = count_duplicates(audit(pd.concat([frame, copies]), table))
            yield f"rows with {name}", found - count_duplicates(plain) >= len(copies) / 2
    if (copies := add_noise(rest, table, rng, 0.01)) is not None:
        mixed = audit(rest, table, pd.concat([dev, copies]))
        yield "a dev file with noise of 1%", has(mixed, "duplicate_rows")


def main(folder, half="report"):
    outcomes = defaultdict(dict)
    for table in real_tables(folder)[["choice", "report"].index(half) :: 2]:
        for case, is_found in measure(table):
            outcomes[case][table.name] = is_found
    print_header("case", "found in", "of", "alarms, or misses")
    for case, found in outcomes.items():
        listed = [name for name in found if found[name] == case.startswith("alarm")]
        print_row(case, sum(found.values()), len(found), ", ".join(listed))


if __name__ == "__main__":
    main(*sys.argv[1:])
