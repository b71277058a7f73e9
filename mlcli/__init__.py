"""A command-line machine-learning workbench. From Python: `mlcli.load(path).predict(frame)`."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlcli.workflows.predict import Predictor

__version__ = "0.1.0"
__all__ = ["__version__", "load"]


def load(path: str | os.PathLike[str]) -> "Predictor":
    """Open a `.mlcli` file. Raises `mlcli.core.errors.UserError` if it cannot be used."""
    from mlcli.workflows.predict import Predictor

    return Predictor.open(os.fspath(path))
