"""Fit several algorithms on one split, and rank them on dev."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from mlcli.core import registry
from mlcli.core.errors import RunFailed, UserError
from mlcli.core.findings import Diagnosis, Finding
from mlcli.core.learner import PATIENCE_SECONDS, PREDICTIVE
from mlcli.metrics.uncertainty import is_tied
from mlcli.model_selection.executors import Job, open_executor
from mlcli.model_selection.session import Progress, Session, ignore_progress, open_session
from mlcli.tasks import get_task
from mlcli.tasks.run import DataSplits
from mlcli.tasks.supervised.selection import cross_fit_selection
from mlcli.tasks.table_splits import TableSplits
from mlcli.workflows.candidates import (
    Candidate,
    assign_settings,
    blend_candidates,
    create_named_learners,
    explain_skipping,
    fit_candidate,
    list_suitable_algorithms,
)
from mlcli.workflows.config import Config
from mlcli.workflows.load_data import get_ranking_metric, load_splits
from mlcli.workflows.results import Leaderboard, LeaderboardEntry
from mlcli.workflows.suggestions import complete_diagnosis
from mlcli.workflows.train import (
    diagnose_and_time,
    make_result,
    reserve_refit_time,
    with_ranked_scores,
)

# With fewer dev rows than this, algorithms are ranked out of fold, if there is time.
_SMALL_DEV, _SECONDS_FOR_FOLDS = 100, 20


def compare(config: Config, progress: Progress = ignore_progress) -> Leaderboard:
    config = replace(config, algorithms=tuple(dict.fromkeys(config.algorithms)))
    learners = create_named_learners(config)
    with open_session(config, progress) as session:
        return rank_algorithms(load_splits(config, learners, session), config, session)


def rank_algorithms(splits: DataSplits, config: Config, session: Session) -> Leaderboard:
    """Fit the config's algorithms, or all that suit, and their blend."""
    if isinstance(splits, TableSplits):
        splits = splits.with_folds(_SMALL_DEV if session.seconds_left > _SECONDS_FOR_FOLDS else 0)
    session = reserve_refit_time(splits, session, 0.3)
    if splits.task in PREDICTIVE and not (splits.rows["dev"] or splits.spec.cv):
        raise UserError("Algorithms are compared on dev rows, and there are none.", "Add --cv 5.")
    settings = assign_settings(config, config.algorithms or list(registry.ALGORITHMS))
    names = config.algorithms or list_suitable_algorithms(splits)
    candidates, left_out = _fit_candidates(
        splits, config, {name: settings[name] for name in names}, session
    )
    if not candidates:
        reasons = " ".join(f"{entry.algorithm}: {entry.reason}" for entry in left_out)
        raise RunFailed("No algorithm finished.", reasons)
    if blend := blend_candidates(splits, candidates, session):
        candidates.append(blend)
    metric = get_ranking_metric(splits)
    candidates.sort(key=lambda candidate: candidate.ranked.get_cost(metric))
    best, entries, diagnoses = candidates[0], [], []
    for candidate in candidates:
        rivals = [
            c.run for c in candidates if c is not candidate and c.run.algorithm != registry.BLENDER
        ]
        diagnoses.append(diagnose_and_time(splits, candidate.run, rivals, session))
        diagnosis = complete_diagnosis(diagnoses[-1], candidate.make_config(config, splits))
        entries.append(_make_entry(candidate, best, metric, diagnosis))
    winner = make_result(splits, best.make_config(config, splits), best.run, diagnoses[0], session)
    winner = with_ranked_scores(winner, best.ranked, config)
    findings = [*winner.findings, *(finding for c in candidates for finding in c.run.fit.findings)]
    findings += [Finding(e.status, f"{e.algorithm} {e.status}: {e.reason}") for e in left_out]
    return Leaderboard(
        metric=metric,
        results=entries + left_out,
        winner=winner,
        baseline=best.ranked.baseline,
        cv=splits.spec.cv,
        expected=cross_fit_selection([c.ranked for c in candidates], metric),
        findings=tuple(dict.fromkeys(findings)),
    )


def _fit_candidates(
    splits: DataSplits, config: Config, settings: Mapping[str, dict[str, Any]], session: Session
) -> tuple[list[Candidate], list[LeaderboardEntry]]:
    """Return the fitted candidates, and the entries of those that failed or had no time."""
    learners = {name: registry.create(name, params) for name, params in settings.items()}
    forecasts, outcomes = dict.fromkeys(learners, 0.0), dict[str, Candidate | LeaderboardEntry]()
    for name, learner in learners.items():
        # Settings that a forecast refuses are reported by the fit.
        with suppress(UserError):
            forecasts[name] = get_task(splits.task).estimate_fit_time(splits, learner) * (
                1 + (splits.spec.cv or 0)
            )

    def make_jobs() -> Iterator[tuple[str, Job[Candidate]]]:
        """The quickest come first."""
        for place, name in enumerate(sorted(learners, key=forecasts.__getitem__)):
            left, forecast = session.seconds_left, forecasts[name]
            is_wanted = bool(config.algorithms) or name == registry.DEFAULT
            # What can stop early still gets its turn under a time limit.
            fits_in = forecast < 3 * left or learners[name].needs_validation
            if place and (
                left <= 0 or not (fits_in and (is_wanted or forecast < PATIENCE_SECONDS))
            ):
                reason = explain_skipping(forecast, left)
                outcomes[name] = LeaderboardEntry(algorithm=name, status="skipped", reason=reason)
            else:
                work = partial(fit_candidate, name, settings[name])
                yield name, Job(work, left / math.sqrt(len(learners) - place), config.threads)

    with open_executor(config, splits, session.progress) as executor:
        for name, outcome in executor.run(make_jobs()):
            if isinstance(outcome, UserError):
                outcomes[name] = LeaderboardEntry(
                    algorithm=name, status="failed", reason=str(outcome)
                )
            else:
                outcomes[name] = outcome
    ordered = [outcomes[name] for name in learners]
    return [o for o in ordered if isinstance(o, Candidate)], [
        o for o in ordered if isinstance(o, LeaderboardEntry)
    ]


def _make_entry(
    candidate: Candidate, best: Candidate, metric: str, diagnosis: Diagnosis
) -> LeaderboardEntry:
    run, ranked = candidate.run, candidate.ranked
    own = ranked.predictions.get("dev", [])
    return LeaderboardEntry(
        algorithm=run.algorithm,
        status="ok",
        params=run.fit.params,
        metrics=ranked.metrics,
        tied=is_tied(best.ranked.predictions["dev"][0], own[0], metric) if len(own) == 1 else None,
        diagnosis=diagnosis,
        details=run.fit.details,
        seconds=ranked.seconds,
    )
