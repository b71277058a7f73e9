"""The short cuts that long, wide or sparse tables take give what the plain way does."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import dataset, fitted, mixed_frame, write, write_mixed

import mlcli as library
from mlcli.algorithms.linear import base
from mlcli.algorithms.tree import cart
from mlcli.core.composition import find_step
from mlcli.core.errors import UserError
from mlcli.engines import column_stats, distances
from mlcli.engines.trees import Trees
from mlcli.io.csv import parser, reader
from mlcli.io.csv.dialect import ReadOptions
from mlcli.io.table import StringColumn
from mlcli.kernels.trees import CHILD, FEATURE, LEAF, RULE
from mlcli.preprocessing import pipeline

CELLS = ["1", "2.5", "-3e2", "", "NA", "007", "x", " y", '"a,b"', '"a\nb"', "True", "1,2", '"']


def outcome_of(text):
    try:
        table = reader.read_table(text.encode(), "t", ReadOptions())
    except UserError as error:
        return str(error)
    values = (c.texts() if isinstance(c, StringColumn) else c for c in table.columns.values())
    return repr([column.tolist() for column in values]), table.locate(table.rows - 1)


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 899), st.sampled_from([*CELLS, "4\n"])), max_size=3))
def test_a_file_is_read_alike_in_pieces_of_any_size(changes):
    cells = [[str(at), f"{at}.5", "abc"[at % 3]][at % 3] for at in range(900)]
    for at, cell in changes:
        cells[at] = cell
    text = "p,q,r\n" + "".join(",".join(cells[at : at + 3]) + "\n" for at in range(0, 900, 3))
    whole = outcome_of(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parser, "_PIECE_BYTES", 400)
        patch.setattr(parser, "_PIECE_BYTES_A_COLUMN", 0)
        assert outcome_of(text) == whole


def test_a_long_row_that_starts_a_piece_is_not_cut_to_fit(mlcli, monkeypatch):
    monkeypatch.setattr(parser, "_PIECE_BYTES", 8)
    monkeypatch.setattr(parser, "_PIECE_BYTES_A_COLUMN", 0)
    mlcli("inspect", write("a,b,c\n" + "1,2,3\n" * 300 + "1,2,3,4\n1,2\n")).refused("Line 302")


def test_short_first_rows_do_not_make_a_table_seem_too_large(monkeypatch):
    monkeypatch.setattr(parser, "_PIECE_BYTES", 2000)
    monkeypatch.setattr(parser, "_PIECE_BYTES_A_COLUMN", 0)
    for module in ("mlcli.io.csv.parser", "mlcli.core.limits"):
        monkeypatch.setattr(f"{module}.get_memory_limit", lambda: 200_000)
    skewed = "a,note\n" + "1,\n" * 1000 + f"1,{'x' * 300}\n" * 1000
    assert reader.read_table(skewed.encode(), "t", ReadOptions()).rows == 2000
    assert "would need" in outcome_of("a,note\n" + "1,\n" * 20_000)


@pytest.mark.parametrize("wild", [1e4, 1e6, 1e10])
def test_a_sample_that_misses_wild_values_does_not_mislead(monkeypatch, wild):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 3))
    y = x[:, 0] + rng.logistic(size=len(x)) > 0
    x[:2, 0], y[:2] = wild, (False, True)
    whole = fitted("logistic-regression", dataset(x, y, 2), scale="robust")[1].history.train[-1]
    monkeypatch.setattr(base, "_LONG", 6000)
    monkeypatch.setattr(base, "_SAMPLE", 1000)
    warm = fitted("logistic-regression", dataset(x, y, 2), scale="robust")[1].history.train[-1]
    assert warm == pytest.approx(whole, abs=1e-4)


@pytest.mark.parametrize("unit", [1.0, 1e200, 1e-200])
def test_statistics_by_blocks_match_numpy(monkeypatch, unit):
    monkeypatch.setattr(column_stats, "_BLOCK_CELLS", 0)
    x = np.random.default_rng(0).normal([0, 1e6, 5], [1, 1, 0], (3000, 3))
    x[:700, 0] = x[::7, 1] = np.nan
    found = column_stats.compute_column_statistics(np.asfortranarray(x * unit), np.arange(3))
    assert found.mean / unit == pytest.approx(np.nanmean(x, axis=0))
    assert found.deviation / unit == pytest.approx(np.nanstd(x, axis=0))
    assert found.count.tolist() == np.isfinite(x).sum(axis=0).tolist()


@pytest.mark.parametrize(
    ("name", "target", "tolerance"),
    [
        ("linear-regression", "amount", 1e-9),
        ("logistic-regression", "pair", 3e-3),
        ("logistic-regression", "grade", 3e-3),
        ("pca", None, 1e-9),
        ("kmeans", None, 0),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_scaling_by_blocks_changes_no_prediction(
    mlcli, monkeypatch, name, target, tolerance, weighted
):
    frame = pd.read_csv(write_mixed(target, 12_000))
    write(frame.assign(w=1 + frame.index % 3) if weighted else frame)
    options = (["-t", target] if target else []) + ["--weight", "w"] * weighted

    def predictions():
        assert mlcli("train", "data.csv", "-a", name, *options, "-o", "m.mlcli").status == 0
        return (
            library.load("m.mlcli")
            .predict(mixed_frame(50, 1))
            .filter(regex="^(?!prediction)" if name.startswith("log") else ".")
        )

    monkeypatch.setattr("mlcli.algorithms.cluster.kmeans.KMeans.max_eval_rows", 1000)
    whole = predictions()
    for owner, limit, value in (
        (pipeline, "_LONG", 6000),
        (base, "_LONG", 6000),
        (base, "_SAMPLE", 2000),
        (column_stats, "_BLOCK_CELLS", 0),
    ):
        monkeypatch.setattr(owner, limit, value)
    assert predictions().to_numpy() == pytest.approx(whole.to_numpy(), abs=tolerance)


@pytest.mark.parametrize("classes", [0, 2, 5])
def test_sparse_columns_grow_the_same_tree(monkeypatch, classes):
    rng = np.random.default_rng(0)
    x = rng.integers(-2, 3, (600, 40)) * (rng.random((600, 40)) < 0.06)
    data = dataset(x, np.abs(x[:, :20].sum(axis=1)) % (classes or 9), classes)
    sparse = fitted("random-forest", data, trees=4)[0].predict(data.x)
    monkeypatch.setattr(cart, "_SPARSE", -1)
    assert fitted("random-forest", data, trees=4)[0].predict(data.x) == pytest.approx(sparse)


@pytest.mark.parametrize("depth", [4, 30])
def test_small_and_large_trees_send_rows_where_their_nodes_say(mlcli, depth):
    frame = mixed_frame(4000).drop(columns=["pair", "grade"])
    frame["level"] = [f"l{int(amount * 7) % 200}" for amount in frame["amount"]]
    settings = ["-a", "decision-tree", "-s", f"max_depth={depth}", "-o", "m.mlcli"]
    mlcli("train", write(frame), "-t", "amount", *settings)
    tree = find_step(library.load("m.mlcli").fitted.model, Trees)
    rng = np.random.default_rng(0)
    x = np.column_stack(
        [rng.normal([100, 0, 0], [10, 1, 1], (300, 3)), rng.integers([4, 220], size=(300, 2))]
    )
    x[rng.random(x.shape) < 0.1] = np.nan

    def value_of(row, node=0):
        (feature, child, rule), cut = tree.nodes[node, [FEATURE, CHILD, RULE]], tree.cuts[node]
        if feature == LEAF:
            return tree.values[child, 0]
        if rule >= 0:
            return value_of(row, child + (rule if np.isnan(row[feature]) else row[feature] > cut))
        bit = int(row[feature]) + 1 if row[feature] < cut else 0
        return value_of(row, child + (int(tree.subsets[~rule, bit // 64]) >> bit % 64 & 1))

    assert tree.predict(x)[:, 0].tolist() == [value_of(row) for row in x]


@pytest.mark.parametrize(("queries", "points", "k"), [(1, 5, 5), (37, 1001, 7), (200, 333, 60)])
def test_compiled_neighbours_are_exact(monkeypatch, queries, points, k):
    monkeypatch.setattr(distances, "_FEW_PAIRS", 0)
    rng = np.random.default_rng(0)
    near, far = rng.integers(4, size=(queries, 5)) * 1.0, rng.integers(4, size=(points, 5)) * 1.0
    squares = ((near[:, None] - far) ** 2).sum(axis=2)
    expected = np.argsort(squares, axis=1, kind="stable")[:, :k]
    assert np.array_equal(distances.find_nearest_points(near, far, k)[0], expected)
