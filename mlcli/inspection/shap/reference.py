"""The background as one step of a model sees it, and the player that owns each of its features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Feature
from mlcli.core.matrix import Array, get_dense_block, make_zeros
from mlcli.inspection.importance import features_by_column
from mlcli.inspection.shap.background import Background

# The player of a feature that is made from several.
DERIVED = -1


@dataclass(frozen=True, eq=False)
class Reference:
    """The players are the table's columns, followed by any features that are made from several."""

    rows: Array
    players: Array
    n_players: int
    # For each dense feature, the mean of its known values. If it is one of the table's own, also
    # its shares of blanks and of each level.
    means: Array
    shares: tuple[Array | None, ...]

    def derive(self, rows: Array, players: Array) -> "Reference":
        """Make the reference of new features, of which no more is known than `rows`."""
        dense = get_dense_block(rows)
        means = np.nansum(dense / np.maximum(np.sum(~np.isnan(dense), axis=0), 1), axis=0)
        return Reference(rows, players, self.n_players, means, (None,) * len(means))


def make_reference(background: Background, features: Sequence[Feature]) -> Reference:
    players, columns = np.empty(len(features), np.intp), features_by_column(features)
    for player, places in enumerate(columns.values()):
        players[places] = player
    rows = make_zeros(len(background.rows), [feature.n_terms for feature in features])
    get_dense_block(rows)[:] = background.rows
    ends = np.cumsum([1 + len(feature.levels) for feature in features])
    shares = tuple(np.split(background.shares.astype(float), ends[:-1]))
    return Reference(rows, players, len(columns), background.means, shares)
