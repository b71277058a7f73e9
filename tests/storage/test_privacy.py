"""What a model file reveals, and how it finds its tables all the same."""

import shutil
import zipfile
from pathlib import Path

import pytest
from store_models import MODELS
from tables import mixed_frame, write, write_mixed

import mlcli as library
from mlcli.storage.privacy import holds_training_rows


def read_all(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist())).decode("latin-1")


@pytest.fixture
def home(tmp_path, monkeypatch):
    folder = tmp_path / "users" / "a lovelace"
    (folder / "project").mkdir(parents=True)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    monkeypatch.chdir(folder / "project")
    return folder


@pytest.mark.parametrize("how", ["-a isolation-forest", "-t pair -a knn -s k=1"])
def test_a_model_holds_no_absolute_path_or_quoted_cell(mlcli, home, tmp_path, how):
    frame = mixed_frame().astype({"a": object})[["a", "b", "pair"]]
    frame.loc[7, "a"] = "O'Hara rang"
    data = Path(write("A title\n\n" + frame.to_csv(index=False))).absolute()
    out, store = tmp_path / "m.mlcli", home / "store"
    trained = mlcli("train", data, "--test", data, *how.split(), "-o", out, "--runs-dir", store)
    assert all(text in trained.err for text in ("Hara rang", "lovelace"))
    content = read_all(out)
    assert not any(text in content for text in ("Hara", "rang'", "lovelace", tmp_path.name))
    assert "'a'" in content
    assert mlcli("evaluate", out).status == 0


def test_a_model_of_format_1_is_saved_without_its_most_anomalous_rows():
    model = library.load(MODELS / "format-1" / "isolation-forest.mlcli")
    model.save("m.mlcli")
    assert (bool(model.record.extra), library.load("m.mlcli").record.extra) == (True, {})


def test_evaluate_finds_the_training_file(mlcli, home, tmp_path, monkeypatch):
    Path("tables").mkdir()
    data = write_mixed("pair", name="tables/data.csv")
    mlcli("train", data, "-t", "pair", "-a", "naive-bayes", "-o", "models/m.mlcli")
    shutil.copy("models/m.mlcli", tmp_path / "copy.mlcli")
    # A copy of the model alone, by the run store. Another file of that name is passed over.
    write("a\n1\n", tmp_path / "data.csv")
    assert mlcli("evaluate", tmp_path / "copy.mlcli").status == 0
    # A moved project, without its run store, from any folder.
    shutil.rmtree("runs")
    monkeypatch.chdir(tmp_path)
    (home / "project").rename("moved")
    assert mlcli("evaluate", "moved/models/m.mlcli").status == 0
    assert library.load("moved/models/m.mlcli").config["data"] == str(tmp_path / "moved" / data)


@pytest.mark.parametrize(
    ("algorithm", "params", "expected"),
    [
        ("knn", {}, True),
        ("svm", {}, True),
        ("svm", {"kernel": "linear"}, False),
        ("bagging", {"base": "knn"}, True),
        ("logistic-regression", {}, False),
    ],
)
def test_models_that_hold_training_rows_are_known(algorithm, params, expected):
    result = library.train(write_mixed("pair", 80), "pair", algorithm=algorithm, params=params)
    assert holds_training_rows(result.model.fitted) is expected


def test_the_saved_line_says_that_a_model_holds_rows(mlcli):
    data = (write_mixed("pair", 80), "-t", "pair")
    for command in ("train", "compare"):
        assert "holds training rows" in " ".join(mlcli(command, *data, "-a", "knn").out.split())
    assert "holds training" not in mlcli("train", *data, "-a", "naive-bayes").out
