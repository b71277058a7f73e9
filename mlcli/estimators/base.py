"""What every estimator shares: turning its input into a dataset, and fitting a pipeline to it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    check_random_state,
    validate_data,
)

from mlcli.core import registry
from mlcli.core.composition import PipelineModel
from mlcli.core.dataset import Dataset, Feature, TargetInfo
from mlcli.core.errors import UserError, unknown_name_error
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array, FeatureMatrix, get_dense_block
from mlcli.core.parallel import limit_threads
from mlcli.core.params import get_settings
from mlcli.io.encoders import TableEncoder, fit_encoder
from mlcli.io.frame import has_non_numeric_columns, make_named_frame, read_frame
from mlcli.io.infer import type_column
from mlcli.io.table import Table
from mlcli.model_selection.session import Session, ignore_progress, open_session
from mlcli.preprocessing.steps import build_pipeline
from mlcli.workflows.config import Config

_BLOCK_CELLS = 8_000_000


class EstimatorError(UserError, ValueError):
    """A refusal of mlcli, as the type that scikit-learn expects."""


@contextmanager
def raising_value_errors() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise EstimatorError(error.problem, error.hint) from None


class Estimator(BaseEstimator):  # type: ignore[misc]
    """Unlike `mlcli.train`, an estimator learns from every row and column that it is given."""

    algorithm: ClassVar[str]
    task: ClassVar[str]
    # The config keys that are parameters too.
    options: ClassVar[tuple[str, ...]] = ("scale", "threads", "time_limit")
    # What the columns of a numeric matrix are.
    feature_kind: ClassVar[Literal["number", "word"]] = "number"
    # Whether a sparse matrix stays sparse, if the settings allow. Otherwise it is made dense.
    keeps_sparse: ClassVar[bool] = False

    model_: PipelineModel

    def __init__(self, **params: Any) -> None:
        """Each concrete class gets its own, from `add_parameters`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _make_config(self) -> Config:
        options = {key: value for key in self.options if (value := getattr(self, key)) is not None}
        is_seed = isinstance(self.random_state, int | np.integer)
        seed = (
            self.random_state
            if is_seed
            else check_random_state(self.random_state).randint(2**31 - 1)
        )
        return Config().update(options | {"seed": seed})

    def _make_learner(self) -> Learner[Any]:
        settings = get_settings(registry.get_learner_type(self.algorithm))
        return registry.create(
            self.algorithm, {key: getattr(self, key) for key in settings}
        ).for_task(self.task)

    def _fit(
        self, X: Any, y: Array | None, target: TargetInfo | None, sample_weight: Any, groups: Any
    ) -> Dataset:
        """Set `model_`, and return the rows that it was fitted to."""
        with raising_value_errors():
            config = self._make_config()
            with open_session(config, ignore_progress) as session:
                check_consistent_length(X, y, groups)
                x, features = self._fit_encoding(X)
                if config.exposure:
                    features = _mark_exposure(x, features, config.exposure)
                codes = (
                    None
                    if groups is None
                    else np.unique(np.asarray(groups), return_inverse=True)[1]
                )
                labels = np.full(len(x), np.nan) if y is None else y
                data = Dataset(x, features, labels, (target,) if target else (), groups=codes)
                data = data.with_weight(_check_weights(sample_weight, len(data)))
                self._fit_model(data, config, session)
        return data

    def _fit_model(self, data: Dataset, config: Config, session: Session) -> None:
        fit = build_pipeline(self._make_learner(), config).fit(
            data, None, session.make_context(config.seed, "")
        )
        if fit.timed_out:
            warnings.warn("The time limit stopped the fit early.", stacklevel=4)
        self.model_, self.params_, self.history_ = (
            fit.model,
            fit.params | fit.best_params,
            fit.history,
        )
        self.findings_ = fit.findings

    def _fit_encoding(self, X: Any) -> tuple[Array, tuple[Feature, ...]]:
        self.encoder_: TableEncoder | None = None
        keeps_sparse = self.keeps_sparse and not getattr(self, "exposure", None)
        self.is_sparse_ = (
            hasattr(X, "tocsr") and keeps_sparse and self._make_learner().accepts_sparse
        )
        if has_non_numeric_columns(X):
            table = self._read_frame(X, reset=True)
            columns = {name: type_column(table, name) for name in table.columns}
            rows = np.arange(table.rows)
            self.encoder_ = fit_encoder(columns, rows, table.findings)
            return self.encoder_.encode(
                {name: c.values for name, c in columns.items()}, rows
            ), self.encoder_.features
        matrix = self._check_matrix(X, reset=True)
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(matrix.shape[1])])
        return self._convert(matrix), tuple(
            Feature(name, name, self.feature_kind) for name in names
        )

    def _read_frame(self, X: Any, reset: bool) -> Table:
        """Columns go by position, once scikit-learn has checked their names."""
        validate_data(self, X, reset=reset, skip_check_array=True)
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        table = read_frame(make_named_frame(X, names), "X")
        if reset and table.rows < 2:
            raise UserError("X has 1 sample, and at least 2 are required.")
        # Any fold of a cross-validation may have missing values, or none.
        return replace(table, lossy_columns=frozenset())

    def _check_matrix(self, X: Any, reset: bool) -> Any:
        matrix = validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr",
            dtype=np.float64,
            ensure_all_finite="allow-nan",
            ensure_min_samples=2 if reset else 1,
        )
        if self.is_sparse_ or self.feature_kind == "word":
            # Neither a sparse block nor a count can be imputed.
            check_array(
                matrix,
                accept_sparse=True,
                ensure_non_negative=self.feature_kind == "word",
                input_name="X",
                estimator=self,
            )
        return matrix

    def _convert(self, matrix: Any) -> Any:
        """Convert a checked matrix to the layout that the model was fitted with."""
        if not (self.is_sparse_ or hasattr(matrix, "tocsr")):
            return np.asfortranarray(matrix)
        from scipy.sparse import csr_array

        blocks = FeatureMatrix(np.empty((matrix.shape[0], 0)), csr_array(matrix))
        return blocks if self.is_sparse_ else blocks.to_dense()

    def _apply(self, X: Any, method: Callable[[PipelineModel, Array], Array]) -> Array:
        """Call a method of the model on `X`, which is encoded a bounded block at a time."""
        check_is_fitted(self, "model_")
        with raising_value_errors(), limit_threads(self.threads):
            return np.concatenate([method(self.model_, x) for x in self._encode_blocks(X)])

    def _encode_blocks(self, X: Any) -> Iterator[Array]:
        if self.encoder_ is None:
            matrix = self._check_matrix(X, reset=False)
            n_rows, n_columns = matrix.shape
            step = n_rows if self.is_sparse_ else max(1, _BLOCK_CELLS // n_columns)
            yield from (self._convert(matrix[i : i + step]) for i in range(0, n_rows, step))
            return
        table = self._read_frame(X, reset=False)
        columns, step = (
            self.encoder_.parse(table),
            max(1, _BLOCK_CELLS // len(self.encoder_.features)),
        )
        for finding in table.findings:
            warnings.warn(finding.message, stacklevel=5)
        for i in range(0, table.rows, step):
            yield self.encoder_.encode(dict(columns), slice(i, i + step))


def _mark_exposure(x: Array, features: tuple[Feature, ...], name: str) -> tuple[Feature, ...]:
    numbers = {feature.name: i for i, feature in enumerate(features) if feature.kind == "number"}
    if name not in numbers:
        raise unknown_name_error("numeric column", name, numbers)
    check_exposure_column(x, numbers[name])
    return tuple(replace(own, is_exposure=i == numbers[name]) for i, own in enumerate(features))


def check_exposure_column(x: Array, feature: int) -> None:
    if not (get_dense_block(x)[:, feature] > 0).all():
        raise UserError("The exposure must be above 0 in every row of X.")


def _check_weights(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights: Array = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but X has {n_rows} rows.")
    if not weights.any():
        raise ValueError("Every sample weight is zero.")
    return weights
