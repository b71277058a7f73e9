"""Dates and times as seconds, and the features made from them."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime

import numpy as np
import pandas as pd

from mlcli.core.matrix import Array

ORDERS = ("day-first", "month-first", "year-first")
_SHAPE = re.compile(
    r"(?:[a-z]{3,9},? )?(?:\d{1,4}|[a-z]{3,9}\.?)[-/. ]+(?:\d{1,2}(?:st|nd|rd|th)?|[a-z]{3,9}\.?)"
    r"[-/., ]+\d{1,4}(?:[ t,]+\d{1,2}:.*)?|\d{4}-\d\d|\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?",
    re.IGNORECASE,
)
# 1.2.3 is a version: with points, a date has a year of four digits, or two digits throughout.
_VERSION = re.compile(r"(?!\d\d\.\d\d\.\d\d$)\d{1,3}\.\d{1,3}\.\d{1,3}")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", re.IGNORECASE)
_SEPARATORS = re.compile(r"(?:(?<=\d)(?:st|nd|rd|th))?[-/., ]+")
_TIME = re.compile(r"(?:^|[ T,]+)(\d{1,2}:.*)")
_NAMED = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d")
_NUMBERED = {
    "day-first": ("%d %m %Y", "%d %m %y"),
    "month-first": ("%m %d %Y", "%m %d %y"),
    "year-first": ("%y %m %d", "%y %b %d"),
}
# The latest that a year of two digits is by default. strptime's own is 2068.
LAST_YEAR = 2044
_TIMES = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p")
_DAY = 86_400


def looks_like_date(text: str) -> bool:
    return bool(_SHAPE.fullmatch(text)) and not _VERSION.fullmatch(text)


def swap_order(order: str | None) -> str:
    return next(other for other in ORDERS if other != order)


def to_seconds(texts: Sequence[str], order: str, last_year: int = LAST_YEAR) -> Array:
    """Seconds since 1970, or NaN. A time with an offset is taken in UTC, and any other as it is."""
    values = np.array(texts, object)
    seconds = np.full(len(values), np.nan)
    iso = np.array([text[4:5] == "-" and text[:4].isdigit() for text in texts], bool)
    seconds[iso] = _parse(values[iso], ("ISO8601",))
    rest = np.flatnonzero(np.isnan(seconds))
    pairs = [_split_off_time(_WEEKDAY.sub("", text)) for text in values[rest]]
    if pairs:
        days = np.array([_SEPARATORS.sub(" ", day) or "1970 01 01" for day, _ in pairs], object)
        times = np.array([(time or "0:00").removesuffix(" UTC") for _, time in pairs], object)
        midnight = (datetime(1900, 1, 1) - datetime(1970, 1, 1)).total_seconds()
        starts = _parse(days, _NAMED + _NUMBERED[order], last_year)
        seconds[rest] = starts + _parse(times, _TIMES) - midnight
    return seconds


def _split_off_time(text: str) -> tuple[str, str]:
    time = _TIME.search(text)
    return (text[: time.start()], time[1]) if time else (text, "")


def _parse(texts: Array, formats: Sequence[str], last_year: int = LAST_YEAR) -> Array:
    codes, distinct = pd.factorize(texts)
    seconds = np.full(len(distinct), np.nan)
    # pandas reads these as the clock, whatever the format.
    is_fixed = (distinct != "today") & (distinct != "now")
    for pattern in formats:
        pending = np.flatnonzero(np.isnan(seconds) & is_fixed)
        if len(pending):
            times = pd.to_datetime(distinct[pending], format=pattern, errors="coerce", utc=True)
            if "%y" in pattern:
                century = pd.DateOffset(years=100)
                times = times.where(times.year <= last_year, times - century)
                times = times.where(times.year > last_year - 100, times + century)
            stamps = times.tz_localize(None).to_numpy().astype("datetime64[us]")
            seconds[pending] = (stamps - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    return np.asarray(seconds[codes])


def _month_start(seconds: Array) -> Array:
    days = np.nan_to_num(seconds // _DAY).astype(np.int64).astype("datetime64[D]")
    return np.asarray(days, "datetime64[M]")


DATE_PARTS: dict[str, Callable[[Array], Array]] = {
    "days": lambda seconds: seconds / _DAY,
    "month": lambda seconds: _month_start(seconds).astype(np.int64) % 12 + 1 + 0 * seconds,
    "day": lambda seconds: (
        seconds // _DAY - _month_start(seconds).astype("datetime64[D]").astype(np.int64) + 1
    ),
    # Monday is 0; 1 January 1970 was a Thursday.
    "weekday": lambda seconds: (seconds // _DAY + 3) % 7,
    "hour": lambda seconds: seconds % _DAY / 3600,
}
