"""Synthetic files with one fault each. A folder's case.json states the right behaviour."""

import json

import numpy as np
import pytest
from tables import ROOT, read_output


@pytest.mark.parametrize(
    "folder", sorted((ROOT / "tests" / "cases").iterdir()), ids=lambda p: p.name
)
def test_case(mlcli, folder):
    case = json.loads((folder / "case.json").read_text("utf-8"))
    words = case.get("message_mentions", [])
    task = [] if case.get("infer_task") else ["--task", case["task"]]
    arguments = [folder / "train.csv", "-t", case["target"], "-a", "decision-tree", *task]
    trained = mlcli("train", *arguments, "-o", "model.mlcli", "--json")
    if case.get("refuse_at") == "train":
        return trained.refused(*words)
    assert trained.json["task"] == case["task"]
    new = folder / "new.csv" if (folder / "new.csv").exists() else folder / "train.csv"
    predicted = mlcli("predict", "model.mlcli", new)
    if case.get("refuse_at") == "predict":
        return predicted.refused(*words)

    assert sum(trained.json["rows"].values()) == case["rows_used"]
    assert all(word in trained.err + predicted.err for word in words)
    found = read_output(predicted, dtype={"prediction": str})["prediction"]
    if "labels" in case:
        assert set(found) <= set(case["labels"])
    if "tolerance" in case:
        assert (
            np.mean(abs(found.astype(float) - case["expected_predictions"]) <= case["tolerance"])
            >= 0.9
        )
    elif "expected_predictions" in case:
        assert np.mean(found == case["expected_predictions"]) >= 0.9
    assert case["target"] in mlcli("train", *arguments).out
    return None
