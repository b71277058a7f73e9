"""Shapley values: TreeSHAP against `shap` and LightGBM, and whole models on synthetic tables.

    python benchmarks/reasons.py [--rows N] [trees] [models]

`trees` copies a LightGBM model's trees, so that all three explain the same ones. `models` times
`predict(explain=True)`. Times are CPU seconds on one thread.
"""

import argparse
import time

import numpy as np
import pandas as pd
from harness import print_header, print_row

import mlcli
from mlcli.engines.trees import Trees
from mlcli.inspection.shap.tree_shap import TreeExplainer
from mlcli.kernels.trees import BINS, LEAF

ALGORITHMS = (
    *("linear-regression", "gradient-boosting", "random-forest"),
    *("neural-network", "knn", "ensemble"),
)


def make_table(rows, columns=20):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    y = x[:, :8] @ np.arange(8, 0, -1) / 4 + x[:, 0] * x[:, 1] + np.abs(x[:, 2])
    return pd.DataFrame(x).add_prefix("x"), y + rng.normal(size=rows)


def copy_tree(root):
    """Lay out one of LightGBM's trees, whose children are added to `order` as it is read."""
    order, nodes, cuts, leaves = [root], [], [], []
    for node in order:
        cuts.append(node.get("threshold", 0.0))
        if "leaf_value" in node:
            nodes.append((LEAF, len(leaves), 0))
            leaves.append((node["leaf_value"], node["leaf_count"]))
        else:
            nodes.append((node["split_feature"], len(order), 0))
            order.extend((node["left_child"], node["right_child"]))
    values, covers = np.array(leaves).T
    subsets = np.empty((0, BINS // 64), np.int64)
    return Trees.single(np.array(nodes, np.int32), np.array(cuts), subsets, values[:, None], covers)


def measure(work):
    start = time.process_time()
    return work(), time.process_time() - start


def compare_trees(rows, count, leaves):
    import lightgbm
    import shap

    frame, y = make_table(10_000)
    x, settings = frame.to_numpy(), {"num_leaves": leaves, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(x, y), count)
    parts = [copy_tree(own["tree_structure"]) for own in booster.dump_model()["tree_info"]]
    trees, players = Trees.joined(parts), np.arange(x.shape[1])
    TreeExplainer(trees, players, len(players))(x[:2])
    ours, seconds = measure(lambda: TreeExplainer(trees, players, len(players))(x[:rows]))
    theirs = measure(lambda: booster.predict(x[:rows], pred_contrib=True, num_threads=1))[1]
    # Given a booster, shap would only call pred_contrib. Its own code runs on the parsed trees.
    explainer = shap.TreeExplainer(booster)
    explainer.model.model_type = "internal"
    gap = np.abs(ours.values[:100, :, 0] - explainer.shap_values(x[:100])).max()
    ratio = f"{theirs / seconds:.1f}"
    print_row(f"{count} of {leaves} leaves", f"{seconds:.3f}", f"{theirs:.3f}", ratio, f"{gap:.0e}")


def time_model(rows, algorithm):
    frame, y = make_table(5000)
    model = mlcli.train(frame.assign(y=y), "y", algorithm=algorithm).model
    model.predict(frame[:2], explain=True)
    found, seconds = measure(lambda: model.predict(frame[:rows], explain=True, threads=1))
    gap = (found.filter(like="shap_").sum(axis=1) - found["prediction"]).abs().max()
    print_row(algorithm, f"{1000 * seconds / len(found):.2f}", f"{gap:.0e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("parts", nargs="*", default=["trees", "models"])
    arguments = parser.parse_args()
    if "trees" in arguments.parts:
        print_header("trees", "mlcli", "LightGBM", "times as fast", "largest gap to shap")
        for count, leaves in ((300, 8), (100, 31), (50, 255)):
            compare_trees(arguments.rows, count, leaves)
    if "models" in arguments.parts:
        print_header("model", "seconds for 1,000 rows", "largest gap of the sum")
        for algorithm in ALGORITHMS:
            time_model(arguments.rows, algorithm)
