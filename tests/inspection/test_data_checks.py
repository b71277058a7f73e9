import numpy as np
import pandas as pd
import pytest
from tables import ELECTION, ROOT, codes_of, write, write_mixed

RNG = np.random.default_rng(0)


def findings_of(mlcli, frame, target, *more):
    document = mlcli(
        "train", write(frame), "-t", target, "-a", "decision-tree", "--json", *more
    ).json
    return {(f["code"], f["column"]) for f in document["findings"] if f["code"] != "missing_values"}


def table(target):
    return pd.read_csv(write_mixed(target))


@pytest.mark.parametrize(
    ("name", "values", "code"),
    [
        ("n", np.arange(400) + 1, "id_column"),
        ("n", RNG.permutation(400), "id_column"),
        ("customerId", RNG.choice(10**8, 400, replace=False), "id_column"),
        ("ref", [f"A-{n:x}" for n in range(400)], "id_column"),
        ("n", 5, "constant_column"),
        ("n", np.nan, "empty_column"),
        ("n", np.arange(1600, 2000), None),
        ("price_index", RNG.choice(10**8, 400, replace=False), None),
        ("price", RNG.choice(10**8, 400, replace=False), None),
    ],
)
def test_useless_columns_are_left_out_and_named(mlcli, name, values, code):
    frame = table("pair").assign(**{name: values})
    assert findings_of(mlcli, frame, "pair") == ({(code, name)} if code else set())
    if code == "id_column":
        assert not findings_of(mlcli, frame, "pair", "--type", f"{name}=category")


def test_a_lone_counter_is_a_feature(mlcli):
    assert not findings_of(
        mlcli, pd.DataFrame({"n": np.arange(300), "y": np.arange(300) * 2.5}), "y"
    )


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("pair", lambda y: y.str.upper().str[0]),
        ("pair", lambda y: (y == "yes") + RNG.normal(size=400) / 20),
        ("pair", lambda y: np.where(y == "yes", RNG.random(400), np.nan)),
        ("grade", lambda y: y.map({1: 7, 2: 1, 3: 4})),
        ("amount", lambda y: np.exp(y / 10)),
    ],
)
def test_a_column_that_gives_the_target_away(mlcli, target, leak):
    frame = table(target)
    assert findings_of(mlcli, frame.assign(after=leak(frame[target])), target) == {
        ("leak", "after")
    }


def test_columns_that_sum_to_the_target(mlcli):
    frame = (
        table("amount").assign(part=RNG.normal(size=400).round(2) * 9).eval("rest = amount - part")
    )
    assert findings_of(mlcli, frame, "amount") == {("leak", "part"), ("leak", "rest")}


def test_several_copies_of_the_target_are_all_leaks(mlcli):
    frame = (
        table("pair")[["a", "pair"]].eval("flag = pair == 'yes'").assign(twin=lambda f: f["pair"])
    )
    assert findings_of(mlcli, frame, "pair") == {("leak", "flag"), ("leak", "twin")}


def test_imbalance(mlcli):
    frame = table("amount").eval("amount = amount > amount.quantile(0.95)")
    assert findings_of(mlcli, frame, "amount") == {("imbalanced", "amount")}


def test_clean_tables_raise_no_alarm(mlcli):
    assert not findings_of(mlcli, pd.read_csv(ELECTION), "vote")
    assert not findings_of(
        mlcli, pd.read_csv(ROOT / "datasets" / "penguins.csv").dropna(), "species"
    )


def test_inspect_measures_information_gain_and_correlation(mlcli):
    outlook = ["sunny"] * 5 + ["overcast"] * 4 + ["rain"] * 5
    play = list("nnnyy" + "yyyy" + "yyynn")
    document = mlcli(
        "inspect", write(pd.DataFrame({"outlook": outlook, "play": play})), "-t", "play", "--json"
    ).json
    assert document["columns"][0]["information_gain"] == pytest.approx(0.247, abs=5e-4)
    frame = table("amount").assign(id=np.arange(400))
    document = mlcli("inspect", write(frame), "-t", "amount", "--json").json
    b = document["columns"][1]
    assert b["correlation"] == pytest.approx(frame["b"].corr(frame["amount"]))
    assert (b["blanks"], b["max"], sum(b["histogram"])) == (
        frame["b"].isna().sum(),
        frame["b"].max(),
        frame["b"].count(),
    )
    assert "id_column" in codes_of(document)
    assert "colour" in mlcli("inspect", "data.csv").out


def test_a_code_with_letters_is_a_category_and_a_constant_is_no_target(mlcli):
    codes = [f"{85100 + at % 60}{'A' if at % 60 == 7 else ''}" for at in range(300)]
    write(pd.DataFrame({"StockCode": codes, "amount": codes, "country": "France"}))
    kinds = [column["type"] for column in mlcli("inspect", "data.csv", "--json").json["columns"]]
    assert kinds == ["category", "number", "category"]
    assert "country" not in mlcli("train", "data.csv").err


def test_levels_that_differ_by_a_full_stop_are_pointed_out(mlcli):
    write("town,y\n" + "Oslo,1\nBergen,0\n" * 20 + "Oslo.,1\n")
    assert "'Oslo' / 'Oslo.'" in mlcli("inspect", "data.csv").err
