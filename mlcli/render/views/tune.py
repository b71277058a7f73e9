"""The trials and the winner of `tune`."""

import math
from collections.abc import Sequence

from mlcli.core.formatting import pluralize
from mlcli.core.params import format_value
from mlcli.model_selection.search import Trial
from mlcli.render.blocks import Block, Cell, Chart, DiagnosisBlock, Facts, Series, TableBlock, View
from mlcli.render.views.files import describe_cost, describe_saved_model, measure_model_file
from mlcli.render.views.train import import_task_view, train_result_to_json, view_task_report
from mlcli.workflows.results import TuneResult

_SHOWN = 8


def view_tune_result(result: TuneResult) -> View:
    trials, own = result.trials, view_task_report(result)
    measure = f"{result.cv}-fold {result.metric}" if result.cv else f"dev {result.metric}"
    shown = sorted(trials, key=lambda trial: trial.cost)[:_SHOWN]
    if trials[0] not in shown:
        shown.append(trials[0])
    rows: list[list[Cell]] = [
        [t.algorithm, _format_changes(t, trials), t.score] for t in shown if t.status == "ok"
    ]
    dropped = sum(trial.status == "dropped" for trial in trials)
    title = f"The best of {pluralize(len(trials), 'trial')} ({dropped} dropped early)"
    winner = [("Winner", result.algorithm)]
    if "blend" in result.details:
        winner.append(("", str(result.details["blend"])))
    blocks: list[Block] = [
        Facts(import_task_view(result.task).describe_data(result)),
        TableBlock(title, ["algorithm", "settings", measure], rows),
        Facts(winner),
        *own.blocks,
        DiagnosisBlock(result.diagnosis, result.model_path),
    ]
    if result.model_path and result.config_file:
        blocks.append(
            Facts(
                [
                    ("Saved", describe_saved_model(result, *describe_cost(result))),
                    ("Config", result.config_file),
                ]
            )
        )
    document = (
        train_result_to_json(result)
        | own.document
        | {
            "params": result.winner_options.get("params", {}),
            "config_file": result.config_file,
            "metric": result.metric,
            "best": result.best,
            "cv": result.cv,
            "model_bytes": measure_model_file(result),
            "rows_per_second": result.rows_per_second,
            "trials": [
                {key: getattr(t, key) for key in ("algorithm", "params", "status", "score")}
                for t in trials
            ],
        }
    )
    leaders = (min(trials[: i + 1], key=lambda trial: trial.cost) for i in range(len(trials)))
    scores = [math.nan if trial.score is None else trial.score for trial in leaders]
    plot = Chart(
        f"{measure} by trial", "trial", [Series("best so far", range(1, len(trials) + 1), scores)]
    )
    return View(document, blocks, result.findings, plots=[plot])


def _format_changes(trial: Trial, trials: Sequence[Trial]) -> str:
    start = next(other for other in trials if other.algorithm == trial.algorithm).resolved
    changes = (f"{k}={format_value(v)}" for k, v in trial.params.items() if v != start.get(k))
    return " ".join(changes) or "defaults"
