"""The verdict on a supervised run, from reference fits, and the commands that follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.core import registry
from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import UserError, quoted, unknown
from mlcli.core.monitor import FitContext
from mlcli.engines.mutual_information import feature_gains
from mlcli.inspection.verdict import Evidence, judge, with_next
from mlcli.io.numbers import to_number
from mlcli.io.target import Target
from mlcli.metrics.predictions import Scored, metric_names
from mlcli.metrics.scoring import baseline_of
from mlcli.preprocessing.class_weight import unweighted
from mlcli.preprocessing.pipeline import fit
from mlcli.render.blocks import VERDICTS, Advice
from mlcli.tasks.run import Run
from mlcli.tasks.table_splits import Experiment
from mlcli.workflows.config import Config
from mlcli.workflows.suggestions import command, data_command, train_command, with_settings

# A reference fit is bounded in rows, in features, and in rows × features × classes.
_REFERENCE_ROWS = 6000
_REFERENCE_FEATURES = 300
_REFERENCE_CELLS = 1_500_000
_CROSSED_ROWS = 2000
_FOLDS = 3
_JUDGED_ROWS = 5000


def parse_goal(config: Config, target: Target) -> tuple[str, float] | None:
    """A bare number is an accuracy or an RMSE."""
    if config.goal is None:
        return None
    metric, _, text = config.goal.rpartition("=")
    metric = metric.strip() or metric_names(target)[0]
    if metric not in metric_names(target):
        raise unknown("metric", metric, metric_names(target))
    value = to_number(text.strip())
    if value is not None and text.strip().endswith("%"):
        value /= 100
    if value is None or not 0 <= value <= (np.inf if metric in ("rmse", "mae", "log_loss") else 1):
        raise UserError(f"--goal must be a score such as accuracy=0.97, not {quoted(config.goal)}.")
    return metric, value


def advise(experiment: Experiment, run: Run, rivals: Sequence[Run], model_path: str) -> Advice:
    if not experiment.dev:
        again = train_command(replace(experiment.config, split="auto"), run.algorithm, {})
        return Advice(None, "Without dev rows, overfitting cannot be seen.", [again])
    each = [evidence_of(experiment, run, rivals, at) for at in range(len(experiment.targets))]
    verdicts = [judge(evidence) for evidence in each]
    # With several targets, the one with the gravest verdict speaks for the run.
    worst = min(range(len(each)), key=lambda at: VERDICTS.index(verdicts[at].verdict))
    advice, evidence = verdicts[worst], each[worst]
    if len(each) > 1:
        advice = replace(
            advice, evidence=f"For {quoted(evidence.dev.target.column)}: {advice.evidence}"
        )
    config = experiment.config
    if advice.verdict == "too_good":
        commands = [
            train_command(replace(config, drop=(*config.drop, *evidence.leaks)), run.algorithm, {})
        ]
    elif advice.verdict == "no_signal":
        commands = [
            data_command(
                "compare",
                replace(
                    config, cv=5 if experiment.rows["train"] > 20 and not config.group else None
                ),
            )
        ]
    elif advice.verdict == "good_fit":
        commands = [data_command("compare", config)] if not rivals else []
        if experiment.rows["test"] or rivals:
            commands.append(
                command("evaluate", model_path, *["--on", "test"] * bool(experiment.rows["test"]))
            )
    else:
        tries = remedies(experiment, run, advice.verdict or "", evidence)
        commands = [train_command(config, algorithm, changes) for algorithm, changes in tries]
        plain = unprepared(config)
        if (
            plain != config
            and advice.verdict != "not_converged"
            and (advice.verdict == "underfitting" or config.scale == "none")
        ):
            commands.insert(0, train_command(plain, run.algorithm, {}))
    return with_next(advice, commands or [data_command("compare", config)])


def unprepared(config: Config) -> Config:
    """Without the options that throw information away."""
    scale = None if config.scale == "none" else config.scale
    return replace(config, select=None, pca=None, remove_outliers=None, scale=scale)


def remedies(
    experiment: Experiment, run: Run, verdict: str, evidence: Evidence
) -> list[tuple[str, Mapping[str, object]]]:
    """Algorithms and changes of their settings, the most promising first."""
    config = experiment.config
    now = with_settings(config, run.algorithm, {})
    changes = run.learner.remedies(verdict, experiment.train[0])
    tries: list[tuple[str, Mapping[str, object]]] = [
        (run.algorithm, change)
        for change in changes[:2]
        if with_settings(config, run.algorithm, change) != now
    ]
    closest = evidence.closest_reference() or registry.DEFAULT
    if any(t.task not in registry.learner_type(closest).tasks for t in experiment.targets):
        closest = registry.DEFAULT
    if closest != run.algorithm:
        tries.append((closest, {}))
    elif config.params:
        defaults = vars(registry.create(closest))
        tries.append((closest, defaults))
    return tries


def evidence_of(experiment: Experiment, run: Run, rivals: Sequence[Run], at: int) -> Evidence:
    """About the target in place `at`."""
    config, target, train = experiment.config, experiment.targets[at], experiment.train[at]
    goal = parse_goal(config, target) if at == 0 else None
    count = len(run.scored["dev"][at])
    rows = np.arange(count)[:: -(-count // _JUDGED_ROWS)]

    def judged(scored: Scored) -> Scored:
        # Class weights tilt the probabilities on purpose, which is no fault of the fit.
        return scored if goal else unweighted(scored, config, train)

    dev = judged(run.scored["dev"][at].take(rows))
    fitted = {other.algorithm: other for other in (run, *rivals) if other.model is not None}
    references = {
        name: judged(other.scored["dev"][at].take(rows))
        for name, other in fitted.items()
        if other is not run
    }
    at_defaults = not (config.params or config.log_target) and config == unprepared(config)
    for name, params in _references(target).items():
        if not (name in fitted and at_defaults):
            key = f"reference {name} {at}"
            if key not in experiment.cache:
                shown = experiment.dev[at].take(
                    np.flatnonzero(~np.isnan(experiment.dev[at].y))[rows]
                )
                experiment.cache[key] = _reference_outputs(name, params, train, shown, config.seed)
            references[name] = replace(dev, outputs=experiment.cache[key])
    leaks = [finding.column or "" for finding in experiment.findings if finding.code == "leak"]
    on_train, curve = judged(run.scored["train"][at]), run.context.curve

    def cross_validated() -> list[Scored]:
        if (key := f"crossed {at}") not in experiment.cache:
            experiment.cache[key] = _cross_validated(train, target, config.seed)
        return list(experiment.cache[key])

    baseline = baseline_of(dev, train)
    return Evidence(on_train, dev, baseline, references, curve, cross_validated, leaks, goal)


def _references(target: Target) -> dict[str, dict[str, Any]]:
    listed = registry.REFERENCES.items()
    return {
        name: params for name, params in listed if target.task in registry.learner_type(name).tasks
    }


def _cross_validated(train: Dataset, target: Target, seed: int) -> list[Scored]:
    rng = np.random.default_rng([seed, 4])
    sample = train.labelled().sample(_CROSSED_ROWS, rng)
    folds, found = rng.permutation(len(sample)) % _FOLDS, []
    for name, params in _references(target).items():
        outputs = np.tile(sample.prior, (len(sample), 1))
        for fold in range(_FOLDS * (len(sample) >= 2 * _FOLDS)):
            fitted, held = (
                sample.take(np.flatnonzero(rows)) for rows in (folds != fold, folds == fold)
            )
            # Nothing stops on the rows that are predicted, and each fold's own mean is no signal.
            short = params | {"early_stopping": False, "trees": 30} if "trees" in params else params
            outputs[folds == fold] += (
                _reference_outputs(name, short, fitted, held, seed) - fitted.prior
            )
        found.append(Scored(outputs, sample.y, target, sample.weights))
    return found


def _reference_outputs(
    name: str, params: Mapping[str, object], train: Dataset, dev: Dataset, seed: int
) -> Array:
    rng = np.random.default_rng([seed, 2])
    width = min(train.width, _REFERENCE_FEATURES) * max(1, train.classes // 3)
    sample = train.labelled().sample(
        int(np.clip(_REFERENCE_CELLS // width, 1000, _REFERENCE_ROWS)), rng
    )
    if sample.width > _REFERENCE_FEATURES:
        kept = np.sort(np.argsort(-feature_gains(sample.sample(1000, rng)))[:_REFERENCE_FEATURES])
        features = tuple(sample.features[at] for at in kept)
        sample, dev = (
            replace(part, x=part.x[:, kept], features=features) for part in (sample, dev)
        )
    context = FitContext(rng, dev.labelled().sample(2000, rng) or None)
    return fit(registry.create(name, params), sample, context).predict(dev.x)
