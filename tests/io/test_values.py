"""Cells as spreadsheets, banks, labs and adverts write them are read as their right values."""

import csv
import io
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlcli.core.errors import UserError
from mlcli.io.csv.dialect import ReadOptions
from mlcli.io.csv.reader import read_table
from mlcli.io.encoders import DateEncoder, NumberEncoder, TableEncoder, fit_encoder
from mlcli.io.infer import type_column
from mlcli.io.number_format import pack_bounds, unpack_bounds
from mlcli.io.schema import Schema
from mlcli.io.target import infer_task, parse_target

NAN = np.nan


def make_table(cells, name="x", other="a", **options):
    file = io.StringIO()
    csv.writer(file).writerows([(name, "other"), *((cell, other) for cell in cells)])
    return read_table(file.getvalue().encode(), "t.csv", ReadOptions(**options))


def fit(cells, name="x", kind=None, **options):
    typed = type_column(make_table(cells, name, **options), name, kind)
    rows = np.arange(len(cells))
    return typed, fit_encoder({name: typed}, rows, [])


def encode_later(encoder, cells):
    name = encoder.encoders[0].column
    file = io.StringIO()
    csv.writer(file).writerows([(name, "other"), *((cell, "a") for cell in cells)])
    spelled = encoder.keeps_text() + Schema(encoder, (), (), ",", None).list_marked_columns()
    table = read_table(file.getvalue().encode(), "t", ReadOptions(), lambda own, _: own in spelled)
    return encoder.encode(encoder.parse(table), slice(None))


AMOUNTS = {
    "accounting": {" $ 1,200.50 ": 1200.5, " $ (987.65)": -987.65, " $ -   ": 0, "($3.00)": -3},
    "accounting without a sign": {" 1,200.50 ": 1200.5, " (987.65)": -987.65, " -   ": 0},
    "euro accounting": {"1.200,50 €": 1200.5, "(987,65) €": -987.65, " -   € ": 0, "12,- €": 12},
    "signs": {"12.5-": -12.5, "- 3": -3, "–4": -4, "$ -5": -5, "6 $-": -6, "+ $7": 7, "8−": -8},
    "statement": {"1,200.50 CR": 1200.5, "30.00 DR": -30, "4.10Dr": -4.1, "5.00 Cr": 5},
    "invoice": {"1,200.50": 1200.5, "30.00 CR": -30, "4.10": 4.1},
    "francs": {"CHF 1'200.50": 1200.5, "CHF 12.–": 12, "CHF 3’400": 3400},
    "rupees": {"Rs. 1,20,000": 120_000, "₹ 45 Lakh": 4.5e6, "₹1.2 Cr": 1.2e7, "Rs.500": 500},
    "currency codes": {"SEK 1 200,5": 1200.5, "30 SEK": 30, "-4,25 SEK": -4.25},
    "one currency, three ways": {"USD 12": 12, "$13": 13, "14 dollars": 14, "US$ 1.5k": 1500},
    "magnitudes": {"950": 950, "1.1k": 1100, "35K": 35_000, "2.5M": 2.5e6, "1.2B": 1.2e9},
    "money in millions": {"$1.5m": 1.5e6, "$2bn": 2e9, "$3 million": 3e6, "$4MM": 4e6},
    "continental millions": {"1,5 Mio. €": 1.5e6, "300 k€": 3e5, "2,25 Mrd. €": 2.25e9},
    "magnitude and unit": {"45k miles": 45_000, "900 miles": 900, "1.5k miles": 1500, "1 mile": 1},
    "views": {"1.2K views": 1200, "3M views": 3e6, "870 views": 870},
    "metres": {"1.5 m": 1.5, "2 m": 2, "80 cm": 0.8},
    "kelvin": {"300 K": 300, "273.15 K": 273.15, "12 K": 12},
    "unit with a stop": {"51,000 mi.": 51_000, "900 mi.": 900, "12,500 mi": 12_500},
    "areas": {"1,200 sq. ft.": 1200, "850 sqft": 850, "900 sq ft": 900},
    "square metres": {"72,5 m²": 72.5, "100 m2": 100, "45m²": 45},
    "masses": {"1.5 kg": 1.5, "2 KG": 2, "500 g": 0.5, "3kgs": 3},
    "storage": {"512 GB": 512, "256GB": 256, "1 TB": 1000},
    "rents": {"$1,200/mo": 1200, "$950 per month": 950, "$2,000 / month": 2000},
    "temperatures": {"-3.5 °C": -3.5, "12°C": 12, "+4 °C": 4},
    "lab unit": {"5.2 mmol/L": 5.2, "<0.5 mmol/L": 0.5, "11 mmol/l": 11},
    "scores": {"7.5/10": 7.5, "8/10": 8, "3 / 10": 3},
    "stars": {"4.5 out of 5 stars": 4.5, "3 out of 5 stars": 3, "1.2 out of 5 stars": 1.2},
    "heights": {"5'11\"": 71, "6' 0\"": 72, "5 ft 2 in": 62, "5'4": 64, "6'": 72},
    "birth weights": {"7 lb 3 oz": 115, "8 lbs": 128, "6lb 1oz": 97},
    "fractions": {"1/2": 0.5, "3 1/4": 3.25, "2½": 2.5, "¾": 0.75, "4": 4},
    "powers of ten": {"1.2 x 10^3": 1200, "3×10⁻²": 0.03, "4E2": 400},
    "ordinals": {"1st": 1, "22nd": 22, "3rd": 3, "14th": 14},
    "estimates": {"~12": 12, "approx. 30": 30, "ca. 4.5": 4.5, "7*": 7},
    "bounds": {"<0.5": 0.5, "> 100": 100, "≤2": 2, "90+": 90, "BDL": 0, "ND": 0, "3.5": 3.5},
    "ranges": {"$50k-$70k": 60_000, "$40,000 – $45,000": 42_500, "$30 to 40k": 35_000, "$9": 9},
    "both decimal marks": {"1.5": 1.5, "2,25": 2.25, "3.75": 3.75},
    "thousands points": {"1.240 €": 1240, "980 €": 980, "2.015 €": 2015, "13.500 €": 13_500},
    "bare thousands points": {"1.240": 1240, "980": 980, "2.015": 2015, "13.500": 13_500},
    "three decimals": {"1.240": 1.24, "980.000": 980, "2.015": 2.015, "0.500": 0.5},
    "thirds": {"120": 120, "120.333": 120.333, "98.667": 98.667, "150.333": 150.333},
    "fuel prices": {"$3.459": 3.459, "$3.129": 3.129, "$2.999": 2.999},
    "hours over a day": {"29:57:51": 107_871, "00:00:08": 8, "120:00:00": 432_000, "-0:01:00": -60},
    "minutes and hours": {"59:30": 3570, "1:02:03": 3723, "4:05.5": 245.5},
    "days": {"1 days 02:00:00": 93_600, "2 days, 0:00:01": 172_801, "1-00:00:10": 86_410},
    "words": {"1h 30m": 5400, "45m": 2700, "2 hours and 5 minutes": 7500, "1h30": 5400},
    "ISO durations": {"PT1H30M": 5400, "PT45S": 45, "P1DT2H": 93_600, "P2D": 172_800},
    "clocks with a unit": {"4:53 h": 17_580, "0:47 h": 2820, "30:00 h": 108_000},
    "years and months": {"2 years 6 months": 30, "1 year": 12, "11 months": 11},
    "speeds": {"3.5 m/s": 3.5, "12 m/s": 12, "0 m/s": 0},
    "lab flags": {"31.2 H": 31.2, "1.7 L": 1.7, "12.5": 12.5},
    "footnotes": {"1,200[1]": 1200, "30 (est.)": 30, "4†": 4, "5 +": 5},
    "rupees with a closing mark": {"Rs. 2,898/-": 2898, "Rs. 500/=": 500, "Rs. 40": 40},
    "free": {"$4.99": 4.99, "Free": 0, "$12": 12, "$3": 3},
    "uncertainties": {"3.2 ± 0.1 mm": 3.2, "-4±1 mm": -4, "12 +/- 0.5 mm": 12},
    "other scripts": {"\u0661\u0662\u066b\u0665": 12.5, "\u200e-3": -3, "\u0967\u0966": 10},
    "ages": {"2 years": 2, "1 year": 1, "6 months": 0.5},
}


@pytest.mark.parametrize("name", AMOUNTS)
def test_amounts_as_features_targets_and_in_later_files(name):
    cells, expected = list(AMOUNTS[name]), pytest.approx(list(AMOUNTS[name].values()))
    typed, encoder = fit(cells)
    assert typed.kind == "number"
    assert encoder.encode({"x": typed.values}, slice(None))[:, 0] == expected
    assert parse_target(make_table(cells), "x", "regression") == expected
    # One row alone shows nothing of its column's conventions.
    assert [encode_later(encoder, [cell])[0, 0] for cell in cells] == expected


def test_a_target_with_units_is_an_amount():
    assert infer_task(make_table([f"{n * 37 % 101}.5 kg" for n in range(90)]), "x") == "regression"
    assert infer_task(make_table([f"{n}:{n % 50 + 10}:00" for n in range(90)]), "x") == "regression"
    with pytest.raises(UserError, match="one currency"):
        parse_target(make_table(["$1", "€2", "$3"]), "x", "regression")


def test_a_bound_has_a_flag_that_a_measure_of_the_same_value_lacks():
    encoder = fit(["<0.5", "0.5", "3.1", ">90"])[1]
    found = encode_later(encoder, ["<0.5", "0.5", "<0.2", ">90", "0.30000000000000004"])
    assert found.tolist() == [[0.5, 1, 0], [0.5, 0, 0], [0.2, 1, 0], [90, 0, 1], [0.3, 0, 0]]
    assert encode_later(encoder, ["0.30000000000000004"]).tolist() == [[0.3, 0, 0]]


@settings(max_examples=60)
@given(st.lists(st.tuples(st.floats(-1e30, 1e30), st.integers(-1, 1)), min_size=1))
def test_packed_bounds_come_back(pairs):
    values, sides = np.array(pairs).T
    found = unpack_bounds(pack_bounds(values, sides))
    assert found[0] == pytest.approx(values, rel=1e-14, abs=1e-290)
    assert found[1].tolist() == sides.tolist()


@pytest.mark.parametrize(
    "cells", [["1.240 €", "2.315 €"], ["1.240 €", "980 €"], ["$1.240", "$980"]]
)
def test_a_point_that_nothing_explains_is_refused(cells):
    with pytest.raises(UserError, match="--decimal"):
        fit(cells)
    assert fit(cells, decimal=",")[0].values[0] == 1240


def test_thousands_points_far_down_a_file_are_found():
    cells = [str(n) for n in range(500, 1000)] + [f"1.{n:03}" for n in range(100)]
    assert fit(cells)[0].values.tolist() == list(range(500, 1100))


def test_words_in_place_of_many_numbers_are_missing():
    cells = [f"{n * 1.5}" if n % 3 else "refused" for n in range(120)]
    typed, encoder = fit(cells)
    assert np.isnan(typed.values).sum() == 40
    assert encode_later(encoder, ["Refused", "refused", "3"])[2, 0] == 3


AGES = [str(18 + n * 7 % 60) for n in range(60)]


@pytest.mark.parametrize(
    ("usual", "codes"),
    [
        (AGES, ["-999", "-999"]),
        (AGES, ["-9999"]),
        ([str(50 + n * 6) for n in range(60)], ["999"] * 3),
        ([str(n * 50 - 300) for n in range(60)], ["-999"] * 3),
        (AGES, ["999", "999", "998", "998"]),
        (AGES, ["-999.9", "-999.9"]),
        ([str(n * 3000) for n in range(60)], ["-99", "-99"]),
        ([str(n % 5 + 1) for n in range(60)], ["99", "99", "-9", "-9"]),
        ([str(1950 + n) for n in range(60)], ["-1", "-1", "9999", "9999"]),
    ],
)
def test_far_out_codes_are_missing(usual, codes):
    typed, encoder = fit(usual + codes)
    assert np.isnan(typed.values).tolist() == [False] * 60 + [True] * len(codes)
    assert np.isnan(encode_later(encoder, codes)).all()
    assert not np.isnan(fit(usual + codes, kind="number")[0].values).any()


@pytest.mark.parametrize(
    "cells",
    [
        [*AGES, "99", "99"],
        [str(n**8 // 3_600_000_000) for n in range(60)] + ["0"] * 900 + ["99999"] * 5,
        [str(n * 50 - 990) for n in range(60)] + ["-999"] * 2,
        ["19", "29", "39", "99"] * 9,
        ["-1", "0", "1"] * 9,
    ],
)
def test_values_that_only_resemble_codes_stay(cells):
    assert not np.isnan(fit(cells)[0].values).any()


@pytest.mark.parametrize(("name", "form"), [("unit_price", "{}"), ("x", "${}")])
def test_a_price_of_999_is_a_price(name, form):
    usual = [form.format(n) for n in range(20, 200, 3)]
    assert fit([*usual, *[form.format(999)] * 3], name)[0].values[-1] == 999
    found = encode_later(fit(usual, name)[1], ["999", "-999", "99999"])[:, 0]
    assert found == pytest.approx([999, NAN, NAN], nan_ok=True)


@pytest.mark.parametrize(
    ("training", "later", "expected"),
    [
        (["12%", "7%", "55%"], ["0.07", "0.5"], [7, 50]),
        (["12%", "7%", "55%"], ["0.5", "20"], [0.5, 20]),
        (["12%", "7%", "55%"], ["1"], [1]),
        (["0.2%", "0.7%", "3%"], ["0.5"], [0.5]),
        (["0.12", "0.07", "0.55"], ["7%", "0.5%"], [0.07, 0.005]),
        (["0.12", "0.07", "0.55"], ["0.3%"], [0.3]),
        (["12", "7", "55"], ["30%"], [30]),
    ],
)
def test_later_shares_take_the_scale_of_training(training, later, expected):
    assert encode_later(fit(training)[1], later)[:, 0].tolist() == expected


@pytest.mark.parametrize("later", ["1632268800000", "1632268800", "44461"])
def test_later_dates_may_be_counts(later):
    encoder = fit([f"{t:%Y-%m-%d}" for t in STAMPS])[1]
    assert encode_later(encoder, [later]).tolist() == encode_later(encoder, ["2021-09-22"]).tolist()


def test_a_code_that_training_lacked_is_missing_later():
    found = encode_later(fit(AGES)[1], ["-999", "9999", "99", "-998.5"])[:, 0]
    assert found == pytest.approx([NAN, NAN, 99, -998.5], nan_ok=True)


STAMPS = [datetime(2021, 1, 13, 9, 30) + timedelta(days=37 * n, hours=n) for n in range(14)]
GERMAN = "Januar Februar März April Mai Juni Juli August September Oktober November Dezember"
SPANISH = "ene feb mar abr may jun jul ago sept oct nov dic"
SPELLINGS = {
    "D": [
        *("%Y%m%d", "%d%b%Y", "%d%b%y", "%d-%b-%y", "%Y年%m月%d日", "%Y.%m.%d", "%G-W%V-%u"),
        *("%A, %dth of %B %Y", "%b. %d, %Y", "%b %d, '%y", "%Y%m%d.0", "%Y_%m_%d", "%Y. %m. %d."),
        *("%d %b '%y", "%d.%m.%Y \u0433.", "%Y-%m-%dZ", "\u200e%d/\u200e%m/\u200e%Y"),
        lambda t: f"Montag, {t.day}. {GERMAN.split()[t.month - 1]} {t.year}",
        lambda t: f"{t.day} de {SPANISH.split()[t.month - 1]} de {t.year}",
    ],
    "m": [
        *("%Y%m%d%H%M%S", "%Y%m%d%H%M", "%Y%m%dT%H%M%SZ", "%Y%m%d %H:%M", "%d%b%Y:%H:%M:%S"),
        *("%d/%b/%Y:%H:%M:%S -0700", "%a %b %d %H:%M:%S +0000 %Y", "%a %b %d %H:%M:%S %Y"),
        *("%a, %d %b %Y %H:%M:%S GMT", "%B %d, %Y at %I:%M %p", "%m/%d/%Y %I:%M %p EST"),
        *("%d.%m.%Y %H.%M", "%Y-%m-%d %H:%M:%S,000", "%Y-%m-%dT%H:%M:%S.000+05:30"),
        *(
            "%Y-%m-%d %H:%M Europe/Paris",
            "%Y-%m-%d %H:%M:%S+02",
            "%Y-%m-%d %H:%M:%S +0100 CET",
            "%Y/%m/%d %I:%M:%S %p GMT+1",
        ),
        *("%H:%M %d/%m/%Y", "%Y:%m:%d %H:%M:%S", "%Y-%m-%d_%H-%M-%S", "%d-%b-%y %I.%M.%S.000 %p"),
        "%a %b %d %Y %H:%M:%S GMT+0100 (Central European Standard Time)",
        lambda t: f"{t:%Y-%m-%dT%H:%M}{t.day % 9 - 4:+03}:00",
    ],
    "M": ["%b %Y", "%B %Y", "%b-%y", "%m/%Y", "%Y/%m", "%YM%m", "%Y-%b"],
}


def to_seconds(stamps, unit="s"):
    return np.array(stamps, f"datetime64[{unit}]").astype("datetime64[s]").astype(float).tolist()


@pytest.mark.parametrize(
    ("unit", "spelling"), [(unit, own) for unit, all_ in SPELLINGS.items() for own in all_]
)
def test_dates_are_read_as_written(unit, spelling):
    cells = [spelling(t) if callable(spelling) else t.strftime(spelling) for t in STAMPS]
    typed, encoder = fit(cells)
    assert (typed.kind, typed.values.tolist()) == ("date", to_seconds(STAMPS, unit))
    assert encode_later(encoder, cells[:1])[0, 0] * 86_400 == pytest.approx(typed.values[0], abs=1)


@pytest.mark.parametrize(
    ("name", "unit", "spell"),
    [
        ("order_date", "D", lambda t: t.strftime("%d%m%Y").lstrip("0")),
        ("date", "D", lambda t: (t - datetime(1899, 12, 30)).days),
        ("created_at", "m", lambda t: int(t.replace(tzinfo=UTC).timestamp())),
        ("timestamp", "m", lambda t: int(t.replace(tzinfo=UTC).timestamp()) * 1000),
        ("period", "M", lambda t: t.strftime("%Y%m")),
    ],
)
def test_plain_numbers_are_dates_by_their_name_or_type(name, unit, spell):
    cells, expected = [*map(spell, STAMPS)], to_seconds(STAMPS, unit)
    typed, encoder = fit(cells, name)
    assert typed.values.tolist() == fit(cells, kind="date")[0].values.tolist() == expected
    assert fit(cells)[0].kind == "number"
    for later in (cells[0], str(np.datetime64(STAMPS[0], unit))):
        assert encode_later(encoder, [later])[0, 0] * 86_400 == pytest.approx(expected[0], abs=1)


def test_quarters_start_on_their_first_day():
    found = fit(["2023-Q4", "Q1 2024", "2024Q2"])[0].values.tolist()
    assert found == to_seconds(["2023-10-01", "2024-01-01", "2024-04-01"])


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [("x", 1928, 1999), ("x", 1995, 2024), ("expiry", 2024, 2055), ("born", 1921, 2003)],
)
def test_the_century_comes_from_the_column(name, first, last):
    typed, encoder = fit([f"{13 + y % 15}/06/{y % 100:02}" for y in range(first, last + 1)], name)
    years = pd.to_datetime(typed.values, unit="s").year
    assert years.tolist() == list(range(first, last + 1))
    later = encode_later(encoder, [f"01/06/{first % 100:02}"])[0, 0]
    assert pd.to_datetime(later, unit="D").year == first


def test_two_orders_are_refused_until_one_is_chosen():
    cells = ["02/19/2022", "01/02/2023", "15/06/2023"]
    with pytest.raises(UserError, match=r"line 4 is day-first.*line 2 is month-first"):
        fit(cells)
    found = fit(cells, dates="day-first")[0].values.tolist()
    assert found == to_seconds(["2022-02-19", "2023-02-01", "2023-06-15"])


def test_later_times_keep_their_local_hour():
    encoder = fit([f"{t:%Y-%m-%d %H:%M}+09:00" for t in STAMPS])[1]
    later = ["2024-05-29 23:00", "2024-05-29 23:00+10:00", "2024-05-29T14:00Z"]
    assert encode_later(encoder, later)[:, -1].tolist() == [23, 23, 23]


def test_placeholders_for_no_date_are_missing():
    cells = [f"{t:%Y-%m-%d}" for t in STAMPS] + ["9999-12-31", "1900-01-01", "0000-00-00"]
    typed, encoder = fit(cells)
    assert np.isnan(typed.values).tolist() == [False] * 14 + [True] * 3
    assert np.isnan(encode_later(encoder, ["1970-01-01"])).all()


def test_a_recurring_word_among_dates_is_missing():
    typed, encoder = fit([f"{t:%Y-%m-%d}" for t in STAMPS] + ["ongoing"] * 9)
    assert np.isnan(typed.values).sum() == 9
    assert np.isnan(encode_later(encoder, ["Ongoing"])).all()


def test_a_clock_is_a_time_of_day_unless_it_is_named_as_a_duration():
    cells = ["09:30:00", "17:00:10", "00:05:00"]
    assert fit(cells)[0].kind == "date"
    assert encode_later(fit(cells, "elapsed")[1], ["25:00:00"])[0, 0] == 90_000


def test_a_model_without_formats_reads_as_it_did():
    numbers = TableEncoder((NumberEncoder("x", "kg", ("",)),))
    found = encode_later(numbers, ["<0.5", "-999", "1.240", "980", "2.100", "3.300", "5 kg"])[:, 0]
    assert found == pytest.approx([NAN, -999, 1.24, 980, 2.1, 3.3, 5], nan_ok=True)
    times = TableEncoder((DateEncoder("x", "day-first", ("hour", "days")),))
    found = encode_later(times, ["2024-05-29 23:00+09:00", "13/01/44", "13/01/45", "20240529"])
    assert found[0, 0] == 14
    assert found[1, 1] > 0 > found[2, 1]
    assert np.isnan(found[3]).all()


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", [f"90071992547409931{n:02}" for n in range(12)]),
        ("x", ["008.45", "414.01", "250.00", "038.9"]),
        ("diagnosis_code", ["414.01", "250.1", "428"]),
        ("x", ["1 star", "2 stars", "3 stars"]),
        ("x", ["0", "1", "2", "3", "4+"]),
        ("x", [f"{n}-{n + 4} years" for n in range(0, 90, 5)]),
        ("seat", [f"{n}{letter}" for n in range(1, 9) for letter in "ABK"]),
        ("x", [f"{town}, {state}" for town in ("Ada", "Troy", "Rome") for state in ("NY", "OH")]),
    ],
)
def test_codes_and_bands_are_categories(name, cells):
    typed, encoder = fit(cells * 6, name)
    assert (typed.kind, sorted(encoder.features[0].levels)) == ("category", sorted(cells))
    assert infer_task(make_table(cells * 6, name), name) == "classification"


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", [f"{n / 2:04.1f}" for n in range(30)] * 6),
        ("x", ["8 GB", "16 GB", "32 GB"] * 6),
        ("sales_to_date", ["36579", "48496", "34296"]),
        ("lines_of_code", ["10", "200", "35"] * 6),
        ("x", [str(1_700_000_000_000_000_000 + n * 10**12) for n in range(30)]),
        ("x", [str(20_230_101 + n) for n in range(25)]),
    ],
)
def test_amounts_that_resemble_codes_or_dates_are_numbers(name, cells):
    assert fit(cells, name)[0].kind == "number"


@pytest.mark.parametrize(
    "training",
    [["True", "False"], ["yes", "no", "Y", "N", "1", "0"], ["1", "0"], ["WAHR", "FALSCH"]],
)
def test_true_and_false_in_any_spelling(training):
    encoder = fit(training * 4)[1]
    expected = encode_later(encoder, training[:2]).tolist()
    assert expected[0] != expected[1]
    for later in (["TRUE", "false"], ["1", "0"], ["t", "f"], ["Yes", "No"], ["1.0", "0.0"]):
        assert encode_later(encoder, later).tolist() == expected


@pytest.mark.parametrize("cells", [["t", "f", "n"], ["Y", "N", "A", "T"], ["ja", "no", "si", "en"]])
def test_letters_that_are_codes_stay_apart(cells):
    assert len(fit(cells * 4)[1].features[0].levels) == len(cells)


@pytest.mark.parametrize("join", ["|".join, "; ".join, ", ".join, str, "\n".join, "/".join])
def test_a_list_gives_a_flag_for_each_tag(join):
    names = ["action", "drama", "science fiction", "war"]
    flags = (np.arange(1, 16)[:, None] >> np.arange(4)) % 2
    typed, encoder = fit([join(np.array(names)[row > 0].tolist()) for row in flags])
    assert [feature.name for feature in encoder.features] == [f"x: {name}" for name in names]
    assert np.array_equal(encoder.encode({"x": typed.values}, slice(None)), flags)
    assert encode_later(encoder, ["War;new;Action", ""]).tolist() == [[1, 0, 0, 1], [0, 0, 0, 0]]


def test_numbered_choices_are_told_from_decimal_commas():
    cells = ["3,7", "3", "2,6", "7", "6", "2,3"]
    assert fit(cells, other="56.4")[0].kind == fit([*cells, "2,3,6"])[0].kind == "tags"
    assert fit(cells, other="56,4")[0].kind == "number"
    assert fit([*cells, "3,3"], other="56.4")[0].kind == "number"


@pytest.mark.parametrize(
    ("noun", "spell"),
    [
        ("numbers", lambda n: f"{100 + n}/{60 + n % 31}"),
        ("numbers", lambda n: f"{n}.5 (0.{n}; 9)"),
        ("numbers", lambda n: f"{'$€£'[n % 3]}{n}.50"),
        ("numbers", lambda n: f"{n % 90}°{n % 60}'12\"N"),
        ("numbers", lambda n: f"{n % 12 + 1}/{n % 28 + 1}"),
        ("numbers", lambda n: f"4'{n:02}\""),
        ("numbers", lambda n: f"net {n}.25"),
        ("dates", lambda n: f"{n % 28 + 1} Brumaire {1900 + n}"),
        ("durations", lambda n: f"{n}:10:20:{n % 24:02} fps"),
    ],
)
def test_a_form_that_is_not_read_is_reported(noun, spell):
    cells = [spell(n) for n in range(60)]
    table = make_table(cells)
    assert type_column(table, "x").kind in ("category", "text")
    (finding,) = table.findings
    assert f"{noun}, but is read as" in finding.message
    assert any(f"'{cell}' on line {n}." in finding.message for n, cell in enumerate(cells, 2))


@pytest.mark.parametrize(
    "spell", ["Shop {}", "P{:03}", "it broke after {} days of light use at home"]
)
def test_names_and_prose_are_not_reported(spell):
    table = make_table([spell.format(n) for n in range(60)])
    assert type_column(table, "x").kind in ("category", "text")
    assert not table.findings


def test_a_later_column_with_no_known_value_is_refused():
    encoder = fit(["red", "green", "blue"] * 9)[1]
    with pytest.raises(UserError, match=r"No value of column 'x'.*'rot'"):
        encode_later(encoder, ["rot", "grün", ""] * 3)
    assert np.isnan(encode_later(encoder, ["pink"])).all()
    assert encode_later(encoder, ["pink"] * 9 + ["blue"])[-1, 0] == 0
    series = fit([f"P{n % 30}" for n in range(90)])[1]
    assert np.isnan(encode_later(series, [f"P{n}" for n in range(30, 60)])).all()


def test_a_later_file_may_be_the_first_in_accounting_format():
    assert encode_later(fit(AGES)[1], ["(5.00)", " -  ", "1,200.00"])[:, 0].tolist() == [
        -5,
        0,
        1200,
    ]


@settings(max_examples=200)
@given(st.lists(st.text("0129.,:-/ $€%()<kKmhTZQ'½²x^|", max_size=9), min_size=1, max_size=8))
def test_any_cells_are_read_or_refused(cells):
    for name in ("x", "date"):
        try:
            typed = type_column(make_table(cells, name, header=True), name)
        except UserError as refusal:
            assert "--" in refusal.hint
        else:
            assert len(typed.values) == len(cells)
