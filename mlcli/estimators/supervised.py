"""The base classes of classifiers and regressors."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from mlcli.algorithms.linear.base import LinearModel
from mlcli.core.composition import PipelineModel, chain_models, require_role
from mlcli.core.dataset import TargetInfo, find_domain
from mlcli.core.formatting import pluralize
from mlcli.core.limits import MAX_CLASSES
from mlcli.core.matrix import Array
from mlcli.estimators.base import Estimator, check_exposure_column, raising_value_errors
from mlcli.io.frame import get_ordered_categories
from mlcli.preprocessing.exposure import ExposureModel
from mlcli.preprocessing.numeric import NumericPreprocessor
from mlcli.preprocessing.sparse_scaler import SparseScaler
from mlcli.preprocessing.tfidf import TfidfScaler

# scikit-learn's label for an unlabelled row.
_UNLABELLED = -1


def _check_y(estimator: Estimator, y: Any, dtype: Any) -> Array:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    return np.asarray(
        column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)
    )


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    task = "regression"
    options: ClassVar[tuple[str, ...]] = (*Estimator.options, "exposure")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model. Rows with equal `groups` stay together in every inner validation split."""
        y = _check_y(self, y, np.float64)
        self._fit(X, y, TargetInfo("y", domain=find_domain(y)), sample_weight, groups)
        return self

    def predict(self, X: Any) -> Array:
        """Predict a number for each row."""
        return self._apply(X, _predict_numbers)[:, 0]


def _predict_numbers(model: PipelineModel, x: Array) -> Array:
    if isinstance(model.final, ExposureModel):
        check_exposure_column(x, model.final.feature)
    return model.predict(x)


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    task = "classification"
    options: ClassVar[tuple[str, ...]] = (*Estimator.options, "class_weight")
    is_ordered: ClassVar[bool] = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model. Rows with equal `groups` stay together in every inner validation split."""
        order, y = get_ordered_categories(y), _check_y(self, y, None)
        labelled = self._find_labelled(y)
        check_classification_targets(y[labelled])
        classes, codes = np.unique(y[labelled], return_inverse=True)
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise ValueError(
                f"y has {pluralize(len(classes), 'class', 'classes')}, "
                f"but must have 2 to {MAX_CLASSES:,}."
            )
        # The model has its classes from lowest to highest, and `classes_` has them sorted.
        by_rank = (
            np.argsort([order.index(label) for label in classes])
            if order
            else np.arange(len(classes))
        )
        self.classes_, self.class_ranks_ = classes, np.argsort(by_rank)
        ranks = np.full(len(y), np.nan)
        ranks[labelled] = self.class_ranks_[codes]
        is_ordered = self.is_ordered or bool(order) or classes.dtype.kind in "iuf"
        target = TargetInfo(
            "y", tuple(map(str, classes[by_rank])), 1 if len(classes) == 2 else None, is_ordered
        )
        self._fit(X, ranks, target, sample_weight, groups)
        return self

    def _find_labelled(self, y: Array) -> Array:
        with raising_value_errors():
            if not self._make_learner().uses_unlabelled:
                return np.ones(len(y), bool)
        labelled = np.asarray(y != _UNLABELLED)
        # Beside only one other label, −1 is a class.
        return labelled if len(set(y[labelled].tolist())) > 1 else np.ones(len(y), bool)

    def predict_proba(self, X: Any) -> Array:
        """Predict the probability of each class, in the order of `classes_`."""
        return self._apply(X, PipelineModel.predict)[:, self.class_ranks_]

    def predict(self, X: Any) -> Array:
        """Predict the most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


class OrdinalClassifier(Classifier):
    """Its classes are in the order of an ordered categorical `y`, or else in sorted order."""

    is_ordered = keeps_sparse = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # The classes of scikit-learn's test data have no order.
        tags.classifier_tags.poor_score = True
        return tags


class CountClassifier(Classifier):
    """Every column of its matrix is a count."""

    # `sample_weight` can weigh the classes, as in scikit-learn.
    options = Estimator.options
    feature_kind = "word"
    keeps_sparse = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.positive_only = False, True
        # scikit-learn's test data is no counts.
        tags.classifier_tags.poor_score = True
        return tags


class LinearCoefficients(Estimator):
    """The coefficients of a linear model of degree 1, in the units of the input.

    There is one for each column of a numeric matrix. Flags for missing values and the one-hot
    columns of categories follow those of the numbers. An exposure has none.
    """

    keeps_sparse = True

    @property
    def coef_(self) -> Array:
        coefficients = self._unscale()[1:].T
        return np.asarray(coefficients[0] if self.task == "regression" else coefficients)

    @property
    def intercept_(self) -> Any:
        intercepts = self._unscale()[0]
        return float(intercepts[0]) if self.task == "regression" else intercepts

    def _unscale(self) -> Array:
        check_is_fitted(self, "model_")
        model = self.model_
        if isinstance(model.final, ExposureModel):
            model = PipelineModel(chain_models(model.final.rate).steps[1:])
        encoder, linear = model.steps[0], require_role(model.final, LinearModel)
        if len(linear.terms.factors):
            raise AttributeError("A model with polynomial terms has no plain coefficients.")
        parameters = linear.parameters.copy()
        if isinstance(encoder, SparseScaler):
            parameters[1:] /= encoder.scale[:, None]
        else:
            dense = encoder.dense if isinstance(encoder, TfidfScaler) else encoder
            encoder = require_role(dense, NumericPreprocessor)
            numbers = parameters[1 : 1 + len(encoder.scale)]
            numbers /= encoder.scale[:, None]
            parameters[0] -= encoder.center @ numbers
        ranks = getattr(self, "class_ranks_", [0])
        if parameters.shape[1] > 1:
            return parameters[:, ranks]
        # One score speaks for the later of two classes.
        return -parameters if ranks[0] else parameters
