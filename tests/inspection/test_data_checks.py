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


@pytest.mark.parametrize("target", ["pair", "grade", "amount"])
def test_a_copy_of_the_target_with_a_few_wrong_cells(mlcli, target):
    frame = table(target)
    copy = frame[target].where(np.arange(400) % 20 > 0, np.roll(frame[target], 1))
    assert findings_of(mlcli, frame.assign(after=copy), target) == {("leak", "after")}


def make_rows_and_near_copies(change):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 6)), columns=list("abcdef"))
    cells = {"noise": 0.01, "one cell": np.eye(6)[rng.integers(6, size=400)]}[change]
    copies = frame + cells * rng.normal(size=frame.shape)
    labels = rng.choice(["yes", "no"], 400)
    return frame.assign(y=labels), copies.assign(y=labels)


@pytest.mark.parametrize("change", ["noise", "one cell"])
def test_near_copies_stay_in_one_part(mlcli, change):
    frame, copies = make_rows_and_near_copies(change)
    path = write(pd.concat([frame, copies]))
    document = mlcli("train", path, "-a", "knn", "-s", "k=1", "--json").json
    assert "duplicate_rows" in codes_of(document)
    assert document["metrics"]["dev"]["accuracy"] < 0.62


def test_near_copies_in_a_dev_file(mlcli):
    frame, copies = make_rows_and_near_copies("noise")
    for dev, expected in ((copies[:100], True), (copies[300:], False)):
        found = findings_of(mlcli, frame[:300], "y", "--dev", write(dev, "dev.csv"))
        assert (("duplicate_rows", None) in found) == expected


def test_new_groups_are_no_distribution_shift_but_a_trend_is(mlcli):
    rng, groups = np.random.default_rng(0), np.arange(3000) // 100
    frame = pd.DataFrame(rng.normal(size=(30, 3))[groups], columns=list("abc"))
    frame = frame.assign(site=groups, d=rng.normal(size=3000), y=rng.normal(size=3000))
    assert "distribution_shift" not in dict(findings_of(mlcli, frame, "y", "--group", "site"))
    frame["d"] += groups / 10
    assert ("distribution_shift", "d") in findings_of(
        mlcli, frame[["site", "d", "y"]], "y", "--order-by", "site"
    )
