"""Run records: their scores, their ranking, and their groups over seeds."""

import json
import math
import statistics
from collections.abc import Iterable, Mapping
from typing import Any

from mlcli.core.params import flatten_settings, format_value, get_settings
from mlcli.metrics.registry import choose_default_metric, get_metric
from mlcli.metrics.scoring import flatten_metrics
from mlcli.workflows.config import Config

Record = dict[str, Any]


# Options that leave a run's result as it is.
_INCIDENTAL = ("threads", "time_limit", "out", "runs_dir", "metric", "task")


def get_scores(record: Record) -> dict[str, float]:
    """On dev where there is one."""
    found = record["metrics"].get("dev") or record["metrics"].get("train")
    scores = flatten_metrics(found) if isinstance(found, dict) else {}
    return {name: value for name, value in scores.items() if isinstance(value, int | float)}


def has_dev(record: Record) -> bool:
    return "dev" in record["metrics"]


def choose_metric(scores: Mapping[str, Any], wanted: str | None) -> str:
    return wanted or choose_default_metric(scores)


def identify_problem(record: Record) -> str:
    """Scores can be compared within one problem only."""
    config = record["config"]
    return f"{config.get('data') or config.get('env')} {config.get('target')} {record.get('task')}"


def _rank(scores: Mapping[str, float], wanted: str | None, on_dev: bool) -> tuple[Any, ...]:
    metric = choose_metric(scores, wanted)
    cost = get_metric(metric).to_cost(scores[metric]) if metric in scores else 0
    return metric not in scores, not on_dev, metric, cost


def rank_records(records: Iterable[Record], metric: str | None) -> list[Record]:
    """Best first; those without dev rows, and then those without the metric, come last."""
    return sorted(records, key=lambda record: _rank(get_scores(record), metric, has_dev(record)))


def get_given_options(record: Record) -> dict[str, str]:
    """What the user chose, as it would be typed."""
    config, known = record["config"], get_settings(Config)
    chosen = {
        key: format_value(value[0] if isinstance(value, list) and len(value) == 1 else value)
        for key, value in config.items()
        if value not in (None, [], {}) and key in known and value != known[key].default
        if key not in ("params", *_INCIDENTAL)
    }
    return chosen | {
        name: format_value(value)
        for name, value in flatten_settings(config.get("params") or {}).items()
    }


def summarize_record(record: Record) -> Record:
    """Without the bulk of the config."""
    config = record["config"]
    brief = {
        key: value
        for key, value in record.items()
        if key not in ("config", "format", "fingerprint")
    }
    return brief | {key: config.get(key) for key in ("data", "target", "split")}


def group_records(records: Iterable[Record], metric: str | None) -> list[Record]:
    """Runs that differ only in their seed, with the mean and sd of each score; best first."""
    groups: dict[str, list[Record]] = {}
    for record in records:
        options = get_given_options(record) | {"seed": ""}
        groups.setdefault(
            json.dumps([options, record.get("data_sha256")], sort_keys=True), []
        ).append(record)
    found = []
    for members in groups.values():
        # A seed that was run twice is still one draw.
        by_seed = {run.get("seed"): get_scores(run) for run in members if run["status"] == "ok"}
        names = dict.fromkeys(name for scores in by_seed.values() for name in scores)
        values = {name: [s[name] for s in by_seed.values() if name in s] for name in names}
        options = {
            key: value for key, value in get_given_options(members[0]).items() if key != "seed"
        }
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
