"""Rewriting the less usual spellings of dates and times as ones that strptime reads."""

import math
import re
import unicodedata
from collections.abc import Callable
from datetime import date

from mlcli.io.numbers import simplify_digits

# In English, German, French, Spanish, Italian, Portuguese and Dutch, without accents.
MONTHS = {
    spelling: spellings[:3]
    for spellings in (
        "jan january januar janner janvier janv enero ene gennaio gen janeiro januari",
        "feb february februar fevrier fevr fev febrero febbraio fevereiro februari",
        "mar march marz mrz mars marzo marco maart mrt",
        "apr april avril avr abril abr aprile",
        "may mai mayo maggio mag maio mei",
        "jun june juni juin junio giugno giu junho",
        "jul july juli juillet juil julio luglio lug julho",
        "aug august aout agosto ago augustus",
        "sep september sept septembre septiembre settembre set setembro",
        "oct october oktober okt octobre octubre ottobre ott outubro out",
        "nov november novembre noviembre novembro",
        "dec december dezember dez decembre diciembre dic dicembre dezembro",
    )
    for spelling in spellings.split()
}
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_YEAR = r"((?:1[89]|2[01])\d\d)"
_USUAL = re.compile(r"\d+[/.-]\d+[/.-]\d+(?: \d\d?:\d\d(?::\d\d)?(?: [AP]M)?)?")
_WORD = re.compile(r"[a-z]{3,}")
# An offset or a zone's name follows a time of day.
_ZONE = re.compile(
    r"(?P<time>\d(?::\d\d|[T ]\d{4}|[T ]\d{6})(?:[.,]\d+)?(?: ?[AaPp][Mm])?) ?"
    r"(?:(?P<utc>Z|UTC|GMT)|[A-Z]{1,4}T|[A-Z][a-z]+/[\w/]+|(?=[+-]\d))"
    r"(?: ?(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
    r"(?: [A-Z]{3,4}| \([\w ]+\)|\[[\w/]+\])?(?P<year> \d{4})?$"
)


def _respell_week(match: re.Match[str]) -> str:
    try:
        return date.fromisocalendar(int(match[1]), int(match[2]), int(match[3] or 1)).isoformat()
    except ValueError:
        return match[0]


_RULES: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ": "",
    rf"^[a-z-]{{4,}},? (?=\d\d?(?:\.| de)? {_MONTH})": "",
    # 10:15 19/12/2023, 2023:12:19 10:15:00, 2023-12-19_10-15-00 and 19-dec-23 10.15.00.000 am
    r"^(\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?),? (?:- |on )?(.*\d{4})$": r"\2 \1",
    rf"^{_YEAR}:(\d\d):(\d\d) ": r"\1-\2-\3 ",
    r"(?<=\d{4}-\d\d-\d\d)[_ t](\d\d)-(\d\d)-(\d\d)$": r" \1:\2:\3",
    r"(?<=[a-z]-\d\d) (\d\d)\.(\d\d)\.(\d\d)(?:\.\d+)?": r" \1:\2:\3",
    r"(?<=\d{4}) ?[гr]\.(?=$|,? )|(?<=\d{4}-\d\d-\d\d)z$": "",
    r"(?<=\d)(?:_|\. )(?=\d\d?[_.])|(?<=\d)_(?=\d\d$)": "/",
    r"(?<=\d)\.(?=$| \d\d?:)": "",
    r" (?:of|de|at|um|a las|-|@) ": " ",
    r"(?<=\d)(?:st|nd|rd|th|er),? | uhr$": " ",
    r"(?<=\d) ?([ap])\.? ?m\.?$": r" \1m",
    r"(?<![\d:.])(\d\d?) ([ap]m)$": r"\1:00 \2",
    r"(?<=\d{4} )(\d\d?)[.h](\d\d)(?:\.(\d\d))?\b": lambda m: f"{m[1]}:{m[2]}:{m[3] or '00'}",
    r"(:\d\d:\d\d)[,:](\d{3,})$": r"\1.\2",
    # 2023年12月19日
    r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(?:(\d\d?) ?[日일])? ?": lambda m: (
        f"{m[1]}/{m[2]}/{m[3] or 1} "
    ),
    # 20231219, 20231219T101500 and 202312191015
    rf"^{_YEAR}(\d\d)(\d\d)[t _-]?(\d\d)(\d\d)(\d\d)?$": (
        lambda m: f"{m[1]}-{m[2]}-{m[3]} {m[4]}:{m[5]}:{m[6] or '00'}"
    ),
    rf"^{_YEAR}([01]\d)([0-3]\d)(?:\.0)?(?=$|[ t])": r"\1-\2-\3",
    r"(?<=\d)t(?=\d\d?:)": " ",
    # 19DEC2023, and 19/Dec/2023:10:15:00
    rf"^(\d\d?){_MONTH}(\d\d|\d{{4}})(?!\d)": r"\1 \2 \3",
    rf"({_MONTH}[ /-]\d+):(?=\d\d:\d\d)": r"\1 ",
    # Dec 19 10:15:00 2023
    rf"^{_MONTH} +(\d\d?) (\d\d?:[\d:]+) (\d{{4}})$": r"\2 \1 \4 \3",
    rf"^{_MONTH}\.? (\d\d?),? '?(\d\d)(?=$|[ ,]+\d\d?:)": r"\2 \1 \3",
    rf"^(\d\d?) {_MONTH},? ['’](?=\d\d)": r"\1 \2 ",
    # A month, a quarter or a week counts as its first day.
    rf"^{_MONTH}(?:\.?,?[ /-]?{_YEAR}|(?:-| ?')(\d\d))$": r"1 \1 \2\3",
    rf"^{_YEAR}[ /-]{_MONTH}$": r"1 \2 \1",
    rf"^(0?[1-9]|1[0-2])[/-]{_YEAR}$": r"\2/\1/1",
    rf"^{_YEAR}(?:/|-?m)(0?[1-9]|1[0-2])$": r"\1/\2/1",
    rf"^q([1-4])[ /-]?{_YEAR}$": r"\2q\1",
    rf"^{_YEAR}[ /-]?q([1-4])$": lambda m: f"{m[1]}/{3 * int(m[2]) - 2}/1",
    rf"^{_YEAR}-?w(\d\d)(?:-?([1-7]))?$": _respell_week,
}


def split_zone(text: str) -> tuple[str, float]:
    """Split a time into its local part and its offset in seconds, which is NaN if unknown."""
    # A date comes first, without which 10:00-11:00 is a span.
    match = _ZONE.search(text, 7)
    if match is None or match.end("time") < 12:
        return text, math.nan
    local = text[: match.end("time")] + (match["year"] or "")
    if not match["sign"]:
        return local, 0.0 if match["utc"] else math.nan
    offset = 3600 * int(match["hours"]) + 60 * int(match["minutes"] or 0)
    return local, -offset if match["sign"] == "-" else offset


def respell_date(text: str) -> str:
    if _USUAL.fullmatch(text):
        return text
    if not text.isascii():
        letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
        text = unicodedata.normalize("NFC", simplify_digits("".join(letters)))
    text = _WORD.sub(lambda word: MONTHS.get(word[0], word[0]), text.lower())
    for pattern, spelling in _RULES.items():
        text = re.sub(pattern, spelling, text)
    return text.strip()
