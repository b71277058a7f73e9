"""No output destroys other work, widens access to a file, or changes text unannounced."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from tables import mixed_frame, read_output, write, write_mixed

TRAIN = ("train", "data.csv", "-t", "pair", "-a", "naive-bayes")
PREDICT = ("predict", "m.mlcli", "new.csv")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes.")


@pytest.fixture(autouse=True)
def _model(mlcli, _own_folder):
    write_mixed("pair")
    write(mixed_frame(3).assign(id=["-A12", "+44 20", "B"]), "new.csv")
    assert mlcli(*TRAIN, "-o", "m.mlcli").status == 0


def test_predictions_do_not_replace_their_standard_input():
    before = Path("new.csv").read_bytes()
    command = [sys.executable, "-m", "mlcli", "predict", "m.mlcli", "-", "-o", "new.csv"]
    with Path("new.csv").open("rb") as file:
        done = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert (done.returncode, "overwrite an input" in done.stderr) == (2, True)
    assert Path("new.csv").read_bytes() == before


@pytest.mark.parametrize(
    "header", ["x,y", "a,b,c", "id,confidence", "id,prediction,checked", "note,prediction", "\0"]
)
def test_predictions_do_not_replace_another_table(mlcli, header):
    mlcli(*PREDICT, "-o", write(f"{header}\n", "other.csv")).refused("more than predictions")
    assert Path("other.csv").read_text() == f"{header}\n"


def test_predictions_replace_earlier_predictions_of_any_model(mlcli):
    write("id,anomaly,anomaly_score\n", "out.csv")
    for kept in ([], ["--keep", "id"], ["--keep", "id"], ["--keep", "a"]):
        assert mlcli(*PREDICT, *kept, "-o", "out.csv").status == 0


def test_the_formula_guard_is_announced_and_can_be_turned_off(mlcli):
    guarded, exact = (mlcli(*PREDICT, "--keep", "id", *more) for more in ([], ["--exact"]))
    assert read_output(guarded)["id"].tolist() == ["'-A12", "'+44 20", "B"]
    assert all(word in guarded.err for word in ("'id'", "--exact"))
    assert (read_output(exact)["id"].tolist(), exact.err) == (["-A12", "+44 20", "B"], "")
    assert mlcli(*PREDICT, "--keep", "b").err == ""


def test_a_plot_replaces_only_an_image(mlcli):
    mlcli(*TRAIN, "--plot", "b.png", "-o", "./b.png").refused("both name")
    assert mlcli(*TRAIN, "-o", "b.png").status == 0
    mlcli("evaluate", "b.png", "--plot", "b.png").refused("not an image")
    assert mlcli(*TRAIN, "--plot", write("<svg/>", "b.svg")).status == 0


@posix_only
def test_a_replaced_file_keeps_its_mode_and_a_read_only_one_stays(mlcli):
    model = Path("m.mlcli")
    model.chmod(0o600)
    assert mlcli(*TRAIN, "-o", model).status == 0
    assert stat.S_IMODE(model.stat().st_mode) == 0o600
    model.chmod(0o444)
    mlcli(*TRAIN, "-o", model).refused("read-only")


def test_a_folder_that_cannot_be_written_is_refused_before_training(mlcli, monkeypatch):
    def refuse(*_):
        raise PermissionError

    # No mode stops root.
    monkeypatch.setattr(Path, "touch", refuse)
    mlcli(*TRAIN, "-o", "m.mlcli").refused("not a writable folder")
    grid = write("data: data.csv\ntarget: pair\ngrid: {algorithm: [knn]}", "grid.yaml")
    monkeypatch.setattr("mlcli.workflows.batch.open_executor", None)
    mlcli("batch", grid).refused("not a writable folder")


def test_only_stale_partial_files_are_removed(mlcli):
    stale, active, foreign = f".{'a' * 16}.partial", f".{'b' * 16}.partial", ".mine.partial"
    for name in (stale, active, foreign):
        write("x", name)
    for name in (stale, foreign):
        os.utime(name, (0, 0))
    mlcli(*TRAIN, "-o", "m.mlcli")
    assert {path.name for path in Path().glob(".*.partial")} == {active, foreign}
