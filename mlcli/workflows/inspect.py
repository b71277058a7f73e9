"""What is in a file, and what is wrong with it."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.core.dataset import Array
from mlcli.core.errors import UserError, counted
from mlcli.engines.mutual_information import information_gain, strata_of
from mlcli.inspection import data_checks
from mlcli.io import infer
from mlcli.io.categories import fit_levels
from mlcli.io.table import Cells, Column, RawTable, blanks_in
from mlcli.io.target import USUAL_NAMES, fit_target, infer_task, target_values
from mlcli.render.blocks import Cell, Facts, Finding, Histogram, Result, Table, shortened
from mlcli.render.views.common import bar_chart
from mlcli.tasks.reading import read_training_table
from mlcli.tasks.typed_table import divide
from mlcli.workflows.config import Config

_BARS = 8
_MOST_PLOTTED = 12
_FEW_LEVELS = 30
_GAIN_ROWS = 100_000


def inspect(config: Config) -> Result:
    table = read_training_table(config)[0]
    usual = [name for name in map(table.find, USUAL_NAMES) if name]
    names = [table.require(name) for name in config.target] or usual[: len(usual) == 1]
    config = replace(config, target=tuple(names), split="100", dev=None, test=None)
    targets = {
        name: target_values(table, name, config.task or infer_task(table, name)) for name in names
    }
    rows, parts = divide(table, targets, config, bool(names), keeps_unlabelled=False)
    used, findings = np.flatnonzero(parts == 0), table.findings
    findings += infer.missing_numbers(rows.features)
    try:
        fitted = [
            fit_target(name, values[used], None, (), findings) for name, values in targets.items()
        ]
        saved = rows.fit_schema(used, fitted, config, findings)
        sample = rows.encoded(
            saved, used[:: 1 + len(used) * len(saved.encoder.features) // 20_000_000]
        )
        for target, data in zip(fitted, sample, strict=False):
            findings += data_checks.audit_classes(data, target) + data_checks.audit_leaks(
                data, target
            )
    except UserError as refusal:
        findings.append(Finding("untrainable", refusal.problem))

    picked = used[:: 1 + len(used) // _GAIN_ROWS]
    against = targets[names[0]][picked] if names else None
    columns = []
    for name in table.columns:
        typed = _typed(table, name, rows.features, targets)
        about = {"name": name, "type": typed.kind, **_summary(typed)}
        if (
            against is not None
            and name not in targets
            and name in rows.features
            and typed.kind != "text"
        ):
            about |= _relation(typed.values[picked], against)
        columns.append(about)
    document = {"rows": table.rows, "target": names[0] if names else None, "columns": columns}
    facts = [
        ("Data", f"{table.source}: {counted(table.rows, 'row')}, {counted(len(columns), 'column')}")
    ]
    facts += [("Target", name) for name in names]
    plots = [
        bar_chart(about["name"], "rows", _bars(about))
        for about in columns[:_MOST_PLOTTED]
        if about.get("distinct") or about.get("min") != about.get("max")
    ]
    return Result(document, [Facts(facts), _table(columns)], findings, plots=plots)


def _bars(about: dict[str, Any]) -> dict[str, float]:
    names = about.get("top")
    if about["type"] == "date":
        ends = np.array([about["min"], about["max"]], "datetime64[s]").astype(np.int64)
        names = [
            f"from {at}" for at in np.linspace(ends[0], ends[1], _BARS + 1).astype("datetime64[s]")
        ]
    elif names is None:
        names = [
            f"from {start:.10g}" for start in np.linspace(about["min"], about["max"], _BARS + 1)
        ]
    return dict(zip(names, about["histogram"].tolist(), strict=False))


def _typed(
    table: RawTable, name: str, features: dict[str, infer.Typed], targets: dict[str, Column]
) -> infer.Typed:
    if name in targets:
        return infer.Typed(
            "category" if isinstance(targets[name], Cells) else "number", targets[name]
        )
    return features.get(name) or infer.type_column(
        replace(table, findings=[], dates="day-first"), name
    )


def _summary(typed: infer.Typed) -> dict[str, Any]:
    values = typed.values
    blank = blanks_in(values)
    about: dict[str, Any] = {"blanks": int(blank.sum())}
    if isinstance(values, Cells):
        levels = fit_levels(values, "", [])
        counts = np.bincount(levels.match(values) + 1)[1:]
        return about | {
            "distinct": len(counts),
            "top": levels.names[:_BARS],
            "histogram": counts[:_BARS],
        }
    present = values[~blank]
    if not len(present):
        return about
    low, high = float(present.min()), float(present.max())
    shares = (present / 2 - low / 2) / (high / 2 - low / 2 or 1)
    about["histogram"] = np.bincount(
        np.minimum(shares * _BARS, _BARS - 1).astype(np.intp), None, _BARS
    )
    if typed.kind == "date":
        days = (str(np.datetime64(int(end), "s")).removesuffix("T00:00:00") for end in (low, high))
        return about | dict(zip(("min", "max"), days, strict=True))
    return about | {"min": low, "max": high, "mean": low + float(shares.mean()) * (high - low)}


def _codes(column: Column) -> Array:
    if isinstance(column, Cells):
        codes = fit_levels(column, "", []).match(column) + 1
        # Among many values, one in a row or two would seem to tell everything about them.
        is_rare = (codes > _FEW_LEVELS) & (np.bincount(codes)[codes] < 5)
        return np.where(is_rare, _FEW_LEVELS + 1, codes)
    return strata_of(column, are_classes=False)


def _relation(column: Column, target: Column) -> dict[str, float]:
    present = ~blanks_in(target)
    column, target = column[present], target[present]
    about = {"information_gain": information_gain(_codes(column), _codes(target))}
    if not isinstance(column, Cells) and not isinstance(target, Cells):
        pair = np.array([column, target])[:, ~np.isnan(column)]
        if pair.size and np.ptp(pair, axis=1).all():
            about["correlation"] = float(
                np.corrcoef(pair / np.abs(pair).max(axis=1, keepdims=True))[0, 1]
            )
    return about


def _table(columns: list[dict[str, Any]]) -> Table:
    related = [key for key in ("information_gain", "correlation") if any(key in c for c in columns)]
    # What the other columns leave of 80 characters.
    room = int(
        np.clip(48 - max(len(about["name"]) for about in columns) - 8 * len(related), 14, 30)
    )
    rows: list[list[Cell]] = []
    for about in columns:
        values = ""
        if "distinct" in about:
            values = f"{about['distinct']:,}: {', '.join(about['top'][:3])}"
            values = shortened(values, room)
        elif "min" in about:
            ends = [
                end[:10] if isinstance(end, str) else f"{end:.6g}"
                for end in (about["min"], about["max"])
            ]
            values = " to ".join(ends)
        bars = Histogram(tuple(about.get("histogram", ())))
        scores = [None if key not in about else f"{about[key]:6.3f}" for key in related]
        rows.append([about["name"], about["type"], about["blanks"], values, bars, *scores])
    titles = {"information_gain": "  gain", "correlation": "  corr"}
    note = "gain: information about the target, in bits." + " corr: correlation." * (
        len(related) > 1
    )
    header = ["column", "type", "blanks", "values", "spread", *(titles[key] for key in related)]
    return Table("", header, rows, note * bool(related))
