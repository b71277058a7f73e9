"""Migrations of earlier model formats. They rewrite the JSON before any object is built."""

import shlex
from typing import Any

from mlcli.core.formatting import quote
from mlcli.core.stored import InvalidModel

# Format 1 named each type by its Python class.
_FORMAT_1_TAGS = {
    "Absolute": "loss.absolute",
    "Squared": "loss.squared",
    "Logistic": "loss.logistic",
    "Softmax": "loss.softmax",
    "ProportionalOdds": "loss.proportional_odds",
    "Schema": "schema",
    "Target": "schema.target",
    "Levels": "schema.levels",
    "Feature": "schema.feature",
    "Encoder": "schema.encoder",
    "NumberCoder": "schema.number",
    "DateCoder": "schema.date",
    "CategoryCoder": "schema.category",
    "TextCoder": "schema.text",
    "Pipeline": "compose.pipeline",
    "Columns": "compose.columns",
    "SideBySide": "compose.predictor_union",
    "Design": "preprocess.numeric",
    "Terms": "preprocess.polynomial",
    "Ramps": "preprocess.piecewise_linear",
    "LevelMeans": "preprocess.target_encoding",
    "Projection": "preprocess.ridge_feature",
    "Topics": "preprocess.lsa",
    "Exponential": "output.exp",
    "Rescaled": "output.rescale",
    "NeverCertain": "output.clip",
    "Sharpened": "output.temperature",
    "Platt": "output.platt",
    "Mixing": "output.matrix_scaling",
    "Heads": "output.heads",
    "LinearModel": "linear",
    "NaiveBayesModel": "naive_bayes",
    "NeighboursModel": "neighbors",
    "Machines": "svm",
    "Kernel": "svm.kernel",
    "Trees": "trees",
    "EachTree": "trees.each",
    "BoostedModel": "boosting",
    "Network": "network",
    "Layer": "network.layer",
    "Mixture": "ensemble.blend",
    "WeightedSum": "ensemble.sum",
    "WeightedMedian": "ensemble.median",
    "Vote": "ensemble.vote",
    "Gaussians": "gaussians",
    "MixtureCommittee": "generative_mixture",
    "MixtureComponents": "generative_mixture.components",
    "Centroids": "cluster.kmeans",
    "GaussianClusters": "cluster.gaussian_mixture",
    "Trials": "cluster.k_search",
    "Subspace": "pca",
    "Bottleneck": "autoencoder",
    "Surprise": "anomaly.gaussian",
    "Isolation": "anomaly.isolation_forest",
    "Typical": "feature_statistics",
    "RuleSet": "rules",
    "Stock": "rules.vocabulary",
    "ItemColumn": "rules.column",
    "Agent": "agent",
    "ValueTable": "agent.table",
    "Tiling": "agent.discretizer",
    "ValueNetwork": "agent.network",
    "StateInputs": "agent.encoder",
    "GymWorld": "environment.gymnasium",
    "GridWorld": "environment.grid",
    "TicTacToe": "environment.tic_tac_toe",
}
_FORMAT_1_FIELDS = {
    "centre": "center",
    "centres": "centers",
    "spread": "scale",
    "spreads": "scales",
    "coders": "encoders",
    "world": "environment",
    "stock": "vocabulary",
    "conditions": "antecedents",
    "outcomes": "consequents",
}


def migrate_format_1(document: dict[str, Any]) -> tuple[Any, Any]:
    """Convert the one document of format 1 into the model and the run record of format 2."""
    saved = {name: _convert(value) for name, value in document["saved"]["fields"].items()}
    config, statistics = saved["config"]["json"], None
    steps = saved["model"]["fields"].get("steps")
    # A detector's statistics were a first step that changed nothing.
    if steps and steps[0]["type"] == "feature_statistics":
        statistics = steps.pop(0)
    model = _make_object(
        "model",
        **{name: saved[name] for name in ("algorithm", "task", "model", "schema", "threshold")},
        feature_statistics=statistics,
        header=config["header"],
        sep=config["sep"],
    )
    return model, _make_record(saved)


def _make_object(tag: str, /, **fields: Any) -> dict[str, Any]:
    return {"type": tag, "fields": fields}


def _convert(value: Any) -> Any:
    if isinstance(value, list):
        return [_convert(item) for item in value]
    if isinstance(value, dict) and "array" in value:
        return value | {"array": f"arrays/{value['array']}"}
    if not isinstance(value, dict) or "type" not in value:
        return value
    if value["type"] not in _FORMAT_1_TAGS:
        raise InvalidModel(f"it holds the unknown type {quote(str(value['type']))}")
    tag = _FORMAT_1_TAGS[value["type"]]
    renamed = {} if tag == "feature_statistics" else _FORMAT_1_FIELDS
    fields = {renamed.get(name, name): _convert(item) for name, item in value["fields"].items()}
    # One type joined both predictions and features. The features always began with a selection.
    if tag == "compose.predictor_union" and fields["models"][0]["type"] == "compose.columns":
        tag = "compose.feature_union"
    return _make_object(tag, **fields)


def _make_record(saved: dict[str, Any]) -> dict[str, Any]:
    training = dict(saved["training"]["json"])
    diagnosis, curve = training.pop("diagnosis"), training.pop("curve")
    for repeated in ("task", "algorithm", "config", "data_sha256"):
        training.pop(repeated, None)
    plain = {
        name: {"json": training.pop(name)}
        for name in ("params", "rows", "metrics", "baseline", "details", "seconds")
    }
    return _make_object(
        "run",
        task=saved["task"],
        algorithm=saved["algorithm"],
        **plain,
        curve=_make_object("run.history", **{name: _wrap(item) for name, item in curve.items()}),
        diagnosis=_make_object(
            "run.diagnosis",
            **{name: _wrap(item) for name, item in diagnosis.items() if name != "next"},
            next=[_make_suggestion(line) for line in diagnosis["next"]],
        ),
        findings=[_make_object("run.finding", **finding) for finding in training.pop("findings")],
        config=saved["config"],
        fingerprints=saved["digests"],
        id=training.pop("id", None),
        split_ids=saved["parts"],
        priors=training.pop("priors", []),
        oof_predictions=saved["held_out"],
        extra={"json": training},
    )


def _wrap(value: Any) -> Any:
    return {"json": value} if isinstance(value, list | dict) else value


def _make_suggestion(line: str) -> dict[str, Any]:
    _, command, *arguments = shlex.split(line)
    return _make_object("run.suggestion", command=command, arguments=arguments)
