"""The Python functions. They run the same workflows as the commands, and print nothing."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from mlcli.core.errors import UserError
from mlcli.tasks.supervised.evaluation import Breakdown
from mlcli.workflows import compare as compare_workflow
from mlcli.workflows import evaluate as evaluate_workflow
from mlcli.workflows import inspect as inspect_workflow
from mlcli.workflows import train as train_workflow
from mlcli.workflows import tune as tune_workflow
from mlcli.workflows.config import (
    COMPARE_KEYS,
    DRIFT_KEYS,
    EVALUATE_KEYS,
    INSPECT_KEYS,
    SERVE_KEYS,
    TRAIN_KEYS,
    TUNE_KEYS,
    Config,
)
from mlcli.workflows.drift import DriftResult, measure_drift
from mlcli.workflows.extras import Extras
from mlcli.workflows.inspect import Inspection
from mlcli.workflows.keywords import make_config
from mlcli.workflows.results import Evaluation, Leaderboard, TrainResult, TuneResult
from mlcli.workflows.save_run import RunDestination, TuneDestination
from mlcli.workflows.trained_model import TrainedModel, open_model

if TYPE_CHECKING:
    import pandas as pd
    from fastapi import FastAPI

    from mlcli.workflows.export import ExportResult

FilePath: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = "pd.DataFrame | FilePath"
AnyModel: TypeAlias = TrainedModel | TrainResult | Leaderboard | FilePath
Columns: TypeAlias = str | Sequence[str]


def train(
    data: "Data | None" = None,
    target: Columns | None = None,
    *,
    config: FilePath | None = None,
    **options: Any,
) -> TrainResult:
    """Fit one algorithm, score it on held-out rows, and diagnose the fit.

    Parameters
    ----------
    data : DataFrame or path, optional
        The table. It may come from `config` instead.
    target : str or list of str, optional
        The column to predict, or several.
    config : path, optional
        A YAML config, which the other arguments override.
    **options
        Any config key, such as ``algorithm="knn"``, ``params={"k": 9}``, ``group="patient"`` or
        ``dev=other_frame``. Nothing is written unless `out` or `runs_dir` is among them.

    Returns
    -------
    TrainResult

    Raises
    ------
    UserError
        If the data or an option cannot be used.
    """
    made = make_config({"data": data, "target": target, **options}, TRAIN_KEYS, "train", config)
    destination = _choose_destination(RunDestination, made, options)
    result = train_workflow.train(made)
    return destination.save(result) if destination else result


def compare(
    data: "Data | None" = None,
    target: Columns | None = None,
    *,
    config: FilePath | None = None,
    **options: Any,
) -> Leaderboard:
    """Fit several algorithms and their blend on one split, and rank them.

    It takes the arguments of `train`, with ``algorithms=[...]`` to choose among the algorithms.

    Returns
    -------
    Leaderboard
    """
    made = make_config(
        {"data": data, "target": target, **_pluralize_algorithm(options)},
        COMPARE_KEYS,
        "compare",
        config,
    )
    destination = _choose_destination(RunDestination, made, options)
    leaderboard = compare_workflow.compare(made)
    return destination.save_leaderboard(leaderboard) if destination else leaderboard


def tune(
    data: "Data | None" = None,
    target: Columns | None = None,
    *,
    config: FilePath | None = None,
    **options: Any,
) -> TuneResult:
    """Search for the best algorithm and settings.

    It takes the arguments of `compare`, and `trials`, `time_limit` and `ranges`, as in
    ``ranges={"k": [1, 5, 25]}``. Trials run in worker processes, so on Windows and macOS a script
    must call it under ``if __name__ == "__main__":``.

    Returns
    -------
    TuneResult
    """
    made = make_config(
        {"data": data, "target": target, **_pluralize_algorithm(options)}, TUNE_KEYS, "tune", config
    )
    destination = _choose_destination(TuneDestination, made, options)
    result = tune_workflow.tune(made)
    return destination.save_tuned(result) if destination else result


def evaluate(
    model: AnyModel,
    data: "Data | None" = None,
    *,
    on: str | None = None,
    by: Columns = (),
    interval: float | None = None,
    **options: Any,
) -> Evaluation:
    """Score a model on a part of its training data, or on another labelled table.

    Parameters
    ----------
    model : TrainedModel, result, path or run id
    data : DataFrame or path, optional
        A table to score. With `on`, it is the training table, for a model that cannot find that.
    on : {"dev", "test", "train"}, optional
        The part to score. Without `data` the default is dev.
    by : str or list of str, optional
        Columns whose subgroups are scored too, under "by" in the result's `to_dict()`.
    interval : float, optional
        Check how often intervals or sets of this level hold the truth, under "coverage".
    **options
        `threshold`, `error_costs`, `positive`, `predictions`, `threads`, `runs_dir`, and the
        reading options.

    Returns
    -------
    Evaluation
    """
    request = make_config({"data": data, **options}, EVALUATE_KEYS, "evaluate")
    breakdown = Breakdown((by,) if isinstance(by, str) else tuple(by), interval)
    return evaluate_workflow.evaluate(_resolve_model(model, request), request, on, (), breakdown)


def drift(model: AnyModel, data: Data, **options: Any) -> DriftResult:
    """Compare a table, which needs no labels, with the rows that a model learned from.

    `options` are `group`, `threads`, `runs_dir` and the reading options.

    Returns
    -------
    DriftResult
    """
    request = make_config({"data": data, **options}, DRIFT_KEYS, "drift")
    return measure_drift(_resolve_model(model, request), request)


def serve(
    model: AnyModel,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    max_body: float = 10,
    interval: float | None = None,
    explain: bool = False,
    reasons: int | None = None,
    explained_class: object = None,
    **options: Any,
) -> None:
    """Answer requests for predictions over HTTP, until interrupted. Needs the extra `serve`.

    `max_body` is the size of the largest request, in megabytes. `interval`, `explain`, `reasons`
    and `explained_class` are as in `predict`. `options` are `threshold`, `error_costs`, `threads`,
    `runs_dir` and the reading options.
    """
    from mlcli.workflows import serve as serve_workflow

    request = make_config(options, SERVE_KEYS, "serve")
    extras = Extras(explain, reasons, explained_class, interval)
    opened = _resolve_model(model, request)
    serve_workflow.serve(opened, request, host, port, max_body, extras=extras)


def make_app(
    model: AnyModel,
    *,
    max_body: float = 10,
    interval: float | None = None,
    explain: bool = False,
    reasons: int | None = None,
    explained_class: object = None,
    **options: Any,
) -> "FastAPI":
    """Make the application that `serve` runs, for another server or a larger application."""
    from mlcli.workflows import serve as serve_workflow

    request = make_config(options, SERVE_KEYS, "make_app")
    extras = Extras(explain, reasons, explained_class, interval)
    return serve_workflow.make_app(_resolve_model(model, request), request, max_body, extras)


def export(model: AnyModel, out: FilePath, **options: Any) -> "ExportResult":
    """Write a classifier or a regressor as an ONNX file. Needs the extra `export`.

    `options` are `threshold` and `runs_dir`.

    Returns
    -------
    ExportResult
        It lists the file's `inputs` and `outputs`.
    """
    from mlcli.render.suggestions import format_call
    from mlcli.workflows import export as export_workflow

    request = make_config({"out": out, **options}, ("out", "threshold", "runs_dir"), "export")
    return export_workflow.export(_resolve_model(model, request), request, format_call)


def inspect(
    data: "Data | None" = None,
    target: Columns | None = None,
    *,
    config: FilePath | None = None,
    **options: Any,
) -> Inspection:
    """Summarize each column of a table, and check it for faults such as target leakage.

    `options` are `drop`, `types`, `task` and the reading options.

    Returns
    -------
    Inspection
    """
    return inspect_workflow.inspect(
        make_config({"data": data, "target": target, **options}, INSPECT_KEYS, "inspect", config)
    )


def load(path: FilePath) -> TrainedModel:
    """Open a `.mlcli` file, or a run's model by its id. Raises `UserError` if that fails."""
    return open_model(os.fspath(path), Config())


def _resolve_model(model: AnyModel, request: Config) -> TrainedModel:
    if isinstance(model, TrainResult | Leaderboard):
        return model.model
    if isinstance(model, str | os.PathLike):
        return open_model(os.fspath(model), request)
    if not isinstance(model, TrainedModel):
        raise UserError(
            f"The first argument must be a model or its path, not {type(model).__name__}."
        )
    return model


DestinationT = TypeVar("DestinationT", bound=RunDestination)


def _choose_destination(
    kind: type[DestinationT], config: Config, options: Mapping[str, Any]
) -> DestinationT | None:
    """Only a keyword asks for a file. A YAML config may name one that is meant for the command."""
    unasked: dict[str, Any] = {key: None for key in ("out", "predictions") if not options.get(key)}
    config, keeps_record = replace(config, **unasked), bool(options.get("runs_dir"))
    return kind(config, keeps_record) if config.out or config.predictions or keeps_record else None


def _pluralize_algorithm(options: dict[str, Any]) -> dict[str, Any]:
    """As the flag does, `algorithm` names the `algorithms` here."""
    return {"algorithms" if key == "algorithm" else key: value for key, value in options.items()}
