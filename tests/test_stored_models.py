"""Models and records that earlier versions stored must keep opening."""

import pandas as pd
import pytest
from store_models import MODELS
from tables import read_output


@pytest.mark.parametrize("name", sorted(path.stem for path in MODELS.glob("*.mlcli")))
def test_a_stored_model_predicts_what_it_did(process, name):
    (expected,) = MODELS.glob(f"{name}.*.csv")
    found = read_output(
        process("predict", MODELS / f"{name}.mlcli", MODELS / expected.name.partition(".")[2])
    )
    pd.testing.assert_frame_equal(
        found, pd.read_csv(expected, keep_default_na=False), rtol=1e-4, atol=1e-5
    )


def test_a_stored_record_is_listed(mlcli):
    (record,) = mlcli("runs", "--runs-dir", MODELS, "--where", "accuracy>0.9", "--json").json
    assert (record["algorithm"], record["params"]["k"], record["seed"]) == ("knn", 5, 0)
