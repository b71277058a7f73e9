"""Semi-supervised classification with a mixture model for each class, fitted by EM.

Unlabelled rows help where the components match the data, and mislead where they don't. So a
committee of mixtures is fitted, simple and rich, with and without those rows, and each kind has a
say by how well it predicts labels that were hidden from it. Their components are columns of one
matrix, so that a round of EM for all of them is one pass over the rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import ClassVar, Self

import numpy as np

from mlcli.algorithms import naive_bayes
from mlcli.algorithms.cluster.lloyd import find_nearest_centers
from mlcli.core.dataset import Dataset
from mlcli.core.learner import Learner
from mlcli.core.limits import require_memory
from mlcli.core.matrix import Array, select_features
from mlcli.core.model import Model, Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.core.splitters import StratifiedKFold, list_class_rows
from mlcli.engines import gaussians
from mlcli.engines.losses import safe_log, softmax
from mlcli.preprocessing.lsa import fit_text_topics
from mlcli.preprocessing.numeric import NumericPreprocessor, fit_numeric_preprocessor

_FOLDS = 4
# Components start around rows that are near in this many topics of each text.
_TOPICS = 12
_WIDEST_FULL = 60
# Many independent Gaussians are too sure of themselves without a higher floor.
_DIAGONAL_FLOOR = 0.1
# The most labelled rows, and the most unlabelled ones, that the mixtures are fitted to.
_MAX_ROWS = 20_000
_BLOCK_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class MixtureComponents(Model):
    """The components of a mixture model.

    log p(row, component): correlated numbers are Gaussian, and the rest is naive Bayes.
    """

    sizes: Array
    # The features that naive Bayes takes.
    kept: Array
    others: naive_bayes.NaiveBayesModel | None
    design: NumericPreprocessor
    numbers: gaussians.Gaussians | None

    def log_joint(self, x: Array) -> Array:
        total = (
            self.others.log_joint(select_features(x, self.kept))
            if self.others
            else safe_log(self.sizes / self.sizes.sum())
        )
        return total + self.numbers.log_density(self.design.transform(x)) if self.numbers else total


@dataclass(frozen=True, eq=False)
class MixtureEnsemble(Predictor):
    """An average of mixture classifiers.

    p(class | row) = Σ p(component | row) · votes[component, class], over all the mixtures.
    """

    components: MixtureComponents
    # Where each mixture's components begin, and where the last one's end.
    bounds: tuple[int, ...]
    votes: Array

    def predict(self, x: Array) -> Array:
        step = 1 + _BLOCK_CELLS // len(self.votes)
        joints = (self.components.log_joint(x[i : i + step]) for i in range(0, len(x), step))
        return np.vstack([_posteriors(joint, self.bounds) @ self.votes for joint in joints])


def _posteriors(log_joint: Array, bounds: Sequence[int]) -> Array:
    by_column = np.asfortranarray(log_joint)
    return np.hstack([gaussians.posterior(by_column[:, a:b])[0] for a, b in pairwise(bounds)])


@dataclass(frozen=True, eq=False)
class _Member:
    """One mixture of the committee."""

    # The class of each component, the labels that it is shown, and the weight of each row.
    owners: Array
    y: Array
    weights: Array

    @property
    def allowed(self) -> Array:
        return np.asarray((self.y[:, None] == self.owners) | np.isnan(self.y)[:, None])

    def start(self, points: Array, rng: np.random.Generator) -> Array:
        """Each class's labelled rows, divided among its components round random ones of them."""
        memberships = np.zeros((len(self.y), len(self.owners)))
        for label in np.unique(self.y[~np.isnan(self.y)]):
            rows, own = np.flatnonzero(self.y == label), np.flatnonzero(self.owners == label)
            seeds = points[rng.permutation(rows)[: len(own)]]
            memberships[rows, own[find_nearest_centers(points[rows], seeds)]] = 1
        return memberships

    def votes(self, posterior: Array) -> Array:
        """p(class | component), from the labelled rows that each one draws when left free."""
        classes = np.arange(self.owners.max() + 1)
        counts = posterior.T @ ((self.y[:, None] == classes) * self.weights[:, None])
        counts += 0.5 * (self.owners[:, None] == classes) + 0.05 / len(classes)
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class GenerativeMixture(Learner[MixtureEnsemble]):
    """Semi-supervised mixture model: each class is a few clusters, fitted by EM.

    Nigam, McCallum, Thrun and Mitchell, "Text Classification from Labeled and Unlabeled
    Documents using EM", 2000.
    """

    tasks: ClassVar = ("classification",)
    is_semi_supervised: ClassVar = True
    max_eval_rows: ClassVar = _MAX_ROWS

    components: int = setting(3, "Maximum clusters in a class.", low=1, high=50, tune=(1, 3, 6))
    iterations: int = setting(10, "Rounds of expectation-maximisation.", low=1, tune=(3, 10, 30))
    covariance: str = setting(
        "auto",
        "diagonal ignores correlations. auto is full for up to 60 numbers.",
        choices=("auto", "full", "diagonal"),
        tune=("diagonal", "full"),
    )
    smoothing: float = setting(
        0.3, "Added to the count of every category and word.", above=0, tune=(1.0, 0.3, 0.1)
    )
    variance_floor: float = setting(
        1e-3,
        "Share of a number's variance that is added to each cluster's.",
        low=1e-10,
        high=100,
        tune=(1.0, 0.1, 0.01, 1e-3),
    )

    @property
    def scaling(self) -> None:
        return None

    @property
    def accepts_sparse(self) -> bool:
        return True

    def resolve_params(self, data: Dataset) -> Self:
        if self.covariance != "auto":
            return self
        is_narrow = len(data.find_columns("number", "flag")) <= _WIDEST_FULL
        return replace(self, covariance="full" if is_narrow else "diagonal")

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> MixtureEnsemble:
        data, rng = self._rows_used(data, monitor.rng), monitor.rng
        # What an unlabelled row counts for.
        shares = (0.0, 1.0) if np.isnan(data.y).any() else (0.0,)
        kinds = list(dict.fromkeys(product(shares, (1, self.components))))
        members = self._members(data, kinds, rng)
        bounds = tuple(np.cumsum([0, *(len(member.owners) for member in members)]).tolist())
        size = (64 * len(data) + 32 * data.x.shape[1]) * bounds[-1]
        require_memory(size, "The mixtures", "Lower --set components.")
        components = self._run_em(data, members, bounds, monitor)

        posteriors = np.split(
            _posteriors(components.log_joint(data.x), bounds), bounds[1:-1], axis=1
        )
        votes = [member.votes(own) for member, own in zip(members, posteriors, strict=True)]
        errors = [
            _hidden_error(data, *each) for each in zip(members, posteriors, votes, strict=True)
        ]
        estimator_weights = softmax(-np.reshape(errors, (len(kinds), -1)).sum(axis=1)[None] / 2)[0]
        if len(shares) > 1:
            monitor.details["say_of_unlabelled_rows"] = float(
                estimator_weights @ [share for share, _ in kinds]
            )
        scaled = map(np.multiply, np.repeat(estimator_weights / (_FOLDS + 1), _FOLDS + 1), votes)
        return MixtureEnsemble(components, bounds, np.vstack(list(scaled)))

    def _rows_used(self, data: Dataset, rng: np.random.Generator) -> Dataset:
        """Rows that count, with each class's share of a bounded number of them."""
        groups = [rows[data.weights[rows] > 0] for rows in list_class_rows(data)]
        share = _MAX_ROWS / sum(map(len, groups))
        kept = [rng.permutation(rows)[: max(100, int(share * len(rows)))] for rows in groups]
        kept.append(rng.permutation(np.flatnonzero(np.isnan(data.y)))[:_MAX_ROWS])
        return data.take(np.sort(np.concatenate(kept)))

    def _members(
        self, data: Dataset, kinds: Sequence[tuple[float, int]], rng: np.random.Generator
    ) -> list[_Member]:
        """Of each kind, one mixture without each fold's labels, and one with all labels."""
        folds = StratifiedKFold(_FOLDS).assign(data, rng)
        members = []
        for (share, components), fold in product(kinds, range(_FOLDS + 1)):
            y = np.where(folds == fold, np.nan, data.y)
            owners = np.repeat(np.arange(data.n_classes), components)
            members.append(_Member(owners, y, data.weights * np.where(np.isnan(y), share, 1)))
        return members

    def _run_em(
        self, data: Dataset, members: Sequence[_Member], bounds: Sequence[int], monitor: Monitor
    ) -> MixtureComponents:
        design = fit_numeric_preprocessor(data, "standard")
        points = design.transform(data.x)
        estimate = self._estimator(data, design, points)
        action_mask = np.where(np.hstack([member.allowed for member in members]), 0, -1e100)
        weights = np.hstack([np.tile(m.weights[:, None], len(m.owners)) for m in members])
        topics = (
            fit_text_topics(data, int(i), _TOPICS, monitor.rng) for i in data.find_columns("text")
        )
        points = np.hstack([points, *(own.transform(data.x) for own in topics)])
        memberships = np.hstack([member.start(points, monitor.rng) for member in members])
        # A component that began without rows stays empty, and a class without any is never chosen.
        action_mask[:, ~memberships.any(axis=0)] = -1e100
        components = estimate(memberships * weights)
        # The curve is that of the last mixture, which is the richest and sees every row.
        monitor.begin("negative log likelihood", "iteration", self.iterations)
        for step in range(self.iterations + 1):
            joint = components.log_joint(data.x) + action_mask
            share = components.sizes[bounds[-2] :].sum() / components.sizes.sum()
            likelihoods = gaussians.posterior(joint[:, bounds[-2] :])[1] - np.log(share)
            cost = -np.average(likelihoods, weights=members[-1].weights)
            if not monitor.record(step, cost) or step == self.iterations:
                break
            components = estimate(_posteriors(joint, bounds) * weights)
        # Stopping after a few rounds is the intent: later ones drift away from the labels.
        monitor.history.converged = not monitor.timed_out
        return components

    def _estimator(
        self, data: Dataset, design: NumericPreprocessor, points: Array
    ) -> Callable[[Array], MixtureComponents]:
        """The M step, from weighted memberships."""
        count = len(design.numbers) if self.covariance == "full" else 0
        numbers, none = points[:, :count], design.numbers[:0]
        least = gaussians.compute_variance_floor(numbers, self.variance_floor)
        design = replace(design, flagged=none, flag_values=none, words=none, word_weights=none)
        kept = (
            data.find_columns("category", "word", "text") if count else np.arange(data.n_features)
        )
        rest = replace(
            data, x=select_features(data.x, kept), features=tuple(data.features[i] for i in kept)
        )

        def estimate(memberships: Array) -> MixtureComponents:
            sizes = memberships.sum(axis=0)
            floor = self.variance_floor + _DIAGONAL_FLOOR
            others = (
                naive_bayes.estimate(rest, memberships, self.smoothing, floor)
                if len(kept)
                else None
            )
            # As if each component had one more row, with the spread of all rows.
            floors = least + 1 / (sizes[:, None] + 1)
            full = gaussians.estimate(numbers, memberships, True, floors) if count else None
            return MixtureComponents(sizes, kept, others, design, full)

        return estimate

    def estimate_fit_time(self, data: Dataset) -> float:
        columns = 2 * (_FOLDS + 1) * (self.components + 1) * data.n_classes
        per_cell = 3e-8 + 3e-9 * min(data.n_features, _WIDEST_FULL)
        return self.iterations * min(len(data), 2 * _MAX_ROWS) * columns * per_cell

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        if verdict == "overfitting" and self.variance_floor < 1:
            return [{"variance_floor": min(1.0, max(0.1, 10 * self.variance_floor))}]
        if verdict == "underfitting" and self.components < 12:
            return [{"components": 2 * self.components}]
        return []


def _hidden_error(data: Dataset, member: _Member, posterior: Array, votes: Array) -> float:
    """The squared error of a mixture's probabilities, summed over the labels hidden from it."""
    rows = np.flatnonzero(np.isnan(member.y) & ~np.isnan(data.y))
    errors = posterior[rows] @ votes - (data.y[rows, None] == np.arange(data.n_classes))
    return float(np.sum(errors**2, axis=1) @ data.weights[rows])
