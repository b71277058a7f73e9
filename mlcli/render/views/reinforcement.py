"""Reinforcement learning: the return of each policy, and a grid's policy."""

from mlcli.core.formatting import pluralize
from mlcli.render.blocks import Cell, Facts, TableBlock, Verbatim, View
from mlcli.render.views.common import format_interval, format_model, format_split
from mlcli.tasks.reinforcement.evaluation import AGENT, PolicyReport
from mlcli.tasks.reinforcement.splits import StateSpaceSummary
from mlcli.tasks.reinforcement.transitions import HORIZON
from mlcli.workflows.results import Evaluation, TrainResult

_LARGEST_DRAWN = 40


def describe_data(result: TrainResult) -> list[tuple[str, str]]:
    data = result.data
    assert isinstance(data, StateSpaceSummary)
    states = (
        pluralize(data.n_states, "state")
        if data.n_states
        else f"states of {pluralize(data.n_features, 'feature')}"
    )
    sizes = f"{states}, {pluralize(data.n_actions, 'action')}"
    if data.n_rows is None:
        return [
            (
                "Environment",
                f"{data.source}: {sizes}, at most {pluralize(data.max_steps or 0, 'step')}",
            )
        ]
    return [
        ("Log", f"{data.source}: {pluralize(data.n_rows, 'step')}, {sizes}"),
        ("Split", format_split(result.rows)),
    ]


def view_training(result: TrainResult, report: PolicyReport) -> View:
    return _view_policies(report)


def view_evaluation(evaluation: Evaluation, report: PolicyReport) -> View:
    model = format_model(evaluation.algorithm, evaluation.model_path)
    facts = Facts(
        [("Model", model), ("Environment" if report.environment else "Log", evaluation.trained_on)]
    )
    return View({}, [facts]).extend(_view_policies(report))


def _view_policies(report: PolicyReport) -> View:
    policies = {
        label: s.metrics | {"interval": s.interval, "count": s.count}
        for label, s in report.scores.items()
    }
    view, arrows = View({"policies": policies}, [_make_table(report)]), report.arrows
    if not arrows:
        return view
    fits = max(len(arrows), len(arrows[0])) <= _LARGEST_DRAWN
    return view.extend(
        View(
            {"policy": arrows},
            [Verbatim("\n".join(map(" ".join, arrows)), "Policy")] if fits else [],
        )
    )


def _make_table(report: PolicyReport) -> TableBlock:
    rows: list[list[Cell]] = []
    for label, score in report.scores.items():
        mean, *shares = score.metrics.values()
        rows.append([label, mean, format_interval(score.interval), *shares, score.count])
    header = [report.part, "mean_return", "95% interval", *report.scores[AGENT].shares]
    if report.environment is None:
        note = f"The rewards of {HORIZON} steps from a logged state, estimated from these rows."
        return TableBlock("", [*header, "rows"], rows, note)
    if report.environment.results:
        # Three shares are as much as fits, and every row has the same number of games.
        note = f"{report.scores[AGENT].count:,} games each. An unnamed opponent's play varies."
        return TableBlock("", header, [row[:-1] for row in rows], note)
    return TableBlock("", [*header, "episodes"], rows)
