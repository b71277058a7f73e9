"""Run records as JSON, tables and CSV."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlcli.core.formatting import format_number, pluralize, shorten
from mlcli.core.params import format_value
from mlcli.io.csv.writer import format_line
from mlcli.render.blocks import Cell, Facts, TableBlock, Verbatim, View
from mlcli.workflows.run_records import (
    Record,
    choose_metric,
    get_given_options,
    get_scores,
    group_records,
    has_dev,
    summarize_record,
)
from mlcli.workflows.runs import RunListing, flatten_record

if TYPE_CHECKING:
    from mlcli.workflows.batch import BatchResult

_MAX_ROWS = 20


_LONGEST_VALUE = 24


def _labels(options: Sequence[Mapping[str, str]]) -> list[str]:
    """For each run, the options that set it apart from the others."""
    varying = {
        key
        for own in options
        for key, value in own.items()
        if any(o.get(key) != value for o in options)
    }
    return [
        " ".join(
            Path(value).name if key == "data" else f"{key}={shorten(value, _LONGEST_VALUE)}"
            for key, value in own.items()
            if key in varying and key != "algorithm"
        )
        for own in options
    ]


def _note(count: int, most: int, what: str) -> str:
    return f"{most} of {count:,} {what}; `mlcli runs --limit N` shows more." if count > most else ""


def _make_runs_table(
    records: Sequence[Record], metric: str | None, most: int = _MAX_ROWS
) -> TableBlock:
    shown = records[:most]
    scores = [get_scores(record) for record in shown]
    metrics = [choose_metric(own, metric) for own in scores]
    one = len(set(metrics) - {""}) == 1
    rows: list[list[Cell]] = [
        [
            record["id"][-7:],
            record["algorithm"],
            label,
            own.get(name) if one or name not in own else f"{name} {format_number(own[name])}",
            (record.get("verdict") or "").replace("_", " ")
            if record["status"] == "ok" and has_dev(record)
            else record["status"].replace("ok", "scored on train"),
        ]
        for record, own, name, label in zip(
            shown, scores, metrics, _labels([*map(get_given_options, shown)]), strict=True
        )
    ]
    header = ["id", "algorithm", "options", max(metrics) if one else "score", "verdict"]
    return TableBlock("", header, rows, _note(len(records), most, "runs"))


def _make_groups_table(
    groups: Sequence[Record], metric: str | None, most: int = _MAX_ROWS
) -> TableBlock:
    shown = groups[:most]
    rows: list[list[Cell]] = []
    for group, label in zip(shown, _labels([group["options"] for group in shown]), strict=True):
        name = choose_metric(group["mean"], metric)
        figures = [group[key].get(name) for key in ("mean", "sd")]
        score = " ± ".join(format_number(value) for value in figures if value is not None)
        name = f"train {name}" if name and group["on"] == "train" else name
        rows.append([group["algorithm"], label, group["seeds"], name, score or "failed"])
    return TableBlock(
        "",
        ["algorithm", "options", "seeds", "metric", "mean ± sd"],
        rows,
        _note(len(groups), most, "groups"),
    )


def view_run_listing(listing: RunListing) -> View:
    records, action = listing.records, listing.query.action
    if action == "remove":
        view = View(
            {"removed": listing.removed},
            [Facts([("Removed", pluralize(len(listing.removed), "run"))])],
        )
    elif action == "best":
        view = View(summarize_record(records[0]), [Verbatim(listing.best_path)])
    else:
        view = _view_differences(records) if action == "diff" else _view_list(listing)
    return replace(view, findings=listing.findings)


def _view_differences(records: Sequence[Record]) -> View:
    flat = [flatten_record(record) for record in records]
    keys = dict.fromkeys(
        key for own in flat for key in own if key not in ("id", "finished", "model", "seconds")
    )
    by_key = {key: [own.get(key) for own in flat] for key in keys}
    differing = {
        key: values for key, values in by_key.items() if any(v != values[0] for v in values)
    }

    def format_field(key: str, value: Any) -> str | None:
        if isinstance(value, float) and "." not in key:
            return format_number(value)
        return None if value is None else format_value(value)[-30:]

    rows = [
        [key, *(format_field(key, value) for value in values)] for key, values in differing.items()
    ]
    table = TableBlock("", ["", *(record["id"][-7:] for record in records)], rows)
    return View({"ids": [record["id"] for record in records], "differences": differing}, [table])


def _view_list(listing: RunListing) -> View:
    query, records, most = listing.query, listing.records, listing.query.limit or _MAX_ROWS
    if query.action == "group":
        groups = group_records(records, listing.metric)
        document, table = groups[: query.limit], _make_groups_table(groups, listing.metric, most)
        flat = map(_flatten_group, document)
    else:
        document, table = (
            [*map(summarize_record, records[: query.limit])],
            _make_runs_table(records, listing.metric, most),
        )
        flat = map(flatten_record, records[: query.limit])
    if query.csv:
        return View(document, [Verbatim(_format_csv(list(flat)))])
    return View(document, [table if records else Facts([("Runs", f"none in {listing.folder}")])])


def _flatten_group(group: Record) -> dict[str, Any]:
    scores = {
        f"{name}_{key}": value for key in ("mean", "sd") for name, value in group[key].items()
    }
    return {**group["options"], "seeds": group["seeds"], **scores}


def _format_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = (
        ["" if row.get(name) is None else format_value(row[name]) for name in names] for row in rows
    )
    return "".join(map(format_line, [names, *lines])).removesuffix("\n")


def view_batch_result(batch: "BatchResult") -> View:
    ran, statuses = (
        len(batch.records) - batch.reused,
        Counter(record["status"] for record in batch.records),
    )
    outcomes = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    facts = [
        ("Runs", f"{outcomes}; {ran:,} run now, {batch.reused:,} before"),
        ("Kept", f"in {batch.folder}"),
    ]
    table = _make_groups_table(group_records(batch.records, batch.metric), batch.metric)
    counts = {"planned": batch.planned, "ran": ran, "reused": batch.reused, "failed": batch.failed}
    document = counts | {"runs": [*map(summarize_record, batch.records)]}
    return View(document, [table, Facts(facts)], batch.findings, 1 if batch.failed else 0)
