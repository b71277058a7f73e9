"""Totals, second headers and codes for missing, in training files and in later ones."""

import numpy as np
import pandas as pd
import pytest
from tables import codes_of, read_output, write

import mlcli as library


def make_frame(rows=60):
    rng = np.random.default_rng(0)
    area, staff = rng.integers(40, 400, rows), rng.integers(1, 20, rows)
    region = np.repeat(["north", "south", "west"], rows // 3)
    sales = 50 * area + 300 * staff + rng.integers(0, 900, rows)
    return pd.DataFrame({"region": region, "area": area, "staff": staff, "sales": sales})


FRAME = make_frame()
HEADER, *LINES = FRAME.to_csv(index=False).splitlines()


def summarize(label, rows=FRAME, how="sum"):
    return ",".join([label, *(f"{value:.2f}" for value in rows.iloc[:, 1:].agg(how))])


SUBTOTALS = [
    line
    for i, (region, rows) in enumerate(FRAME.groupby("region"))
    for line in [*LINES[20 * i : 20 * i + 20], summarize(f"{region} Total", rows)]
]
EXTRA = {
    "total": [*LINES, summarize("Total")],
    "german total": [*LINES, summarize("Summe:")],
    "total of one column": [*LINES, f"TOTAL,,,{FRAME['sales'].sum()}"],
    "label among numbers": [*LINES, f",Total,,{FRAME['sales'].sum()}"],
    "total of a longer table": [*LINES, "Grand Total,90000,4000,9000000"],
    "unlabelled total": [*LINES, summarize("")],
    "total and average": [*LINES, summarize("Total"), summarize("Average", how="mean")],
    "statistics": [*LINES, *(summarize(how, how=how) for how in ("min", "median", "max"))],
    "total and note": [*LINES, ",,,", summarize("Total"), "Source: the ledger,,,"],
    "total first": [summarize("Total"), *LINES],
    "subtotals": [*SUBTOTALS, summarize("Grand Total")],
    "units": [",m2,people,EUR", *LINES],
    "one unit": [",m2,,", *LINES],
    "wording": ["Where is it?,How large?,How many?,Sold", "{q1},{q2},{q3},{q4}", *LINES],
}


def train(mlcli, lines, name="data.csv"):
    write("\n".join([HEADER, *lines]) + "\n", name)
    arguments = ("-t", "sales", "-a", "linear-regression", "-o", "m.mlcli", "--json")
    return mlcli("train", name, *arguments).json


@pytest.mark.parametrize("name", EXTRA)
def test_rows_that_are_not_data_change_nothing(mlcli, name):
    clean = train(mlcli, LINES, "clean.csv")
    expected = read_output(mlcli("predict", "m.mlcli", "clean.csv"))
    tested = mlcli("evaluate", "m.mlcli", "--on", "test", "--json").json["metrics"]
    write("\n".join([HEADER, *EXTRA[name]]) + "\n")
    later = read_output(mlcli("predict", "m.mlcli", "data.csv"))
    # Totals above other rows are predicted too, so that those rows keep their places.
    moved = {"total first": [0], "subtotals": [20, 41]}.get(name, [])
    assert later.drop(moved).to_numpy().tolist() == expected.to_numpy().tolist()

    found = train(mlcli, EXTRA[name])
    assert (found["rows"], found["metrics"]) == (clean["rows"], clean["metrics"])
    assert codes_of(found) - codes_of(clean) in ({"summary_rows"}, {"header_rows"})
    assert mlcli("evaluate", "m.mlcli", "--on", "test", "--json").json["metrics"] == tested


@pytest.mark.parametrize(
    "lines",
    [
        [*LINES, "Total,200,9,13000"],
        [*LINES, "Total Wine,390,19,26000"],
        ["east,large,5,9000", *LINES],
        [*LINES, "west,,,"],
        [*LINES, "Total,200,,13000"],
        [*LINES, "Total,900,9,46000"],
        [*LINES, "Max,2000,,99000"],
        ["Total,900,9,46000", *LINES[:3]],
        ["east,100,1,9000", "west,120,2,8000", "All,90,3,7000"],
        ["east,refused,pending,", *LINES],
        [line.replace("west", "Total") for line in LINES],
    ],
)
def test_odd_rows_of_data_stay(mlcli, lines):
    write("\n".join([HEADER, *lines]) + "\n")
    assert mlcli("inspect", "data.csv", "--json").json["rows"] == len(lines)


@pytest.mark.parametrize(
    "lines",
    [
        ["weight,size", "too heavy,", *(f"{n} kg," for n in range(30)), "too light,"],
        ["country,city", "Albania,Tirana", *["France,Paris", "Italy,Rome"] * 20, "Malta,Mdina"],
    ],
)
def test_rare_values_at_the_ends_of_a_narrow_table_stay(mlcli, lines):
    assert mlcli("inspect", write("\n".join(lines)), "--json").json["rows"] == len(lines) - 1


@pytest.mark.parametrize(
    ("prefixes", "is_noted"),
    [(["PC ", "A/5 ", "CA. ", "W./C. ", "SC ", "PP "], False), (["Qz"], True)],
)
def test_ticket_numbers_are_no_misread_amounts(mlcli, prefixes, is_noted):
    cells = [f"{prefixes[n // 3 % len(prefixes)] * (n % 3 == 0)}{17000 + 7 * n}" for n in range(60)]
    found = mlcli("inspect", write(FRAME.assign(ticket=cells)), "--json").json
    assert ("mixed_column" in codes_of(found)) == is_noted


def test_a_survey_without_numbers_loses_its_wording_even_in_a_short_later_file(mlcli):
    head = "Q1,Q2,Q3\nKind staff?,Clean room?,Return?\n"
    rows = [f"{'AB'[n % 2]}gree,{'CDE'[n % 3]}ood,{('No', 'Yes')[n % 2]}\n" for n in range(60)]
    arguments = ("-t", "Q3", "-a", "decision-tree", "-o", "m.mlcli", "--json")
    assert sum(mlcli("train", write(head + "".join(rows)), *arguments).json["rows"].values()) == 60
    found = read_output(mlcli("predict", "m.mlcli", write(head + rows[1], "new.csv")))
    assert found["prediction"].tolist() == ["Yes"]


def test_a_dataframe_loses_its_total_in_training_but_not_in_predictions():
    frame = pd.read_csv(write("\n".join([HEADER, *EXTRA["total"]]) + "\n"))
    result = library.train(frame, "sales", algorithm="linear-regression")
    assert sum(result.rows.values()) == 60
    assert result.model.predict(frame).index.equals(frame.index)


@pytest.mark.parametrize("values", [FRAME["area"] / 10, FRAME["area"] // 200])
def test_a_code_in_the_target_is_a_blank(mlcli, values):
    frame, is_coded = FRAME.assign(sales=values), FRAME.index % 9 == 0
    results = []
    for code in (np.nan, -999):
        lines = frame.assign(sales=values.mask(is_coded, code)).to_csv(index=False).splitlines()
        write("\n".join(lines))
        trained = mlcli("train", "data.csv", "-t", "sales", "-a", "knn", "--json").json
        write(frame.assign(area=frame["area"] + 1, sales=values.mask(~is_coded, code)), "new.csv")
        later = mlcli("evaluate", trained["model"], "new.csv", "--json").json
        results.append((trained["task"], trained["metrics"], later["rows"], later["metrics"]))
    assert results[0] == results[1]
    assert "missing_code" in codes_of(trained)


def test_mixed_spellings_of_a_label_are_two_classes(mlcli):
    spellings = np.array([["False", "0", "False"], ["1", "True", "1"]])
    labels = spellings[(FRAME["area"] > 200) * 1, FRAME.index % 3]
    write(FRAME.assign(sales=labels))
    document = mlcli(
        "train", "data.csv", "-t", "sales", "-a", "knn", "-o", "m.mlcli", "--json"
    ).json
    assert "spellings" in codes_of(document)
    columns = set(read_output(mlcli("predict", "m.mlcli", "data.csv")))
    assert columns in ({"prediction", "p_False", "p_True"}, {"prediction", "p_0", "p_1"})


def test_a_dataframes_zoned_times_keep_their_local_hour():
    times = pd.date_range("2024-03-01 09:00", periods=5, freq="D", tz="Asia/Tokyo")
    (column,) = library.inspect(pd.DataFrame({"when": times})).columns
    assert column.min == "2024-03-01T09:00:00"


def test_a_later_file_may_have_only_new_subjects(mlcli):
    write(FRAME.assign(customer=np.tile(["Ann", "Bo", "Cy"], 20)))
    mlcli("train", "data.csv", "-t", "sales", "-a", "linear-regression", "-o", "m.mlcli")
    assert len(read_output(mlcli("predict", "m.mlcli", write(FRAME.assign(customer="Di"))))) == 60
    renamed = write(FRAME.assign(customer="Bo", region="Nord"))
    mlcli("predict", "m.mlcli", renamed).refused("No value", "'region'", "'Nord'")
    columns = mlcli("drift", "m.mlcli", renamed, "--json").json["columns"]
    assert next(column["drifted"] for column in columns if column["column"] == "region")


def test_extra_rows_go_from_both_ends_of_a_file_read_in_batches(mlcli, monkeypatch):
    train(mlcli, LINES)
    expected = mlcli("predict", "m.mlcli", "data.csv").out
    monkeypatch.setattr("mlcli.io.csv.reader._BATCH_BYTES", 450)
    write("\n".join([HEADER, *EXTRA["units"], summarize("Total")]))
    assert mlcli("predict", "m.mlcli", "data.csv").out == expected


def test_a_later_file_keeps_the_thousands_points_and_dashes_of_training(mlcli):
    area = [f"{n * 10:,} m2".replace(",", ".") for n in FRAME["area"]]
    staff = [f"({10 - n})" if n < 10 else n - 10 or "-" for n in FRAME["staff"]]
    write(FRAME.assign(area=area, staff=staff))
    mlcli("train", "data.csv", "-t", "sales", "-a", "linear-regression", "-o", "m.mlcli")
    written, clean = (
        read_output(mlcli("predict", "m.mlcli", write(f"region,area,staff\nwest,{row}\n")))
        for row in ("1.200,-", "1200,0")
    )
    assert written.equals(clean)
