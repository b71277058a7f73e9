"""Transductive support vector machine."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from mlcli.algorithms.svm.base import (
    SVMLearner,
    drop_zero_weight,
    join_validation_rows,
    make_search_folds,
)
from mlcli.algorithms.svm.kernel_functions import Gram
from mlcli.algorithms.svm.platt import expand_to_classes, fit_platt
from mlcli.algorithms.svm.solver import (
    ROUGH,
    Solution,
    make_duals,
    make_solution,
    make_svm_targets,
    solve_all,
)
from mlcli.algorithms.svm.svm import SupportVectorMachine
from mlcli.core.composition import chain_models
from mlcli.core.dataset import Dataset
from mlcli.core.deadline import split_time, take_until
from mlcli.core.findings import Finding
from mlcli.core.matrix import Array
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor
from mlcli.engines.losses import softmax

_MAX_LABELLED, _MAX_UNLABELLED = 20_000, 5000
# In nats of log loss over all held-out rows.
_CLEAR_HARM = 4.0
# For each round: the share of unlabelled rows that take part, and their cost as a share of c.
_ROUNDS = [(0.0, 0.0), *zip(np.linspace(0.2, 0.8, 8), np.geomspace(0.05, 0.3, 8), strict=True)]


@dataclass(frozen=True)
class TransductiveSVM(SVMLearner):
    """Transductive SVM: semi-supervised, with a margin that is wide for unlabelled rows too.

    Joachims, "Transductive Inference for Text Classification using Support Vector Machines",
    1999.
    """

    tasks: ClassVar = ("classification",)
    is_semi_supervised: ClassVar = True

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> Predictor:
        known = drop_zero_weight(data.drop_unlabelled())
        unknown = data.take(np.flatnonzero(np.isnan(data.y) & (data.weights > 0)))
        most = _MAX_UNLABELLED if len(known) <= _MAX_LABELLED else 0
        if len(unknown) > most:
            message = f"Used {most:,} of the {len(unknown):,} unlabelled rows, to bound the time."
            monitor.findings.append(Finding("unlabelled_sampled", message))
        if not (most and unknown):
            return self._to_supervised()._fit(known, valid, monitor)
        unknown = unknown.sample(most, monitor.rng)
        folds = make_search_folds(known, monitor.rng)
        learner = self._search_params(folds, monitor)
        # Guessed labels carry what the true ones say, so each fold makes its own guesses.
        trial = Monitor(replace(monitor.context, deadline=split_time(monitor.deadline, 0.6)))
        decisions = [
            learner._transduce(train, unknown, trial).machines.decision_function(held.x)
            for train, held in take_until(trial.deadline, folds)
        ]
        if not trial.has_time():
            monitor.report_shortcut("The time limit was too short to use the unlabelled rows.")
            return learner._to_supervised()._fit(known, valid, monitor)
        held = join_validation_rows(folds)
        platt, loss = fit_platt(np.vstack(decisions), held)
        plain_loss = fit_platt(learner._rough_decisions(folds, monitor.deadline), held)[1]
        if (loss - plain_loss) * len(held) > _CLEAR_HARM:
            message = "Guessed labels did worse on held-out train rows, so they were left out."
            monitor.findings.append(Finding("unlabelled_unused", message))
            return learner._to_supervised()._fit(known, valid, monitor)
        solution = learner._transduce(known, unknown, monitor, valid, drawn=True)
        self._report(solution, known, monitor)
        return chain_models(solution.machines, platt)

    def _to_supervised(self) -> SupportVectorMachine:
        return SupportVectorMachine().with_params(vars(self))

    def estimate_fit_time(self, data: Dataset) -> float:
        known = data.drop_unlabelled()
        rows = len(known) + min(len(data) - len(known), _MAX_UNLABELLED)
        rounds = rows**2 * (2e-8 * max(1, data.n_classes / 2) + 6e-11 * data.n_features)
        is_transductive = len(known) < len(data) and len(known) <= _MAX_LABELLED
        return self._to_supervised().estimate_fit_time(known) + is_transductive * rounds

    def _transduce(
        self,
        known: Dataset,
        unknown: Dataset,
        monitor: Monitor,
        valid: Dataset | None = None,
        drawn: bool = False,
    ) -> Solution:
        problem, count = self._problem(known, valid), len(known)
        rows = known.concatenate(unknown)
        center = rows.x.mean(axis=0)
        gram = Gram.of(problem.kernel, rows.x - center)
        record = problem.recorder(monitor, "round") if drawn else None
        guesses, doubts, betas = np.zeros(len(unknown)), np.ones(len(unknown)), list[Array]()
        for number, (share, cost) in enumerate(_ROUNDS):
            rows = replace(rows, y=np.append(known.y, guesses))
            weights = np.append(known.weights, cost * unknown.weights * (doubts < share))
            duals = make_duals(gram, rows, problem.c * weights)
            for dual, beta in zip(duals, betas, strict=False):
                dual.start_from(beta)
            converged = solve_all(duals, ROUGH, monitor.deadline)
            solution = make_solution(duals, rows, center, converged)
            if record:
                record(number, solution.machines)
            if not monitor.advance(number + 1, len(_ROUNDS)):
                break
            betas = [dual.beta for dual in duals]
            # Without its own term in the decision, a guess cannot vouch for itself.
            gaps = [dual.residuals - dual.bias + gram.diagonal * dual.beta for dual in duals]
            decisions = make_svm_targets(rows) - np.column_stack(gaps)
            guesses, doubts = assign_balanced_labels(expand_to_classes(decisions[count:]), known)
        return solution


def assign_balanced_labels(scores: Array, known: Dataset) -> tuple[Array, Array]:
    """A class for each row, and the share of that class's guesses that are surer.

    Each class's share is held within a standard error of its share of the known labels. Left
    free, the widest margin would put every row on one side.
    """
    usual = np.bincount(known.labels, minlength=known.n_classes) / len(known)
    error = np.sqrt(usual * (1 - usual) / len(known))
    found = np.bincount(scores.argmax(axis=1), minlength=known.n_classes) / len(scores)
    wanted = found.clip(usual - error, usual + error)
    chances = softmax(scores / (0.1 * scores.std() + 1e-12)) + 1e-30
    # Sinkhorn's scaling: of classes to their shares and rows to 1, in turn.
    for _ in range(30):
        chances *= (wanted + 1e-9) / chances.mean(axis=0)
        chances /= chances.sum(axis=1, keepdims=True)
    guesses, doubts = chances.argmax(axis=1), np.empty(len(scores))
    second, first = np.sort(chances, axis=1)[:, -2:].T
    for label in np.unique(guesses):
        rows = np.flatnonzero(guesses == label)
        surest_first = rows[np.argsort(second[rows] / first[rows], kind="stable")]
        doubts[surest_first] = np.arange(len(rows)) / len(rows)
    return guesses.astype(float), doubts
