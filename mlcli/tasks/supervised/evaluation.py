"""The full report on supervised predictions: intervals, and confusion or residuals."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.core.errors import counted, quoted
from mlcli.io.target import with_positive
from mlcli.metrics.predictions import Scored, class_scores
from mlcli.metrics.scoring import chosen_threshold, constant, merged_metrics, score
from mlcli.metrics.uncertainty import intervals
from mlcli.render.blocks import Advice, Block, Cell, Facts, Finding, Result, Table, figure
from mlcli.render.views.common import prediction_charts
from mlcli.tasks.base import Opened, load_part

_LARGEST_MATRIX = 10
_MOST_LISTED = 40


def evaluate_supervised(opened: Opened, on: str | None) -> Result:
    saved, schema, part = opened.saved, opened.schema, load_part(opened, on)
    findings = list(part.findings)
    if (
        part.name == "dev"
        and saved.held_out is not None
        and not (opened.options.data and on is None)
    ):
        outputs = saved.held_out
        message = "The saved model learned from dev rows; these predictions were made without them."
        findings.append(Finding("held_out", message))
    else:
        outputs = saved.model.predict(part.tasks[0].x)
    threshold = chosen_threshold(schema, opened.options.threshold, saved.threshold)
    each = [replace(scored, threshold=threshold) for scored in score(schema, outputs, part.tasks)]
    if opened.options.positive is not None:
        target = with_positive(each[0].target, opened.options.positive)
        if target != each[0].target and threshold is not None and opened.options.threshold is None:
            threshold = 1 - threshold
        each[0] = replace(each[0], target=target, threshold=threshold)
    priors = [np.array(prior) for prior in saved.training["priors"]]
    baselines = [constant(*pair) for pair in zip(each, priors, strict=True)]
    rows = max(map(len, each))
    if len(each) == 1 and rows < len(part.rows):
        message = f"Not scored: {counted(len(part.rows) - rows, 'row')} without a target."
        findings.append(Finding("missing_target", message, each[0].target.column))

    facts = [
        ("Model", f"{saved.algorithm}, {opened.path}"),
        ("Scored", f"{part.name}: {counted(rows, 'row')}"),
    ]
    blocks: list[Block] = [Facts(facts)]
    reports = {}
    for scored, baseline in zip(each, baselines, strict=True):
        reports[scored.target.column], more = _report(scored, baseline)
        blocks += more
    advice = Advice(**saved.training["diagnosis"])
    if advice.verdict:
        cure = advice.next if advice.verdict != "good_fit" else []
        blocks.append(replace(advice, evidence=f"At training: {advice.evidence}", next=cure))
    document = {
        "on": part.name,
        "rows": rows,
        "metrics": merged_metrics(each, baselines),
        "baseline": merged_metrics(baselines, baselines),
        "diagnosis": saved.training["diagnosis"],
    }
    details = reports[each[0].target.column] if len(each) == 1 else {"targets": reports}
    plots = [chart for scored in each for chart in prediction_charts(scored)]
    return Result(document | details, blocks, findings, plots=plots)


def _report(scored: Scored, baseline: Scored) -> tuple[dict[str, Any], list[Block]]:
    target, ranges, plain = scored.target, intervals(scored), baseline.metrics()
    rows: list[list[Cell]] = [
        [name, value, " to ".join(map(figure, ranges.get(name, ()))), plain[name]]
        for name, value in scored.metrics().items()
    ]
    note = "precision, recall and f1 are means over the classes." if target.classes else ""
    report: dict[str, Any] = {"intervals": ranges}
    if target.positive is not None:
        report["positive"] = target.classes[target.positive]
        report["threshold"] = 0.5 if scored.threshold is None else scored.threshold
        note = f"The positive class is {quoted(report['positive'])}, "
        note += f"predicted from probability {report['threshold']:.4g}."
    table = Table("", [target.column, "score", "95% interval", "baseline"], rows, note)
    details, blocks = _classes(scored) if target.classes else _residuals(scored)
    return report | details, [table, *blocks]


def _classes(scored: Scored) -> tuple[dict[str, Any], list[Block]]:
    labels, counts = [*scored.target.classes, "(unseen)"], scored.confusion()
    precision, recall, f1 = class_scores(scored.confusion(scored.weights))
    size = len(labels) - (not counts[-1].any())
    labels, counts = labels[:size], counts[:size, :size]
    classes = {
        label: {
            "precision": precision[at],
            "recall": recall[at],
            "f1": f1[at],
            "rows": int(counts[at].sum()),
        }
        for at, label in enumerate(labels)
    }
    if size <= _LARGEST_MATRIX:
        lines = [[label, *row] for label, row in zip(labels, counts.tolist(), strict=True)]
        confusion = Table(
            "Confusion: a row per actual class, a column per prediction", ["", *labels], lines
        )
    else:
        wrong = counts - np.diag(np.diag(counts))
        places = np.argsort(-wrong, axis=None, kind="stable")[: min(10, np.count_nonzero(wrong))]
        lines = [[labels[at // size], labels[at % size], int(wrong.flat[at])] for at in places]
        confusion = Table("Most frequent confusions", ["actual", "predicted", "rows"], lines)
    shown = (
        labels
        if size <= _MOST_LISTED
        else sorted(labels, key=lambda name: classes[name]["f1"])[:_MOST_LISTED]
    )
    title = "By class" if size <= _MOST_LISTED else f"The {_MOST_LISTED} weakest classes"
    lines = [[label, *classes[label].values()] for label in shown]
    by_class = Table(title, ["", "precision", "recall", "f1", "rows"], lines)
    return {"confusion": {"labels": labels, "counts": counts}, "classes": classes}, [
        confusion,
        by_class,
    ]


def _residuals(scored: Scored) -> tuple[dict[str, Any], list[Block]]:
    residuals = scored.y - scored.predicted
    names = ("min", "5%", "25%", "median", "75%", "95%", "max")
    quantiles = np.quantile(residuals, [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1]).tolist()
    summary = {"mean": float(residuals.mean()), **dict(zip(names, quantiles, strict=True))}
    table = Table("Residuals (actual - predicted)", list(summary), [list(summary.values())])
    return {"residuals": summary}, [table]
