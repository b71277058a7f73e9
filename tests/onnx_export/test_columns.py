"""An exported model reads each kind of column as mlcli does."""

import numpy as np
import pandas as pd
import pytest
from exported import open_session, run_session
from hypothesis import given
from hypothesis import strategies as st

from mlcli.io.categories import Levels
from mlcli.io.date_format import DateFormat
from mlcli.io.dates import DATE_PARTS
from mlcli.io.encoders import CategoryEncoder, DateEncoder, NumberEncoder, TagEncoder
from mlcli.io.number_format import NumberFormat
from mlcli.io.table import BLANK, StringColumn, Table
from mlcli.onnx_export.columns import convert_column
from mlcli.onnx_export.graph import DOUBLE, Graph


def export_encoder(encoder):
    """The function from cells to features, as exported."""
    graph = Graph({"c"})
    graph.add_output("features", DOUBLE, convert_column(encoder, graph), "")
    session = open_session(graph.make_model("column", {}).SerializeToString())

    def encode(cells):
        return run_session(session, pd.DataFrame({"c": cells}))["features"].reshape(len(cells), -1)

    return encode


def check_encoder(encoder, cells, exported=None):
    is_text = isinstance(cells[0], str)
    column = StringColumn.from_texts(np.array(cells, object)) if is_text else np.array(cells)
    expected = np.zeros((len(cells), len(encoder.features())))
    encoder.encode(encoder.parse(Table("new", {"c": column}, len(cells), str), "c"), expected)
    found = (exported or export_encoder(encoder))(cells)
    for cell, own, wanted in zip(cells, found, expected, strict=True):
        np.testing.assert_array_equal(own, wanted, repr(cell))
    return found


def make_date_encoder(order, **options):
    return DateEncoder("c", order, tuple(DATE_PARTS), DateFormat(**options))


@pytest.mark.parametrize(
    ("levels", "blank", "cells"),
    [
        (
            Levels(("New York", "Straße", "a.b (c)", "Émile", "ΟΔΟΣ"), True),
            BLANK,
            "nEW  yOrk| new york |NewYork|STRASSE|straßE|A.B (c)|aXb (c)|éMILE|E\u0301mile|οδος|",
        ),
        (Levels(("Aa", "AA", "m"), False), BLANK, "Aa|AA|aa|aA| AA|M|m |x"),
        (Levels(("1", "2.5", "007", "10"), True), BLANK, "1.0|1,0|01|2.50|7|007|07|7.0|10.00|3"),
        (Levels(("Yes", "No", "maybe"), True, True), BLANK, "TRUE|y|1|0.0|nein|oFF|Maybe|2"),
        (Levels(("dry", "NA"), True), 1, "| |na|NA|wet|DRY"),
    ],
)
def test_the_spellings_of_a_level_are_matched(levels, blank, cells):
    check_encoder(CategoryEncoder("c", levels, blank), cells.split("|"))


def test_thousands_of_levels_are_matched_in_silence(capfd):
    letters = np.random.default_rng(0).choice(list("abksтбгд"), (7000, 2, 8))
    names = tuple(" ".join(map("".join, words)).capitalize() for words in letters)
    cells = [f" {name.swapcase()}" for name in names[:5000:50]] + [names[-1].upper(), "other"]
    check_encoder(CategoryEncoder("c", Levels(names, True), BLANK), cells)
    assert not capfd.readouterr().err


def test_tags_are_found():
    cells = ["drama|war", " WAR ; Sci  Fi", "['drama', \"c++\"]", "warm|melodrama", "", "N/A", "a"]
    check_encoder(TagEncoder("c", "|", ("a", "c++", "drama", "sci fi", "war"), 0.5), cells)


def test_codes_for_missing_and_infinities_are_blank():
    encoder = NumberEncoder("c", "", ("",), NumberFormat(code_limits=(-99, 9999)))
    check_encoder(encoder, [1.5, -99, -999, -100, 999, 9999, np.inf, -np.inf, np.nan])


def test_bounds_are_read_from_text():
    encoder = NumberEncoder("c", "", ("",), NumberFormat(bounds=("<", ">")))
    check_encoder(encoder, ["<0.5", "> 20", "<=1", "0.5", "-1e3", "ND", "", "n/a", " 7 "])
    with pytest.raises(Exception, match="'c' has a value that is not written as"):
        export_encoder(encoder)(["1", "0,5"])


@pytest.mark.parametrize(
    ("encoder", "cells"),
    [
        (
            make_date_encoder(None, placeholders=(-25567.0,)),
            "2024-02-29|2024/3/1|2024.03.01 7:05|1969-12-31T23:59:59.25|2024-03|20231219|9999-12-31"
            "|3 Oct 2024|03-OCT-24|October 3, 2024|May 5 2024 12:30 AM|10:15|1:05:09 pm|01/01/2020"
            "|1900-01-01|0000-00-00||n/a| 2024-01-02 |2024-01-02T03:04:05+05:30|20231219.0",
        ),
        (
            make_date_encoder("day-first", last_year=2030),
            "03/04/2024|3.4.24 10:00|3.4.2024 10:00:01.5|31-12-31|1/2/2024, 12:01 PM|2024-04-03",
        ),
        (make_date_encoder("month-first"), "03/04/2024|12-31-99 23:59:59|4 Mar 2024"),
        (make_date_encoder("month-first", has_mixed_order=True), "03/04/2024|13/04/2024"),
        (make_date_encoder("year-first"), "24/03/31|99.12.01"),
        (make_date_encoder("day-first", numbering="digits"), "31122023|1122023|311223|10223"),
        (make_date_encoder(None, numbering="month"), "202312|199901"),
        (
            make_date_encoder(None, offset=7200.0),
            "2024-01-01T23:30Z|2024-01-01 23:30:00 UTC|2024-01-01T23:30:00+01:00|2024-01-01 23:30",
        ),
        (make_date_encoder(None, offset=0.0), "2024-01-01T23:30-0530|2024-01-01 23:30:01.5+03"),
        (DateEncoder("c", None, tuple(DATE_PARTS)), "2024-01-01T23:30:00-05:00|2024-01-01"),
    ],
)
def test_the_usual_spellings_of_dates_are_read(encoder, cells):
    assert np.isfinite(check_encoder(encoder, cells.split("|"))[:2]).all()


@pytest.mark.parametrize(
    ("numbering", "counts"), [("serial", [45_000.25, 0, np.nan]), ("milliseconds", [1.7e12 + 1, 0])]
)
def test_counts_of_time_are_read(numbering, counts):
    check_encoder(make_date_encoder(None, numbering=numbering), counts)


def test_any_time_has_the_same_calendar_features():
    encoder = make_date_encoder(None)
    exported, limits = export_encoder(encoder), map(pd.Timestamp, ("1700-01-01", "2250-01-01"))

    @given(st.lists(st.datetimes(*(limit.to_pydatetime() for limit in limits)), min_size=1))
    def check(times):
        check_encoder(encoder, [time.isoformat() for time in times], exported)

    check()


def test_a_date_that_cannot_be_read_stops_the_run():
    exported = export_encoder(make_date_encoder(None))
    for cell in ("2024Q1", "2023-02-29", "03/04/2024", "2024-01-01 25:00", "3 Foo 2024"):
        with pytest.raises(Exception, match="'c' has a date that is impossible, or not written as"):
            exported(["2024-01-01", cell])
