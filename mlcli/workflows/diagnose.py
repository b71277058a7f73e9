"""Learning curves, validation curves and error analysis, measured by fitting again."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlcli.core import registry
from mlcli.core.errors import UserError, unknown_name_error
from mlcli.core.findings import Diagnosis, Finding, Suggestion, suggest_training
from mlcli.core.learner import SUPERVISED
from mlcli.core.params import get_settings, normalize_key, split_values, validate_settings
from mlcli.inspection.error_analysis import find_confident_mistakes, find_worst_slices
from mlcli.metrics.predictions import Predictions
from mlcli.model_selection.session import Progress, ignore_progress, open_session
from mlcli.tasks.parts import load_parts, select_fit
from mlcli.tasks.run import Run
from mlcli.tasks.supervised.diagnosis import undo_lossy_steps
from mlcli.tasks.supervised.evaluation import predict_part
from mlcli.tasks.supervised.reference import list_references
from mlcli.workflows.config import Config
from mlcli.workflows.refitter import Refitter
from mlcli.workflows.result import Result
from mlcli.workflows.suggestions import complete_suggestion
from mlcli.workflows.trained_model import TrainedModel

_FRACTIONS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
# Settings are compared on at most this many train rows.
_MAX_ROWS = 50_000
_MISTAKES = 5


@dataclass(frozen=True)
class LearningCurve:
    metric: str
    rows: list[int]
    # By part, a score for each number of rows.
    scores: dict[str, list[float]]
    # How much the last doubling lowered the dev cost.
    last_gain: float
    more_rows_help: bool


@dataclass(frozen=True)
class ValidationCurve:
    setting: str
    values: list[Any]
    # By part, a score for each value.
    scores: dict[str, list[float]]
    best: Any
    # The rows that were fitted, if they are a sample of train.
    sample_rows: int | None


@dataclass(frozen=True)
class Remedy:
    """A change that was tried, and what it gained on dev."""

    algorithm: str
    # The settings that differ from the run's, and whether lossy preprocessing was left out.
    params: dict[str, Any]
    drops_steps: bool
    dev: float
    gain: float
    beyond_chance: bool
    suggestion: Suggestion


@dataclass(frozen=True, eq=False)
class Diagnostics(Result):
    algorithm: str
    model_path: str | None
    metric: str
    diagnosis: Diagnosis
    learning_curve: LearningCurve | None
    validation_curve: ValidationCurve | None
    predictions: Predictions
    slices: list[dict[str, Any]]
    # The place of each of the worst mistakes in `predictions`, and its row in the table, from 1.
    mistakes: dict[int, int]
    # The dev score that the remedies are compared with, if the run could be fitted again.
    current_score: float | None
    remedies: list[Remedy]
    findings: list[Finding]


def diagnose(
    model: TrainedModel, request: Config, vary: str | None, progress: Progress = ignore_progress
) -> Diagnostics:
    if model.task not in SUPERVISED:
        raise UserError("Only a supervised model with one target can be diagnosed by refitting.")
    loaded = select_fit(model.bind(request), "dev")[0]
    with open_session(request, progress) as session:
        parts = load_parts(loaded, ["train", "dev"])
        refitter, dev = Refitter(model, parts, request.metric, session), parts[1]
        setting, values = _list_values(refitter, vary)
        (predictions,), present = predict_part(loaded, dev), np.flatnonzero(dev.data.has_target)
        learning, validation = (
            compute_learning_curve(refitter),
            _compute_validation_curve(refitter, setting, values),
        )
        found = [{setting: validation.best}] if validation else []
        current = refitter.fit(min(len(refitter.train), _MAX_ROWS), model.algorithm, {})
        verdict = loaded.record.diagnosis.verdict or ""
        return Diagnostics(
            model.algorithm,
            model.path,
            refitter.metric,
            loaded.record.diagnosis,
            learning,
            validation,
            predictions,
            find_worst_slices(predictions, dev.data.take(present)),
            {
                int(i): int(dev.rows[present[i]]) + 1
                for i in find_confident_mistakes(predictions, _MISTAKES)
            },
            current.metrics["dev"][refitter.metric] if current else None,
            _try_remedies(refitter, current, verdict, found) if current else [],
            list(dict.fromkeys(refitter.findings)),
        )


def compute_learning_curve(refitter: Refitter) -> LearningCurve | None:
    fewest = max(10, 2 * refitter.train.n_classes)
    sizes = [round(fraction * len(refitter.train)) for fraction in _FRACTIONS]
    fits = {size: refitter.fit(size, refitter.algorithm, {}) for size in sizes if size >= fewest}
    runs = {size: run for size, run in fits.items() if run is not None}
    if len(runs) < 2:
        return None
    *earlier, last = runs.values()
    gain = refitter.get_cost(earlier[-1]) - refitter.get_cost(last)
    # One doubling is a noisy measure, so two may speak for it.
    helps = gain > 0.02 * abs(refitter.get_cost(last)) and any(
        refitter.is_better(last, run) for run in earlier[-2:]
    )
    return LearningCurve(
        refitter.metric, list(runs), refitter.collect_scores(runs.values()), gain, helps
    )


def _list_values(refitter: Refitter, vary: str | None) -> tuple[str, list[Any]]:
    learner = registry.create(refitter.algorithm, refitter.config.params)
    name, _, listed = (vary or learner.main_setting or "").partition("=")
    name, known = normalize_key(name), get_settings(type(learner))
    if not name:
        return name, []
    if name not in known:
        raise unknown_name_error("setting", name, known, f" of {refitter.algorithm}")
    rule = known[name]
    given = (
        split_values(listed)
        or rule.setting.tune
        or rule.setting.choices
        or ((False, True) if rule.kind is bool else ())
    )
    if not given:
        raise UserError(
            f"{name} has no usual range.", f"List the values to try: --vary {name}=1,2,4"
        )
    values = [validate_settings(type(learner), {name: value}, "setting")[name] for value in given]
    current = getattr(learner.resolve_params(refitter.train), name)
    if not listed and current is not None and current not in values:
        values = (
            sorted([*values, current], reverse=values[0] > values[-1])
            if rule.kind in (int, float)
            else [*values, current]
        )
    return name, values


def _compute_validation_curve(
    refitter: Refitter, setting: str, values: list[Any]
) -> ValidationCurve | None:
    rows = min(len(refitter.train), _MAX_ROWS)
    fits = {value: refitter.fit(rows, refitter.algorithm, {setting: value}) for value in values}
    runs = {value: run for value, run in fits.items() if run is not None}
    if not runs:
        return None
    best = min(runs, key=lambda value: refitter.get_cost(runs[value]))
    sample_rows = rows if rows < len(refitter.train) else None
    return ValidationCurve(
        setting, list(runs), refitter.collect_scores(runs.values()), best, sample_rows
    )


def _try_remedies(
    refitter: Refitter, now: Run, verdict: str, found: list[dict[str, Any]]
) -> list[Remedy]:
    """Fit each likely remedy, and list them by their gain."""
    train, algorithm, plain = refitter.train, refitter.algorithm, undo_lossy_steps(refitter.config)
    verdicts = dict.fromkeys([verdict, "overfitting", "underfitting"])
    changes = [
        *found,
        *(c for v in verdicts for c in now.resolved_learner.suggest_params(v, train)),
    ]
    candidates: list[tuple[str, dict[str, Any], dict[str, Any]]] = [(algorithm, {}, plain)]
    candidates += [(algorithm, change, {}) for change in changes]
    candidates += [
        (name, {}, plain) for name in list_references(train.targets[0]) if name != algorithm
    ]
    remedies = {}
    for name, change, options in candidates:
        run = refitter.fit(min(len(train), _MAX_ROWS), name, change, **options)
        if run is None or (run.fit.params == now.fit.params and not options):
            continue
        suggestion = complete_suggestion(suggest_training(name, change, **options), refitter.config)
        remedies[repr(suggestion)] = Remedy(
            name,
            {k: v for k, v in change.items() if run.fit.params.get(k) != now.fit.params.get(k)},
            bool(options),
            run.metrics["dev"][refitter.metric],
            refitter.get_cost(now) - refitter.get_cost(run),
            refitter.is_better(run, now),
            suggestion,
        )
    return sorted(remedies.values(), key=lambda remedy: -remedy.gain)
