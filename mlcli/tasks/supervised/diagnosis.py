"""The verdict on a supervised run, and the suggestions that follow from it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.core import registry
from mlcli.core.cost import CostSettings
from mlcli.core.dataset import TargetInfo
from mlcli.core.errors import TimedOut, UserError, unknown_name_error
from mlcli.core.findings import (
    VERDICTS,
    Diagnosis,
    Suggestion,
    suggest_evaluation,
    suggest_training,
)
from mlcli.core.formatting import quote
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array
from mlcli.core.specs import PreprocessingSpec
from mlcli.inspection.evidence import Evidence, describe_missed_class
from mlcli.inspection.verdict import diagnose_fit, diagnose_without_references
from mlcli.io.numbers import to_number
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.registry import get_metric, list_metrics
from mlcli.model_selection.cross_validation import Fold
from mlcli.tasks.run import Run
from mlcli.tasks.supervised.reference import (
    cross_validate_references,
    list_references,
    predict_with_reference,
)
from mlcli.tasks.table_splits import TableSplits

_MAX_JUDGED_ROWS, _RESAMPLES = 5000, 5


def parse_goal(text: str | None, target: TargetInfo) -> tuple[str, float] | None:
    """Parse the attainable score. A bare number is an accuracy or an RMSE."""
    if text is None:
        return None
    metric, _, number = text.rpartition("=")
    metric = metric.strip() or list_metrics(target)[0]
    if metric not in list_metrics(target):
        raise unknown_name_error("metric", metric, list_metrics(target))
    value = to_number(number.strip())
    if value is not None and number.strip().endswith("%"):
        value /= 100
    if value is None or not 0 <= value <= (1 if get_metric(metric).greater_is_better else np.inf):
        raise UserError(f"--goal must be a score such as accuracy=0.97, not {quote(text)}.")
    return metric, value


def diagnose_run(splits: TableSplits, run: Run, rivals: Sequence[Run]) -> Diagnosis:
    if splits.dev is None and splits.folds is None:
        again = suggest_training(run.algorithm, split="auto")
        return Diagnosis(None, "Without dev rows, overfitting cannot be seen.", (again,))
    try:
        each = [_gather_evidence(splits, run, rivals, i) for i in range(len(splits.train.targets))]
        diagnoses = [diagnose_fit(evidence) for evidence in each]
    except TimedOut:
        unjudged = diagnose_without_references(run.fit.history, run.fit.timed_out)
        return unjudged.with_suggestions([suggest_training(run.algorithm, time_limit=None)])
    # With several targets, the one with the gravest verdict speaks for the run.
    diagnosis, evidence = min(
        zip(diagnoses, each, strict=True),
        key=lambda pair: VERDICTS.index(pair[0].verdict),
    )
    if len(each) > 1:
        diagnosis = replace(
            diagnosis, evidence=f"For {quote(evidence.dev.target.column)}: {diagnosis.evidence}"
        )
    suggestions = _suggest(splits, run, diagnosis.verdict or "", evidence, bool(rivals))
    return diagnosis.with_suggestions(suggestions or [Suggestion("compare")])


def is_borderline(splits: TableSplits, run: Run, verdict: str | None) -> bool:
    """Say whether resampling the dev rows of one target changes the verdict on its fit."""
    if verdict not in ("good_fit", "inconclusive", "overfitting", "underfitting"):
        return False
    evidence, rng = _gather_evidence(splits, run, [], 0), np.random.default_rng(0)
    dev, baseline = (own.take(evidence.rows) for own in (evidence.dev, evidence.baseline))
    for rows in rng.integers(len(dev), size=(_RESAMPLES, len(dev))):
        resample = replace(
            evidence,
            dev=dev.take(rows),
            baseline=baseline.take(rows),
            rows=np.arange(len(rows)),
            references={name: own.take(rows) for name, own in evidence.references.items()},
            missed_class=describe_missed_class(dev.take(rows)),
        )
        if diagnose_fit(resample).verdict not in (verdict, "no_signal"):
            return True
    return False


def _suggest(
    splits: TableSplits, run: Run, verdict: str, evidence: Evidence, was_compared: bool
) -> list[Suggestion]:
    spec, has_test = splits.spec, bool(splits.rows["test"])
    if verdict == "too_good":
        return [suggest_training(run.algorithm, drop=(*spec.drop, *evidence.leaks))]
    if verdict == "inconclusive" and evidence.missed_class and (cure := _favor_rare_class(splits)):
        return [suggest_training(run.algorithm, None, **cure)]
    if verdict == "not_converged" and evidence.timed_out:
        return [suggest_training(run.algorithm, time_limit=None)]
    if verdict in ("no_signal", "inconclusive") and was_compared and spec.n_folds > 1:
        return [suggest_evaluation(has_test)]
    if verdict in ("no_signal", "inconclusive"):
        return [Suggestion("compare", {"cv": None})]
    if verdict == "good_fit":
        suggestions = [] if was_compared else [Suggestion("compare")]
        return (
            [*suggestions, suggest_evaluation(has_test)]
            if has_test or was_compared
            else suggestions
        )
    suggestions = _suggest_other_fits(splits, run, verdict, evidence)
    plain = undo_lossy_steps(spec)
    if plain and verdict != "not_converged" and (verdict == "underfitting" or spec.scale == "none"):
        suggestions.insert(0, suggest_training(run.algorithm, None, **plain))
    return suggestions


def _favor_rare_class(splits: TableSplits) -> dict[str, str]:
    """Find an option, not yet used, that makes the model predict a rare class more often."""
    spec, targets = splits.spec, splits.train.targets
    if spec.error_costs:
        return {}
    if len(targets) == 1 and targets[0].positive is not None and spec.threshold is None:
        # F1 is about the positive class, which need not be the rare one.
        is_rare = splits.train.drop_unlabelled().prior[targets[0].positive] < 0.5
        return {"threshold": "f1" if is_rare else "balanced_accuracy"}
    return {} if spec.class_weight or spec.threshold else {"class_weight": "balanced"}


def undo_lossy_steps(spec: PreprocessingSpec) -> dict[str, Any]:
    """Find the changes of options that stop the pipeline from discarding information."""
    keys = [key for key in ("select", "pca", "remove_outliers") if getattr(spec, key)]
    return dict.fromkeys([*keys, "scale"] if spec.scale == "none" else keys)


def _suggest_other_fits(
    splits: TableSplits, run: Run, verdict: str, evidence: Evidence
) -> list[Suggestion]:
    """Suggest other settings, and then another algorithm."""
    changes = run.resolved_learner.suggest_params(verdict, splits.train.split_by_target()[0])
    suggestions = [
        suggest_training(run.algorithm, change)
        for change in changes[:2]
        if registry.apply_changes(run.learner, change) != run.learner
    ]
    closest = evidence.find_best_reference() or registry.DEFAULT
    if any(t.task not in registry.get_learner_type(closest).tasks for t in splits.train.targets):
        closest = registry.DEFAULT
    if closest != run.algorithm:
        suggestions.append(suggest_training(closest))
    elif run.learner != (defaults := _create_default(closest, splits)):
        suggestions.append(suggest_training(closest, vars(defaults)))
    return suggestions


def _create_default(algorithm: str, splits: TableSplits) -> Learner[Any]:
    """Create an algorithm with its defaults, and the run's cost if it has a choice of cost."""
    cost, takes_cost = (
        splits.spec.cost,
        issubclass(registry.get_learner_type(algorithm), CostSettings),
    )
    return registry.create(algorithm, cost.to_params() if cost and takes_cost else {})


def _list_folds(splits: TableSplits, index: int, rows: Array) -> list[Fold]:
    """List the folds of one target, which validate on only these `rows` of its predictions."""
    folds, start, listed = [splits.holdout], 0, []
    if splits.folds is not None:
        folds = [splits.folds.take(i, may_tune=True) for i in range(len(splits.folds.pairs))]
    for fold in folds:
        assert fold.valid is not None
        train, valid = (part.split_by_target()[index] for part in (fold.train, fold.valid))
        present = np.flatnonzero(valid.has_target)
        if len(own := rows[(rows >= start) & (rows < start + len(present))] - start):
            listed.append(Fold(train, valid.take(present[own]), may_tune=True))
        start += len(present)
    return listed


def _gather_evidence(splits: TableSplits, run: Run, rivals: Sequence[Run], index: int) -> Evidence:
    """Gather the evidence about one target."""
    spec, cache, train = splits.spec, splits.reference_cache, splits.train.split_by_target()[index]
    goal = parse_goal(spec.goal, train.targets[0]) if index == 0 else None
    count = len(run.predictions["dev"][index])
    rows = np.arange(count)[:: -(-count // _MAX_JUDGED_ROWS)]
    dev = run.predictions["dev"][index]
    references = {other.algorithm: other.predictions["dev"][index].take(rows) for other in rivals}
    # A reference is redundant beside a run of the same algorithm with its defaults.
    is_plain = not (spec.log_target or undo_lossy_steps(spec))
    redundant = {
        other.algorithm
        for other in (run, *rivals)
        if is_plain
        and other.learner == _create_default(other.algorithm, splits)
        and not other.fit.timed_out
    }
    for name in list_references(train.targets[0]):
        if name not in redundant:
            if (key := (name, index, run.validation.folds)) not in cache:
                cache[key] = predict_with_reference(
                    name, _list_folds(splits, index, rows), spec.seed
                )
            references[name] = replace(dev.take(rows), outputs=cache[key], decisions=None)

    def cross_validated() -> list[Predictions]:
        if ("train", index, 0) not in cache:
            cache["train", index, 0] = cross_validate_references(train, spec.seed)
        return list(cache["train", index, 0])

    return Evidence(
        train=run.predictions["train"][index],
        dev=dev,
        baseline=run.baselines["dev"][index],
        rows=rows,
        references=references,
        curve=run.fit.history,
        cross_validated=cross_validated,
        leaks=[finding.column or "" for finding in splits.findings if finding.code == "leak"],
        goal=goal,
        timed_out=run.fit.timed_out,
        missed_class=describe_missed_class(dev),
    )
