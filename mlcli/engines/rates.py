"""Targets per unit of exposure."""

from dataclasses import replace

import numpy as np

from mlcli.core.composition import ColumnSelector, transform_features
from mlcli.core.cost import Cost
from mlcli.core.dataset import Dataset


def convert_to_rates(data: Dataset, cost: Cost) -> Dataset:
    """Divide the targets by the exposure, if there is one, which then weights the rows instead."""
    if (exposure := data.exposure) is None:
        return data
    # A deviance d has d(y, e·rate) = e^(2 − power) · d(y/e, rate), so this weight makes log(e) an
    # offset. Equal weights let a quantile cover its share of the rows.
    exponent = 0 if cost.name == "quantile" else 2 - (cost.power or 1)
    features = tuple(feature for feature in data.features if not feature.is_exposure)
    rates = transform_features(make_rate_selector(data), features, data)
    rates = replace(rates, y=(data.y.T / exposure).T)
    return rates.with_weight(data.weights * exposure**exponent) if exponent else rates


def make_rate_selector(data: Dataset) -> ColumnSelector:
    """Make the step that selects every feature but the exposure."""
    return ColumnSelector(np.flatnonzero([not feature.is_exposure for feature in data.features]))
