"""List, filter, compare and remove past runs."""

import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlcli.core import registry
from mlcli.core.errors import RunFailed, UserError, counted, quoted, unknown
from mlcli.core.params import flattened, spelled
from mlcli.io.csv.writer import header_line
from mlcli.io.numbers import is_plain
from mlcli.render.blocks import VERDICTS, Facts, Finding, Result, Table, Verbatim, figure
from mlcli.storage.run_store import RunStore
from mlcli.workflows import run_records
from mlcli.workflows.config import Config
from mlcli.workflows.load_model import open_model
from mlcli.workflows.run_records import Record

_CONDITION = re.compile(r"\s*([^<>=!]+?)\s*(<=|>=|!=|==?|<|>)\s*(.*?)\s*")
_CHOICES = {"status": ("ok", "failed", "timeout"), "verdict": VERDICTS}
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_COMPARISONS |= {"=": operator.eq, "==": operator.eq, "!=": operator.ne}


@dataclass(frozen=True)
class Query:
    ids: Sequence[str] = ()
    where: Sequence[str] = ()
    sort: str | None = None
    limit: int | None = None
    # One of list, group, best, diff and remove.
    action: str = "list"
    csv: bool = False


def runs(query: Query, options: Config) -> Result:
    store = RunStore(options.runs_folder)
    ids = [store.resolve(name) for name in query.ids] or store.ids()[::-1]
    read = {run_id: store.read(run_id) for run_id in ids}
    records = [record for record in read.values() if record is not None]
    damaged = [run_id for run_id, record in read.items() if record is None]
    findings = [
        Finding("damaged_run", f"Cannot read {store.record_path(run)}.") for run in damaged[:10]
    ]
    conditions = [*query.where, *[f"algorithm={options.algorithm}"] * bool(options.algorithm)]
    for condition in conditions:
        records = _filtered(records, condition)
    is_metric = any(query.sort in run_records.scores_of(record) for record in records)
    metric = query.sort if is_metric else None
    if query.sort and not is_metric:
        fields = _field_of(records, query.sort)
        order = sorted(range(len(records)), key=lambda at: _sort_key(fields[at]))
        records = [records[at] for at in order]
    elif metric or query.action == "best":
        records = run_records.ranked(records, metric)

    if query.action == "remove":
        if not (query.ids or conditions):
            raise UserError("Say which runs to remove: give their ids, or --where status=failed.")
        result = _remove(
            store, [run["id"] for run in records[: query.limit]] + damaged * bool(query.ids)
        )
    elif query.action == "best":
        result = _best(records, options)
    elif query.action == "diff":
        result = _diff(records, query)
    else:
        result = _list(records, metric, query, store)
    return Result(result.document, result.blocks, findings)


def _fields(record: Record) -> dict[str, Any]:
    """Everything by which a run can be filtered, sorted or compared."""
    plain = (
        "id",
        "status",
        "verdict",
        "task",
        "algorithm",
        "seed",
        "finished",
        "version",
        "data_sha256",
        "model",
    )
    fields = {key: record.get(key) for key in plain}
    fields |= {
        key: value
        for key, value in run_records.options_of(record).items()
        if key in record["config"]
    }
    fields |= {f"params.{name}": value for name, value in flattened(record["params"]).items()}
    seconds = record.get("seconds")
    fields["seconds"] = seconds.get("fit") if isinstance(seconds, dict) else None
    return fields | run_records.scores_of(record)


def _field_of(records: Sequence[Record], name: str) -> list[Any]:
    fields = [_fields(record) for record in records]
    known = {key for own in fields for key in own}
    key = next((key for key in (name, f"params.{name}") if key in known), None)
    if key is None and name in Config.__dataclass_fields__:
        return [record["config"].get(name) for record in records]
    if key is None and records:
        raise unknown("field", name, sorted(known))
    return [
        own.get(key or "", record["config"].get(name))
        for own, record in zip(fields, records, strict=True)
    ]


def _sort_key(value: Any) -> tuple[int, Any]:
    text = spelled(value)
    return (2, "") if value is None else (0, float(text)) if is_plain(text) else (1, text)


def _filtered(records: list[Record], condition: str) -> list[Record]:
    match = _CONDITION.fullmatch(condition)
    if not match:
        raise UserError(
            f"--where takes a test such as seed=1 or 'accuracy>0.9', not {quoted(condition)}."
        )
    name, sign, wanted = match.groups()
    wanted = registry.canonical(wanted) if name == "algorithm" else wanted
    values = _field_of(records, name)
    if name in _CHOICES and wanted not in _CHOICES[name]:
        raise unknown(name, wanted, _CHOICES[name])
    kinds = {_sort_key(value)[0] for value in values if value is not None}
    if kinds == {0} and not is_plain(wanted) and wanted != "auto":
        raise UserError(f"{name} is a number, and {quoted(wanted)} is not.")

    def passes(value: Any) -> bool:
        if name == "data" and value is not None:
            is_same = Path(wanted).absolute() == Path(value) or wanted == Path(value).name
            value = wanted if is_same else value
        (kind, own), (other_kind, other) = (
            _sort_key(value),
            _sort_key(None if wanted == "auto" else wanted),
        )
        return bool(_COMPARISONS[sign](own, other)) if kind == other_kind else sign == "!="

    return [record for record, value in zip(records, values, strict=True) if passes(value)]


def _remove(store: RunStore, ids: Sequence[str]) -> Result:
    for run_id in ids:
        store.remove(run_id)
    return Result({"removed": ids}, [Facts([("Removed", counted(len(ids), "run"))])])


def _best(records: Sequence[Record], options: Config) -> Result:
    usable = [record for record in records if record.get("model") and run_records.scores_of(record)]
    if len({run_records.problem_of(record) for record in usable}) > 1:
        raise UserError(
            "These runs are of different data or targets, so none is the best.",
            "Narrow them down: --where data=FILE --where target=COL",
        )
    # Scores on an earlier content of the file say nothing of the present one.
    newest = max(usable, key=lambda record: str(record["id"]), default={})
    for record in (r for r in usable if r.get("data_sha256") == newest.get("data_sha256")):
        # A model saved with -o may since have been removed, or replaced by another run's.
        with suppress(UserError):
            return Result(
                run_records.summary(record), [Verbatim(open_model(record["id"], options).path)]
            )
    raise RunFailed("No such run has a model.")


def _diff(records: Sequence[Record], query: Query) -> Result:
    if len(query.ids) < 2 or len(records) < 2:
        raise UserError("--diff needs the ids of two runs.")
    fields = [_fields(record) for record in records]
    keys = dict.fromkeys(
        key for own in fields for key in own if key not in ("id", "finished", "model", "seconds")
    )
    rows = {key: [own.get(key) for own in fields] for key in keys}
    rows = {
        key: values for key, values in rows.items() if any(value != values[0] for value in values)
    }
    lines = [
        [
            key,
            *(
                None
                if value is None
                else figure(value)
                if isinstance(value, float) and "." not in key
                else spelled(value)[-30:]
                for value in values
            ),
        ]
        for key, values in rows.items()
    ]
    table = Table("", ["", *(record["id"][-7:] for record in records)], lines)
    return Result({"ids": [record["id"] for record in records], "differences": rows}, [table])


def _list(records: list[Record], metric: str | None, query: Query, store: RunStore) -> Result:
    most = query.limit or run_records.MOST_ROWS
    if query.action == "group":
        groups = run_records.grouped(records, metric)
        document, table = groups[: query.limit], run_records.groups_table(groups, metric, most)
        flat = (
            group["options"]
            | {"seeds": group["seeds"]}
            | {
                f"{name}_{key}": value
                for key in ("mean", "sd")
                for name, value in group[key].items()
            }
            for group in document
        )
    else:
        document, table = (
            [*map(run_records.summary, records[: query.limit])],
            run_records.runs_table(records, metric, most),
        )
        flat = (_fields(record) for record in records[: query.limit])
    if query.csv:
        rows = list(flat)
        names = list(dict.fromkeys(name for row in rows for name in row))
        lines = [
            names,
            *(
                ["" if row.get(name) is None else spelled(row[name]) for name in names]
                for row in rows
            ),
        ]
        return Result(document, [Verbatim("".join(map(header_line, lines)).removesuffix("\n"))])
    return Result(document, [table if records else Facts([("Runs", f"none in {store.folder}")])])
