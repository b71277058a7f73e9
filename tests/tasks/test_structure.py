"""Repeated subjects and time are found by default, and the score holds on new rows."""

import numpy as np
import pandas as pd
import pytest
from tables import codes_of, mixed_frame, read_output, read_split_ids, write

import mlcli as library


def make_patients(name="patient_id", count=120, seed=0):
    """Synthetic visits. The label is a coin toss for each patient."""
    rng, patients = np.random.default_rng(seed), np.repeat(np.arange(count), 6)
    x = rng.normal(size=(count, 3))[patients] + 0.05 * rng.normal(size=(len(patients), 3))
    labels = rng.choice(["sick", "well"], count)[patients]
    return pd.DataFrame(x).add_prefix("x").assign(**{name: [f"P{i}" for i in patients]}, y=labels)


def make_sales(slope=0.5, season=0, days=700):
    rng, t = np.random.default_rng(0), np.arange(days)
    promo = rng.integers(2, size=days)
    y = 200 + slope * t + 30 * promo + season * (t % 7 > 4) + 5 * rng.normal(size=days)
    return pd.DataFrame({"date": pd.date_range("2022-01-01", periods=days), "promo": promo, "y": y})


def train(mlcli, frame, *flags):
    return mlcli("train", write(frame), "-t", "y", "-o", "m.mlcli", "--json", *flags).json


@pytest.mark.parametrize("name", ["patient_id", "Subject", "childid", "ref"])
def test_repeated_subjects_are_kept_together_and_are_no_feature(mlcli, name):
    frame = make_patients(name)
    trained = train(mlcli, frame)
    assert trained["validation"]["group"] == name
    assert trained["validation"]["detected"]["random_score"] > 0.9
    assert trained["metrics"]["dev"]["accuracy"] < 0.75
    assert (frame.assign(part=read_split_ids("m.mlcli")).groupby(name)["part"].nunique() == 1).all()
    assert mlcli("predict", "m.mlcli", write(frame.drop(columns=name), "new.csv")).status == 0
    assert mlcli("evaluate", "--json").json["metrics"] == trained["metrics"]["dev"]


def test_the_split_line_says_what_was_found_and_how_to_turn_it_off(mlcli):
    shown = " ".join(mlcli("train", write(make_patients()), "-t", "y").out.split())
    assert "by 'patient_id': scores are for new groups" in shown
    assert "A random split would claim accuracy" in shown
    assert "--group none" in shown
    assert train(mlcli, make_patients(), "--group", "none")["validation"]["group"] is None
    assert train(mlcli, make_sales(), "--order-by", "none")["validation"]["order_by"] is None
    ready = ["--dev", write(make_patients(seed=1), "dev.csv")]
    assert train(mlcli, make_patients(), *ready)["validation"]["group"] is None


@pytest.mark.parametrize("name", ["shop", "store_id", "postcode", "state"])
def test_an_ordinary_category_keeps_a_random_split(mlcli, name):
    assert train(mlcli, make_patients(name))["validation"]["group"] is None


def test_harmless_columns_and_dates_of_birth_keep_a_random_split(mlcli):
    frame = mixed_frame(600)[["a", "b", "amount"]].rename(columns={"amount": "y"})
    frame = frame.assign(user_id=np.arange(600) // 4, date=make_sales(days=600)["date"])
    born = make_sales().rename(columns={"date": "birth_date"})
    for table in (frame, born):
        assert train(mlcli, table)["validation"] == {"folds": 1, "group": None, "order_by": None}


@pytest.mark.parametrize("flags", [[], ["-a", "random-forest"], ["-a", "linear-regression"]])
def test_a_trend_is_split_by_time_and_carried_past_the_last_date(mlcli, flags):
    frame = make_sales()
    past, future = frame[:550].sample(frac=1, random_state=0), frame[550:]
    trained = train(mlcli, past, *flags)
    assert trained["validation"]["order_by"] == "date"
    assert trained["learned_from"] == ["train", "dev", "test"]
    found = read_output(mlcli("predict", "m.mlcli", write(future, "new.csv")))["prediction"]
    error = np.sqrt(np.mean((found - future["y"].to_numpy()) ** 2))
    tested = mlcli("evaluate", "m.mlcli", "--on", "test", "--json").json
    assert error < 9
    assert tested["metrics"]["rmse"] == pytest.approx(error, rel=0.35)
    assert "held_out" in codes_of(tested)


def test_rows_without_a_date_only_train(mlcli):
    frame = make_sales()
    frame.loc[::70, "date"] = None
    assert train(mlcli, frame)["validation"]["order_by"] == "date"
    assert not read_split_ids("m.mlcli")[::70].any()
    mlcli("train", "data.csv", "-t", "y", "--order-by", "date").refused("Rows cannot be ordered")


def test_the_baseline_in_time_is_the_recent_level_or_the_last_season(mlcli):
    trending = make_sales()
    of_mean = np.sqrt(np.mean((trending["y"][420:560] - trending["y"][:420].mean()) ** 2))
    assert train(mlcli, trending)["baseline"]["rmse"] < of_mean / 2
    seasonal = make_sales(slope=0, season=200)
    trained = train(mlcli, seasonal, "--order-by", "date")
    assert trained["baseline"]["rmse"] < seasonal["y"].std() / 3
    assert mlcli("evaluate", "--json").json["baseline"] == pytest.approx(trained["baseline"])


def test_an_automatic_split_keeps_enough_of_a_rare_class():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=200_000), "y": np.arange(200_000) % 2000 == 0})
    options = {"algorithm": "naive-bayes", "refit": False}
    parts = library.train(frame, "y", **options).split_ids
    assert np.count_nonzero(parts[frame["y"]] == 1) >= 19
    assert library.train(frame, "y", split="98/1/1", **options).rows["dev"] == 2000


@pytest.mark.parametrize("algorithm", ["association-rules", "kmeans", "knn"])
@pytest.mark.parametrize("word", ["none", "auto"])
def test_every_task_takes_none_and_auto(mlcli, algorithm, word):
    flags = ["-a", algorithm, "--group", word, "--order-by", word, "--split", "60/20/20"]
    table = write(mixed_frame()[["a", "colour", "pair"]].rename(columns={"pair": "y"}))
    assert mlcli("train", table, *flags).status == 0
    assert mlcli("evaluate", "--on", "test").status == 0


def test_a_spreadsheets_serial_dates_are_a_time_and_no_row_number(mlcli):
    frame = make_sales().assign(date=44_562 + np.arange(700))
    assert train(mlcli, frame)["validation"]["order_by"] == "date"
