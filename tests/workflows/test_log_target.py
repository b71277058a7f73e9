import numpy as np
import pandas as pd
import pytest
from tables import write


def make_amounts(seed, rows):
    x = np.random.default_rng(seed).normal(size=(rows, 4))
    return pd.DataFrame(x[:, :3], columns=list("abc")).assign(y=np.exp(0.5 * x[:, 0] + x[:, 3]))


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("algorithm", ["linear-regression", "random-forest", "gradient-boosting"])
def test_predictions_add_up_to_the_true_total(mlcli, algorithm, has_zeros):
    frame, fresh = make_amounts(0, 2000), make_amounts(1, 10_000)
    if has_zeros:
        for rows in (frame, fresh):
            rows.loc[::3, "y"] = 0
    mlcli("train", write(frame), "-a", algorithm, "--log-target", "-o", "m.mlcli")
    mlcli("predict", "m.mlcli", write(fresh, "fresh.csv"), "-o", "out.csv")
    total = pd.read_csv("out.csv")["prediction"].sum()
    assert total == pytest.approx(fresh["y"].sum(), rel=0.12)


@pytest.mark.parametrize("options", [("--split", "100"), ("--order-by", "b"), ("--group", "g")])
def test_the_correction_works_on_few_rows(mlcli, options):
    path = write(make_amounts(0, 12).assign(g=np.arange(12) // 3))
    assert mlcli("train", path, "-a", "knn", "--log-target", *options).status == 0


def test_a_far_row_does_not_outweigh_the_rest(mlcli):
    frame = make_amounts(0, 200)
    mlcli("train", write(frame), "-a", "linear-regression", "--log-target", "-o", "m.mlcli")
    mlcli("predict", "m.mlcli", write("a,b,c\n100,0,0\n", "far.csv"), "-o", "out.csv")
    assert 1 < pd.read_csv("out.csv")["prediction"][0] / frame["y"].max() <= 10.001


def test_the_total_holds_on_later_rows_of_a_trend(mlcli):
    frame = make_amounts(0, 3000).assign(day=np.arange(3000)).eval("y = sqrt(y) * exp(day / 1500)")
    mlcli("train", write(frame[:2400]), "--log-target", "--order-by", "day", "-o", "m.mlcli")
    mlcli("predict", "m.mlcli", write(frame[2400:], "later.csv"), "-o", "out.csv")
    total = pd.read_csv("out.csv")["prediction"].sum()
    assert total == pytest.approx(frame["y"][2400:].sum(), rel=0.12)
