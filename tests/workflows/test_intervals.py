"""`predict --interval`, and its check by `evaluate`."""

import json

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from tables import ROOT, mixed_frame, read_output, write, write_mixed

import mlcli as library
from mlcli.core.errors import UserError

LINEAR = {"algorithm": "linear-regression", "group": "none", "order_by": "none"}


def make_noisy(rows, seed):
    """The noise grows with the mean, with `wind`, which moves no mean, and at one site."""
    rng = np.random.default_rng(seed)
    size, wind, site = rng.uniform(1, 10, rows), rng.normal(size=rows), rng.choice([*"abc"], rows)
    spread = size * np.exp(0.5 * wind) * np.where(site == "b", 2.5, 1)
    y = 30 * size + spread * rng.normal(size=rows)
    return pd.DataFrame({"size": size, "wind": wind, "site": site, "y": y})


def find_covered(found, y):
    return y.between(found["lower"], found["upper"])


@pytest.mark.parametrize("options", [{}, {"cv": 3}, {"dev": make_noisy(2000, 2)}])
def test_intervals_cover_every_kind_of_row_and_beat_a_constant_width(options):
    model, new = (
        library.train(make_noisy(10_000, 0), "y", **LINEAR, **options).model,
        make_noisy(9000, 1),
    )
    for level in (0.5, 0.99, 0.9):
        found = model.predict(new, interval=level)
        assert found["prediction"].between(found["lower"], found["upper"]).all()
        assert find_covered(found, new.y).mean() == pytest.approx(level, abs=0.025)
    for kinds in (pd.qcut(found["prediction"], 5), pd.qcut(new.wind, 5), new.site):
        assert np.allclose(find_covered(found, new.y).groupby(kinds).mean(), 0.9, atol=0.05)
    constant = 2 * (new.y - found["prediction"]).abs().quantile(0.9)
    assert (found["upper"] - found["lower"]).mean() < 0.95 * constant


def test_few_held_out_rows_cover_at_the_stated_rate_on_average():
    new, rates = make_noisy(1000, 0), []
    for seed in range(1, 31):
        model = library.train(make_noisy(200, seed), "y", **LINEAR, refit=False).model
        rates.append(find_covered(model.predict(new, interval=0.8), new.y).mean())
    assert np.mean(rates) == pytest.approx(0.8, abs=0.03)


def test_intervals_are_for_new_groups():
    def make(seed):
        rng, unit = np.random.default_rng(seed), np.arange(4000) // 8
        x = rng.normal(size=(500, 2))[unit] + 1e-3 * rng.normal(size=(4000, 2))
        y = x[:, 0] + rng.normal(size=500)[unit] + 0.1 * rng.normal(size=4000)
        return pd.DataFrame({"unit": unit, "a": x[:, 0], "b": x[:, 1], "y": y})

    model, new = library.train(make(0), "y", algorithm="knn", group="unit", cv=3).model, make(1)
    assert find_covered(model.predict(new, interval=0.9), new.y).mean() == pytest.approx(
        0.9, abs=0.04
    )
    # Its 3,200 held-out rows are only 400 groups.
    with pytest.raises(UserError, match="at most"):
        model.predict(new, interval=0.9995)


def test_a_target_that_was_never_negative_has_no_negative_bound():
    frame = make_noisy(600, 0).assign(y=lambda own: np.maximum(own.y - 100, 0))
    for shift, is_floored in ((0, True), (-1e-3, False)):
        model = library.train(frame.assign(y=frame.y + shift), "y", **LINEAR).model
        assert (model.predict(frame, interval=0.9)["lower"].min() == 0) == is_floored


def test_errors_that_are_mostly_zero_are_covered_despite_rounding():
    frame = mixed_frame()[["a", "c"]].assign(y=5.5 * (np.arange(400) % 97 == 0))
    model = library.train(frame, "y", task="regression", algorithm="decision-tree").model
    new = mixed_frame(seed=1)
    assert find_covered(model.predict(new, interval=0.9), 0 * new.a).mean() > 0.88


def test_sets_cover_and_hold_the_most_probable_class(mlcli):
    write_mixed("grade", 4000)
    mlcli("train", "data.csv", "-t", "grade", "--drop", "b", "-a", "naive-bayes", "-o", "m.mlcli")
    new = write(frame := mixed_frame(4000, 1), "new.csv")
    found = read_output(mlcli("predict", "m.mlcli", new, "--interval", 0.9), dtype=str)
    sets = found["set"].str.split("|")
    covered = np.mean([str(y) in own for y, own in zip(frame.grade, sets, strict=True)])
    assert covered == pytest.approx(0.9, abs=0.025)
    assert all(label in own for label, own in zip(found["prediction"], sets, strict=True))
    checked = mlcli("evaluate", "m.mlcli", new, "--interval", 0.9, "--json").json["coverage"]
    assert checked["coverage"] == pytest.approx(covered)
    assert checked["mean_size"] == pytest.approx(sets.str.len().mean())


def test_a_label_with_the_separator_makes_sets_json():
    frame = mixed_frame()[["a", "pair"]].replace({"yes": "a|b"})
    model = library.train(frame, "pair", algorithm="naive-bayes").model
    sets = {tuple(json.loads(own)) for own in model.predict(frame, interval=0.95)["set"]}
    assert sets == {("a|b",), ("no",), ("a|b", "no")}


def test_evaluate_reports_the_coverage_of_what_predict_writes(mlcli):
    library.train(make_noisy(1500, 0), "y", **LINEAR, out="m.mlcli")
    name = write(new := make_noisy(1000, 1))
    for _ in range(2):
        assert mlcli("predict", "m.mlcli", name, "--interval", 0.8, "-o", "out.csv").status == 0
    found = pd.read_csv("out.csv")
    checked = mlcli("evaluate", "m.mlcli", name, "--interval", 0.8, "--json").json["coverage"]
    assert checked["coverage"] == pytest.approx(find_covered(found, new.y).mean())
    assert checked["mean_width"] == pytest.approx((found["upper"] - found["lower"]).mean())
    assert [band["rows"] for band in checked["bands"]] == [200] * 5


def test_the_blend_and_several_targets_have_ranges(mlcli):
    write_mixed("amount")
    algorithms = ("-a", "knn", "-a", "linear-regression")
    board = mlcli("compare", "data.csv", "-t", "amount", *algorithms, "-o", "m.mlcli", "--json")
    assert board.json["best"] == "ensemble"
    on_dev = mlcli("evaluate", "m.mlcli", "--interval", 0.8, "--json").json["coverage"]
    assert on_dev["coverage"] == pytest.approx(0.8, abs=0.08)
    frame = mixed_frame().drop(columns="grade")
    frame.loc[::7, "amount"] = np.nan
    model = library.train(frame, ["amount", "pair"], algorithm="knn").model
    assert list(model.predict(frame, interval=0.9))[-3:] == [
        "lower_amount",
        "upper_amount",
        "set_pair",
    ]


def test_a_server_answers_with_ranges():
    model, new = library.train(make_noisy(600, 0), "y", **LINEAR).model, make_noisy(3, 1)
    with TestClient(library.make_app(model, interval=0.9)) as client:
        answer = client.post("/predict", json=new.to_dict("records")).json()
    assert np.allclose(pd.DataFrame(answer["predictions"]), model.predict(new, interval=0.9))


def test_what_cannot_be_given_is_refused(mlcli):
    write_mixed("amount", 100)
    train = ("train", "data.csv", "-t", "amount", "-a", "knn", "-o", "m.mlcli")
    predict = ("predict", "m.mlcli", "data.csv", "--interval")
    mlcli(*train)
    assert mlcli(*predict, 0.95).status == 0
    mlcli(*predict, 0.99).refused("at most 0.95", "99 independent")
    for level in (90, 0, "nan"):
        mlcli(*predict, level).refused("such as 0.9")
    mlcli(*predict, 0.9, "--submission").refused("only the predictions")
    mlcli(*train, "--split", 100)
    mlcli(*predict, 0.9).refused("held-out rows", "--cv 5")
    mlcli("train", "data.csv", "-a", "pca", "-o", "m.mlcli")
    mlcli(*predict, 0.9).refused("has none")
    stored = ROOT / "tests" / "models"
    mlcli(
        "predict", stored / "format-2" / "folds.mlcli", stored / "new.csv", "--interval", 0.9
    ).refused("earlier", "again")
