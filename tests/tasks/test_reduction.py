import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from tables import (
    PENGUINS,
    codes_of,
    dataset,
    fitted,
    numeric_gradient,
    read_output,
    write,
    write_mixed,
)

from mlcli.algorithms.neural.autoencoder import _examples


def correlated(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return 500 + rng.normal(size=(rows, columns)) @ rng.normal(size=(columns, columns))


def write_numbers(x, name="data.csv"):
    return write(pd.DataFrame(x).add_prefix("x"), name)


def write_curve():
    """Four columns that bend along one."""
    rng = np.random.default_rng(0)
    along = rng.uniform(-1, 1, 600)
    x = np.column_stack([along, along**2, np.sin(3 * along), np.cos(4 * along)])
    return write_numbers(x + rng.normal(0, 0.02, x.shape))


@pytest.mark.parametrize("shape", [(200, 8), (20, 90)])
@pytest.mark.parametrize("scale", ["none", "standard"])
@pytest.mark.parametrize("components", [1, 3, 0.9])
def test_pca_matches_scikit_learn(shape, scale, components):
    x = correlated(*shape)
    scaled = x if scale == "none" else StandardScaler().fit_transform(x)
    model, _ = fitted("pca", dataset(x), scale=scale, components=components)
    expected = PCA(components, svd_solver="full").fit_transform(scaled)
    np.testing.assert_allclose(model.transform(x), expected, atol=1e-7)


def test_a_weight_counts_as_copies():
    x, copies = correlated(50, 4), np.arange(50) % 3
    weighted, _ = fitted("pca", dataset(x, weight=1.0 * copies), scale="none")
    copied, _ = fitted("pca", dataset(np.repeat(x, copies, axis=0)), scale="none")
    np.testing.assert_allclose(weighted.transform(x), copied.transform(x), atol=1e-8)


def test_pca_reports_shares_and_loadings(mlcli):
    x = correlated(100, 5)
    arguments = ("train", write_numbers(x), "-a", "pca", "-s", "components=2", "--split", 100)
    document = mlcli(*arguments, "-o", "m.mlcli", "--json").json
    expected = PCA().fit(StandardScaler().fit_transform(x))
    shares = expected.explained_variance_ratio_
    assert document["variance_shares"] == pytest.approx(shares)
    assert document["metrics"]["train"]["explained_variance"] == pytest.approx(shares[:2].sum())
    np.testing.assert_allclose(document["loadings"]["axes"], expected.components_[:2], atol=1e-8)
    assert list(read_output(mlcli("predict", "m.mlcli", "data.csv"))) == ["pc1", "pc2"]
    assert all(words in mlcli(*arguments).out for words in ("by component", "Loadings"))


def test_a_target_is_only_left_out(mlcli):
    with_target = mlcli("train", PENGUINS, "-a", "pca", "-t", "species", "--json").json
    assert not any("species" in name for name in with_target["loadings"]["features"])
    write(pd.read_csv(PENGUINS).drop(columns="species"))
    assert mlcli("evaluate", with_target["model"], "data.csv", "--json").json["rows"] == 344


def test_components_past_the_rank_are_left_out(mlcli):
    x = correlated(60, 2)
    write_numbers(np.column_stack([x, x.sum(axis=1)]))
    document = mlcli("train", "data.csv", "-a", "pca", "-s", "components=3", "--json").json
    assert document["details"]["components"] == 2
    assert "fewer_components" in codes_of(document)


def test_components_of_noise_do_not_carry_over(mlcli):
    write_numbers(np.random.default_rng(0).normal(size=(40, 200)))
    document = mlcli("train", "data.csv", "-a", "pca", "--json").json
    assert document["diagnosis"]["verdict"] == "overfitting"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-a pca -s components=2.5", "whole number"),
        ("-a pca -s components=5", "at most 4"),
        ("-a autoencoder -s components=5", "at most 4"),
        ("-a pca --log-target", "--log-target"),
    ],
)
def test_bad_requests_are_refused(mlcli, options, words):
    mlcli("train", write_curve(), *options.split()).refused(words)


def test_the_autoencoder_gradient():
    rng = np.random.default_rng(0)
    data = dataset(rng.normal(size=(9, 3)), weight=rng.random(9))
    cost, rows = _examples(data, np.zeros(3), 1.0).cost, np.array([7, 2, 4])
    outputs = rng.normal(size=(3, 3))
    expected = numeric_gradient(lambda point: cost(point, rows)[0], outputs)
    np.testing.assert_allclose(cost(outputs, rows)[1], expected, atol=1e-7)


def test_the_autoencoder_follows_a_curve_that_pca_cannot(mlcli):
    both = ("-a", "pca", "-a", "autoencoder", "-s", "components=1")
    document = mlcli("compare", write_curve(), *both, "--json").json
    bent, straight = (
        entry["metrics"]["dev"]["explained_variance"] for entry in document["results"]
    )
    assert document["best"] == "autoencoder"
    assert bent > 0.85 > 0.6 > straight
    assert list(read_output(mlcli("predict", document["model"], "data.csv"))) == ["pc1"]


def test_without_a_task_the_autoencoder_does_both(mlcli):
    document = mlcli("train", write_curve(), "-a", "autoencoder", "--json").json
    assert document["metrics"]["dev"]["explained_variance"] > 0.95
    assert document["curve"]["dev"][-1] < document["curve"]["dev"][0] / 10
    written = read_output(mlcli("predict", document["model"], "data.csv"))
    assert list(written) == ["pc1", "pc2", "anomaly", "anomaly_score"]


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ("-a pca -s components=1", "underfitting"),
        ("-a autoencoder --task reduction -s epochs=2", "not_converged"),
    ],
)
def test_the_first_suggestion_helps(mlcli, options, verdict):
    first = mlcli("train", write_curve(), *options.split(), "--json").json
    assert first["diagnosis"]["verdict"] == verdict
    second = mlcli(*shlex.split(first["diagnosis"]["next"][0])[1:], "--json").json
    assert second["task"] == "reduction"
    before, after = (run["metrics"]["dev"]["explained_variance"] for run in (first, second))
    assert after > before + 0.05


def test_pca_prepares_a_supervised_fit(mlcli):
    arguments = ("train", write_mixed("amount"), "-t", "amount", "-a", "linear-regression")
    r2 = {
        count: mlcli(*arguments, "--pca", count, "--json").json["metrics"]["dev"]["r2"]
        for count in (1, 6)
    }
    assert r2[1] < r2[6] == pytest.approx(mlcli("evaluate", "--json").json["metrics"]["r2"])
    assert r2[6] == pytest.approx(mlcli(*arguments, "--json").json["metrics"]["dev"]["r2"], 1e-3)
