"""A linear model's coefficients in the file's own units, and their standard errors."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from mlcli.algorithms.linear.base import LinearModel
from mlcli.core.dataset import Feature
from mlcli.core.matrix import Array
from mlcli.preprocessing.numeric import NumericPreprocessor

# A product of design columns, in rising order; () is the intercept.
Term = tuple[int, ...]


@dataclass(frozen=True)
class Equation:
    """Each named coefficient is a sum of the model's parameters, with exact factors."""

    names: list[str]
    sums: list[dict[int, Fraction]]
    # The level of each category that the others are compared with.
    references: list[str]

    def coefficients(self, parameters: Array) -> Array:
        # Undoing the centring of high powers cancels many digits, so it is done in fractions.
        exact = [[Fraction(value) for value in column] for column in parameters.T.tolist()]
        return np.array(
            [
                [_float(sum(factor * own[i] for i, factor in terms.items())) for own in exact]
                for terms in self.sums
            ]
        )

    def strengths(self, coefficients: Array, scales: Array) -> Array:
        """How far each term moves the score from row to row, given each parameter's spread."""
        # A term's own parameter is the first in its sum.
        own = [next(iter(terms.items())) for terms in self.sums[1:]]
        scales = np.array([scales[i] / (_float(factor) or 1) for i, factor in own])
        return np.append(np.inf, np.abs(coefficients[1:]).max(axis=1) * scales)

    def standard_errors(self, weighted_rows: Array) -> Array:
        """For the covariance (XᵀX)⁻¹ of these rows. NaN where columns are collinear."""
        _, sizes, axes = np.linalg.svd(np.linalg.qr(weighted_rows, mode="r"))
        rank = np.count_nonzero(sizes > 1e-11 * sizes[0])
        errors = []
        for terms in self.sums:
            along = axes[:, list(terms)] @ np.array([*map(_float, terms.values())])
            is_known = np.linalg.norm(along[rank:]) <= 1e-6 * np.linalg.norm(along)
            errors.append(np.linalg.norm(along[:rank] / sizes[:rank]) if is_known else np.nan)
        return np.array(errors)


def _float(value: Fraction | int) -> float:
    return float(value) if -(10**308) < value < 10**308 else np.inf


def make_equation(
    design: NumericPreprocessor, model: LinearModel, features: Sequence[Feature]
) -> Equation:
    """`features` are what the design takes."""
    names = [feature.name for feature in design.describe(tuple(features))]
    sums: dict[Term, dict[int, Fraction]] = defaultdict(lambda: defaultdict(Fraction))
    sums[()][0] += 1
    scaled: list[tuple[Term, float, float]] = [((i,), 0.0, 1.0) for i in range(len(names))]
    scaled += [
        (tuple(factors[factors >= 0].tolist()), center, scale)
        for factors, center, scale in zip(
            model.terms.factors, model.terms.center, model.terms.scale, strict=True
        )
    ]
    for parameter, (factors, center, scale) in enumerate(scaled, 1):
        expanded = _expanded(factors, design)
        expanded[()] = expanded.get((), Fraction(0)) - Fraction(center)
        for term, factor in expanded.items():
            sums[term][parameter] += factor / Fraction(scale)

    # Where every level has a flag, only their differences are determined.
    references = []
    for source in np.unique(design.flagged):
        own = np.flatnonzero(design.flagged == source)
        levels = own[~np.isnan(design.flag_values[own])]
        if len(levels) == len(features[source].levels) > 0:
            reference = len(design.numbers) + int(levels[0])
            for place in len(design.numbers) + own:
                sums[(int(place),)][reference + 1] -= 1
            sums[()][reference + 1] += 1
            del sums[(reference,)]
            references.append(names[reference])
    order = sorted(sums, key=lambda term: (len(term), term))
    return Equation(
        [_name(term, names) for term in order], [dict(sums[t]) for t in order], references
    )


def _expanded(factors: Term, design: NumericPreprocessor) -> dict[Term, Fraction]:
    """The product of (x − centre)/spread over `factors`, multiplied out."""
    product: dict[Term, Fraction] = {(): Fraction(1)}
    for i in factors:
        is_number = i < len(design.numbers)
        center, scale = map(Fraction, (design.center[i], design.scale[i]) if is_number else (0, 1))
        grown: dict[Term, Fraction] = {}
        for term, factor in product.items():
            for key, part in (((*term, i), factor / scale), (term, -factor * center / scale)):
                grown[key] = grown.get(key, Fraction(0)) + part
        product = grown
    return product


def _name(term: Term, names: Sequence[str]) -> str:
    powers = Counter(term).items()
    factors = (f"{names[i]}^{power}" if power > 1 else names[i] for i, power in powers)
    return "*".join(factors) or "intercept"
