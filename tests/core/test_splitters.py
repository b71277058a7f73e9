import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import PENGUINS, codes_of, mixed_frame, read_split_ids, write, write_mixed

from mlcli.core import splitters


def parts_of(mlcli, *arguments):
    document = mlcli("train", *arguments, "-a", "knn", "-o", "m.mlcli", "--json").json
    return read_split_ids("m.mlcli"), document


@pytest.mark.parametrize(
    ("shares", "rows"),
    [
        ("auto", (206, 69, 69)),
        ("98/1/1", (338, 3, 3)),
        ("0.5/0.25/0.25", (172, 86, 86)),
        ("70/30", (241, 103, 0)),
        ("100", (344, 0, 0)),
    ],
)
def test_every_form_of_split(mlcli, shares, rows):
    document = parts_of(mlcli, PENGUINS, "-t", "species", "--split", shares)[1]
    assert tuple(document["rows"].values()) == rows
    assert ("no_test" in codes_of(document)) == (not rows[2])
    assert ("small_dev" in codes_of(document)) == (rows[1] == 3)
    assert "test" not in document["metrics"]


def test_large_tables_keep_less_back():
    assert splitters.parse_shares("auto", 199_999) == (0.6, 0.2, 0.2)
    assert splitters.parse_shares("auto", 200_000) == (0.98, 0.01, 0.01)


@settings(max_examples=50)
@given(
    st.lists(st.integers(1, 200), min_size=1, max_size=6).filter(lambda c: sum(c) > 30),
    st.integers(0, 99),
)
def test_each_class_is_shared_out_and_reaches_train(counts, seed):
    strata = np.repeat(np.arange(len(counts)), counts)
    parts = splitters.cut_order(
        *splitters.shuffle_stratified(strata, None, np.random.default_rng(seed)), (0.6, 0.2, 0.2)
    )
    for label, count in enumerate(counts):
        found = np.bincount(parts[strata == label], minlength=3)
        assert found[0] >= 1
        assert np.abs(found - count * np.array([0.6, 0.2, 0.2])).max() <= 3


def test_the_seed_fixes_the_split(mlcli):
    first, again, other = (
        parts_of(mlcli, PENGUINS, "-t", "sex", "--seed", seed)[0] for seed in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).any()


def test_groups_and_copies_stay_in_one_part(mlcli):
    frame = mixed_frame(300).drop(columns=["amount", "grade"]).assign(who=np.arange(300) % 40)
    parts, _ = parts_of(mlcli, write(frame), "-t", "pair", "--group", "who")
    assert pd.Series(parts).groupby(frame["who"]).nunique().max() == 1
    assert set(parts) == {0, 1, 2}
    mlcli("train", "data.csv", "-t", "pair", "--group", "who", "--dev", "data.csv").refused(
        "in both"
    )
    shouted = frame[:100].assign(colour=frame["colour"].str.upper())
    copies = pd.concat([frame[:100], frame[:100], shouted]).assign(id=np.arange(300))
    parts, document = parts_of(mlcli, write(copies), "-t", "pair")
    assert (parts.reshape(3, 100) == parts[:100]).all()
    assert "duplicate_rows" in codes_of(document)


def test_natural_repeats_are_split_like_any_rows(mlcli):
    values = np.random.default_rng(0).integers(0, 2, (400, 3))
    _, document = parts_of(mlcli, write(pd.DataFrame(values, columns=["a", "b", "y"])))
    assert document["rows"] == {"train": 240, "dev": 80, "test": 80}
    assert not document["findings"]


def test_the_latest_rows_go_to_dev_and_test(mlcli):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        np.random.default_rng(0).integers(0, 90, 400), "D"
    )
    frame = pd.read_csv(write_mixed("pair")).assign(when=days)
    parts, document = parts_of(
        mlcli,
        write(frame.assign(when=days.strftime("%d/%m/%Y"))),
        "-t",
        "pair",
        "--order-by",
        "when",
    )
    assert days[parts == 0].max() < days[parts == 1].min()
    assert days[parts == 1].max() < days[parts == 2].min()
    assert "distribution_shift" not in codes_of(document)
    assert (
        mlcli(
            "compare", "data.csv", "-t", "pair", "--order-by", "when", "--cv", 3, "-a", "knn"
        ).status
        == 0
    )


def test_ready_parts(mlcli):
    files = [
        write_mixed("pair", rows, seed, f"{seed}.csv") for seed, rows in enumerate((300, 100, 80))
    ]
    _, document = parts_of(mlcli, files[0], "-t", "pair", "--dev", files[1], "--test", files[2])
    assert document["rows"] == {"train": 300, "dev": 100, "test": 80}
    assert codes_of(document) == {"missing_values"}
    on_test = mlcli("evaluate", "--on", "test", "--json").json
    assert on_test["metrics"] == mlcli("evaluate", "m.mlcli", files[2], "--json").json["metrics"]
    assert parts_of(mlcli, files[0], "-t", "pair", "--test", files[2])[1]["rows"]["dev"] == 75
    assert "duplicate_rows" in codes_of(
        parts_of(mlcli, files[0], "-t", "pair", "--dev", files[0])[1]
    )
    shifted = write(pd.read_csv(files[2]).eval("a = a + 20"), "shifted.csv")
    findings = parts_of(mlcli, files[0], "-t", "pair", "--dev", files[1], "--test", shifted)[1][
        "findings"
    ]
    assert [f["column"] for f in findings if f["code"] == "distribution_shift"] == ["a"]
