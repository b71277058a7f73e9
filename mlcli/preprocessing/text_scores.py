"""The scores of a linear model of a text, as features for learners that need dense ones.

The model is a linear SVM, or a ridge regression for numbers, in which a term may have a larger
weight the more it leans to one side: Wang and Manning, "Baselines and Bigrams", 2012.
Training rows are scored out of fold to prevent target leakage, and new rows by the folds' mean.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlcli.core.dataset import Dataset, Feature
from mlcli.core.deadline import is_past, require_time, split_time
from mlcli.core.fitting import FitContext
from mlcli.core.limits import require_memory
from mlcli.core.matrix import Array, get_dense_block, get_term_counts
from mlcli.core.model import Transformer
from mlcli.core.parallel import map_blocks, parallel_map, parallel_stream
from mlcli.core.splitters import SortedKFold
from mlcli.engines.linear import LinearProblem
from mlcli.engines.losses import Squared, compute_target_scale
from mlcli.preprocessing.numeric import fit_numeric_preprocessor
from mlcli.preprocessing.tfidf import compute_idf, compute_tfidf

# The first is the default, which another must beat by `_MIN_GAIN` of the unexplained variance.
_COSTS, _MIN_GAIN = (0.25, 0.03, 2.0), 0.01
# The search takes a sample of a long table, and scores folds until they hold enough rows.
_SEARCH_ROWS, _SCORED_ROWS, _FEW_WORDS = 12_000, 2000, 5000
# More folds give better scores, which a small table needs and can afford.
_MIN_FOLDS, _MAX_FOLDS, _FOLD_ROWS = 3, 10, 100_000
_MAX_EPOCHS, _TOLERANCE = 12, 0.04
_INTERCEPT_VARIANCE = 0.25
# This much of the prior variance is the same for all terms.
_EVEN_SHARE = 0.2
# The share of the time left that the scores may take.
_TIME_SHARE = 0.4
_RIDGE_ROWS, _RIDGE_COLUMNS, _FARTHEST = 10_000, 500, 5


@dataclass(frozen=True, eq=False)
class TextScorer(Transformer):
    """Linear scores of one text: one for a number or two classes, and otherwise one per class."""

    feature: int
    idf: Array
    # Terms × scores.
    weights: Array
    names: tuple[str, ...]

    def transform(self, x: Array) -> Array:
        tfidf = compute_tfidf(get_term_counts(x, self.feature), self.idf)
        return np.asarray(tfidf @ self.weights, float)

    def describe(self, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        column = features[self.feature].column
        return tuple(Feature(f"{column} ({name})", column, is_score=True) for name in self.names)


@dataclass(frozen=True, eq=False)
class _Problem:
    """One score to learn from tf-idf rows. A row with the weight 0 is only scored."""

    tfidf: Any
    y: Array
    weights: Array
    is_hinge: bool
    # A random order of the rows, and each row's fold.
    order: Array
    fold_ids: Array
    deadline: float

    def take(self, rows: Array) -> "_Problem":
        """Select rows that are in a random order."""
        tfidf, y, weights, order = (
            self.tfidf[rows],
            self.y[rows],
            self.weights[rows],
            np.arange(len(rows)),
        )
        return _Problem(tfidf, y, weights, self.is_hinge, order, self.fold_ids[rows], self.deadline)

    def fit_fold(self, fold: int, cost: float) -> tuple[Array, Array]:
        """Fit to the other folds. Return the terms' weights, and the scores of this fold."""
        from mlcli.kernels import dual_descent

        rows = self.order[((self.fold_ids != fold) & (self.weights > 0))[self.order]]
        starts = self.tfidf.indptr.astype(np.int64)
        # Unsigned indices spare the kernels a test for negative ones.
        columns = self.tfidf.indices.astype(np.int32, copy=False).view(np.uint32)
        counts = np.ones((self.tfidf.shape[1], 2), np.float32)
        sides = (self.y > 0).view(np.uint8)
        dual_descent.count_holders(starts, columns, np.sort(rows), sides, counts)
        terms = np.zeros((len(counts) + 1, 2), np.float32)
        terms[:-1, dual_descent.VARIANCE] = _compute_prior_variances(*counts.T)
        terms[-1, dual_descent.VARIANCE] = _INTERCEPT_VARIANCE
        problem = (self.tfidf.data, rows, self.y, cost * self.weights, self.is_hinge)
        duals, total = np.zeros(len(self.y)), 0.0
        for _ in range(_MAX_EPOCHS):
            gain = dual_descent.run_epoch(starts, columns, *problem, duals, terms)
            total += gain
            require_time()
            if gain <= _TOLERANCE * total or is_past(self.deadline):
                break
        # The intercept is left out, as it would tell a later learner which fold a row is in.
        weights = terms[:-1, dual_descent.WEIGHT].copy()
        return weights, (self.tfidf @ weights)[self.fold_ids == fold]

    def choose_cost(self) -> float:
        """Choose the cost whose out-of-fold scores correlate best with the target."""
        if (self.weights > 0).sum() > 2 * _SEARCH_ROWS:
            # The best cost of a row depends on the noise, and hardly on the number of rows.
            return self.take(self.order[self.weights[self.order] > 0][:_SEARCH_ROWS]).choose_cost()
        sizes = np.bincount(self.fold_ids, self.weights > 0)
        folds = np.flatnonzero((sizes > 0) & (np.cumsum(sizes) - sizes < _SCORED_ROWS)).tolist()
        rows = np.concatenate([np.flatnonzero(self.fold_ids == fold) for fold in folds])
        y, weights = self.y[rows], self.weights[rows]

        def measure(cost: float) -> float:
            scores = np.concatenate([self.fit_fold(fold, cost)[1] for fold in folds])
            (own, shared), (_, total) = np.cov(scores, y, aweights=weights, bias=True)
            return float(total - max(shared, 0) ** 2 / (own or 1))

        errors = np.array(parallel_map(measure, _COSTS))
        errors[0] *= 1 - _MIN_GAIN
        return _COSTS[errors.argmin()]


def _compute_prior_variances(negative: Array, positive: Array) -> Array:
    """Compute the size of each term's log-count ratio, scaled to a mean of 1 over its uses."""
    ratios = np.abs(np.log(positive / negative * (negative.sum() / positive.sum())))
    uses = positive + negative - 2
    ratios *= uses.sum() / max(float(uses @ ratios), 1e-9)
    return np.asarray(_EVEN_SHARE + (1 - _EVEN_SHARE) * ratios)


def fit_text_scorer(data: Dataset, feature: int, context: FitContext) -> tuple[TextScorer, Array]:
    """Fit the scorer of a text for one target, and return it with the out-of-fold scores."""
    counts, (outputs, names) = get_term_counts(data.x, feature), _list_outputs(data)
    size = 4 * counts.shape[1] * len(names) + 16 * len(data) * len(names)
    require_memory(size, "The scores of a text", "Merge rare classes, or use fewer rows.")
    idf, deadline = compute_idf(counts), split_time(context.deadline, _TIME_SHARE)
    n_folds = int(np.clip(_FOLD_ROWS // (len(data) * len(names)), _MIN_FOLDS, _MAX_FOLDS))
    fold_ids = SortedKFold(n_folds).assign_all(data, context.rng)
    tfidf, order = compute_tfidf(counts, idf), context.rng.permutation(len(data))
    row_weights, folds = data.weights * data.is_labelled, np.unique(fold_ids)

    def make_problem(output: int) -> _Problem:
        y = np.ascontiguousarray(outputs[:, output], float)
        return _Problem(tfidf, y, row_weights, data.n_classes > 0, order, fold_ids, deadline)

    weights, scores = np.zeros((counts.shape[1], len(names)), np.float32), np.zeros(outputs.shape)
    if row_weights.any():
        # Beside other columns, a few short texts such as names gain nothing by the search.
        is_aside = data.n_features > 1 and get_dense_block(data.x)[:, feature].sum() < _FEW_WORDS
        commonest = make_problem(int(outputs.sum(axis=0).argmax()))
        cost = _COSTS[0] if is_aside else commonest.choose_cost()
        jobs = [(output, fold) for output in range(len(names)) for fold in folds]
        fits = parallel_stream(lambda job: make_problem(job[0]).fit_fold(job[1], cost), jobs)
        for (output, fold), (own, held) in zip(jobs, fits, strict=True):
            weights[:, output] += own / len(folds)
            scores[fold_ids == fold, output] = held
    return TextScorer(feature, idf, weights, names), scores


def _compute_residuals(data: Dataset) -> Array:
    """Scale the target, less a ridge regression on the other columns, which would drown a text."""
    labelled = np.flatnonzero(data.is_labelled)
    sample = data.take(labelled[:: 1 + len(labelled) // _RIDGE_ROWS])
    center, scale = compute_target_scale(sample)
    y, design = (data.y - center) / scale, fit_numeric_preprocessor(sample, "standard")

    def encode(x: Array) -> Array:
        return np.clip(design.transform(x), -_FARTHEST, _FARTHEST)

    # Few columns and many rows leave too little of any one row in the fit to leak.
    if 0 < encode(sample.x[:1]).shape[1] <= min(len(sample) / 10, _RIDGE_COLUMNS):
        known, l2 = (sample.y - center) / scale, 1 / len(sample)
        ridge = LinearProblem(encode(sample.x), known, sample.weight, Squared(), l2).least_squares()
        blocks = map_blocks(
            lambda rows: encode(data.x[rows, :]) @ ridge[1:, 0], len(y), _RIDGE_ROWS
        )
        y -= ridge[0] + np.concatenate(blocks)
    return np.nan_to_num(y)


def _list_outputs(data: Dataset) -> tuple[Array, tuple[str, ...]]:
    """Return what each score should predict, with its name: ±1 by class, or a residual."""
    target = data.targets[0]
    if not target.classes:
        return _compute_residuals(data)[:, None], (f"score for {target.column}",)
    labels = np.arange(1 if data.n_classes == 2 else 0, data.n_classes)
    signs = np.where(data.y[:, None] == labels, np.int8(1), np.int8(-1))
    return signs, tuple(f"score for {target.classes[label]}" for label in labels)
