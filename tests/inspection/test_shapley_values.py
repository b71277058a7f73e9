"""Shapley values against their definition, and the background that they are measured from."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from mlcli.algorithms.tree.cart import Cart
from mlcli.algorithms.tree.gradient_boosting import GradientBoosting
from mlcli.core.dataset import Dataset, Feature, TargetInfo
from mlcli.core.fitting import FitContext
from mlcli.engines.losses import softmax
from mlcli.engines.trees import Trees
from mlcli.inspection.shap.attribution import Attribution
from mlcli.inspection.shap.background import summarize_background
from mlcli.inspection.shap.reference import make_reference
from mlcli.inspection.shap.sampling import SamplingExplainer
from mlcli.inspection.shap.tree_shap import TreeExplainer
from mlcli.kernels.trees import CHILD, FEATURE, LEAF

FEATURES = (
    *(Feature(name, name) for name in "abcd"),
    Feature("kind", "kind", "category", tuple("uvwxyz")),
)


def make_data(seed, classes=0, rows=300):
    """Synthetic rows with blanks, a category, a correlation and an interaction."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=(rows, 4)), rng.integers(6, size=rows)])
    x[:, 1] += 2 * x[:, 0]
    y = x[:, 0] * x[:, 2] + x[:, 1] + 2 * (x[:, 4] % 2) + rng.normal(size=rows)
    x[rng.random(x.shape) < 0.08] = np.nan
    if classes:
        y = (y.argsort().argsort() * classes // rows).astype(float)
    return Dataset(np.asfortranarray(x), FEATURES, y, (TargetInfo("y", tuple("pqr"[:classes])),))


def enumerate_shapley_values(worth, count):
    sets = (own for size in range(count + 1) for own in combinations(range(count), size))
    worths = {frozenset(own): worth(own) for own in sets}
    return np.array(
        [
            sum(
                (worths[own | {i}] - value) / (count * math.comb(count - 1, len(own)))
                for own, value in worths.items()
                if i not in own
            )
            for i in range(count)
        ]
    )


def expect_output(tree, row, is_known, data):
    """Follow the row at the splits of known features, and the training rows at the others."""
    reached = tree.leaves_of(data.x)

    def weigh(node):
        feature, child, _ = tree.nodes[node]
        return (
            data.weights[reached == node].sum()
            if feature == LEAF
            else weigh(child) + weigh(child + 1)
        )

    def descend(node):
        feature, child, rule = tree.nodes[node]
        if feature == LEAF:
            return tree.values[child]
        if not is_known[feature]:
            return sum(weigh(own) * descend(own) for own in (child, child + 1)) / weigh(node)
        nodes = np.array([(feature, 1, rule), (LEAF, 0, 0), (LEAF, 0, 0)], np.int32)
        stump = replace(tree, nodes=nodes, cuts=np.full(3, tree.cuts[node]))
        return descend(child + stump.leaves_of(row[None])[0] - 1)

    return descend(0)


@pytest.mark.parametrize("seed", range(4))
def test_tree_shap_equals_the_sum_over_all_coalitions(seed):
    rng, data = np.random.default_rng(seed), make_data(seed, 3 * (seed % 2))
    data = data.with_weight(rng.integers(3, size=len(data)).astype(float))
    parts = [Cart(data).grow(data.weights, seed, depth, 6) for depth in (1, 8)]
    players = np.array([0, 1, 2, 3, 4] if seed < 2 else [0, 1, 0, 2, 1])
    count, rows = players.max() + 1, make_data(seed + 10).x[:3]
    rows[0, [1, 4]] = np.nan
    found = TreeExplainer(trees := Trees.joined(parts), players, count)(rows)
    for row, values in zip(rows, found.values, strict=True):

        def worth(known, row=row):
            return sum(expect_output(tree, row, np.isin(players, known), data) for tree in parts)

        assert values == pytest.approx(enumerate_shapley_values(worth, count), abs=1e-6)
    assert found.scores == pytest.approx(trees.predict(rows), abs=1e-12)


def test_boosting_keeps_the_number_of_rows_in_each_leaf():
    data, learner = make_data(0), GradientBoosting(trees=3, rows=1.0, early_stopping=False)
    trees = learner.fit_once(data, None, FitContext.from_seed(0)).model.final.trees
    leaves = np.flatnonzero(trees.nodes[:, FEATURE] == LEAF)
    marked = replace(trees, values=np.eye(len(trees.values)))
    counts = marked.predict(data.x).sum(axis=0)[trees.nodes[leaves, CHILD]]
    assert trees.covers.tolist() == counts.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_sampling_is_exact_for_products_of_two_columns(seed):
    data, matrix = make_data(seed), np.random.default_rng(seed).normal(size=(4, 4))
    reference = make_reference(summarize_background(data), FEATURES)

    def predict(x):
        numbers = np.nan_to_num(x[:, :4])
        return np.einsum("ij,jk,ik->i", numbers, matrix, numbers)[:, None]

    found = SamplingExplainer(predict, reference)(data.x[:3])
    for row, values in zip(data.x, found.values, strict=False):

        def worth(known, row=row):
            return predict(np.where(np.isin(range(5), known), row, reference.rows)).mean(axis=0)

        assert values == pytest.approx(enumerate_shapley_values(worth, 5), abs=1e-9)


@pytest.mark.parametrize("size", [0, 1e-12, 1, 300])
def test_values_still_add_up_after_a_link(size):
    rng = np.random.default_rng(0)
    found = Attribution(rng.normal(size=3), size * rng.normal(size=(50, 4, 3)))
    found.values[0, 0] = -found.values[0, 1:].sum(axis=0)
    for link in (softmax, np.tanh):
        linked = found.add_link(link).apply_links()
        assert linked.scores == pytest.approx(link(found.scores), abs=1e-6)
    assert (linked.values * found.values >= 0).all()


@pytest.mark.parametrize("rows", [8, 40, 3000])
def test_the_background_describes_the_table_and_holds_none_of_its_cells(rows):
    data = make_data(0, rows=rows)
    background = summarize_background(data)
    assert not np.isin(background.rows[:, :4], data.x).any()
    assert background.means == pytest.approx(np.nanmean(data.x, axis=0))
    assert background.shares[-1] == pytest.approx(np.mean(data.x[:, 4] == 5))
    if rows > 1000:
        known = background.rows[~np.isnan(background.rows).any(axis=1)]
        assert np.corrcoef(known[:, 0], known[:, 1])[0, 1] > 0.4
        assert np.nanstd(background.rows, axis=0) == pytest.approx(np.nanstd(data.x, axis=0), 0.1)
