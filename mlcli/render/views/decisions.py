"""Acting on a model: the cost of its decisions, lift, coverage, and the scores of subgroups."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple
from typing import TYPE_CHECKING, Any

from mlcli.core.formatting import format_number
from mlcli.metrics.decisions import compute_lift, summarize_decision
from mlcli.metrics.predictions import Predictions
from mlcli.render.blocks import Cell, Chart, Series, TableBlock, View
from mlcli.render.views.common import format_interval
from mlcli.workflows.results import TrainResult

if TYPE_CHECKING:
    from mlcli.tasks.supervised.coverage import CoverageReport
    from mlcli.tasks.supervised.subgroups import SubgroupScores

# The columns of each table of subgroups, as far as the target has them. The JSON has all.
_SUBGROUP_TABLES = (
    ("accuracy", "log_loss", "rmse", "mae"),
    ("base_rate", "selection_rate"),
    ("false_positive_rate", "false_negative_rate"),
    ("mean_residual", "expected_cost", "coverage"),
)


def view_decision(scored: Predictions) -> View:
    if (decision := summarize_decision(scored)) is None:
        return View({})
    rows: list[list[Cell]] = [
        ["do nothing", "0%", decision.do_nothing_cost],
        ["flag every row", "100%", decision.flag_all_cost],
        [
            f"flag from probability {decision.threshold:.4g}",
            f"{decision.selection_rate:.1%}",
            decision.expected_cost,
        ],
    ]
    note = (
        f"The model saves {format_number(decision.saving)} a row against doing nothing "
        f"(95% interval {format_interval(decision.saving_interval)})."
    )
    title = f"Expected cost, with fp={decision.fp:g} and fn={decision.fn:g}"
    table = TableBlock(title, ["", "flagged", "cost per row"], rows, note)
    return View({"decision": asdict(decision)}, [table])


def view_held_out_decision(result: TrainResult) -> View:
    return view_decision(result.held_out.predictions[0]) if result.held_out else View({})


def view_lift(scored: Predictions) -> View:
    if not (lift := compute_lift(scored)):
        return View({})
    rows: list[list[Cell]] = [[f"{row.share:.0%}", *astuple(row)[1:]] for row in lift]
    header = ["top", "rows", "probability from", "precision", "recall", "lift"]
    shares = [0, *(row.share for row in lift)]
    series = [
        Series("model", shares, [0, *(row.recall for row in lift)]),
        Series("at random", shares, shares),
    ]
    return View(
        {"lift": [*map(asdict, lift)]},
        [TableBlock("Lift of flagging the most probable rows", header, rows)],
        plots=[Chart("Cumulative gains", "share of rows flagged", series, y_label="recall")],
    )


def view_coverage(report: "CoverageReport | None", has_classes: bool) -> View:
    if report is None:
        return View({})
    size = "mean_size" if has_classes else "mean_width"
    keys = ("rows", "coverage", "interval", size)
    document: dict[str, Any] = {"level": report.level}
    document |= zip(keys, astuple(report.overall), strict=True)
    document["bands"] = [
        {"predicted": span, **dict(zip(keys, astuple(own), strict=True))}
        for span, own in report.bands.items()
    ]
    named = [
        ("all", report.overall),
        *((f"predicted {format_interval(span)}", own) for span, own in report.bands.items()),
    ]
    rows: list[list[Cell]] = [
        [name, own.rows, own.coverage, format_interval(own.interval), own.mean_size]
        for name, own in named
    ]
    title = f"Coverage of the {100 * report.level:g}% {'sets' if has_classes else 'intervals'}"
    header = ["", "rows", "coverage", "95% interval", size.replace("_", " ")]
    return View({"coverage": document}, [TableBlock(title, header, rows)])


def view_subgroups(by: Mapping[str, Mapping[str, "SubgroupScores"]]) -> View:
    document = {
        column: {level: asdict(own) for level, own in levels.items()}
        for column, levels in by.items()
    }
    blocks = []
    for column, levels in by.items():
        known = {name for own in levels.values() for name in own.metrics}
        tables = [[name for name in names if name in known] for names in _SUBGROUP_TABLES]
        blocks += [_make_subgroup_table(column, levels, names) for names in tables if names]
    return View({"by": document} if by else {}, blocks)


def _make_subgroup_table(
    column: str, levels: Mapping[str, "SubgroupScores"], names: Sequence[str]
) -> TableBlock:
    rows: list[list[Cell]] = []
    for level, own in levels.items():
        rows.append([level, own.rows])
        for name in names:
            rows[-1] += [own.metrics[name], format_interval(own.intervals.get(name, ()))]
    header = [word for name in names for word in (name, "95% interval")]
    return TableBlock("", [column, "rows", *header], rows)
