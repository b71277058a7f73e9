"""Scores as a base plus a value for each player, and how such a sum passes through a link."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from mlcli.core.matrix import Array
from mlcli.engines.losses import softmax

Function: TypeAlias = Callable[[Array], Array]

# Over a shorter step than this share of the scores, a slope would be lost to rounding.
_MIN_STEP = 1e-9


@dataclass(frozen=True, eq=False)
class Attribution:
    """Each row's scores are `base` plus the sum of its `values` over the players."""

    base: Array
    # Rows × players × scores.
    values: Array
    # What still has to be applied to the scores to make predictions. Each is `softmax`, or a
    # function in which an output depends on one score.
    links: tuple[Function, ...] = ()

    @property
    def scores(self) -> Array:
        return np.asarray(self.base + self.values.sum(axis=1))

    def add_link(self, link: Function) -> "Attribution":
        return replace(self, links=(*self.links, link))

    def map_linearly(self, matrix: Array, offsets: Array | float = 0.0) -> "Attribution":
        return replace(self, base=self.base @ matrix + offsets, values=self.values @ matrix)

    def apply_links(self) -> "Attribution":
        """Rescale the values, so that they add up to the predictions."""
        found = replace(self, links=())
        for link in self.links:
            found = _apply_softmax(found) if link is softmax else _apply_secant(found, link)
        return found


Explainer: TypeAlias = Callable[[Array], Attribution]


def sum_attributions(parts: Iterable[Attribution], weights: Array) -> Attribution:
    """Compute the weighted sum of the predictions of `parts`."""
    base = values = np.zeros(1)
    for part, weight in zip(map(Attribution.apply_links, parts), weights, strict=True):
        base, values = base + weight * part.base, values + weight * part.values
    return Attribution(base, values)


def _apply_secant(found: Attribution, link: Function) -> Attribution:
    """Multiply a row's values by the slope of the link between the base and that row's score."""
    base, scores = link(found.base[None]), found.scores
    least = _MIN_STEP * (np.abs(found.base) + np.abs(found.values).sum(axis=1)) + 1e-300
    ends = np.where(np.abs(scores - found.base) < least, found.base + least, scores)
    slopes = (link(ends) - base) / (ends - found.base)
    return Attribution(base[0], found.values * slopes[:, None])


def _apply_softmax(found: Attribution) -> Attribution:
    """Δpₖ = mₖ·(Δsₖ − Σ mⱼ·Δsⱼ / Σ mⱼ), where m is the logarithmic mean of the two p."""
    base, ends = (
        own - np.logaddexp.reduce(own, axis=-1, keepdims=True) for own in (found.base, found.scores)
    )
    gaps = np.maximum(np.abs(ends - base), 1e-300)
    means = (np.exp(np.maximum(base, ends)) * (-np.expm1(-gaps) / gaps))[:, None]
    shifts = (found.values * means).sum(axis=2, keepdims=True) / means.sum(axis=2, keepdims=True)
    return Attribution(np.exp(base), means * (found.values - shifts))
