"""Records of runs: ranked, grouped over seeds, and as tables."""

import json
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mlcli.core.params import declared, flattened, spelled
from mlcli.metrics.predictions import as_cost
from mlcli.render.blocks import Cell, Table, figure, shortened
from mlcli.workflows.config import Config

Record = dict[str, Any]

MOST_ROWS = 20
_LONGEST_VALUE = 24
# Of these, a run is ranked by the first that it has.
_USUAL_METRICS = (
    "log_loss",
    "rmse",
    "relative_cost",
    "silhouette",
    "mean_return",
    "roc_auc",
    "hit_rate",
)
# Options that leave a run's result as it is.
_INCIDENTAL = ("threads", "time_limit", "out", "runs_dir", "metric", "task")


def flat_metrics(metrics: Mapping[str, Any]) -> dict[str, float]:
    """With several targets, a metric is called TARGET.METRIC."""
    flat: dict[str, float] = {}
    for name, value in metrics.items():
        flat |= (
            {f"{name}.{k}": v for k, v in value.items()}
            if isinstance(value, dict)
            else {name: value}
        )
    return flat


def scores_of(record: Record) -> dict[str, float]:
    """On dev where there is one."""
    found = record["metrics"].get("dev") or record["metrics"].get("train")
    scores = flat_metrics(found) if isinstance(found, dict) else {}
    return {name: value for name, value in scores.items() if isinstance(value, int | float)}


def has_dev(record: Record) -> bool:
    return "dev" in record["metrics"]


def metric_of(scores: Mapping[str, Any], wanted: str | None) -> str:
    return wanted or next((name for name in (*_USUAL_METRICS, *scores) if name in scores), "")


def problem_of(record: Record) -> str:
    """Scores can be compared within one problem only."""
    config = record["config"]
    return f"{config.get('data') or config.get('env')} {config.get('target')} {record.get('task')}"


def _rank(scores: Mapping[str, float], wanted: str | None, on_dev: bool) -> tuple[Any, ...]:
    metric = metric_of(scores, wanted)
    cost = as_cost(metric.rpartition(".")[2], scores.get(metric, 0))
    return metric not in scores, not on_dev, metric, cost


def ranked(records: Iterable[Record], metric: str | None) -> list[Record]:
    """Best first; those without dev rows, and then those without the metric, come last."""
    return sorted(records, key=lambda record: _rank(scores_of(record), metric, has_dev(record)))


def options_of(record: Record) -> dict[str, str]:
    """What the user chose, as it would be typed."""
    config, known = record["config"], declared(Config)
    chosen = {
        key: spelled(value[0] if isinstance(value, list) and len(value) == 1 else value)
        for key, value in config.items()
        if value not in (None, [], {}) and key in known and value != known[key].default
        if key not in ("params", *_INCIDENTAL)
    }
    return chosen | {
        name: spelled(value) for name, value in flattened(config.get("params") or {}).items()
    }


def summary(record: Record) -> Record:
    """Without the bulk of the config."""
    config = record["config"]
    brief = {
        key: value
        for key, value in record.items()
        if key not in ("config", "format", "fingerprint")
    }
    return brief | {key: config.get(key) for key in ("data", "target", "split")}


def grouped(records: Iterable[Record], metric: str | None) -> list[Record]:
    """Runs that differ only in their seed, with the mean and sd of each score; best first."""
    groups: dict[str, list[Record]] = {}
    for record in records:
        options = options_of(record) | {"seed": ""}
        groups.setdefault(
            json.dumps([options, record.get("data_sha256")], sort_keys=True), []
        ).append(record)
    found = []
    for members in groups.values():
        # A seed that was run twice is still one draw.
        by_seed = {run.get("seed"): scores_of(run) for run in members if run["status"] == "ok"}
        names = dict.fromkeys(name for scores in by_seed.values() for name in scores)
        values = {name: [s[name] for s in by_seed.values() if name in s] for name in names}
        options = {key: value for key, value in options_of(members[0]).items() if key != "seed"}
        found.append(
            {
                "algorithm": members[0]["algorithm"],
                "options": options,
                "ids": [run["id"] for run in members],
                "seeds": len(by_seed),
                "on": "dev" if any(map(has_dev, members)) else "train",
                "mean": {name: statistics.fmean(own) for name, own in values.items()},
                "sd": {name: _deviation(own) for name, own in values.items()},
            }
        )
    return sorted(found, key=lambda group: _rank(group["mean"], metric, group["on"] == "dev"))


def _deviation(values: list[float]) -> float | None:
    mean = statistics.fmean(values)
    return (
        math.hypot(*(value - mean for value in values)) / math.sqrt(len(values) - 1)
        if values[1:]
        else None
    )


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
            Path(value).name if key == "data" else f"{key}={shortened(value, _LONGEST_VALUE)}"
            for key, value in own.items()
            if key in varying and key != "algorithm"
        )
        for own in options
    ]


def _note(count: int, most: int, what: str) -> str:
    return f"{most} of {count:,} {what}; `mlcli runs --limit N` shows more." * (count > most)


def runs_table(records: Sequence[Record], metric: str | None, most: int = MOST_ROWS) -> Table:
    shown = records[:most]
    scores = [scores_of(record) for record in shown]
    metrics = [metric_of(own, metric) for own in scores]
    one = len(set(metrics) - {""}) == 1
    rows: list[list[Cell]] = [
        [
            record["id"][-7:],
            record["algorithm"],
            label,
            own.get(name) if one or name not in own else f"{name} {figure(own[name])}",
            (record.get("verdict") or "").replace("_", " ")
            if record["status"] == "ok" and has_dev(record)
            else record["status"].replace("ok", "scored on train"),
        ]
        for record, own, name, label in zip(
            shown, scores, metrics, _labels([*map(options_of, shown)]), strict=True
        )
    ]
    header = ["id", "algorithm", "options", max(metrics) if one else "score", "verdict"]
    return Table("", header, rows, _note(len(records), most, "runs"))


def groups_table(groups: Sequence[Record], metric: str | None, most: int = MOST_ROWS) -> Table:
    shown = groups[:most]
    rows: list[list[Cell]] = []
    for group, label in zip(shown, _labels([group["options"] for group in shown]), strict=True):
        name = metric_of(group["mean"], metric)
        figures = [group[key].get(name) for key in ("mean", "sd")]
        score = " ± ".join(figure(value) for value in figures if value is not None)
        name = f"train {name}" if name and group["on"] == "train" else name
        rows.append([group["algorithm"], label, group["seeds"], name, score or "failed"])
    return Table(
        "",
        ["algorithm", "options", "seeds", "metric", "mean ± sd"],
        rows,
        _note(len(groups), most, "groups"),
    )
