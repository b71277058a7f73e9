"""The verdict on a new table: whether the model beats the baseline, and its dev score holds."""

import math
from dataclasses import replace

from mlcli.core.findings import VERDICTS, Diagnosis
from mlcli.core.formatting import format_number, pluralize, quote
from mlcli.inspection.data_checks import SMALL_DEV
from mlcli.inspection.evidence import (
    compute_score,
    describe_missed_class,
    estimate_cost,
    estimate_excess,
)
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.registry import get_cost_metric
from mlcli.metrics.uncertainty import Z95, Estimate
from mlcli.tasks.fitted_model import RunRecord
from mlcli.tasks.run import Scores
from mlcli.tasks.supervised.evaluation import PredictionReport, TargetScores

# The dev score has not held if the log loss or RMSE is this many times as high,
_WORSE_RATIO = 1.25
# and has risen by this share of the baseline's.
_NEGLIGIBLE = 0.05
# A gain over the baseline that is surely under this share of its cost is none.
_FAINTEST_GAIN = 0.02
# These faults can leave the score on a new table as it was on dev.
_HIDDEN_FAULTS = ("too_good", "not_converged", "overfitting", "underfitting")


def diagnose_new_table(scores: Scores, report: PredictionReport, record: RunRecord) -> Diagnosis:
    """Judge a model by a new table. With several targets, the gravest verdict is given."""
    if report.has_learned_rows:
        sentence = "This table has rows that the model learned from, so it is not judged as new."
        return Diagnosis("inconclusive", sentence, table=scores.on)
    each, has_several = [], len(report.targets) > 1
    baselines = record.get_baseline().predict_like([own.predictions for own in report.targets])
    for own, baseline in zip(report.targets, baselines, strict=True):
        target, dev_metrics = own.predictions.target, record.metrics.get("dev", {})
        metric = get_cost_metric(target)
        dev = (dev_metrics.get(target.column, {}) if has_several else dev_metrics).get(metric)
        verdict, sentence = _judge(own, _estimate_gain(own.predictions, baseline), dev, record)
        figures = {"baseline": own.baseline[metric], "dev": dev, "new": own.metrics[metric]}
        each.append(
            Diagnosis(
                verdict,
                f"For {quote(target.column)}: {sentence}" if has_several else sentence,
                figures={name: value for name, value in figures.items() if value is not None},
                measure=metric,
                table=scores.on,
            )
        )
    return min(each, key=lambda diagnosis: VERDICTS.index(diagnosis.verdict))


def _judge(
    scores: TargetScores, gain: Estimate, dev: float | None, record: RunRecord
) -> tuple[str, str]:
    scored, metric = scores.predictions, get_cost_metric(scores.predictions.target)
    new, baseline = scores.metrics[metric], scores.baseline[metric]
    opening = f"Error on these rows is {format_number(new)}"
    is_worse = dev is not None and new > max(_WORSE_RATIO * dev, dev + _NEGLIGIBLE * baseline)
    is_no_gain = gain.mean + gain.compute_margin(1) < _FAINTEST_GAIN * baseline
    if len(scored) >= SMALL_DEV and is_no_gain and not gain.exceeds(Z95):
        return "no_signal", (
            f"{opening}, no better than the baseline's ({format_number(baseline)})."
        )
    if (
        dev is not None
        and is_worse
        and _estimate_rise(scores, dev, record.rows["dev"]).exceeds(Z95)
    ):
        return "overfitting", (
            f"{opening} but was {format_number(dev)} on dev: that score does not hold on them."
        )
    if missed := describe_missed_class(scored):
        return "inconclusive", f"{missed} {opening}."
    if len(scored) < SMALL_DEV:
        return "inconclusive", f"{opening}, but {pluralize(len(scored), 'row')} cannot judge it."
    if not gain.exceeds(Z95):
        return "inconclusive", (
            f"{opening}, not clearly under the baseline's ({format_number(baseline)})."
        )
    opening += f", under the baseline's ({format_number(baseline)})"
    if dev is None:
        return "inconclusive", f"{opening}, but there is no dev score to hold it to."
    if is_worse:
        return "inconclusive", (
            f"{opening}. It was {format_number(dev)} on dev, and the rise may be chance."
        )
    sentence = f"{opening}, and the dev score ({format_number(dev)}) holds."
    if record.diagnosis.verdict in _HIDDEN_FAULTS:
        return "inconclusive", f"{sentence} That does not clear the fault that training found."
    return "good_fit", sentence


def _estimate_gain(scored: Predictions, baseline: Predictions) -> Estimate:
    """Estimate the gain over the baseline in log loss or RMSE, with a paired standard error."""
    paired = estimate_excess(baseline, scored)
    gain = compute_score(baseline) - compute_score(scored)
    # The slope from costs to scores: 1 for log loss, and that of the square root for RMSE.
    slope = abs(gain / paired.mean) if paired.mean else 1.0
    return replace(paired, mean=gain, error=slope * paired.error)


def _estimate_rise(scores: TargetScores, dev: float, dev_rows: int) -> Estimate:
    """Estimate the rise from the dev score, as if dev costs had the same relative spread."""
    scored, metric = scores.predictions, get_cost_metric(scores.predictions.target)
    cost, new = estimate_cost(scored), scores.metrics[metric]
    # A square root halves a relative error.
    relative = cost.error / (cost.mean or 1) / (2 if metric == "rmse" else 1)
    error = relative * math.hypot(new, dev * math.sqrt(len(scored) / max(dev_rows, 1)))
    return replace(cost, mean=new - dev, error=error)
