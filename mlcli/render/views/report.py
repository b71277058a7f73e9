"""The report: everything about one run or several, as one HTML page."""

from collections.abc import Sequence

from mlcli.core.findings import Finding
from mlcli.core.params import flatten_settings, format_value
from mlcli.metrics.scoring import flatten_metrics
from mlcli.render.blocks import (
    Block,
    Cell,
    Chart,
    DiagnosisBlock,
    Facts,
    Section,
    TableBlock,
    Verbatim,
    View,
)
from mlcli.render.html import render_page
from mlcli.render.suggestions import format_command
from mlcli.render.views.common import (
    format_part_sizes,
    format_verdict,
    make_curve_chart,
    make_metrics_table,
)
from mlcli.render.views.diagnose import view_learning_curve
from mlcli.render.views.drift import view_drift
from mlcli.render.views.explain import make_shapley_chart, view_importance
from mlcli.render.views.model_summary import view_model_summary
from mlcli.render.views.train import view_evaluation_result
from mlcli.storage.atomic import atomic_write
from mlcli.tasks.fitted_model import RunRecord
from mlcli.workflows.report import Report, RunReport


def view_report(report: Report) -> View:
    findings = [
        Finding("no_data", f"Part of the report on {run.model_path} is left out. {run.left_out}")
        for run in report.runs
        if run.left_out
    ]
    return View({"out": report.path}, [Facts([("Wrote", report.path)])], findings)


def write_report(report: Report) -> None:
    targets = dict.fromkeys(name for run in report.runs for name in run.record.config["target"])
    title = f"mlcli report: {', '.join(targets)}" if targets else "mlcli report"
    summary = [_make_summary([run.record for run in report.runs])] if len(report.runs) > 1 else []
    sections = [Section(_make_title(run.record), _make_blocks(run)) for run in report.runs]
    with atomic_write(report.path) as file:
        file.write(render_page(title, summary, sections).encode())


def _make_title(record: RunRecord) -> str:
    params = flatten_settings(record.config["params"])
    return " ".join(
        [record.algorithm, *(f"{key}={format_value(value)}" for key, value in params.items())]
    )


def _make_summary(records: Sequence[RunRecord]) -> TableBlock:
    scores = [flatten_metrics(list(record.metrics.values())[-1]) for record in records]
    names = list(dict.fromkeys(name for own in scores for name in own))
    rows: list[list[Cell]] = [
        [_make_title(record), format_verdict(record.diagnosis.verdict), *map(own.get, names)]
        for record, own in zip(records, scores, strict=True)
    ]
    splits = {
        (str(sorted(r.fingerprints.items())), b"" if r.split_ids is None else r.split_ids.tobytes())
        for r in records
    }
    note = "These runs were not scored on the same rows." if len(splits) > 1 else ""
    return TableBlock("Dev scores", ["run", "verdict", *names], rows, note)


def _make_blocks(run: RunReport) -> list[Block]:
    record = run.record
    facts = [
        ("Data", run.source),
        ("Task", record.task),
        ("Split", format_part_sizes(record.rows)),
        ("Model", run.model_path or ""),
    ]
    scores = {
        part: flatten_metrics(m)
        for part, m in {"baseline": record.baseline, **record.metrics}.items()
        if m
    }
    blocks: list[Block] = [DiagnosisBlock(record.diagnosis, run.model_path), Facts(facts)]
    blocks.append(make_metrics_table(scores, list(list(scores.values())[-1])))
    if run.left_out:
        blocks.append(Facts([("Left out", run.left_out)]))
    blocks += sorted(_make_measured_blocks(run), key=lambda block: not isinstance(block, Chart))
    if run.drift:
        blocks += view_drift(run.drift).blocks
    if messages := dict.fromkeys(finding.message for finding in record.findings):
        blocks.append(Facts([("" if i else "Findings", text) for i, text in enumerate(messages)]))
    return [*blocks, Verbatim(format_command(run.repeat), "To repeat this run")]


def _make_measured_blocks(run: RunReport) -> list[Block]:
    blocks: list[Block] = (
        [make_curve_chart(run.record.curve)] if len(run.record.curve.step) > 1 else []
    )
    blocks += view_learning_curve(run.learning_curve).charts
    if run.evaluation:
        view = view_evaluation_result(run.evaluation)
        blocks += [
            b for b in (*view.plots, *view.blocks) if not isinstance(b, Facts | DiagnosisBlock)
        ]
    if run.importance:
        blocks += view_importance(run.importance).blocks
    if run.shapley_sizes:
        blocks.append(make_shapley_chart(*run.shapley_sizes))
    if run.summary:
        blocks += view_model_summary(run.summary).blocks
    return blocks
