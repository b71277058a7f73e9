"""Exact Shapley values of a linear function: each weight times its feature less the mean."""

import numpy as np

from mlcli.core.matrix import Array, FeatureMatrix, get_dense_block
from mlcli.inspection.shap.attribution import Attribution, Explainer
from mlcli.inspection.shap.reference import Reference


def make_linear_explainer(
    weights: Array, intercept: Array | float, reference: Reference
) -> Explainer:
    """Explain intercept + x · weights. Sparse columns are measured from 0."""
    means, used = reference.means, np.flatnonzero(weights.any(axis=1))
    dense, sparse = used[used < len(means)], used[used >= len(means)]
    dense_groups, sparse_groups = (_group_by_player(own, reference) for own in (dense, sparse))
    base = intercept + means[dense] @ weights[dense]

    def explain(x: Array | FeatureMatrix) -> Attribution:
        values, block = np.zeros((len(x), reference.n_players, len(base))), get_dense_block(x)
        for player, own in dense_groups:
            values[:, player] = (block[:, own] - means[own]) @ weights[own]
        if isinstance(x, FeatureMatrix):
            for player, own in sparse_groups:
                values[:, player] += x.sparse[:, own - len(means)] @ weights[own]
        return Attribution(base, values)

    return explain


def _group_by_player(features: Array, reference: Reference) -> list[tuple[int, Array]]:
    players = reference.players[features]
    return [(player, features[players == player]) for player in np.unique(players).tolist()]
