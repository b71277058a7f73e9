import re
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn import cluster, metrics, mixture
from tables import PENGUINS, codes_of, dataset, fitted, read_output, write

from mlcli.algorithms.cluster import lloyd
from mlcli.engines import gaussians
from mlcli.metrics.clustering import Silhouette, compute_adjusted_rand

BOTH = pytest.mark.parametrize("name", ["kmeans", "gaussian-mixture"])


def blobs(k=4, rows=400, width=3, spread=0.08, seed=0):
    rng = np.random.default_rng(seed)
    corners = (np.arange(k)[:, None] >> np.arange(width)) & 1
    labels = rng.integers(k, size=rows)
    return corners[labels] + spread * rng.normal(size=(rows, width)), labels


def write_blobs(**options):
    x, labels = blobs(width=2, **options)
    frame = pd.DataFrame(1000 + x * [10, 500], columns=["short", "long"])
    return write(frame.assign(kind=np.array(list("abcd"))[labels]))


def test_lloyd_matches_scikit_learn_from_each_start():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(3000, 4)), rng.uniform(0.1, 2, 3000)
    seeds = lloyd.kmeans_plus_plus(x, weights, 5, 3, rng)
    *_, (found, costs) = lloyd.lloyd(x, weights, seeds)
    for start, ended, cost in zip(seeds, found, costs, strict=True):
        peer = cluster.KMeans(5, init=start, tol=0).fit(x, sample_weight=weights)
        assert ended == pytest.approx(peer.cluster_centers_)
        assert cost * weights.sum() == pytest.approx(peer.inertia_)


@pytest.mark.parametrize("k", [3, 8, 11])
def test_the_compiled_round_matches_numpy(monkeypatch, k):
    rng = np.random.default_rng(1)
    x, weights = 1e6 + rng.normal(size=(1003, 5)), rng.uniform(0.1, 2, 1003)
    *_, plain = lloyd.lloyd(x, weights, x[None, :k])
    monkeypatch.setattr(lloyd, "_LARGE", 0)
    monkeypatch.setattr(lloyd, "_TILED_ROWS", 100)
    monkeypatch.delattr(lloyd._Block, "reassign")
    *_, compiled = lloyd.lloyd(x, weights, x[None, :k])
    assert compiled[0] == pytest.approx(plain[0], abs=1e-5)
    assert compiled[1] == pytest.approx(plain[1], rel=1e-5)


def test_empty_clusters_start_again():
    x, labels = blobs()
    *_, (found, _) = lloyd.lloyd(x, np.ones(len(x)), np.repeat(x[None, :1], 4, axis=1))
    assert metrics.adjusted_rand_score(labels, lloyd.find_nearest_centers(x, found[0])) == 1


def test_silhouette_and_adjusted_rand_match_scikit_learn():
    x, labels = blobs(spread=0.5)
    other = np.append((x[1:, 0] > 0.4) * 2, 5)
    found = Silhouette(x, np.ones(len(x)), 1000).of(other)
    assert found == pytest.approx(metrics.silhouette_score(x, other))
    counts = pd.crosstab(labels, other).to_numpy()
    assert compute_adjusted_rand(counts) == pytest.approx(
        metrics.adjusted_rand_score(labels, other)
    )


@pytest.mark.parametrize(("ours", "theirs"), [("full", "full"), ("diagonal", "diag")])
def test_the_mixture_matches_scikit_learn(ours, theirs):
    x = blobs(rows=900, spread=0.2)[0] @ np.array([[1, 0.3, 0], [0, 1, 0.2], [0, 0, 1]])
    settings = {"k": 4, "covariance": ours, "variance_floor": 1e-9, "tolerance": 1e-9}
    model, result = fitted("gaussian-mixture", dataset(x), scale="none", **settings)
    peer = mixture.GaussianMixture(4, covariance_type=theirs, tol=1e-9, random_state=0).fit(x)
    assert model.steps[-1].bic(dataset(x)) == pytest.approx(peer.bic(x), rel=1e-5)
    assert (np.diff(result.history.train) < 0).all()


@pytest.mark.parametrize("full", [True, False])
def test_gaussians_count_a_weight_as_copies_in_either_precision(full):
    x, copies = blobs()[0], np.arange(400) % 3
    weighted = gaussians.estimate(x.astype(np.float32), copies[:, None] * 1.0, full, 1e-9)
    repeated = gaussians.estimate(np.repeat(x, copies, axis=0), np.ones((399, 1)), full, 1e-9)
    assert weighted.log_density(x) == pytest.approx(repeated.log_density(x), abs=1e-3)


@BOTH
def test_k_is_found_and_clusters_are_described_in_the_files_units(mlcli, name):
    trained = mlcli("train", write_blobs(), "-a", name, "-t", "kind", "--json").json
    assert trained["params"]["k"] == trained["trials"]["ranking"][0] == 4
    assert trained["metrics"]["dev"]["adjusted_rand"] == 1
    assert trained["diagnosis"]["verdict"] == "good_fit"
    assert len(trained["curve"]["dev"]) == len(trained["curve"]["train"])
    sizes = [found["rows"] for found in trained["clusters"]]
    assert sizes == sorted(sizes, reverse=True)
    last = next(found for found in trained["clusters"] if found["labels"]["d"])
    assert last["centre"] == pytest.approx({"short": 1010, "long": 1500}, rel=0.01)
    written = read_output(mlcli("predict", trained["model"], "data.csv", "--keep", "kind"))
    assert set(written.cluster[written.kind == "d"]) == {last["cluster"]}
    for line in trained["diagnosis"]["next"]:
        assert mlcli(*shlex.split(line)[1:]).status == 0


@BOTH
def test_the_target_has_no_part_in_the_fit(mlcli, name):
    def trained(*flags):
        return mlcli("train", write_blobs(spread=0.4), "-a", name, "--split", 100, "--json", *flags)

    assert trained("-t", "kind").json["curve"] == trained("--drop", "kind").json["curve"]


@BOTH
def test_headlines_are_grouped_by_topic(mlcli, name):
    rng = np.random.default_rng(0)
    topics = {
        "sport": "match goal coach league striker final season fans cup referee",
        "money": "shares bank profit market rates investors trade bonds tax earnings",
        "weather": "storm rain flood wind snow forecast heat frost gales drought",
    }
    common = ["the", "of", "in", "after", "new", "says", "for", "as"]
    labels = rng.choice(list(topics), 240)
    lines = [
        " ".join([*rng.choice(topics[label].split(), 3), *rng.choice(common, 3)])
        for label in labels
    ]
    data = write(pd.DataFrame({"headline": lines, "topic": labels}))
    trained = mlcli("train", data, "-a", name, "-t", "topic", "--json").json
    assert trained["metrics"]["dev"]["adjusted_rand"] > 0.9
    for found in trained["clusters"]:
        topic = max(found["labels"], key=found["labels"].get)
        assert set(found["words"][:4]) <= set(topics[topic].split())


@BOTH
def test_rows_count_by_their_weight(name):
    x = np.vstack([blobs(k=2, width=2)[0], blobs(k=2, width=2)[0] + [0, 50]])
    data = dataset(x, weight=np.repeat([1, 1e-9], 400))
    found = fitted(name, data, scale="none", k=2)[0].steps[-1].centers
    assert sorted(found[:, 0]) == pytest.approx([0, 1], abs=0.05)


@pytest.mark.parametrize(
    ("verdict", "width", "flags"),
    [
        ("no_signal", 3, "-a kmeans"),
        ("no_signal", 3, "-a gaussian-mixture"),
        ("not_converged", 3, "-a kmeans -s k=8 -s iterations=1"),
        ("overfitting", 10, "-a gaussian-mixture -s k=15 -s covariance=full"),
    ],
)
def test_advice_on_one_cloud(mlcli, verdict, width, flags):
    cloud = pd.DataFrame(np.random.default_rng(0).normal(size=(400, width))).add_prefix("x")
    advice = mlcli("train", write(cloud), *flags.split(), "--json").json["diagnosis"]
    assert advice["verdict"] == verdict
    assert mlcli(*shlex.split(advice["next"][0])[1:]).status == 0


def test_the_report_and_the_comparison(mlcli):
    shown = mlcli("train", PENGUINS, "-a", "kmeans", "-t", "species").out
    for part in ("by silhouette", "Gentoo", "pc2 against pc1", "Inertia by k", "by iteration"):
        assert part in shown
    compared = mlcli("compare", PENGUINS, "-a", "kmeans", "-a", "gaussian-mixture", "--json").json
    scores = [result["metrics"]["dev"][compared["metric"]] for result in compared["results"]]
    assert compared["metric"] == "silhouette"
    assert scores[0] >= scores[1]


@BOTH
def test_a_fit_that_is_out_of_time_still_gives_clusters(mlcli, name):
    trained = mlcli("train", write_blobs(), "-a", name, "--time-limit", 1e-6, "--json").json
    assert trained["diagnosis"]["verdict"] == "not_converged"
    assert trained["metrics"]["dev"]["inertia"] < trained["baseline"]["inertia"]


@BOTH
def test_few_distinct_rows(mlcli, name):
    data = write("a,b\n" + "1.5,2\n3.5,7\n9.5,1\n" * 20)
    flags = ("train", data, "-a", name, "--split", 100)
    assert mlcli(*flags, "--json").json["metrics"]["train"]["inertia"] == pytest.approx(0)
    assert mlcli(*flags, "-s", "k=1", "--json").json["metrics"]["train"]["silhouette"] is None
    mlcli(*flags, "-s", "k=4").refused("3 distinct train rows", "k=3")
    mlcli(*flags, "--select", 1).refused("no use for --select")


def make_spending(rows=600):
    """Three segments that spend in different proportions, with amounts that vary by factors."""
    rng = np.random.default_rng(0)
    segment = rng.integers(3, size=rows)
    amounts = np.exp(5 + 4 * np.eye(3)[segment] + rng.normal(size=(rows, 3)))
    return pd.DataFrame(amounts.round(), columns=["food", "fuel", "toys"]).assign(
        segment=np.array(list("abc"))[segment]
    )


@BOTH
def test_heavy_tails_make_no_giant_cluster(mlcli, name):
    trained = mlcli("train", write(make_spending()), "-a", name, "-t", "segment", "--json").json
    assert trained["metrics"]["dev"]["adjusted_rand"] > 0.9
    assert "heavy_tails" in codes_of(trained)
    written = read_output(mlcli("predict", trained["model"], "data.csv"))
    means = make_spending().groupby(written.cluster).food.mean()
    assert [own["centre"]["food"] for own in trained["clusters"]] == pytest.approx(means.tolist())


def test_a_chosen_scale_and_light_tails_are_left_alone(mlcli):
    flags = ("-a", "kmeans", "-s", "k=3", "--json")
    plain = mlcli("train", write(make_spending()), "-t", "segment", "--scale", "standard", *flags)
    assert plain.json["clusters"][0]["rows"] > 0.7 * 600
    assert "heavy_tails" not in codes_of(mlcli("train", write_blobs(), *flags).json)


def test_each_cluster_shows_what_sets_it_apart(mlcli):
    rng = np.random.default_rng(0)
    segment = np.arange(400) % 4
    frame = pd.DataFrame(rng.normal(size=(400, 16))).add_prefix("x")
    frame.iloc[:, 12:] += 12 * np.eye(4)[segment] * [1, 1, 1, -1]
    frame["plan"] = np.where(segment == 0, "gold", rng.choice(["basic", "free"], 400))
    frame["joined"] = np.where(segment == 1, "2020-03-02", "2024-03-02")
    flags = ("train", write(frame.assign(segment=segment)), "-t", "segment", "-a", "kmeans")
    clusters = mlcli(*flags, "-s", "k=4", "--json").json["clusters"]
    for found in clusters:
        own = int(max(found["labels"], key=found["labels"].get))
        name, traits = f"x{12 + own}", {t["column"]: t for t in found["traits"][:3]}
        assert traits[name]["value"] == pytest.approx(frame[name][segment == own].mean())
        assert traits[name]["overall"] == pytest.approx(frame[name].mean())
    shown = mlcli(*flags, "-s", "k=4").out
    for line in ("plan: gold +100% +25%", "low x15", "earlier joined +2020-03-02 +2023-03-03"):
        assert re.search(line, shown)
    table = mlcli(*flags, "-s", "k=8").out.partition("set apart by")[2].partition("\n\n")[0]
    assert len(table.splitlines()) <= 27
