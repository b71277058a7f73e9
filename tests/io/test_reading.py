"""A file as people save it gives the clean file's result, or a message that names the cause."""

import csv
import gzip
import io
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import codes_of, read_output, write

from mlcli.io.csv import reader
from mlcli.io.csv.dialect import ReadOptions
from mlcli.io.numbers import to_number


def clean_frame(rows=120):
    rng = np.random.default_rng(0)
    size = (900 + 300 * rng.random(rows)).round(2)
    days = rng.integers(0, 700, rows)
    town = rng.choice(["Malmö", "Oslo, NO", "NA"], rows)
    amount = size + days + 99 * (town == "NA") + 90 * rng.normal(size=rows)
    when = pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D")
    return pd.DataFrame({"size": size, "when": when, "town": town, "amount": amount.round(1)})


FRAME = clean_frame()


def saved(frame=FRAME, **options):
    return frame.to_csv(index=False, **{"lineterminator": "\n"} | options)


def with_line(number, line, text=None):
    lines = (text or saved()).splitlines()
    lines.insert(number - 1, line)
    return "\n".join(lines) + "\n"


def sizes_as(form, **options):
    return saved(FRAME.assign(size=FRAME["size"].map(form)), **options)


SAME = {
    "semicolons": saved(sep=";"),
    "tabs": saved(sep="\t"),
    "pipes": saved(sep="|"),
    "decimal commas": saved(sep=";", decimal=","),
    "quoted decimal commas": saved(decimal=","),
    "byte-order mark": "\ufeff" + saved(),
    "crlf": saved(lineterminator="\r\n"),
    "cr": saved(lineterminator="\r"),
    "no last line end": saved().rstrip(),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "spaces": saved(sep=";").replace(";", " ; "),
    "header case": saved(FRAME.rename(columns=str.upper)),
    "column order": saved(FRAME[FRAME.columns[::-1]]),
    "empty rows": with_line(9, "", with_line(30, "   ")) + "\n\n",
    "bare separators": with_line(9, ",,,") + ",,,\n,,,\n",
    "trailing separator": saved().replace("\n", ",\n"),
    "one trailing separator": saved().rstrip() + ",\n",
    "row of units": with_line(2, "m2,day,,EUR"),
    "title": "Sales, 2024\n\n" + saved(),
    "padded title": "Sales report,,,\n,,,\n" + saved(),
    "export details": "Exported by:,me,,\nOn:,Monday,,\n" + saved(),
    "comments": "# one\n# two\n" + saved(),
    "sep line": "sep=;\n" + saved(sep=";"),
    "gzip": gzip.compress(saved().encode()),
    "quoted line break": saved().replace("Oslo, NO", "Oslo,\nNO"),
    "decomposed letters": saved().replace("Malmö", unicodedata.normalize("NFD", "Malmö"), 9),
    "letter case": saved().replace("Malmö", "MALMÖ", 9),
    "thousands": sizes_as("{:,.2f}".format),
    "currency": sizes_as("${:,.2f}".format),
    "units": sizes_as("{} kg".format),
    "full-width letters": saved().replace("Malmö", "Ｍａlmö", 9),
    "percent": sizes_as("{} %".format),
    "exponents": sizes_as("{:.5e}".format),
    "european thousands": sizes_as(
        lambda size: f"{size:_.2f} €".replace(".", ",").replace("_", "."), sep=";", decimal=","
    ),
    "day first": saved(date_format="%d/%m/%Y"),
    "month first": saved(date_format="%m/%d/%y"),
    "dotted dates": saved(date_format="%d.%m.%Y 00:00"),
    "month names": saved(date_format="%a, %b %d, %Y"),
    "row numbers": FRAME.to_csv(),
}


def trained(mlcli, source, *more):
    document = mlcli(
        "train", source, "-t", "amount", "-a", "random-forest", "-s", "trees=5", "--json", *more
    ).json
    return document["rows"], document["metrics"]


@pytest.mark.parametrize("name", SAME)
def test_the_same_result_as_the_clean_file(mlcli, name):
    expected = trained(mlcli, write(saved()), "-o", "model.mlcli")
    assert trained(mlcli, write(SAME[name], "variant.csv")) == expected
    if name not in ("bare separators", "units"):
        found = mlcli("predict", "model.mlcli", "variant.csv")
        assert found.out == mlcli("predict", "model.mlcli", "data.csv").out, found.err


def test_standard_input_and_other_encodings(mlcli, process):
    expected = trained(mlcli, write(saved()))
    assert trained(lambda *words: process(*words, stdin=SAME["gzip"]), "-") == expected
    for encoding in ("cp1252", "utf-16"):
        write(saved().encode(encoding))
        mlcli("train", "data.csv", "-t", "amount").refused("UTF-8", "--encoding")
        assert trained(mlcli, "data.csv", "--encoding", encoding) == expected
    mlcli("train", "data.csv", "--encoding", "klingon").refused("klingon")


REFUSED = {
    "short row": (with_line(50, "1,2023-01-01,5"), ["Line 50", "3 fields"]),
    "long row": (with_line(50, "1,2023-01-01,a,5,6"), ["Line 50", "5 fields"]),
    "long first row": (with_line(2, "1,2023-01-01,a,5,6"), ["Line 2", "5 fields"]),
    "short among trailing": (with_line(9, "1,a,5,", saved().replace("\n", ",\n")), ["Line 9"]),
    "open quote": (saved() + '1,2023-01-01,"a,5\n2,2023-01-01,b,6', ["Line 122", "quote"]),
    "quote pair": (saved() + '1,2023-01-01,"a,5\n2,2023-01-01,b",6\n', ["Line 122", "quote"]),
    "duplicate header": (saved().replace("town", "size"), ["Line 1", "'size'"]),
    "repeated header": (saved() + saved(), ["line 122", "repeated"]),
    "no header": (saved(header=False), ["--no-header"]),
    "empty": ("", ["empty"]),
    "header only": ("size,amount\n", ["no rows"]),
    "workbook": (b"PK\x03\x04rest", ["workbook"]),
    "json": ('[{"amount": 1}]', ["JSON"]),
    "cut gzip": (SAME["gzip"][:200], ["gzip"]),
    "text in the target": (with_line(50, "1,2023-01-01,a,lots"), ["line 50", "lots"]),
    "ambiguous dates": (
        saved(FRAME[FRAME["when"].dt.day < 13], date_format="%d/%m/%Y"),
        ["--dates"],
    ),
    "ambiguous point": ("size;amount\n850;1\n1.200;2\n4.350;3\n", ["'1.200'", "--decimal"]),
    "year first": (saved(date_format="%y-%m-%d"), ["--dates year-first"]),
    "ambiguous comma": (
        "size;amount\n" + "".join(f"1,{n}00;{n}\n" for n in range(1, 10)),
        ["--decimal"],
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused_with_the_line_and_cause(mlcli, name):
    content, words = REFUSED[name]
    mlcli("train", write(content), "-t", "amount").refused(*words)


def columns_of(mlcli, content, *more):
    return {c["name"]: c for c in mlcli("inspect", write(content), "--json", *more).json["columns"]}


def test_options_settle_what_is_ambiguous(mlcli):
    dates = "when,x\n01/02/2024,1\n03/04/2024,2\n"
    assert columns_of(mlcli, dates, "--dates", "day-first")["when"]["max"] == "2024-04-03"
    assert columns_of(mlcli, dates, "--dates", "month-first")["when"]["max"] == "2024-03-04"
    assert columns_of(mlcli, "a;b\n1,200;x\n", "--decimal", ".")["a"]["max"] == 1200
    assert columns_of(mlcli, "a;b\n1.200;0,5\n")["a"]["max"] == 1200
    assert columns_of(mlcli, 'a,b\n"1,200","0,5"\n')["a"]["max"] == 1.2
    assert columns_of(mlcli, "born,x\n25/01/50,1\n13/02/99,2\n")["born"]["min"] == "1950-01-25"


def test_odd_cells_and_columns_do_not_mislead(mlcli):
    rows = "".join(f"{n * 7},text {n},,{'spill' if n == 20 else ''}\n" for n in range(60))
    found = columns_of(mlcli, f"v1,v2,,\n{rows}05,last,,\n")
    assert (found["v1"]["type"], found["v1"]["max"], found["v2"]["distinct"]) == ("number", 413, 61)


def test_a_header_may_end_in_more_separators_than_its_rows(mlcli):
    rows = "".join(f"{n + 100},x\n" for n in range(300))
    assert columns_of(mlcli, f"a,b,,,\n{rows}007,x\n")["a"]["type"] == "category"


def test_a_single_column_keeps_its_commas_and_blank_lines(mlcli):
    texts = [f"{'win' if n % 2 else 'hi'} there number {n}" for n in range(60)]
    table = pd.DataFrame({"y": np.arange(60) % 2, "text": texts})
    for header, flags in (("text\n", []), ("", ["--no-header", "-t", "c1"])):
        write(table.to_csv(sep="\t", index=False, header=bool(header)))
        mlcli("train", "data.csv", "-a", "naive-bayes", "-o", "m.mlcli", *flags)
        found = read_output(
            mlcli("predict", "m.mlcli", write(f"{header}hi\nwin, now\n\nhi, you\n\n"))
        )
        assert found["prediction"][[0, 1, 3]].tolist() == [0, 1, 0]
        assert len(found) == 4


def test_training_settles_what_is_ambiguous_in_a_new_file(mlcli):
    trained(mlcli, write(saved(sep=";", decimal=",", date_format="%d/%m/%Y")), "-o", "model.mlcli")

    def predict(row, separator):
        return mlcli(
            "predict", "model.mlcli", write(f"size,when,town\n{row}\n".replace(",", separator))
        )

    assert predict("1.100,01/12/2024,NA", ";").out == predict("1100,2024-12-01,NA", ",").out != ""
    predict("1100,12/25/2024,NA", ",").refused("--dates month-first")


def test_unquoted_prose_between_tabs_keeps_every_row(mlcli):
    lines = [
        f"{n % 2}\t{'' if n % 7 else chr(34)}it was, said {n}, fine\x85 really" for n in range(700)
    ]
    for start in (0, 400):
        text = "\n".join(
            line.replace('"', "") if n < start else line for n, line in enumerate(lines)
        )
        assert mlcli("inspect", write(text), "--no-header", "--json").json["rows"] == 700


@pytest.mark.parametrize("padding", [0, 900])
def test_types_come_from_the_whole_column(mlcli, padding):
    """With padding the file is large enough to be read on threads."""
    rows = [f"{n % 50 + 100},{n % 50},{n / 7},{'p' * padding}" for n in range(6000)]
    rows += [f"007,word{n % 3},missing," for n in range(2000)]
    found = columns_of(mlcli, "code,mixed,real,pad\n" + "\n".join(rows))
    assert [found[name]["type"] for name in ("code", "mixed", "real")] == [
        "category",
        "category",
        "number",
    ]
    assert found["code"]["top"][0] == "007"
    assert found["real"]["blanks"] == 2000
    rows[5000] += ",extra"
    mlcli("inspect", write("code,mixed,real,pad\n" + "\n".join(rows))).refused("Line 5002")


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("(1,200.50)", -1200.5),
        ("-$5", -5),
        ("$-5", -5),
        ("−3", -3),
        ("１２", 12),
        ("1\u00a0234.5", 1234.5),
        ("1'234", 1234),
        ("12,34,567", 1234567),
        ("1,23", None),
        ("1_000", None),
        ("5more", None),
        ("1-2", None),
    ],
)
def test_written_numbers(text, number):
    assert to_number(text) == number


@pytest.mark.parametrize(
    "algorithm", ["logistic-regression", "naive-bayes", "knn", "gradient-boosting"]
)
@pytest.mark.parametrize(("offset", "unit"), [(1e12, 1), (0, 1e-200), (0, 1e200)])
def test_offsets_scales_and_infinities_do_not_spoil_a_fit(mlcli, algorithm, offset, unit):
    x = np.random.default_rng(0).normal(size=300)
    frame = pd.DataFrame({"x": offset + unit * x, "y": x > 0})
    frame.loc[:2, "x"] = np.inf
    document = mlcli("train", write(frame), "-a", algorithm, "--json").json
    assert document["metrics"]["dev"]["accuracy"] > 0.9
    assert "infinite" in codes_of(document)


def test_free_text_becomes_words(mlcli):
    rng = np.random.default_rng(0)
    common, topics = (
        [f"w{n}" for n in range(200)],
        {"spam": "win prize free", "ham": "lunch mum late"},
    )
    labels = rng.choice(list(topics), 400)
    texts = [
        " ".join([*rng.choice(common, 6), rng.choice(topics[label].split()).upper()])
        for label in labels
    ]
    write(pd.DataFrame({"text": texts, "label": labels}))
    for algorithm in ("naive-bayes", "logistic-regression", "gradient-boosting"):
        assert (
            mlcli("train", "data.csv", "-a", algorithm, "--json").json["metrics"]["dev"]["accuracy"]
            > 0.93
        )


def test_many_categories_make_few_columns(mlcli):
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 9000, 30_000)
    write(
        pd.DataFrame(
            {"shop": [f"s{n}" for n in shop], "y": shop % 2 + rng.normal(size=len(shop)) / 9}
        )
    )
    assert mlcli("train", "data.csv", "-a", "linear-regression", "-o", "m.mlcli").status == 0
    assert Path("m.mlcli").stat().st_size < 200_000
    assert mlcli("train", "data.csv", "--json").json["metrics"]["dev"]["r2"] > 0.6


CELLS = st.text(alphabet='ab ,;"\n\té', max_size=5)
# A cell with both a line break and separators can be mistaken for rows, and is then refused.
CELLS = CELLS.filter(lambda cell: "\n" not in cell or not set(cell) & set(",;\t"))


@settings(max_examples=150)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_is_read_back(rows, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("n", "p", "q")] + [(7, *row) for row in rows])
    table = reader.read_table(file.getvalue().encode(), "t", ReadOptions(), lambda *_: True)
    found = zip(table.columns["p"].texts(), table.columns["q"].texts(), strict=True)
    assert list(found) == [(p.strip(), q.strip()) for p, q in rows]


def test_predicting_in_batches_keeps_rows_and_line_numbers(mlcli, monkeypatch):
    trained(mlcli, write(saved()), "-o", "model.mlcli")
    text = with_line(60, ",,,", saved()).replace("Oslo, NO", "Oslo,\nNO") + ",,,\n" * 300
    whole = mlcli("predict", "model.mlcli", write(text), "--keep", "town")
    assert len(read_output(whole)) == 121
    monkeypatch.setattr(reader, "_BATCH_BYTES", 500)
    assert mlcli("predict", "model.mlcli", "data.csv", "--keep", "town").out == whole.out
    mlcli("predict", "model.mlcli", write(with_line(100, "1,2")), "-o", "out.csv").refused(
        "Line 100"
    )
    assert not Path("out.csv").exists()
