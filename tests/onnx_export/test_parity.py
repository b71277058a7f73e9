"""ONNX Runtime predicts what mlcli does, for every algorithm and every stored model."""

from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from exported import check_parity
from store_models import MODELS
from tables import ALGORITHM_CASES, make_products, mixed_frame

import mlcli as library
from mlcli.core.composition import find_step
from mlcli.core.model import Model
from mlcli.core.specs import RunSpec
from mlcli.engines.losses import Loss
from mlcli.engines.trees import Trees
from mlcli.io.encoders import ColumnEncoder, NumberEncoder
from mlcli.io.table import to_strings
from mlcli.kernels.trees import FEATURE, LEAF, RULE
from mlcli.onnx_export.columns import convert_column
from mlcli.onnx_export.converter import convert
from mlcli.preprocessing.trend import TrendModel
from mlcli.storage.privacy import list_stored_parts
from mlcli.storage.type_tags import STORED_TYPES, get_tag, import_stored_type
from mlcli.tasks import get_task

TARGETS = ["amount", "pair", "grade"]
# The stored types that `export` refuses, by the reason.
REFUSED = {
    "free text": {"schema.text", "schema.sparse_text", "preprocess.lsa", "preprocess.tfidf"}
    | {tag for tag in STORED_TYPES if tag.startswith("preprocess.text")},
    "a mixture": {"generative_mixture", "generative_mixture.components"},
    "no target": {
        *("cluster.kmeans", "cluster.gaussian_mixture", "preprocess.heavy_tails", "autoencoder"),
        *("anomaly.blank_floor", "anomaly.gaussian", "anomaly.isolation_forest", "rules"),
        *("agent", "agent.table", "agent.network", "agent.encoder", "agent.discretizer"),
    },
}
ONLY_CATEGORIES = ("naive-bayes", "gaussian-process", "neural-network")
SMALL = {"random-forest": {"trees": 10}, "extra-trees": {"trees": 10}, "bagging": {"trees": 5}}
SMALL |= {"adaboost": {"trees": 10}, "neural-network": {"hidden": [8], "epochs": 5}}
SMALL |= {"gradient-boosting": {"learning_rate": 0.5}, "ensemble": {"members": "svm,decision-tree"}}


def train(target, algorithm, params=None, rows=150, **options):
    targets = [target] if isinstance(target, str) else target
    frame = mixed_frame(rows).drop(columns=[name for name in TARGETS if name not in targets])
    params = SMALL.get(algorithm, {}) | (params or {})
    return library.train(frame, target, algorithm=algorithm, params=params, split="100", **options)


def make_new_rows():
    """Rows of training and new ones, with blanks, unseen levels and far values."""
    frame = pd.concat([mixed_frame(150)[:40], mixed_frame(60, seed=9)], ignore_index=True)
    frame.loc[40:45, "colour"] = ["", "pink", "RED", " blue ", "Green", "NA"]
    frame.loc[46:51, "a"] = [np.nan, np.inf, -np.inf, -999, 0, 1000]
    frame.loc[52, ["a", "b", "c", "colour"]] = [np.nan, np.nan, np.nan, ""]
    return frame


def test_every_stored_type_is_converted_or_refused():
    import_module("mlcli.onnx_export.model")
    types = {tag: import_stored_type(tag) for tag in STORED_TYPES}
    parts = {tag for tag, kind in types.items() if issubclass(kind, Model | Loss | ColumnEncoder)}
    converted = {t for t in parts if types[t] in (*convert.registry, *convert_column.registry)}
    assert parts - converted == set().union(*REFUSED.values())


@pytest.mark.parametrize(("name", "target"), [case for case in ALGORITHM_CASES if case[1]])
def test_every_algorithm_predicts_the_same_or_is_refused(name, target):
    model = train(target, name).model
    if REFUSED["a mixture"].isdisjoint(map(get_tag, list_stored_parts(model.fitted.model))):
        check_parity(model, make_new_rows())
    else:
        with pytest.raises(library.UserError, match=f"{name} model cannot be exported"):
            library.export(model, "model.onnx")


@pytest.mark.parametrize(
    ("target", "algorithm", "params", "options"),
    [
        ("amount", "linear-regression", {"degree": 3}, {}),
        ("pair", "logistic-regression", {}, {"pca": 2, "threshold": 0.2, "positive": "no"}),
        ("grade", "decision-tree", {}, {"select": 2, "class_weight": "1=9,2=1,3=1"}),
        ("grade", "knn", {"weights": "distance"}, {"scale": "robust"}),
        ("pair", "svm", {"kernel": "linear"}, {}),
        ("amount", "svm", {"kernel": "polynomial"}, {}),
        ("amount", "neural-network", {"bins": 4}, {}),
        ("pair", "random-forest", {"trees": 150, "min_leaf": 1}, {}),
        ("amount", "adaboost", {"trees": 140}, {}),
        ("grade", "logistic-regression", {}, {"pairs": 2, "target_encode": 2}),
        ("pair", "decision-tree", {"min_leaf": 100}, {}),
        *(("pair", name, {}, {"drop": ["a", "b", "c"]}) for name in ONLY_CATEGORIES),
        (TARGETS, "neural-network", {}, {}),
        (TARGETS, "decision-tree", {}, {"class_weight": "balanced"}),
    ],
)
def test_settings_and_options_are_exported(target, algorithm, params, options):
    check_parity(train(target, algorithm, params, **options).model, make_new_rows())


def test_a_threshold_can_be_given_at_export():
    check_parity(train("pair", "logistic-regression").model, make_new_rows(), threshold=0.9)


def test_the_model_that_compare_saves_is_exported():
    frame = mixed_frame(150).drop(columns=["amount", "grade"])
    algorithms = ["gaussian-process", "logistic-regression", "naive-bayes"]
    check_parity(library.compare(frame, "pair", algorithms=algorithms).model, make_new_rows())


def test_derived_features_and_a_log_link_are_exported():
    frame = make_products(400).assign(shop=[f"shop {at * 7 % 45}" for at in range(400)])
    model = library.train(
        frame, "y", params={"learning_rate": 0.5, "interactions": 2}, group="none"
    ).model
    tags = set(map(get_tag, list_stored_parts(model.fitted.model)))
    assert {"preprocess.cross", "preprocess.log", "output.exp"} <= tags
    frame.loc[:3, "b"], frame.loc[4:5, "shop"], frame.loc[6, "row"] = [0, -1, np.nan, 1e-40], "", ""
    check_parity(model, frame)


def test_pair_features_are_blank_where_they_are_undefined():
    model, frame = library.load(MODELS / "format-2" / "pair-features.mlcli"), make_products(50)
    assert "preprocess.pairs" in map(get_tag, list_stored_parts(model.fitted.model))
    frame.loc[:3, "a"], frame.loc[2:7, "b"] = 0, [0, 1e-40, 0, -1, np.nan, 1e-40]
    check_parity(model, frame)


def test_a_log_target_is_undone():
    frame = make_products(150)
    model = library.train(frame, "y", algorithm="linear-regression", log_target=True).model
    frame.loc[0, "a"] = 1e6
    check_parity(model, frame)


@pytest.mark.parametrize("algorithm", ["linear-regression", "gradient-boosting", "neural-network"])
@pytest.mark.parametrize("cost", ["poisson", "huber", "quantile"])
def test_a_cost_and_an_exposure_are_exported(algorithm, cost):
    frame = mixed_frame(150).drop(columns=["amount", "pair"]).assign(years=np.linspace(0.5, 2, 150))
    params = SMALL.get(algorithm, {}) | {"cost": cost}
    model = library.train(
        frame, "grade", algorithm=algorithm, params=params, exposure="years"
    ).model
    frame.loc[:1, "a"] = [-30, 30]
    check_parity(model, frame)


def test_a_trend_is_carried_on():
    model = library.load(MODELS / "format-2" / "trend.mlcli")
    assert find_step(model.fitted.model, TrendModel)
    check_parity(model, pd.DataFrame({"year": [1995, 2080, np.nan]}))


def test_each_row_goes_to_the_nearest_expert():
    model = train("grade", "gaussian-process", {"expert_rows": 50}).model
    assert len(model.fitted.pipeline.final.centers) > 1
    check_parity(model, make_new_rows())


def test_a_row_on_or_beside_a_split_point_goes_the_same_way():
    rng = np.random.default_rng(0)
    # Single precision cannot tell these numbers apart.
    frame = pd.DataFrame({"x": 1e9 + rng.integers(200, size=600) / 7, "y": rng.normal(size=600)})
    model = library.train(frame, "y", algorithm="random-forest", params={"trees": 3}).model
    trees = find_step(model.fitted.model, Trees)
    cuts = np.unique(trees.cuts[trees.nodes[:, FEATURE] != LEAF])
    assert len(cuts) > 50
    values = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
    check_parity(model, pd.DataFrame({"x": values}), tolerance=0)


def test_splits_of_many_levels_go_the_same_way():
    rng = np.random.default_rng(0)
    codes = rng.integers(300, size=3000)
    levels = np.where(codes % 50 == 0, "", [f"level {code}" for code in codes])
    frame = pd.DataFrame({"kind": levels, "y": np.sin(codes) + rng.normal(0, 0.1, len(codes))})
    options = {"types": {"kind": "category"}, "group": "none", "params": {"trees": 3}}
    model = library.train(frame, "y", algorithm="random-forest", **options).model
    assert (find_step(model.fitted.model, Trees).nodes[:, RULE] < 0).sum() > 100
    kinds = ["", *(f"LEVEL  {code}" for code in range(310))]
    check_parity(model, pd.DataFrame({"kind": kinds}), tolerance=0)


@pytest.mark.parametrize(
    "path", sorted(MODELS.glob("*/*.mlcli")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_stored_model_predicts_the_same_or_is_refused(mlcli, path):
    model = library.load(path)
    tags = set(map(get_tag, list_stored_parts(model.fitted)))
    if tags & set().union(*REFUSED.values()) or model.task == "reduction":
        mlcli("export", path).refused("cannot be exported")
        return
    (expected,) = MODELS.glob(f"{path.stem}.*.csv")
    new = MODELS / expected.name.partition(".")[2]
    check_parity(model, new, read_typed(model, new))


def read_typed(model, path):
    """A file's columns as an export takes them: amounts such as 3.5 kg are plain numbers."""
    spec = model.fitted.adapt_spec(RunSpec(data=str(path)))
    (table,), typed = get_task(model.task).read_batches(model.fitted, spec, ()), {}
    for encoder in model.fitted.schema.encoder.encoders:
        name = encoder.column
        is_number = isinstance(encoder, NumberEncoder) and len(encoder.features()) == 1
        typed[name] = (
            encoder.parse(table, name) if is_number else to_strings(table.columns[name]).texts()
        )
    return pd.DataFrame(typed)
