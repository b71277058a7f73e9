from dataclasses import asdict, dataclass, replace
from typing import ClassVar

import numpy as np

from mlcli.algorithms.svm.base import MarginLearner, folds_of, held_rows, weighty
from mlcli.algorithms.svm.kernel_functions import Gram
from mlcli.algorithms.svm.platt import by_class, fit_platt
from mlcli.algorithms.svm.solver import (
    ROUGH,
    Solution,
    duals_of,
    solution_of,
    solve_all,
    targets_of,
)
from mlcli.algorithms.svm.svm import SupportVectorMachine
from mlcli.core.composition import chained
from mlcli.core.dataset import Array, Dataset
from mlcli.core.learner import Model
from mlcli.core.monitor import FitContext
from mlcli.engines.losses import softmax
from mlcli.render.blocks import Finding

_MOST_LABELLED, _MOST_UNLABELLED = 20_000, 5000
# In nats of log loss over all held-out rows.
_CLEAR_HARM = 4.0
# For each round: the share of unlabelled rows that take part, and their cost as a share of c.
_ROUNDS = [(0.0, 0.0), *zip(np.linspace(0.2, 0.8, 8), np.geomspace(0.05, 0.3, 8), strict=True)]


@dataclass(frozen=True)
class TransductiveSvm(MarginLearner):
    """A margin that is wide for the unlabelled rows too, whose labels it guesses in rounds."""

    tasks: ClassVar = ("classification",)
    uses_unlabelled: ClassVar = True

    def fit(self, data: Dataset, context: FitContext) -> Model:
        known = weighty(data.labelled())
        unknown = data.take(np.flatnonzero(np.isnan(data.y) & (data.weights > 0)))
        most = _MOST_UNLABELLED if len(known) <= _MOST_LABELLED else 0
        if len(unknown) > most:
            message = f"Used {most:,} of the {len(unknown):,} unlabelled rows, to bound the time."
            context.findings.append(Finding("unlabelled_sampled", message))
        if not (most and unknown):
            return SupportVectorMachine(**asdict(self)).fit(known, context)
        unknown = unknown.sample(most, context.rng)
        folds = folds_of(known, context.rng)
        learner = self._searched(folds, context)
        # Guessed labels carry what the true ones say, so each fold makes its own guesses.
        decisions = [
            learner._transduce(train, unknown, context).machines.predict(held.x)
            for train, held in folds
        ]
        held = held_rows(folds)
        platt, loss = fit_platt(np.vstack(decisions), held)
        plain_loss = fit_platt(learner._rough_decisions(folds, context), held)[1]
        if (loss - plain_loss) * len(held) > _CLEAR_HARM:
            message = "Guessed labels did worse on held-out train rows, so they were left out."
            context.findings.append(Finding("unlabelled_unused", message))
            return SupportVectorMachine(**asdict(learner)).fit(known, context)
        solution = learner._transduce(known, unknown, context, drawn=True)
        self._report(solution, known, context)
        return chained(solution.machines, platt)

    def seconds(self, data: Dataset) -> float:
        known = data.labelled()
        rows = len(known) + min(len(data) - len(known), _MOST_UNLABELLED)
        rounds = rows**2 * (2e-8 * max(1, data.classes / 2) + 6e-11 * data.width)
        is_transductive = len(known) < len(data) and len(known) <= _MOST_LABELLED
        return SupportVectorMachine(**asdict(self)).seconds(known) + is_transductive * rounds

    def _transduce(
        self, known: Dataset, unknown: Dataset, context: FitContext, drawn: bool = False
    ) -> Solution:
        problem, count = self._problem(known), len(known)
        rows = known.joined(unknown)
        centre = rows.x.mean(axis=0)
        gram = Gram.of(problem.kernel, rows.x - centre)
        record = problem.recorder(context, "round") if drawn else None
        guesses, doubts, betas = np.zeros(len(unknown)), np.ones(len(unknown)), list[Array]()
        for number, (share, cost) in enumerate(_ROUNDS):
            rows = replace(rows, y=np.append(known.y, guesses))
            weights = np.append(known.weights, cost * unknown.weights * (doubts < share))
            duals = duals_of(gram, rows, problem.c * weights)
            for dual, beta in zip(duals, betas, strict=False):
                dual.start_from(beta)
            converged = solve_all(duals, ROUGH, context.deadline)
            solution = solution_of(duals, rows, centre, converged)
            if record:
                record(number, solution.machines)
            if not context.advance(number + 1, len(_ROUNDS)):
                break
            betas = [dual.beta for dual in duals]
            # Without its own term in the decision, a guess cannot vouch for itself.
            gaps = [dual.residuals - dual.bias + gram.diagonal * dual.beta for dual in duals]
            decisions = targets_of(rows) - np.column_stack(gaps)
            guesses, doubts = balanced_guesses(by_class(decisions[count:]), known)
        return solution


def balanced_guesses(scores: Array, known: Dataset) -> tuple[Array, Array]:
    """A class for each row, and the share of that class's guesses that are surer.

    Each class's share is held within a standard error of its share of the known labels. Left
    free, the widest margin would put every row on one side.
    """
    usual = np.bincount(known.labels, minlength=known.classes) / len(known)
    error = np.sqrt(usual * (1 - usual) / len(known))
    found = np.bincount(scores.argmax(axis=1), minlength=known.classes) / len(scores)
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
