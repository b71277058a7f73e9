"""Fitting the candidates of `compare` and `tune` within a budget, the most promising first."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mlcli.core import registry
from mlcli.core.deadline import split_time
from mlcli.core.errors import RunFailed, TimedOut, UserError
from mlcli.core.learner import PATIENCE_SECONDS, PREDICTIVE, SUPERVISED, Learner
from mlcli.ensemble.blending import Ensemble
from mlcli.model_selection.cross_validation import CVResult
from mlcli.model_selection.executors import Executor, Job, count_quick_workers, open_executor
from mlcli.model_selection.folds import choose_fold_count
from mlcli.model_selection.session import Session
from mlcli.tasks import get_task
from mlcli.tasks.run import DataSplits, Run
from mlcli.tasks.supervised.blending import blend_runs, estimate_blend_weights
from mlcli.tasks.supervised.runs import choose_fold_learner, pool_folds
from mlcli.tasks.table_splits import TableSplits
from mlcli.workflows.candidates import Candidate, explain_skipping
from mlcli.workflows.config import Config
from mlcli.workflows.fitting import (
    drop_folds,
    fit_other_fold,
    fit_run,
    get_folds,
    report_time_limit,
)
from mlcli.workflows.results import LeaderboardEntry

# Folds are automatic up to this many rows, and this forecast for one fit of the default algorithm.
_MAX_FOLDED_ROWS, _MAX_FOLDED_SECONDS = 60_000, 8.0
# An algorithm that adds nothing on dev is still cross-validated if one fit takes less than this.
_CHEAP_SECONDS = 0.15
# Automatic folds are used only if the algorithms that finish them hold this much of the blend.
_MIN_FOLDED_WEIGHT = 0.7
# The share of the time that the first algorithm may take.
_FIRST_SHARE = 0.6


@dataclass(frozen=True, eq=False)
class Ranking:
    # Without folds, if there was no time for them.
    splits: DataSplits
    # Those that were scored as the splits say, and those that were scored on dev alone.
    candidates: list[Candidate]
    screened_out: list[Candidate]
    # Those that failed or had no time.
    left_out: list[LeaderboardEntry]


def choose_folds(splits: DataSplits) -> DataSplits:
    """Settle an automatic `cv`: folds, wherever they are affordable and can be made."""
    spec = splits.spec
    if not isinstance(splits, TableSplits) or spec.cv or spec.dev or splits.task not in SUPERVISED:
        return splits
    sizes = splits.rows["train"], splits.rows["dev"]
    forecast = registry.create(registry.DEFAULT).estimate_fit_time(splits.train)
    if sum(sizes) <= _MAX_FOLDED_ROWS and forecast <= _MAX_FOLDED_SECONDS:
        with suppress(UserError):
            return splits.with_folds(choose_fold_count(*sizes))
    return splits


def require_validation_rows(splits: DataSplits) -> None:
    if splits.task in PREDICTIVE and not (splits.rows["dev"] or get_folds(splits)):
        raise UserError("Algorithms are compared on dev rows, and there are none.", "Add --cv 5.")


class Ranker:
    """Fits each algorithm to the holdout, and then those that are worth it to the other folds.

    `is_named` says whether the user chose the algorithms, and `needs_folds` the folds.
    """

    def __init__(
        self,
        splits: DataSplits,
        settings: Mapping[str, dict[str, Any]],
        executor: Executor,
        session: Session,
        is_named: bool,
        needs_folds: bool,
    ) -> None:
        self._splits, self._settings, self._executor, self._session = (
            splits,
            settings,
            executor,
            session,
        )
        self._is_named = is_named
        self._needs_folds = get_folds(splits) is not None and (
            needs_folds or not splits.rows["dev"]
        )
        self._learners = {
            name: registry.create(registry.get_member_algorithm(name), params)
            for name, params in settings.items()
        }
        self._forecasts = {name: self._forecast(own) for name, own in self._learners.items()}
        self._left_out: dict[str, LeaderboardEntry] = {}

    def rank(self) -> Ranking:
        splits, runs = self._splits, self._fit_holdouts()
        ranked = (
            self._fit_folds(splits, runs)
            if isinstance(splits, TableSplits) and splits.folds and runs
            else {}
        )
        if not ranked and not self._needs_folds:
            splits, ranked = drop_folds(splits), runs
        left_out = [self._left_out[name] for name in self._settings if name in self._left_out]
        if not ranked:
            reasons = " ".join(f"{entry.algorithm}: {entry.reason}" for entry in left_out)
            raise RunFailed("No algorithm finished.", reasons or "Allow more time, or fewer folds.")
        fitted = [
            Candidate(name, params, runs[name], ranked.get(name, runs[name]))
            for name, params in self._settings.items()
            if name in runs and name not in self._left_out
        ]
        inside, outside = (
            [c for c in fitted if (c.name in ranked) is state] for state in (True, False)
        )
        return Ranking(splits, inside, outside, left_out)

    def _forecast(self, learner: Learner[Any]) -> float:
        # Settings that a forecast refuses are reported by the fit.
        with suppress(UserError):
            return get_task(self._splits.task).estimate_fit_time(self._splits, learner)
        return 0.0

    def _leave_out(self, name: str, status: str, reason: object) -> None:
        self._left_out[name] = LeaderboardEntry(algorithm=name, status=status, reason=str(reason))

    def _fit_holdouts(self) -> dict[str, Run]:
        """The default algorithm comes first, and then those that promise most for their time."""
        forecasts, runs, session = self._forecasts, dict[str, Run](), self._session
        if self._needs_folds:
            session = replace(
                session, deadline=split_time(session.deadline, 1 / self._splits.spec.n_folds)
            )

        def get_place(name: str) -> tuple[bool, float]:
            entry = registry.ALGORITHMS[registry.get_member_algorithm(name)]
            return name != registry.DEFAULT, forecasts[name] / entry.prior_weight

        def make_jobs() -> Iterator[tuple[str, Job[Run]]]:
            for place, name in enumerate(sorted(forecasts, key=get_place)):
                left, forecast, learner = (
                    session.seconds_left,
                    forecasts[name],
                    self._learners[name],
                )
                # What can stop early still gets its turn under a time limit.
                fits_in = forecast < 3 * left or learner.needs_validation
                if place and (
                    left <= 0 or not (fits_in and (self._is_named or forecast < PATIENCE_SECONDS))
                ):
                    self._leave_out(name, "skipped", explain_skipping(forecast, left))
                    continue
                share = math.sqrt(self._executor.size / (len(forecasts) - place))
                share = min(1.0, share if place else max(share, _FIRST_SHARE))
                yield name, Job(partial(fit_run, learner), left * share, self._executor.threads)

        for name, outcome in self._executor.run(make_jobs()):
            if isinstance(outcome, UserError):
                self._leave_out(name, "failed", outcome)
            else:
                runs[name] = outcome
            session.progress("Algorithms", len(runs) + len(self._left_out), len(forecasts))
        return {name: runs[name] for name in self._settings if name in runs}

    def _fit_folds(self, splits: TableSplits, runs: Mapping[str, Run]) -> dict[str, Run]:
        """Return the runs that finish every fold, or none if those are too poor a choice."""
        assert splits.folds is not None
        indices, weights = splits.folds.to_fit, dict.fromkeys(runs, 1 / len(runs))
        if splits.task in SUPERVISED and splits.dev is not None:
            weights = estimate_blend_weights(runs)
        chosen = self._choose_for_folds(runs, weights, len(indices))
        results: dict[str, dict[int, CVResult]] = {name: {} for name in chosen}

        def make_jobs() -> Iterator[tuple[tuple[str, int], Job[CVResult]]]:
            for name in chosen:
                learner = choose_fold_learner(splits, runs[name])
                for index in indices:
                    if (left := self._session.seconds_left) > 0 and name not in self._left_out:
                        seconds = left * min(1.0, self._executor.size / (len(indices) - index))
                        work = partial(fit_other_fold, learner, index)
                        yield (name, index), Job(work, seconds, self._executor.threads)

        for (name, index), outcome in self._executor.run(make_jobs()):
            if not isinstance(outcome, UserError):
                results[name][index] = outcome
            elif self._needs_folds and not isinstance(outcome, TimedOut):
                self._leave_out(name, "failed", outcome)
            self._session.progress(
                "Folds", sum(map(len, results.values())), len(chosen) * len(indices)
            )
        whole = [name for name in runs if len(results.get(name, ())) == len(indices)]
        if not self._holds_enough(whole, weights):
            return {}
        return {
            name: report_time_limit(
                pool_folds(splits, runs[name], [results[name][i] for i in indices])
            )
            for name in whole
        }

    def _choose_for_folds(
        self, runs: Mapping[str, Run], weights: Mapping[str, float], count: int
    ) -> list[str]:
        """Choose by the weight in a blend on dev, as far as the time limit allows."""
        chosen, left = list[str](), self._session.seconds_left * self._executor.size
        for name in sorted(runs, key=lambda name: (-weights[name], self._forecasts[name])):
            is_wanted = self._is_named or self._needs_folds or name == registry.DEFAULT
            is_worthwhile = is_wanted or weights[name] or self._forecasts[name] < _CHEAP_SECONDS
            seconds = count * runs[name].seconds["fit"]
            if is_worthwhile and (seconds < left or self._needs_folds):
                chosen.append(name)
                left -= seconds
        return chosen if self._holds_enough(chosen, weights) else []

    def _holds_enough(self, names: Sequence[str], weights: Mapping[str, float]) -> bool:
        return self._needs_folds or sum(weights[name] for name in names) >= _MIN_FOLDED_WEIGHT


def blend_members(splits: TableSplits, learner: Ensemble, config: Config, session: Session) -> Run:
    """Score each member of an ensemble out of fold, and blend them."""
    with open_executor(config, splits, session.progress, count_quick_workers(config)) as executor:
        settings = learner.list_member_params(splits.train)
        ranking = Ranker(
            splits, settings, executor, session, is_named=True, needs_folds=True
        ).rank()
    if failed := [entry for entry in ranking.left_out if entry.status == "failed"]:
        raise RunFailed(f"The member {failed[0].algorithm} failed.", failed[0].reason)
    runs = {candidate.name: candidate.ranked for candidate in ranking.candidates}
    return blend_runs(splits, learner, runs, session.make_context(config.seed, registry.BLENDER))
