"""The `export` command: its interface, its refusals and its output file."""

import shlex
import sys
from pathlib import Path

import pytest
from exported import open_session, run_session
from store_models import make_table
from tables import mixed_frame, read_output, write, write_mixed

import mlcli as library

TRAIN = ("train", "data.csv", "-t", "pair", "-a", "decision-tree", "-o", "m.mlcli")


def test_the_inputs_are_the_columns_and_the_outputs_are_those_of_predict(mlcli):
    # The graph's own values are named v0, v1 and so on.
    frame = mixed_frame().drop(columns=["amount", "grade"]).rename(columns={"a": "v1", "c": "é c"})
    write(frame)
    mlcli(*TRAIN)
    document = mlcli("export", "m.mlcli", "-o", "m.onnx", "--json").json
    session, kinds = open_session("m.onnx"), dict.fromkeys(("v1", "b", "é c"), "double")
    kinds["colour"] = "string"
    assert {port["name"]: port["type"] for port in document["inputs"]} == kinds
    assert {port.name: (port.type, port.shape) for port in session.get_inputs()} == {
        name: (f"tensor({kind})", ["rows", 1]) for name, kind in kinds.items()
    }
    found, expected = (
        run_session(session, frame),
        read_output(mlcli("predict", "m.mlcli", "data.csv")),
    )
    assert list(found) == ["prediction", "probabilities"]
    assert found["prediction"].tolist() == expected["prediction"].tolist()
    assert found["probabilities"] == pytest.approx(expected.filter(like="p_").to_numpy(), abs=1e-6)


def test_it_says_when_the_file_holds_training_rows(mlcli):
    write_mixed("pair")
    for algorithm, holds_rows in (("knn", True), ("naive-bayes", False)):
        mlcli("train", "data.csv", "-t", "pair", "-a", algorithm)
        assert ("model.onnx (holds training rows)" in mlcli("export").out) == holds_rows


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (
            "train -t pair -a logistic-regression --type note=text --pca 12",
            "free text: column 'note'",
        ),
        ("compare -t pair -a logistic-regression -a naive-bayes", "free text: column 'note'"),
        ("train -t pair -a generative-mixture --drop note", "generative-mixture model"),
        ("train -t pair -a decision-tree --drop note", "'prediction' has an output's name"),
        ("train -a kmeans -s k=2 --drop note", "kmeans model"),
        ("train -t pair -a isolation-forest -s trees=3", "isolation-forest model"),
    ],
)
def test_a_refusal_gives_a_command_that_trains_an_exportable_model(mlcli, arguments, cause):
    frame = make_table(120, 0)[["a", "b", "c", "colour", "note", "pair"]]
    write(frame.rename(columns={"c": "prediction"}), "my data.csv")
    assert mlcli(*arguments.split(), "my data.csv", "-o", "m.mlcli").status == 0
    (refusal := mlcli("export", "m.mlcli")).refused("cannot be exported", cause)
    assert not Path("model.onnx").exists()
    assert mlcli(*shlex.split(refusal.err.partition(": mlcli ")[2])).status == 0
    assert mlcli("export").status == 0


def test_a_refusal_in_python_gives_a_call():
    data = mixed_frame(100).drop(columns=["amount", "grade"])
    with pytest.raises(library.UserError) as refusal:
        library.export(library.train(data, algorithm="pca"), "m.onnx")
    result = eval(refusal.value.hint.partition(": ")[2], {"mlcli": library, "data": data})
    assert library.export(result, Path("m.onnx")).outputs[0].name == "prediction"


def test_only_an_onnx_file_is_replaced(mlcli):
    write_mixed("pair")
    mlcli(*TRAIN)
    notes = Path(write("keep me", "notes.onnx"))
    for out, cause in {
        "data.csv": "overwrite an input",
        "m.mlcli": "Cannot export to",
        "-": "Cannot export to",
        ".": "is a folder",
        notes: "is not an ONNX model",
    }.items():
        mlcli("export", "m.mlcli", "-o", out).refused(cause)
    assert notes.read_text() == "keep me"
    assert [mlcli("export", "m.mlcli", "-o", "new/m.onnx").status for _ in range(2)] == [0, 0]


def test_a_model_too_large_for_the_format_is_refused(mlcli, monkeypatch):
    write_mixed("pair")
    mlcli(*TRAIN)
    monkeypatch.setattr("onnx.checker.MAXIMUM_PROTOBUF", 1000)
    mlcli("export", "m.mlcli").refused("2 GB", "fewer trees")


def test_a_missing_extra_is_named(mlcli, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "mlcli.workflows.export", raising=False)
    mlcli("export", "m.mlcli").refused("pip install '.[export]'")
