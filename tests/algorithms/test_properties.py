"""Generated tables through every algorithm give a finite result or a plain refusal."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import ALGORITHM_CASES, read_output, write

COLUMNS = {
    "number": lambda rng, rows: rng.normal(size=rows),
    "huge": lambda rng, rows: rng.standard_cauchy(rows) * 1e30,
    "flag": lambda rng, rows: 1 * (rng.random(rows) < 0.1),
    "gappy": lambda rng, rows: np.where(rng.random(rows) < 0.8, np.nan, rng.random(rows)),
    "category": lambda rng, rows: rng.choice(["a", "b", "NA", ""], rows),
    "date": lambda rng, rows: np.datetime64("2020-01-01") + rng.integers(0, 999, rows),
    "text": lambda rng, rows: [" ".join(rng.choice(list("abcdefghij"), 4)) for _ in range(rows)],
}
OPTIONS = [
    (),
    ("--split", "100"),
    ("--split", "98/1/1"),
    ("--pca", "1"),
    ("--remove-outliers", "0.2"),
]


@pytest.mark.parametrize(
    ("name", "target"), [case for case in ALGORITHM_CASES if case[1] != "pair"]
)
@settings(max_examples=6)
@given(
    st.lists(st.sampled_from(sorted(COLUMNS)), min_size=1, max_size=3),
    st.sampled_from([3, 9, 60]),
    st.sampled_from(OPTIONS),
    st.integers(0, 999),
)
def test_a_finite_result_or_a_refusal(mlcli, name, target, kinds, rows, options, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {f"{kind} {at}": COLUMNS[kind](rng, rows) for at, kind in enumerate(kinds)}
    )
    frame["extra"] = rng.integers(0, 2, rows)
    aim = {"amount": rng.exponential(size=rows), "grade": rng.geometric(0.5, rows)}.get(target)
    flags = (
        [] if aim is None else ["--task", "regression" if target == "amount" else "classification"]
    )
    write(frame if aim is None else frame.assign(y=aim))
    trained = mlcli("train", "data.csv", "-a", name, *flags, *options, "-o", "m.mlcli")
    if trained.status:
        trained.refused("error:")
        return
    predicted = read_output(mlcli("predict", "m.mlcli", "data.csv"))
    assert len(predicted) == rows
    assert np.isfinite(predicted.to_numpy(float)).all()
