"""Fit several algorithms and their blend, and rank them on the same held-out rows."""

from collections.abc import Sequence
from dataclasses import replace

from mlcli.core import registry
from mlcli.core.findings import Diagnosis, Finding
from mlcli.metrics.uncertainty import is_tied
from mlcli.model_selection.executors import count_quick_workers, open_executor
from mlcli.model_selection.session import Progress, Session, ignore_progress, open_session
from mlcli.tasks.run import DataSplits
from mlcli.tasks.supervised.selection import cross_fit_selection
from mlcli.workflows.candidates import (
    Candidate,
    assign_settings,
    blend_candidates,
    choose_winner,
    create_named_learners,
    list_suitable_algorithms,
)
from mlcli.workflows.config import Config
from mlcli.workflows.fitting import drop_folds, get_folds, reserve_refit_time
from mlcli.workflows.load_data import get_ranking_metric, load_splits
from mlcli.workflows.ranking import Ranker, Ranking, choose_folds, require_validation_rows
from mlcli.workflows.results import Leaderboard, LeaderboardEntry
from mlcli.workflows.suggestions import complete_diagnosis
from mlcli.workflows.train import diagnose_and_time, make_result


def compare(config: Config, progress: Progress = ignore_progress) -> Leaderboard:
    config = replace(config, algorithms=tuple(dict.fromkeys(config.algorithms)))
    learners = create_named_learners(config)
    with open_session(config, progress) as session:
        return rank_algorithms(load_splits(config, learners, session), config, session)


def rank_algorithms(splits: DataSplits, config: Config, session: Session) -> Leaderboard:
    """Fit the config's algorithms, or all that suit, and their blend."""
    splits = choose_folds(splits)
    session = reserve_refit_time(splits, session, 0.3)
    require_validation_rows(splits)
    settings = assign_settings(config, config.algorithms or list(registry.ALGORITHMS))
    settings = {
        name: settings[name] for name in config.algorithms or list_suitable_algorithms(splits)
    }
    # Without folds the table is large, and each fit uses every core by itself.
    workers = count_quick_workers(config) if get_folds(splits) else 0
    with open_executor(config, splits, session.progress, workers) as executor:
        ranking = Ranker(
            splits, settings, executor, session, bool(config.algorithms), bool(config.cv)
        ).rank()
    splits, metric = ranking.splits, get_ranking_metric(splits)
    singles = sorted(ranking.candidates, key=lambda own: own.ranked.get_cost(metric))
    blend = blend_candidates(splits, ranking.candidates, session)
    best = choose_winner(singles[0], blend, metric)
    others = [own for own in (*singles, blend, *ranking.screened_out) if own and own is not best]
    ordered = [best, *sorted(others, key=lambda own: own.ranked.get_cost(metric))]
    diagnoses = [_diagnose(ranking, candidate, session) for candidate in ordered]
    entries = [
        _make_entry(
            own, best, metric, complete_diagnosis(diagnosis, own.make_config(config, splits))
        )
        for own, diagnosis in zip(ordered, diagnoses, strict=True)
    ]
    winner = make_result(
        splits, best.make_config(config, splits), best.ranked, diagnoses[0], session
    )
    findings = [*winner.findings, *(found for own in ordered for found in own.ranked.fit.findings)]
    findings += [
        Finding(e.status, f"{e.algorithm} {e.status}: {e.reason}") for e in ranking.left_out
    ]
    return Leaderboard(
        metric=metric,
        results=entries + ranking.left_out,
        winner=winner,
        baseline=best.ranked.baseline,
        cv=splits.spec.cv if get_folds(splits) else None,
        expected=best.ranked.metrics["dev"] if best is blend else _expect(singles, metric),
        findings=tuple(dict.fromkeys(findings)),
    )


def _diagnose(ranking: Ranking, candidate: Candidate, session: Session) -> Diagnosis:
    """Judge a candidate against the others that were scored on the same rows."""
    others = [own for own in ranking.candidates if own is not candidate]
    if candidate in ranking.screened_out:
        return diagnose_and_time(
            drop_folds(ranking.splits), candidate.run, [own.run for own in others], session
        )
    return diagnose_and_time(
        ranking.splits, candidate.ranked, [own.ranked for own in others], session
    )


def _expect(candidates: Sequence[Candidate], metric: str) -> dict[str, float]:
    """Estimate the metrics of the best candidate on new rows, if they all predict one target."""
    each = [own.ranked.predictions.get("dev", []) for own in candidates]
    return (
        cross_fit_selection([own for (own,) in each], metric).metrics() if len(each[0]) == 1 else {}
    )


def _make_entry(
    candidate: Candidate, best: Candidate, metric: str, diagnosis: Diagnosis
) -> LeaderboardEntry:
    run, folds = candidate.ranked, candidate.ranked.validation.folds
    own, tied = run.predictions.get("dev", []), None
    if len(own) == 1:
        has_same_rows = folds == best.ranked.validation.folds
        tied = has_same_rows and is_tied(best.ranked.predictions["dev"][0], own[0], metric)
    return LeaderboardEntry(
        algorithm=run.algorithm,
        status="ok",
        params=run.fit.params,
        metrics=run.metrics,
        folds=folds,
        tied=tied,
        diagnosis=diagnosis,
        details=run.fit.details,
        seconds=run.seconds,
    )
