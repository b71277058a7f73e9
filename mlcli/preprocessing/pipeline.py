"""The pipeline: preprocessing steps and an algorithm, fitted together as one learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mlcli.core.composition import PipelineModel, PredictorUnion, chain_models, transform_features
from mlcli.core.cost import Cost, find_cost
from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.fitting import FitContext, FitResult
from mlcli.core.formatting import quote
from mlcli.core.learner import SUPERVISED, BaseLearner, Learner, fit_with_validation
from mlcli.core.matrix import Array, LazyMatrix, is_sparse, to_dense
from mlcli.core.model import AnomalyScorer, Model, Predictor, Transformer
from mlcli.engines.costs import check_target_values
from mlcli.preprocessing.blank_rows import fit_blank_score_floor
from mlcli.preprocessing.exposure import fit_rates
from mlcli.preprocessing.numeric import fit_numeric_preprocessor
from mlcli.preprocessing.smearing import estimate_smearing_factor
from mlcli.preprocessing.sparse_scaler import fit_sparse_scaler
from mlcli.preprocessing.target import ClipProbabilities, InverseLogTarget, fit_prediction_floor
from mlcli.preprocessing.tfidf import fit_tfidf_scaler
from mlcli.preprocessing.trend import fit_detrended

# A scaled copy of a table this long costs more, in time and memory, than scaling it at each pass.
_LONG, _WIDEST_LAZY = 150_000, 500


@dataclass(frozen=True, eq=False)
class FittedStep:
    """What a preprocessing step makes of the training rows, and what it adds to the model."""

    train: Dataset
    # Makes validation rows match `train`.
    apply: Callable[[Dataset], Dataset] = lambda data: data
    transformer: Model | None = None
    # Maps predictions back to the target's own scale.
    inverse: Transformer | None = None
    # What it makes of the target, as the name of the cost should say.
    cost_suffix: str = ""
    findings: tuple[Finding, ...] = ()


class Step(ABC):
    """A preprocessing step. It is fitted to the training rows only."""

    @abstractmethod
    def fit(self, train: Dataset, context: FitContext) -> FittedStep: ...


@dataclass(frozen=True)
class Pipeline(BaseLearner[PipelineModel]):
    """Preprocessing `steps`, then the encoding that `final` needs, then `final` itself.

    A learner that does not accept sparse columns gets dense features in place of each text.
    With several targets it fits one model per target, unless `final` is multi-output.
    With an exposure it fits the rate. A count is never predicted below 0.
    """

    final: Learner[Any]
    steps: tuple[Step, ...] = ()

    @property
    def uses_unlabelled(self) -> bool:
        return self.final.uses_unlabelled

    def _fit_labelled(
        self, train: Dataset, valid: Dataset | None, context: FitContext
    ) -> FitResult[PipelineModel]:
        self.final.check_targets(train.targets)
        if len(train.targets) > 1 and not self.final.is_multi_output:
            return self._fit_each_target(train, valid, context)
        if not set(self.final.tasks) <= set(SUPERVISED):
            return self._fit_steps(train, valid, context)
        cost = _get_cost(self.final)
        if cost.has_log_link:
            _check_values(train, cost)

        def fit(rates: Dataset, valid_rates: Dataset | None) -> FitResult[PipelineModel]:
            result = self._fit_steps(rates, valid_rates, context)
            if not (floor := fit_prediction_floor(train, rates, cost)):
                return result
            oof = result.oof_predictions
            return replace(
                result,
                model=chain_models(result.model, floor),
                oof_predictions=None if oof is None else floor.transform(oof),
            )

        # An algorithm without a choice of cost may still be scored by one.
        return fit_rates(fit, train, valid, train.targets[0].cost if cost.is_squared else cost)

    def _fit_steps(
        self, train: Dataset, valid: Dataset | None, context: FitContext
    ) -> FitResult[PipelineModel]:
        if is_sparse(train.x) and not (train.has_text or self.final.accepts_sparse):
            train, valid = _make_dense(train), valid and _make_dense(valid)
        fitted = []
        for step in self.steps:
            fitted.append(step.fit(train, context))
            train, valid = fitted[-1].train, valid and fitted[-1].apply(valid)
        unencoded, text = train, list[Model]()
        if train.has_text and not self.final.accepts_sparse:
            from mlcli.preprocessing.text import fit_text_features

            encoder, train = fit_text_features(self.final, train, context)
            valid, text = valid and transform_features(encoder, train.features, valid), [encoder]
        result = fit_with_validation(self.final, _detrend_and_fit, train, valid, context)
        model = chain_models(*text, result.model)
        if isinstance(model.final, AnomalyScorer):
            model = chain_models(fit_blank_score_floor(model, unencoded), model)
        transformers = [step.transformer for step in fitted if step.transformer]
        inverses = [step.inverse for step in reversed(fitted) if step.inverse]
        if inverses and isinstance(inverses[0], InverseLogTarget):
            factor = self._estimate_smearing_factor(result, train, valid, context)
            inverses[0] = replace(inverses[0], factor=factor)
            result = replace(result, details=result.details | {"smearing factor": factor})
        oof, history = result.oof_predictions, result.history
        return replace(
            result,
            model=chain_models(*transformers, model, *inverses),
            history=replace(history, cost=history.cost + "".join(s.cost_suffix for s in fitted)),
            findings=(*(finding for step in fitted for finding in step.findings), *result.findings),
            oof_predictions=None if oof is None else chain_models(*inverses).transform(oof),
        )

    def _estimate_smearing_factor(
        self,
        result: FitResult[PipelineModel],
        train: Dataset,
        valid: Dataset | None,
        context: FitContext,
    ) -> float:
        # A quantile of the logarithm is the logarithm of that quantile, so it has no such bias.
        if _get_cost(self.final).quantile is not None:
            return 1.0

        def refit(rows: Dataset) -> FitResult[PipelineModel]:
            return fit_with_validation(self.final, _detrend_and_fit, rows, valid, context.spawn())

        return estimate_smearing_factor(result, refit, train, context)

    def _fit_each_target(
        self, train: Dataset, valid: Dataset | None, context: FitContext
    ) -> FitResult[PipelineModel]:
        """The history and details are the first target's, and the settings stay automatic."""
        valids = [None] * len(train.targets) if valid is None else valid.split_by_target()
        results = [
            self.fit(single, valids[i], context.spawn() if i else context)
            for i, single in enumerate(train.split_by_target())
        ]
        oof = None
        if valid is not None and any(result.oof_predictions is not None for result in results):
            oof = np.hstack([predict_validation(result, valid) for result in results])
        return replace(
            results[0],
            model=chain_models(PredictorUnion(tuple(result.model for result in results))),
            params=asdict(self.final),
            best_params={},
            findings=tuple(dict.fromkeys(found for result in results for found in result.findings)),
            timed_out=any(result.timed_out for result in results),
            oof_predictions=oof,
        )


def predict_validation(result: FitResult[Predictor], valid: Dataset) -> Array:
    """Predict the validation rows of a fit, out of fold if its model learned from them."""
    return (
        result.model.predict(valid.x) if result.oof_predictions is None else result.oof_predictions
    )


def _get_cost(learner: Learner[Any]) -> Cost:
    """Get the cost of a learner, or of its base or its members."""
    return find_cost(vars(learner)) or Cost()


def _check_values(data: Dataset, cost: Cost) -> None:
    for single in data.split_by_target():
        column = single.targets[0].column
        check_target_values(cost, single.y, column)
        if not (single.y * single.weights > 0).any():
            raise UserError(f"{quote(column)} is 0 in every training row: nothing to learn.")


def _make_dense(data: Dataset) -> Dataset:
    return replace(data, x=to_dense(data.x))


def _detrend_and_fit(
    learner: Learner[Any], train: Dataset, valid: Dataset | None, context: FitContext
) -> FitResult[PipelineModel]:
    """Sums of trees are constant past their last time, so their trend is fitted apart."""
    fit = partial(_encode_and_fit, learner, context=context)
    is_tree_ensemble = learner.scaling is None and learner.count_models(train) > 1
    # A target less its trend may be negative, which a log link cannot fit.
    if not is_tree_ensemble or _get_cost(learner).has_log_link:
        return fit(train, valid)
    return fit_detrended(fit, train, valid)


def _encode_and_fit(
    learner: Learner[Any], train: Dataset, valid: Dataset | None, context: FitContext
) -> FitResult[PipelineModel]:
    """Impute, scale and one-hot encode the features if the learner needs that, and fit it."""
    before: list[Model] = []
    if learner.scaling is not None:
        fit_sparse = fit_tfidf_scaler if train.has_text else fit_sparse_scaler
        fit_encoder = fit_sparse if is_sparse(train.x) else fit_numeric_preprocessor
        before.append(encoder := fit_encoder(train, train.scaling or learner.scaling))
        features = encoder.describe(train.features)
        is_long = len(train) > _LONG and len(features) <= _WIDEST_LAZY
        is_plain = not (is_sparse(train.x) or len(train.find_columns("word")))
        if learner.reads_blocks and is_long and is_plain:
            lazy: Any = LazyMatrix(train.x, encoder.transform, len(features))
            train = replace(train, x=lazy, features=features)
        else:
            train = transform_features(encoder, features, train)
        valid = valid and transform_features(encoder, features, valid)
    result = learner.fit_once(train, valid, context)
    after: list[Model] = []
    if set(learner.tasks) <= set(SUPERVISED) and (train.n_classes or len(train.targets) > 1):
        after.append(ClipProbabilities(tuple(len(target.classes) for target in train.targets)))
    oof = result.oof_predictions
    return replace(
        result,
        model=chain_models(*before, result.model, *after),
        oof_predictions=None if oof is None else chain_models(*after).transform(oof),
    )
