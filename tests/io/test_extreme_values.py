"""Values that some versions of pandas misread."""

import numpy as np
import pytest
from tables import write

from mlcli.io.csv.dialect import ReadOptions
from mlcli.io.dates import to_seconds
from mlcli.io.source import CsvSource


def test_tiny_numbers_are_not_zero():
    source = CsvSource(write("x,y\n0.000000000000000012345,1\n0.5,2\n"))
    table = source.read(ReadOptions(), lambda *_: False)[0]
    assert table.columns["x"][0] == pytest.approx(1.2345e-17, abs=0)


def test_distant_dates_are_read():
    texts = ["9999-12-31", "31/12/9999", "1500-01-01", "2020-01-01T00:00:00.123456789"]
    expected = [253402214400, 253402214400, -14831769600, 1577836800.123456]
    assert to_seconds(texts, "day-first") == pytest.approx(expected, rel=0, abs=1e-3)


def test_no_word_is_read_as_the_clock():
    assert np.isnan(to_seconds(["today", "now", "Now", "today 10:00"], "day-first")).all()
