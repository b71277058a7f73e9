"""Typed results as JSON documents and display blocks. Each module is imported only when needed."""

from importlib import import_module

from mlcli.render.blocks import View
from mlcli.workflows.result import Result

# By the name of a result's class: module.function
_VIEWS = {
    "TrainResult": "train.view_train_result",
    "TuneResult": "tune.view_tune_result",
    "Leaderboard": "compare.view_leaderboard",
    "Evaluation": "train.view_evaluation_result",
    "Inspection": "inspect.view_inspection",
    "Diagnostics": "diagnose.view_diagnostics",
    "Explanation": "explain.view_explanation",
    "DriftResult": "drift.view_drift",
    "ExportResult": "export.view_export",
    "Report": "report.view_report",
    "RunListing": "runs.view_run_listing",
    "BatchResult": "runs.view_batch_result",
    "AlgorithmListing": "algorithms.view_algorithms",
    "PredictionOutput": "files.view_predictions",
    "ConfigTemplate": "files.view_config_template",
    "CopiedExamples": "files.view_examples",
}


def make_view(result: Result) -> View:
    module, _, function = _VIEWS[type(result).__name__].partition(".")
    view: View = getattr(import_module(f"{__name__}.{module}"), function)(result)
    return view
