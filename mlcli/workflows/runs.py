"""List, filter, compare and remove past runs."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mlcli.core import registry
from mlcli.core.errors import RunFailed, UserError, unknown_name_error
from mlcli.core.findings import VERDICTS, Finding
from mlcli.core.formatting import quote
from mlcli.core.params import flatten_settings, format_value
from mlcli.io.numbers import is_plain
from mlcli.storage.atomic import shorten_path
from mlcli.storage.run_store import RunStore, describe_lost_model
from mlcli.workflows.config import Config, get_options
from mlcli.workflows.result import Result
from mlcli.workflows.run_records import (
    Record,
    get_given_options,
    get_scores,
    identify_problem,
    rank_records,
)

_CONDITION = re.compile(r"\s*([^<>=!]+?)\s*(<=|>=|!=|==?|<|>)\s*(.*?)\s*")
_CHOICES = {"status": ("ok", "failed", "timeout"), "verdict": VERDICTS}
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_COMPARISONS |= {"=": operator.eq, "==": operator.eq, "!=": operator.ne}


@dataclass(frozen=True)
class RunQuery:
    ids: Sequence[str] = ()
    where: Sequence[str] = ()
    sort: str | None = None
    limit: int | None = None
    # One of list, group, best, diff and remove.
    action: str = "list"
    csv: bool = False


@dataclass(frozen=True)
class RunListing(Result):
    """The runs that a query selected, and acted on."""

    query: RunQuery
    records: list[Record]
    # The metric that they are sorted by, if any.
    metric: str | None
    folder: Path
    findings: list[Finding]
    # For the action `remove`, the ids. For `best`, the model's path.
    removed: Sequence[str] = ()
    best_path: str = ""


def runs(query: RunQuery, options: Config) -> RunListing:
    store = RunStore(options.runs_folder)
    ids = [store.resolve(name) for name in query.ids] or store.ids()[::-1]
    read = {run_id: store.read(run_id) for run_id in ids}
    records = [record for record in read.values() if record is not None]
    damaged = [run_id for run_id, record in read.items() if record is None]
    findings = [
        Finding("damaged_run", f"Cannot read {store.record_path(run)}.") for run in damaged[:10]
    ]
    conditions = (
        [*query.where, f"algorithm={options.algorithm}"] if options.algorithm else query.where
    )
    for condition in conditions:
        records = _filter_records(records, condition)
    is_metric = any(query.sort in get_scores(record) for record in records)
    metric = query.sort if is_metric else None
    if query.sort and not is_metric:
        fields = _get_field(records, query.sort)
        order = sorted(range(len(records)), key=lambda i: _sort_key(fields[i]))
        records = [records[i] for i in order]
    elif metric or query.action == "best":
        records = rank_records(records, metric)
    listing = RunListing(query, records, metric, store.folder, findings)
    if query.action == "remove":
        if not (query.ids or conditions):
            raise UserError("Say which runs to remove: give their ids, or --where status=failed.")
        removed = [run["id"] for run in records[: query.limit]] + (damaged if query.ids else [])
        for run_id in removed:
            store.remove(run_id)
        return replace(listing, removed=removed)
    if query.action == "best":
        best = _find_best(records, findings)
        return replace(listing, records=[best], best_path=shorten_path(best["model"]))
    if query.action == "diff" and (len(query.ids) < 2 or len(records) < 2):
        raise UserError("--diff needs the ids of two runs.")
    return listing


def flatten_record(record: Record) -> dict[str, Any]:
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
        key: value for key, value in get_given_options(record).items() if key in record["config"]
    }
    fields |= {
        f"params.{name}": value for name, value in flatten_settings(record["params"]).items()
    }
    seconds = record.get("seconds")
    fields["seconds"] = seconds.get("fit") if isinstance(seconds, dict) else None
    return fields | get_scores(record)


def _get_field(records: Sequence[Record], name: str) -> list[Any]:
    fields = [flatten_record(record) for record in records]
    known = {key for own in fields for key in own}
    key = next((key for key in (name, f"params.{name}") if key in known), None)
    if key is None and name in get_options():
        return [record["config"].get(name) for record in records]
    if key is None and records:
        raise unknown_name_error("field", name, sorted(known))
    return [
        own.get(key or "", record["config"].get(name))
        for own, record in zip(fields, records, strict=True)
    ]


def _sort_key(value: Any) -> tuple[int, Any]:
    text = format_value(value)
    return (2, "") if value is None else (0, float(text)) if is_plain(text) else (1, text)


def _filter_records(records: list[Record], condition: str) -> list[Record]:
    match = _CONDITION.fullmatch(condition)
    if not match:
        raise UserError(
            f"--where takes a test such as seed=1 or 'accuracy>0.9', not {quote(condition)}."
        )
    name, sign, wanted = match.groups()
    wanted = registry.normalize_name(wanted) if name == "algorithm" else wanted
    values = _get_field(records, name)
    if name in _CHOICES and wanted not in _CHOICES[name]:
        raise unknown_name_error(name, wanted, _CHOICES[name])
    kinds = {_sort_key(value)[0] for value in values if value is not None}
    if kinds == {0} and not is_plain(wanted) and wanted != "auto":
        raise UserError(f"{name} is a number, and {quote(wanted)} is not.")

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


def _find_best(records: Sequence[Record], findings: list[Finding]) -> Record:
    """Find the first of the ranked runs that has a model, and report a better one that has none."""
    usable = [record for record in records if record["model"] and get_scores(record)]
    if not usable:
        raise RunFailed("No such run has a model.")
    if len({identify_problem(record) for record in usable}) > 1:
        raise UserError(
            "These runs are of different data or targets, so none is the best.",
            "Narrow them down: --where data=FILE --where target=COL",
        )
    # Scores on an earlier content of the file say nothing of the present one.
    newest = max(usable, key=lambda record: str(record["id"]))
    rivals = [
        record
        for record in records
        if identify_problem(record) == identify_problem(newest)
        and record.get("data_sha256") == newest.get("data_sha256")
        and get_scores(record)
    ]
    best = next(record for record in rivals if record["model"])
    better = [r for r in rivals[: rivals.index(best)] if get_scores(r) != get_scores(best)]
    for record in better:
        # A script would take this path for the better model that it once held.
        if Path(record.get("lost_model", "")).resolve() == Path(best["model"]).resolve():
            raise RunFailed(
                f"{describe_lost_model(record)} That one scores worse.",
                f"Train it again, or forget it: mlcli runs --remove {record['id']}",
            )
    if better:
        message = f"Run {better[0]['id']} ranks higher, but no longer has its model."
        findings.append(Finding("lost_model", message))
    return best
