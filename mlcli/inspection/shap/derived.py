"""Tracing the features that a transformer makes back to its players.

A feature of one player stays that player's. One of several is a player of its own while the rest of
the model is explained, and its value is then shared among those that it was made from.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlcli.algorithms.pca import PCAModel
from mlcli.algorithms.tree.linear_start import LogTransform
from mlcli.core.composition import ColumnSelector, FeatureUnion, TransformerChain
from mlcli.core.matrix import Array, get_dense_block
from mlcli.core.model import Transformer
from mlcli.inspection.shap.attribution import Attribution, Explainer, Function
from mlcli.inspection.shap.linear_shap import make_linear_explainer
from mlcli.inspection.shap.reference import DERIVED, Reference
from mlcli.inspection.shap.sampling import SamplingExplainer
from mlcli.preprocessing.interactions import CategoryCross, PairFeatures
from mlcli.preprocessing.numeric import NumericPreprocessor
from mlcli.preprocessing.ridge_feature import RidgeFeature
from mlcli.preprocessing.target_encoder import TargetEncoder
from mlcli.preprocessing.text import DenseTextFeatures
from mlcli.preprocessing.tfidf import TfidfScaler

# A row's own slope outweighs the usual one once its feature is this many deviations from the mean.
_PRIOR_DISTANCE = 0.5
_TINY = 1e-150


@dataclass(frozen=True, eq=False)
class Trace:
    """The reference after a transformer."""

    reference: Reference
    # Their outputs, side by side, are the features whose player is DERIVED.
    sources: tuple[Explainer, ...] = ()

    def number_players(self) -> Reference:
        """Make each derived feature a player, after the others."""
        players, first = self.reference.players.copy(), self.reference.n_players
        count = np.count_nonzero(is_derived := players == DERIVED)
        players[is_derived] = first + np.arange(count)
        return replace(self.reference, players=players, n_players=first + int(count))


def trace_features(step: Transformer, before: Reference) -> Trace | None:
    """Trace the features of `step`, or return None if it is not known how they arise."""
    match step:
        case FeatureUnion(models):
            traces = [trace_features(model, before) for model in models]
            return _join_traces([*filter(None, traces)]) if all(traces) else None
        case TransformerChain((CategoryCross(first, second), TargetEncoder())):
            return _trace_pairs(step, before, np.array([first, second]))
        case PairFeatures():
            return _trace_pairs(step, before, step.columns.ravel())
        case TransformerChain((first_step, last_step)):
            middle = trace_features(first_step, before)
            if not middle or middle.sources:
                return None
            if not (last := trace_features(last_step, middle.reference)):
                return None
            sources = (prepend_step(first_step.transform, source) for source in last.sources)
            return replace(last, sources=tuple(sources))
        case RidgeFeature():
            design = _trace_design(step.design, before)
            source = make_linear_explainer(step.directions, 0.0, replace(design, means=step.center))
            return _trace_projection(step, before, prepend_step(step.make_design, source))
        case PCAModel():
            source = make_linear_explainer(step.axes, 0.0, replace(before, means=step.center))
            return _trace_projection(step, before, source)
    after = _trace_own_features(step, before)
    return Trace(after) if after else None


def prepend_step(transform: Function, explain: Explainer) -> Explainer:
    return lambda x: explain(transform(x))


def _trace_own_features(step: Transformer, before: Reference) -> Reference | None:
    """Trace a step in which each feature is made from one other."""
    match step:
        case ColumnSelector(kept):
            rows, shares = step.transform(before.rows), tuple(before.shares[i] for i in kept)
            players, means = before.players[kept], before.means[kept]
            return Reference(rows, players, before.n_players, means, shares)
        case NumericPreprocessor():
            return _trace_design(step, before)
        case TfidfScaler():
            dense = _trace_design(step.dense, replace(before, rows=get_dense_block(before.rows)))
            terms = np.repeat(before.players[list(step.texts)], [*map(len, step.idfs)])
            players = np.append(dense.players, terms)
            return replace(dense, rows=step.transform(before.rows), players=players)
        case LogTransform():
            return before.derive(step.transform(before.rows), before.players)
        case TargetEncoder(feature, means):
            players = np.repeat(before.players[feature], means.shape[1])
            return before.derive(step.transform(before.rows), players)
        case DenseTextFeatures(kept, parts):
            widths = [part.transform(before.rows).shape[1] for part in parts]
            origins = np.append(kept, np.repeat([part.feature for part in parts], widths))
            return before.derive(step.transform(before.rows), before.players[origins])
    return None


def _trace_design(step: NumericPreprocessor, before: Reference) -> Reference:
    """A few rows give the means only roughly, so they are computed from those of the inputs."""
    origins = np.concatenate([step.numbers, step.flagged, step.words]).astype(np.intp)
    after = before.derive(step.transform(before.rows), before.players[origins])
    blanks = np.array([0.0 if own is None else own[0] for own in before.shares])[step.numbers]
    filled = before.means[step.numbers] + blanks * (step.fill - before.means[step.numbers])
    after.means[: len(filled)] = (filled - step.center) / step.scale
    levels = np.nan_to_num(step.flag_values + 1).astype(np.intp)
    for i, (feature, level) in enumerate(zip(step.flagged, levels, strict=True), len(filled)):
        if (shares := before.shares[feature]) is not None:
            after.means[i] = shares[level]
    return after


def _trace_projection(step: Transformer, before: Reference, source: Explainer) -> Trace:
    """Trace linear features, whose mean over the training rows is 0."""
    rows = step.transform(before.rows)
    after = before.derive(rows, np.full(rows.shape[1], DERIVED))
    return Trace(replace(after, means=np.zeros(rows.shape[1])), (source,))


def _trace_pairs(step: Transformer, before: Reference, used: Array) -> Trace:
    rows = step.transform(before.rows)
    after = before.derive(rows, np.full(rows.shape[1], DERIVED))
    low, high = (np.nan_to_num(extreme.reduce(rows)) for extreme in (np.fmin, np.fmax))

    def compute_bounded(x: Array) -> Array:
        """One ratio with a divisor near zero would otherwise decide the shares."""
        made = step.transform(x)
        return np.where(np.isnan(made), after.means, np.clip(made, 2 * low - high, 2 * high - low))

    return Trace(after, (SamplingExplainer(compute_bounded, before, used),))


def _join_traces(traces: Sequence[Trace]) -> Trace:
    parts = [trace.reference for trace in traces]
    joined = Reference(
        np.hstack([part.rows for part in parts]),
        np.concatenate([part.players for part in parts]),
        parts[0].n_players,
        np.concatenate([part.means for part in parts]),
        tuple(own for part in parts for own in part.shares),
    )
    return Trace(joined, tuple(source for trace in traces for source in trace.sources))


class SharingExplainer:
    """Shares the value of each derived feature among the players that it is made from.

    A player gets its part of the feature, times the slope of the value in that feature. What that
    leaves is shared in proportion to the sizes of the parts. For a linear model this is exact.
    """

    def __init__(self, inner: Explainer, sources: Sequence[Explainer], before: Reference) -> None:
        self._inner, self._sources, self._n_players = inner, sources, before.n_players
        parts, values = self._split_features(before.rows), inner(before.rows).values
        totals = parts.sum(axis=1)[..., None]
        variances = np.mean(totals**2, axis=0) + _TINY
        self._slopes = np.mean(totals * values[:, self._n_players :], axis=0) / variances
        self._prior = _PRIOR_DISTANCE**2 * variances
        # Where a row's parts are all 0, the usual ones say who the players are.
        self._least = 1e-6 * np.abs(parts).mean(axis=0) + _TINY

    def __call__(self, x: Array) -> Attribution:
        found, parts = self._inner(x), self._split_features(x)
        own, derived = np.split(found.values, [self._n_players], axis=1)
        totals, sizes = parts.sum(axis=1)[..., None], np.abs(parts) + self._least
        slopes = (derived * totals + self._prior * self._slopes) / (totals**2 + self._prior)
        rest = sizes / sizes.sum(axis=1, keepdims=True) @ (derived - slopes * totals)
        return replace(found, values=own + parts @ slopes + rest)

    def _split_features(self, x: Array) -> Array:
        """Compute each player's part of each derived feature: rows × players × features."""
        return np.concatenate([source(x).values for source in self._sources], axis=2)
