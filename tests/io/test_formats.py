"""A table gives the same result in any format."""

import datetime as dt
import gzip
import json
import os
import sqlite3
import sys
import threading
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from file_formats import save
from tables import codes_of, mixed_frame, read_output, write

import mlcli as library
from mlcli.io.csv.dialect import ReadOptions
from mlcli.io.source import open_file
from mlcli.io.table import to_strings

FRAME = mixed_frame(120).drop(columns=["amount", "grade"])
FRAME = FRAME.assign(
    day=pd.date_range("2023-01-01", periods=120, freq="31h"),
    code=["007", "NA", "012", None] * 30,
    count=np.arange(120) % 7,
)
SUFFIXES = ["parquet", "xlsx", "jsonl", "jsonl.gz", "db"]
TRAIN = ("-t", "pair", "-a", "logistic-regression", "--order-by", "none", "--group", "none")


def train(mlcli, data, *more):
    return mlcli("train", data, *TRAIN, "-o", "m.mlcli", "--json", *more)


def read_cells(name):
    table = open_file(name).read(ReadOptions(), lambda name, sample: False)[0]
    return {name: to_strings(column).texts().tolist() for name, column in table.columns.items()}


def execute(name, script):
    with closing(sqlite3.connect(name)) as connection:
        connection.executescript(script)
    return name


def write_book(sheets, name="book.xlsx"):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(name)
    return book


@pytest.fixture
def expected(mlcli):
    return train(mlcli, write(FRAME)).json["metrics"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_scores_and_predictions_are_those_of_csv(mlcli, expected, suffix):
    name, predicted = save(FRAME, f"data.{suffix}"), mlcli("predict", "m.mlcli", "data.csv")
    assert mlcli("predict", "m.mlcli", name) == predicted
    assert "training_rows" in codes_of(mlcli("evaluate", "m.mlcli", name, "--json").json)
    assert train(mlcli, name).json["metrics"] == expected
    assert mlcli("predict", "m.mlcli", "data.csv") == predicted
    assert mlcli("evaluate", "--json").json["metrics"] == expected["dev"]
    assert (
        library.inspect(name).to_dict()["columns"]
        == library.inspect("data.csv").to_dict()["columns"]
    )
    save(FRAME[::-1], name)
    mlcli("evaluate").refused("has changed")


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "db"])
def test_a_long_file_is_predicted_in_batches(mlcli, expected, monkeypatch, suffix):
    for module in ("parquet", "sqlite"):
        monkeypatch.setattr(f"mlcli.io.formats.{module}.BATCH_CELLS", 100)
    monkeypatch.setattr("mlcli.io.formats.json_lines._BLOCK_BYTES", 2000)
    name = save(FRAME, f"data.{suffix}")
    assert len([*open_file(name).read_batches(ReadOptions(), None)]) > 3
    pd.testing.assert_frame_equal(
        *(read_output(mlcli("predict", "m.mlcli", one)) for one in (name, "data.csv"))
    )


def test_ready_parts_and_standard_input(mlcli, process):
    parts = (FRAME[:60], FRAME[60:90], FRAME[90:])
    results = []
    for names in (("a.csv", "b.csv", "c.csv"), ("a.db", "b.xlsx", "c.parquet")):
        data, dev, test = map(save, parts, names)
        trained = train(mlcli, data, "--dev", dev, "--test", test).json
        results.append(
            (trained["metrics"], mlcli("evaluate", "--on", "test", "--json").json["metrics"])
        )
    assert results[0] == results[1]
    piped = process("evaluate", "m.mlcli", "-", "--json", stdin=Path("b.xlsx").read_bytes())
    assert piped.json["metrics"] == trained["metrics"]["dev"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no named pipes in folders.")
@pytest.mark.parametrize("suffix", ["csv", "parquet", "db"])
def test_a_named_pipe_is_read_once(mlcli, suffix):
    train(mlcli, write(FRAME[:60]), "--dev", write(FRAME[60:90], "dev.csv"))
    name = save(FRAME[90:], f"new.{suffix}")
    os.mkfifo(pipe := Path(f"pipe.{suffix}"))
    threading.Thread(target=pipe.write_bytes, args=[Path(name).read_bytes()], daemon=True).start()
    found, expected = (mlcli("evaluate", "m.mlcli", one, "--json").json for one in (pipe, name))
    assert (found["rows"], found["metrics"]) == (30, expected["metrics"])


def test_a_batch_tells_queries_apart(mlcli, expected):
    save(FRAME, "data.db")
    grid = {
        "data": "data.db",
        "target": "pair",
        "algorithm": "logistic-regression",
        "order_by": "none",
        "grid": {"query": ["my rows", 'SELECT a, pair FROM "my rows"']},
    }
    whole, part = mlcli("batch", write(json.dumps(grid), "g.yaml"), "--json").json["runs"]
    assert whole["metrics"] == expected != part["metrics"]
    index = f"CREATE INDEX i ON 'my rows' ({', '.join(FRAME.columns[::-1])})"
    execute("data.db", f"CREATE TABLE other (x); {index}")
    assert mlcli("evaluate", whole["id"], "--json").json["metrics"] == expected["dev"]


def test_parquet_types():
    noon = dt.datetime(2024, 7, 1, 12)
    columns = {
        "single": (pa.array([0.1, None], pa.float32()), "0.1"),
        "decimal": (pa.array([Decimal("19.99"), None]), "19.99"),
        "id": (pa.array([2**53 + 1, None]), "9007199254740993"),
        "flag": (pa.array([True, None]), "True"),
        "level": (pa.array(["None", None]).dictionary_encode(), "None"),
        "day": (pa.array([noon.date(), None]), "2024-07-01"),
        "local": (
            pa.array([noon, None], pa.timestamp("ns", "+02:00")),
            "2024-07-01 14:00:00+02:00",
        ),
        "tags": (pa.array([["a", "b"], None]), "a;b"),
        "bytes": (pa.array([b"\xff\x00", None]), "ff00"),
        "nothing": (pa.nulls(2), ""),
    }
    nested = {"home": [{"town": "Ely"}, None], "v": [[0.5, 1.0], [2.0, 3.0]]}
    pq.write_table(pa.table({name: one[0] for name, one in columns.items()} | nested), "t.parquet")
    assert read_cells("t.parquet") == {name: [one[1], ""] for name, one in columns.items()} | {
        "home.town": ["Ely", ""],
        "v.0": ["0.5", "2"],
        "v.1": ["1", "3"],
    }


@pytest.mark.parametrize("ids", [[5, 6, 7], [9, 2, 4]])
def test_only_a_named_pandas_index_is_a_column(ids):
    frame = pd.DataFrame({"x": list("abc")}, pd.RangeIndex(5, 8) if ids[0] == 5 else ids)
    assert [*read_cells(save(frame, "t.parquet"))] == ["x"]
    assert read_cells(save(frame.rename_axis("id"), "t.parquet"))["id"] == [*map(str, ids)]


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "db"])
def test_digits_stored_as_text_are_codes_unless_all_is_text(mlcli, expected, suffix):
    name = save(FRAME.astype({"count": str}), f"data.{suffix}")
    assert "declared_category" in codes_of(train(mlcli, name).json)
    assert train(mlcli, name, "--type", "count=number").json["metrics"] == expected
    assert train(mlcli, save(FRAME.astype(str), name)).json["metrics"] == expected


def test_an_ordered_target_keeps_its_order(mlcli):
    levels = ["red", "green", "blue"]
    name = save(FRAME.astype({"colour": pd.CategoricalDtype(levels, True)}), "data.parquet")
    assert (
        mlcli("train", name, "-t", "colour", "-a", "ordinal-regression", "-o", "m.mlcli").status
        == 0
    )
    assert [*read_output(mlcli("predict", "m.mlcli", name))][1:] == [f"p_{x}" for x in levels]


def test_json_lines_may_be_nested_sparse_and_mixed():
    text = (
        '\ufeff{"a": {"b": 1, "c": {"d": "x\u2028y"}}, "mixed": 1.5, "half": "\\ud83d"}\r\n\r\n'
        '{"a": null, "mixed": "n/a", "late": [1, 2]}\r\n{"mixed": NaN, "late": [{"k": 1}]}'
    )
    assert read_cells(write(gzip.compress(text.encode()), "rows")) == {
        "a.b": ["1", "", ""],
        "a.c.d": ["x\u2028y", "", ""],
        "mixed": ["1.5", "n/a", ""],
        "half": ["\ufffd", "", ""],
        "late": ["", "1;2", '[{"k": 1}]'],
    }


def test_a_null_object_is_blank_in_each_of_its_columns(mlcli):
    nested = FRAME.drop(columns="colour").assign(paint=[{"colour": c} for c in FRAME["colour"]])
    assert train(mlcli, save(nested, "data.jsonl")).status == 0
    new = (nested[:2].assign(paint=None), nested[:2].assign(paint=[{"colour": None}] * 2))
    null, blank = (read_output(mlcli("predict", "m.mlcli", save(one, "new.jsonl"))) for one in new)
    pd.testing.assert_frame_equal(null, blank)


def test_a_sheet_is_read_as_people_see_it():
    rows = [
        ["Sales by region"],
        [],
        [None, "region", "day", "took", "amount"],
        [None, "north", dt.date(2024, 1, 31), dt.timedelta(hours=26.5), 1.5],
        [None, None, dt.datetime(2024, 2, 1, 9), dt.timedelta(minutes=1), "#DIV/0!"],
        [],
        [None, "south", dt.date(2024, 2, 2), dt.timedelta(0), "3"],
    ]
    book = write_book({"empty": [], "hidden": [["x"], [1]], "sales": rows})
    for cells in ("A1:E1", "B4:B5"):
        book["sales"].merge_cells(cells)
    book.save("book.xlsx")
    cells = read_cells("book.xlsx")
    assert cells["region"] == ["north", "north", "south"]
    assert cells["day"] == ["2024-01-31", "2024-02-01 09:00:00", "2024-02-02"]
    assert (cells["took"][0], cells["amount"]) == ("26:30:00", ["1.5", "", "3"])


def test_empty_rows_that_get_no_prediction_are_counted(mlcli, expected):
    name = save(FRAME.reindex([0, -1, -2, 1]), "new.xlsx")
    outcome = mlcli("predict", "m.mlcli", name)
    assert (len(read_output(outcome)), "2 empty rows" in outcome.err) == (2, True)


def test_numbers_are_not_misread_beside_text_with_decimal_commas():
    write_book(
        {"s": [["true", "text", "thousandths"], [1.234, "1,5", "1,250"], [5.678, "2,5", "2,500"]]}
    )
    assert [column[0] for column in read_cells("book.xlsx").values()] == ["1.234", "1.5", "1.25"]


def test_a_sheet_is_chosen_and_found_again(mlcli, expected):
    with pd.ExcelWriter("book.xlsx") as book:
        FRAME[:9].to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="2024", index=False, startrow=2, startcol=1)
    train(mlcli, "book.xlsx").refused("'Notes', '2024'", "--sheet")
    train(mlcli, "book.xlsx", "--sheet", "Note").refused("Did you mean 'Notes'")
    train(mlcli, "data.csv", "--sheet", "Notes").refused("--sheet is for a workbook")
    config = write("data: book.xlsx\nsheet: 2024", "c.yaml")
    assert mlcli("train", "-c", config, *TRAIN, "--json").json["metrics"] == expected
    assert mlcli("evaluate", "--json").json["metrics"] == expected["dev"]
    assert len(library.load("m.mlcli").predict("book.xlsx", sheet="notes")) == 9


def test_a_join_in_a_database_that_is_being_written(mlcli, expected):
    with closing(sqlite3.connect("data.db")) as writer:
        writer.execute("PRAGMA journal_mode=WAL")
        FRAME.drop(columns="pair").to_sql("x", writer, index_label="id")
        FRAME[["pair"]].to_sql("y", writer, index_label="id")
        train(mlcli, "data.db").refused("'x', 'y'", "--query")
        query = "SELECT * FROM x JOIN y ON x.id = y.id ORDER BY x.id"
        assert train(mlcli, "data.db", "--query", query).json["metrics"] == expected
        sent = open_file("data.db").preload()
    sent.query = "y"
    assert sent.read(ReadOptions(), None)[0].rows == len(FRAME)
    query = "SELECT value AS a, 1 - value AS a FROM json_each('[1, 2]')"
    mlcli("inspect", "data.db", "--query", query).refused("two different columns named 'a'")


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM t RETURNING x",
        "SELECT 1; DROP TABLE t",
        "ATTACH 'new.db' AS new",
        "VACUUM INTO 'new.db'",
        "PRAGMA journal_mode=WAL",
        "CREATE TEMP TABLE u AS SELECT 1",
        "UPDATE sqlite_master SET name = 'u'",
        "SELECT y FROM t",
    ],
)
def test_a_query_only_reads(mlcli, query):
    before = Path(execute("a?b#.db", "CREATE TABLE t (x); INSERT INTO t VALUES (1)")).read_bytes()
    mlcli("inspect", "a?b#.db", "--query", query).refused("one SELECT", "It has 't'")
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_cut_or_empty_file_is_refused(mlcli, suffix):
    name = save(FRAME, f"data.{suffix}")
    content = Path(name).read_bytes()
    for size in (len(content) // 2 + 1, 30, 0):
        mlcli("inspect", write(content[:size], name)).refused(name)
    Path(name).unlink()
    mlcli("inspect", name).refused("no file")
    mlcli("inspect", save(FRAME[:0], name)).refused("no rows")


def test_a_workbook_that_would_mislead_or_exhaust_memory_is_refused(mlcli):
    write_book({"s": [["a", "b"], [1, "=A2*2"]]})
    mlcli("inspect", "book.xlsx").refused("Cell B2", "formula")
    book = write_book({"s": [["a", "b"], [1, 2]]})
    book["s"]["XFD1048576"].number_format = "0.0"
    book.save("book.xlsx")
    assert read_cells("book.xlsx") == {"a": ["1"], "b": ["2"]}
    book["s"]["XFD1048576"] = 1
    book.save("book.xlsx")
    mlcli("inspect", "book.xlsx").refused("memory")


def test_a_missing_extra_is_named(mlcli, monkeypatch):
    name = save(FRAME, "data.parquet")
    monkeypatch.delitem(sys.modules, "mlcli.io.formats.parquet", raising=False)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    mlcli("inspect", name).refused("mlcli[parquet]", "pip install")


def test_a_numeric_cell_has_no_thousands_point(mlcli):
    frame = pd.DataFrame({"x": [n + 0.125 for n in range(1, 41)], "y": range(100, 140)})
    written = frame.assign(x=[f"{n},125 €" if n > 9 else f"{n},1250 €" for n in range(1, 41)])
    mlcli("train", write(written), "-t", "y", "-a", "linear-regression", "-o", "m.mlcli")
    frame.to_excel("new.xlsx", index=False)
    assert (
        mlcli("predict", "m.mlcli", "new.xlsx").out == mlcli("predict", "m.mlcli", "data.csv").out
    )


def test_a_workbook_of_an_unknown_zip_version_is_refused(mlcli):
    pd.DataFrame({"x": [1, 2]}).to_excel("data.xlsx", index=False)
    content = bytearray(Path("data.xlsx").read_bytes())
    content[content.index(b"PK\x01\x02") + 6] = 190
    Path("data.xlsx").write_bytes(content)
    mlcli("inspect", "data.xlsx").refused("damaged")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("new.xlsx", [None, 1, None, 2]),
        ("new.csv", [None, 1, 2, None]),
        ("new.csv", [1, None, None]),
    ],
)
def test_a_blank_cell_of_a_lone_column_is_predicted(mlcli, name, cells):
    frame = pd.DataFrame({"x": np.arange(40) / 4, "y": np.arange(40) / 2})
    mlcli("train", write(frame), "-t", "y", "-a", "linear-regression", "-o", "m.mlcli")
    save(pd.DataFrame({"x": cells}), name)
    assert len(read_output(mlcli("predict", "m.mlcli", name))) == len(cells)
