"""A model's outputs as functions of encoded rows, for the explanations that only call it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from mlcli.core.learner import PREDICTIVE
from mlcli.core.matrix import Array, is_sparse
from mlcli.io.encoders import TableEncoder
from mlcli.io.table import Column, to_strings
from mlcli.tasks import get_task
from mlcli.tasks.base import TableTask
from mlcli.tasks.fitted_model import FittedModel

if TYPE_CHECKING:
    from mlcli.inspection.word_effects import WordEffects

CLUSTERING = "clustering"


def bind_outputs(fitted: FittedModel) -> Callable[[Array], Array]:
    return partial(cast(TableTask, get_task(fitted.task)).compute_outputs, fitted.pipeline)


def bind_memberships(fitted: FittedModel, clusters: Array) -> Callable[[Array], Array]:
    """Cluster numbers are only names, so what is averaged is 1 in a cluster and 0 outside it."""
    return lambda x: 1.0 * (fitted.pipeline.assign(x)[:, None] == clusters)


def name_outputs(fitted: FittedModel, count: int) -> dict[int, str]:
    if fitted.task not in PREDICTIVE:
        return {i: f"output {i + 1}" for i in range(count)}
    target = fitted.require_schema().targets[0]
    names = dict(enumerate([f"p_{label}" for label in target.classes] or [target.column]))
    return names if target.positive is None else {target.positive: names[target.positive]}


def sample_effects_by_text(
    compute: Callable[[Array], Array],
    encoder: TableEncoder,
    columns: Mapping[str, Column],
    rows: Array | slice,
    x: Array,
) -> dict[str, "WordEffects"]:
    """`x` holds the `rows` of `columns`."""
    if not is_sparse(x):
        return {}
    # Only a text column needs SciPy.
    from mlcli.inspection.word_effects import sample_word_effects

    rng = np.random.default_rng(0)
    return {
        feature.column: sample_word_effects(
            compute, x, i, feature, to_strings(columns[feature.column][rows]).texts().tolist(), rng
        )
        for i, feature in enumerate(encoder.features)
        if feature.kind == "text"
    }
