"""Models and records that earlier versions stored must keep opening."""

import pkgutil
import shutil
from dataclasses import is_dataclass
from importlib import import_module
from inspect import isabstract

import pandas as pd
import pytest
from store_models import CASES, CURRENT, MODELS, list_tags
from tables import read_output

import mlcli as library
from mlcli.core.stored import Stored
from mlcli.metrics.scoring import flatten_metrics
from mlcli.storage.model_file import read_model_file
from mlcli.storage.type_tags import STORED_TYPES

PATHS = sorted(MODELS.glob("*/*.mlcli"))


def name_of(path):
    return f"{path.parent.name}-{path.stem}"


@pytest.mark.parametrize("path", PATHS, ids=name_of)
def test_a_stored_model_predicts_what_it_did(mlcli, path):
    (expected,) = MODELS.glob(f"{path.stem}.*.csv")
    found = read_output(mlcli("predict", path, MODELS / expected.name.partition(".")[2]))
    pd.testing.assert_frame_equal(
        found, pd.read_csv(expected, keep_default_na=False), rtol=1e-4, atol=1e-5
    )


@pytest.mark.parametrize(
    "path",
    [path for path in PATHS if "train.csv" in CASES.get(path.stem, ("", ""))[1]],
    ids=name_of,
)
def test_a_stored_run_scores_what_it_did(mlcli, path):
    shutil.copy(MODELS / "train.csv", ".")
    record = read_model_file(path)[1]
    # Scores from folds cover train and dev together.
    part = "dev" if "dev" in record.metrics and record.validation.folds == 1 else "train"
    found = flatten_metrics(mlcli("evaluate", path, "--on", part, "--json").json["metrics"])
    assert found == pytest.approx(flatten_metrics(record.metrics[part]), rel=1e-4, abs=1e-6)
    assert mlcli("report", path, "-o", "report.html").status == 0


def test_every_stored_type_has_a_fixture():
    """`python tests/store_models.py` stores one, given a case that makes the type."""
    assert set().union(*map(list_tags, CURRENT.glob("*.mlcli"))) == set(STORED_TYPES)


def test_every_concrete_stored_class_has_a_tag():
    for module in pkgutil.walk_packages(library.__path__, "mlcli."):
        import_module(module.name)
    pending, concrete = [Stored], set()
    while pending:
        kind = pending.pop()
        pending += kind.__subclasses__()
        if kind.__module__.startswith("mlcli.") and is_dataclass(kind) and not isabstract(kind):
            concrete.add(f"{kind.__module__.removeprefix('mlcli.')}.{kind.__name__}")
    assert concrete - set(STORED_TYPES.values()) == {
        # Saved as the record that they extend.
        "workflows.results.TrainResult",
        "workflows.results.TuneResult",
        # Used only during a fit.
        "algorithms.svm.hinge.Hinge",
        "algorithms.svm.hinge.JointHinge",
        # Made only by estimators, which are pickled.
        "preprocessing.sparse_scaler.SparseScaler",
    }


def test_a_stored_record_is_listed(mlcli):
    (record,) = mlcli("runs", "--runs-dir", MODELS, "--where", "accuracy>0.9", "--json").json
    assert (record["algorithm"], record["params"]["k"], record["seed"]) == ("knn", 5, 0)
