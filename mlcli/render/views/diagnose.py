"""Learning and validation curves, error analysis, and the remedies that were tried."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from mlcli.core.findings import Diagnosis
from mlcli.core.formatting import format_number
from mlcli.core.params import format_value
from mlcli.inspection.error_analysis import compute_calibration_curve
from mlcli.metrics.predictions import Predictions
from mlcli.render.blocks import Block, Cell, Chart, DiagnosisBlock, Facts, Series, TableBlock, View
from mlcli.render.suggestions import diagnosis_to_json, format_command
from mlcli.render.views.common import format_model, make_calibration_chart
from mlcli.workflows.diagnose import Diagnostics, LearningCurve, Remedy


def view_diagnostics(found: Diagnostics) -> View:
    document = {
        "algorithm": found.algorithm,
        "metric": found.metric,
        "diagnosis": diagnosis_to_json(found.diagnosis, found.model_path),
    }
    blocks: list[Block] = [
        Facts([("Model", format_model(found.algorithm, found.model_path))]),
        DiagnosisBlock(found.diagnosis.with_suggestions(())),
    ]
    parts = (
        view_learning_curve(found.learning_curve),
        _view_validation_curve(found),
        _view_errors(found),
        _view_remedies(found),
    )
    return reduce(View.extend, parts, View(document, blocks, found.findings))


def _make_chart(
    title: str,
    label: str,
    names: list[str],
    scores: Mapping[str, list[float]],
    places: Sequence[float] = (),
) -> Chart:
    table = TableBlock("", [label, *scores], list(zip(names, *scores.values(), strict=True)))
    series = [Series(part, places or range(len(names)), values) for part, values in scores.items()]
    return Chart(title, label, series, table=table, ticks=[] if places else names)


def view_learning_curve(curve: LearningCurve | None) -> View:
    if curve is None:
        return View({"learning_curve": None})
    chart = _make_chart(
        f"Learning curve: {curve.metric}",
        "rows",
        [f"{n:,}" for n in curve.rows],
        curve.scores,
        curve.rows,
    )
    sentence = (
        f"{'More should help' if curve.more_rows_help else 'No clear gain from more'}: "
        f"the last doubling {'improved' if curve.last_gain > 0 else 'worsened'} "
        f"dev {curve.metric} by {format_number(abs(curve.last_gain))}."
    )
    document = {"rows": curve.rows, **curve.scores, "more_rows_help": curve.more_rows_help}
    return View({"learning_curve": document}, [chart, Facts([("Rows", sentence)])])


def _view_validation_curve(found: Diagnostics) -> View:
    if (curve := found.validation_curve) is None:
        return View({"validation_curve": None})
    title = f"Validation curve: {found.metric}"
    if curve.sample_rows:
        title += f", on {curve.sample_rows:,} rows"
    document = {
        "setting": curve.setting,
        "values": curve.values,
        **curve.scores,
        "best": curve.best,
    }
    return View(
        {"validation_curve": document},
        [_make_chart(title, curve.setting, [*map(format_value, curve.values)], curve.scores)],
    )


def _view_errors(found: Diagnostics) -> View:
    predictions, has_classes = found.predictions, bool(found.predictions.target.classes)
    mistakes = [
        {"row": row} | _describe_mistake(predictions, i) for i, row in found.mistakes.items()
    ]
    blocks: list[Block] = []
    if slices := found.slices:
        measure = "error rate" if has_classes else "mae"
        rows = [
            [s["slice"], s["rows"], s["error"], "yes" if s["beyond_chance"] else "no"]
            for s in slices
        ]
        title = f"Worst slices of dev, against {measure} {format_number(slices[0]['overall'])}"
        blocks.append(TableBlock(title, ["slice", "rows", measure, "beyond chance"], rows))
    if mistakes:
        title, note = (
            "Most confident mistakes" if has_classes else "Largest mistakes",
            "`mlcli explain --row N` says why.",
        )
        blocks.append(
            TableBlock(title, list(mistakes[0]), [list(m.values()) for m in mistakes], note)
        )
    view = View({"slices": slices, "mistakes": mistakes}, blocks)
    if not has_classes:
        return view
    return view.extend(
        View(
            {"calibration": compute_calibration_curve(predictions)},
            [make_calibration_chart(predictions)],
        )
    )


def _describe_mistake(predictions: Predictions, i: int) -> dict[str, Any]:
    if not predictions.target.classes:
        return {"actual": float(predictions.y[i]), "predicted": float(predictions.predicted[i])}
    labels, predicted = [*predictions.target.classes, "(unseen)"], predictions.predicted[i]
    probability = float(predictions.outputs[i, predicted])
    return {
        "actual": labels[predictions.labels[i]],
        "predicted": labels[predicted],
        "probability": probability,
    }


def _view_remedies(found: Diagnostics) -> View:
    if found.current_score is None:
        return View({"remedies": []})
    listed = [
        {
            "change": _describe_change(r),
            "dev": r.dev,
            "gain": r.gain,
            "beyond_chance": r.beyond_chance,
            "command": format_command(r.suggestion),
        }
        for r in found.remedies
    ]
    rows: list[list[Cell]] = [
        [_describe_change(r), r.dev, r.gain, "yes" if r.beyond_chance else "no"]
        for r in found.remedies
    ]
    title = f"Remedies tried, against dev {found.metric} {format_number(found.current_score)}"
    outcome = Diagnosis(None, "No remedy improved on dev.")
    if found.remedies and (best := found.remedies[0]).gain > 0:
        outcome = Diagnosis(
            None, f"The best remedy is {_describe_change(best)}.", (best.suggestion,)
        )
    return View(
        {"remedies": listed},
        [
            TableBlock(title, ["change", "dev", "gain", "beyond chance"], rows),
            DiagnosisBlock(outcome),
        ],
    )


def _describe_change(remedy: Remedy) -> str:
    settings = " ".join(f"{key}={format_value(value)}" for key, value in remedy.params.items())
    return settings or (
        f"{remedy.algorithm}, unprepared" if remedy.drops_steps else remedy.algorithm
    )
