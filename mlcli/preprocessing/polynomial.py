"""Polynomial features: powers and products of the numeric features."""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.limits import MAX_TERMS, require_memory
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer


@dataclass(frozen=True, eq=False)
class PolynomialFeatures(Transformer):
    """The features, followed by standardised products of the numeric ones.

    A row of `factors` lists the features of one product, padded with −1.
    """

    factors: Array
    center: Array
    scale: Array

    def transform(self, x: Array) -> Array:
        if not len(self.factors):
            return x
        out = np.empty((len(x), x.shape[1] + len(self.factors)), order="F")
        out[:, : x.shape[1]] = x
        for i, factors in enumerate(self.factors):
            product = np.clip(x[:, factors[factors >= 0]], -1e6, 1e6).prod(axis=1)
            out[:, x.shape[1] + i] = (product - self.center[i]) / self.scale[i]
        return out


def count_terms(data: Dataset, degree: int) -> int:
    numbers = len(data.find_columns("number"))
    return math.comb(numbers + degree, degree) - 1 - numbers + data.n_features


def fit_polynomial_features(data: Dataset, degree: int) -> PolynomialFeatures:
    if degree == 1:
        return PolynomialFeatures(np.zeros((0, 1), np.intp), np.zeros(0), np.zeros(0))
    count = count_terms(data, degree)
    hint = "Lower the degree, or keep fewer features with --select."
    if count > MAX_TERMS:
        raise UserError(f"Degree {degree} makes {count:,} terms; the limit is {MAX_TERMS:,}.", hint)
    require_memory(24 * count * len(data), f"{count:,} terms", hint)
    products = [
        (*factors, *[-1] * (degree - power))
        for power in range(2, degree + 1)
        for factors in combinations_with_replacement(data.find_columns("number"), power)
    ]
    factors = np.array(products, np.intp).reshape(-1, degree)
    raw = PolynomialFeatures(factors, np.zeros(len(factors)), np.ones(len(factors)))
    values = raw.transform(data.x)[:, data.n_features :]
    scale = values.std(axis=0)
    return PolynomialFeatures(factors, values.mean(axis=0), np.where(scale > 1e-12, scale, 1.0))
