"""The leaderboard of `compare`."""

from collections.abc import Sequence
from typing import Any

from mlcli.core.formatting import format_number
from mlcli.render.blocks import Block, Cell, DiagnosisBlock, Facts, TableBlock, View, make_bar_chart
from mlcli.render.suggestions import diagnosis_to_json
from mlcli.render.views.common import format_verdict
from mlcli.render.views.files import describe_saved_model
from mlcli.render.views.train import describe_validation, import_task_view
from mlcli.workflows.results import Leaderboard, LeaderboardEntry


def view_leaderboard(board: Leaderboard) -> View:
    winner, best, metric = board.winner, board.results[0], board.metric
    part = f"{board.cv}-fold" if board.cv else "dev" if "dev" in best.metrics else "all"
    # Beside the metric stands the one that people read most easily.
    extra = [
        name for name in ("accuracy", "r2") if name in best.validation_metrics and name != metric
    ]
    rows = [_make_row(entry, entry is best, [metric, *extra]) for entry in board.results]
    rows.append(["", "baseline", None, *map(board.baseline.get, (metric, *extra)), "", ""])
    header = [
        "",
        "algorithm",
        "train",
        part,
        *(f"{part} {name}" for name in extra),
        "verdict",
        "time/s",
    ]
    note = "* best" if best.tied is None else "* best   = tied with it, by a paired test at 5%"
    blocks: list[Block] = [
        Facts(import_task_view(winner.task).describe_data(winner)),
        TableBlock(f"Ranked by {metric}", header, rows, note),
    ]
    if metric in board.expected:
        score = f"{metric} {format_number(board.expected[metric])}"
        blocks.append(Facts([("Expect", f"{score} on new rows, without the luck of having won")]))
    blocks.append(DiagnosisBlock(winner.diagnosis, winner.model_path))
    if winner.model_path:
        blocks.append(Facts([("Saved", describe_saved_model(winner, board.best))]))
    document = {
        "metric": metric,
        "best": board.best,
        "task": winner.task,
        "rows": winner.rows,
        "model": winner.model_path,
        "id": winner.id,
        "cv": board.cv,
        "validation": describe_validation(winner),
        "learned_from": winner.validation.learned_parts,
        "expected": board.expected,
        "baseline": board.baseline,
        "results": [_entry_to_json(entry, winner.model_path) for entry in board.results],
    }
    scores = {entry.algorithm: entry.validation_metrics.get(metric) for entry in board.results}
    return View(
        document,
        blocks,
        board.findings,
        plots=[make_bar_chart(f"{metric} on {part}", metric, scores)],
    )


def _make_row(entry: LeaderboardEntry, is_best: bool, names: Sequence[str]) -> list[Cell]:
    scores = [
        entry.metrics.get("train", {}).get(names[0]),
        *map(entry.validation_metrics.get, names),
    ]
    if entry.diagnosis is None:
        return ["", entry.algorithm, *scores, entry.status, None]
    seconds = entry.seconds.get("fit", 0) + entry.seconds.get("score", 0)
    mark = "*" if is_best else "=" if entry.tied else ""
    return [
        mark,
        entry.algorithm,
        *scores,
        format_verdict(entry.diagnosis.verdict),
        f"{seconds:6.2f}",
    ]


def _entry_to_json(entry: LeaderboardEntry, model_path: str | None) -> dict[str, Any]:
    if entry.diagnosis is None:
        return {key: getattr(entry, key) for key in ("algorithm", "status", "metrics", "reason")}
    document = {key: value for key, value in vars(entry).items() if key != "reason"}
    return document | {"diagnosis": diagnosis_to_json(entry.diagnosis, model_path)}
