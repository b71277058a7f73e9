"""Finding and opening a saved model."""

import numpy as np

from mlcli.core.errors import UserError
from mlcli.storage import model_file
from mlcli.storage.run_store import RunStore
from mlcli.tasks import family_of
from mlcli.tasks.base import Opened
from mlcli.workflows.config import Config


def open_model(name: str | None, options: Config) -> Opened:
    """`name` is a file, a run's id, or None for the newest run."""
    path, run_id = RunStore(options.runs_folder).find_model(name)
    saved = model_file.load(path)
    if run_id not in (None, saved.training.get("id")):
        raise UserError(f"The model of run {run_id}, {path}, has been replaced by a later run's.")
    try:
        opened = Opened(saved, path, Config().updated(saved.config, f" in {path}"), options)
        with np.errstate(all="ignore"):
            family_of(saved.task).check(opened)
    except model_file.DAMAGE:
        raise model_file.damaged(path) from None
    return opened
