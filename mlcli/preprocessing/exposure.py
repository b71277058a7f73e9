"""Exposure: a model learns the target per unit of it, and predicts for each row's own."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.composition import PipelineModel, chain_models
from mlcli.core.cost import Cost
from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.fitting import FitResult
from mlcli.core.formatting import quote
from mlcli.core.matrix import Array, get_dense_block
from mlcli.core.model import Predictor
from mlcli.engines.rates import convert_to_rates, make_rate_selector


@dataclass(frozen=True, eq=False)
class ExposureModel(Predictor):
    """A model of the rate, times the feature that holds the exposure."""

    # It takes every feature, and its first step leaves the exposure out.
    rate: Predictor
    feature: int

    def predict(self, x: Array) -> Array:
        return np.asarray(self.rate.predict(x) * get_dense_block(x)[:, [self.feature]])


def fit_rates(
    fit: Callable[[Dataset, Dataset | None], FitResult[PipelineModel]],
    train: Dataset,
    valid: Dataset | None,
    cost: Cost,
) -> FitResult[PipelineModel]:
    """Call `fit` on the target per unit of exposure, if the rows have one."""
    if (feature := train.exposure_feature) is None:
        return fit(train, valid)
    if train.n_features == 1:
        name = quote(train.features[feature].column)
        raise UserError(f"No column is left to learn from, as {name} is the exposure.")
    result = fit(convert_to_rates(train, cost), valid and convert_to_rates(valid, cost))
    oof = result.oof_predictions
    if oof is not None and valid is not None:
        oof = oof * get_dense_block(valid.x)[:, [feature]]
    model = ExposureModel(chain_models(make_rate_selector(train), result.model), feature)
    history = replace(result.history, cost=f"{result.history.cost} of the rate")
    return replace(result, model=chain_models(model), history=history, oof_predictions=oof)
