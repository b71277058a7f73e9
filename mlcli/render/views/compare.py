"""The leaderboard of `compare`."""

from collections.abc import Sequence
from typing import Any

from mlcli.core.formatting import format_number
from mlcli.metrics.error_costs import EXPECTED_COST
from mlcli.render.blocks import Block, Cell, DiagnosisBlock, Facts, TableBlock, View, make_bar_chart
from mlcli.render.suggestions import diagnosis_to_json
from mlcli.render.views.common import format_verdict
from mlcli.render.views.decisions import view_held_out_decision
from mlcli.render.views.files import describe_cost, describe_saved_model, measure_model_file
from mlcli.render.views.train import describe_validation, import_task_view
from mlcli.workflows.results import Leaderboard, LeaderboardEntry


def view_leaderboard(board: Leaderboard) -> View:
    winner, best, metric = board.winner, board.results[0], board.metric
    part = f"{board.cv}-fold" if board.cv else "dev" if "dev" in best.metrics else "all"
    # Beside the metric stands the one that people read most easily.
    readable = [
        name for name in (EXPECTED_COST, "accuracy", "r2") if name in best.validation_metrics
    ]
    extra = [name for name in readable if name != metric][:1]
    rows = [_make_row(entry, best, [metric, *extra]) for entry in board.results]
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
    if any(entry.diagnosis and entry.folds < best.folds for entry in board.results):
        note += "   - scored on dev alone"
    blocks: list[Block] = [
        Facts(import_task_view(winner.task).describe_data(winner)),
        TableBlock(f"Ranked by {metric}", header, rows, note),
    ]
    decision = view_held_out_decision(winner)
    blocks += decision.blocks
    blocks += [Facts(facts)] if (facts := _describe_winner(board)) else []
    blocks.append(DiagnosisBlock(winner.diagnosis, winner.model_path))
    if winner.model_path:
        blocks.append(
            Facts([("Saved", describe_saved_model(winner, board.best, *describe_cost(winner)))])
        )
    document = {
        "metric": metric,
        "best": board.best,
        "simplest": board.simplest,
        "task": winner.task,
        "rows": winner.rows,
        "model": winner.model_path,
        "model_bytes": measure_model_file(winner),
        "rows_per_second": winner.rows_per_second,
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
        document | decision.document,
        blocks,
        board.findings,
        plots=[make_bar_chart(f"{metric} on {part}", metric, scores)],
    )


def _describe_winner(board: Leaderboard) -> list[tuple[str, str]]:
    facts, metric = [], board.metric
    if "blend" in board.winner.details:
        facts.append(("Blend", str(board.winner.details["blend"])))
    if board.simplest not in (None, board.best):
        facts.append(("Simplest", f"{board.simplest} is the simplest that is tied with the best"))
    if metric in board.expected:
        score = f"{metric} {format_number(board.expected[metric])}"
        facts.append(("Expect", f"{score} on new rows, without the luck of having won"))
    return facts


def _make_row(entry: LeaderboardEntry, best: LeaderboardEntry, names: Sequence[str]) -> list[Cell]:
    scores = [
        entry.metrics.get("train", {}).get(names[0]),
        *map(entry.validation_metrics.get, names),
    ]
    if entry.diagnosis is None:
        return ["", entry.algorithm, *scores, entry.status, None]
    seconds = entry.seconds.get("fit", 0) + entry.seconds.get("score", 0)
    mark = "*" if entry is best else "=" if entry.tied else "-" if entry.folds < best.folds else ""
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
