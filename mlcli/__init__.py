"""mlcli: a machine-learning workbench for tables, from the command line or from Python.

>>> result = mlcli.train(frame, target="y")
>>> result.metrics["dev"], result.diagnosis.verdict
>>> result.model.predict(new_frame)

scikit-learn estimators are in `mlcli.estimators`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlcli.api import (
        compare,
        drift,
        evaluate,
        export,
        inspect,
        load,
        make_app,
        serve,
        train,
        tune,
    )
    from mlcli.core.errors import RunFailed, UserError
    from mlcli.workflows.drift import DriftResult
    from mlcli.workflows.inspect import Inspection
    from mlcli.workflows.results import Evaluation, Leaderboard, TrainResult, TuneResult
    from mlcli.workflows.trained_model import TrainedModel

__version__ = "0.2.0.dev0"
__all__ = [
    "DriftResult",
    "Evaluation",
    "Inspection",
    "Leaderboard",
    "RunFailed",
    "TrainResult",
    "TrainedModel",
    "TuneResult",
    "UserError",
    "__version__",
    "compare",
    "drift",
    "evaluate",
    "export",
    "inspect",
    "load",
    "make_app",
    "serve",
    "train",
    "tune",
]

# Each is imported on first use, so that `mlcli --help` loads neither NumPy nor pandas.
_MODULES = {
    **dict.fromkeys(("compare", "evaluate", "inspect", "load", "train", "tune"), "api"),
    **dict.fromkeys(("drift", "export", "make_app", "serve"), "api"),
    **dict.fromkeys(("RunFailed", "UserError"), "core.errors"),
    **dict.fromkeys(
        ("Evaluation", "Leaderboard", "TrainResult", "TuneResult"), "workflows.results"
    ),
    "DriftResult": "workflows.drift",
    "Inspection": "workflows.inspect",
    "TrainedModel": "workflows.trained_model",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'mlcli' has no attribute {name!r}")
        return getattr(import_module(f"mlcli.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
