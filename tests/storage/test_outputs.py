"""No output destroys other work, widens access to a file, or changes text unannounced."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from file_formats import load, save
from tables import mixed_frame, read_output, write, write_mixed

import mlcli as library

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


KEYS = [" A1", "A1 ", "cafe\u0301", "\u200bx", " ", 'say "a, "b"', "007", "1.10", ""]


@pytest.mark.parametrize("flags", [[], ["--exact"]])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "db"])
def test_kept_keys_are_unchanged(mlcli, suffix, flags):
    frame = mixed_frame(len(KEYS)).assign(id=KEYS, colour=" red")
    outcome = mlcli("predict", "m.mlcli", save(frame, f"keys.{suffix}"), "--keep", "id", *flags)
    written = read_output(outcome, dtype=str)
    assert (written["id"].tolist(), outcome.err) == (KEYS, "")
    plain = read_output(mlcli("predict", "m.mlcli", write(frame.assign(colour="red"))), dtype=str)
    pd.testing.assert_frame_equal(written.drop(columns="id"), plain)


def test_kept_cells_in_quotes_after_a_space(mlcli):
    new = write('a, b, c, colour, id\n100, 0, 0, red, " x,y"\n', "spaced.csv")
    assert read_output(mlcli("predict", "m.mlcli", new, "--keep", "id"))["id"][0] == " x,y"


@pytest.mark.parametrize("suffix", ["tsv", "csv.gz", "jsonl", "jsonl.gz", "parquet", "xlsx"])
def test_the_suffix_names_the_format(mlcli, suffix):
    write(mixed_frame(3).assign(id=[1, 2, 3], note=["a,b", "c\td", "é"]), "new.csv")
    out, kept = f"out.{suffix}", ("--keep", "id", "--keep", "note")
    for flags in ((), kept):
        assert mlcli(*PREDICT, *flags, "-o", out).status == 0
    pd.testing.assert_frame_equal(load(out), read_output(mlcli(*PREDICT, *kept)))


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "xlsx"])
def test_no_format_replaces_another_table(mlcli, suffix):
    for name in (save(mixed_frame(3), f"other.{suffix}"), write("junk", f"junk.{suffix}")):
        mlcli(*PREDICT, "-o", name).refused("more than predictions")


def test_a_workbook_with_a_further_sheet_is_not_replaced(mlcli):
    mlcli(*PREDICT, "-o", "out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    book.create_sheet("mine").sheet_state = "hidden"
    book.save("out.xlsx")
    mlcli(*PREDICT, "-o", "out.xlsx").refused("more than predictions")


@pytest.mark.parametrize("name", ["out.xls", "out.json", "out.db", "out.xlsx.gz", "out.csv.zip"])
def test_a_format_that_cannot_be_written_is_refused(mlcli, name):
    mlcli(*PREDICT, "-o", name).refused(".parquet")
    assert not Path(name).exists()


def test_text_stays_text_in_a_workbook(mlcli):
    texts = ["=1+1", "{=A1}", "007", "mailto:a", "<r><t>x</t></r>", " a ", "1e5", "+44 20"]
    write(mixed_frame(len(texts)).assign(**{"=id": texts, "long": 10**17 + 1}), "new.csv")
    assert mlcli(*PREDICT, "--keep", "=id", "--keep", "long", "-o", "out.xlsx").err == ""
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [
        (t, "s") for t in ["=id", *texts]
    ]
    assert sheet["B2"].value == str(10**17 + 1)


def test_kept_columns_keep_their_types_in_parquet(mlcli, monkeypatch):
    monkeypatch.setattr("mlcli.io.formats.parquet.BATCH_CELLS", 10)
    kept = pd.DataFrame(
        {
            "id": 2**60 + pd.Series(range(6)),
            "small": pd.Series(range(6), dtype="int16"),
            "zip": [None] * 3 + ["10115"] * 3,
            "at": pd.date_range("2024-03-30", periods=6, tz="Europe/Paris"),
            "flag": [True, False] * 3,
            "share": [0.5, None, 1, 2, 3, 1e-7],
        }
    )
    new = save(mixed_frame(6).join(kept), "new.parquet")
    flags = [word for name in kept for word in ("--keep", name)]
    assert mlcli("predict", "m.mlcli", new, *flags, "-o", "out.parquet").status == 0
    pd.testing.assert_frame_equal(load("out.parquet")[[*kept]], kept)
    found = library.load("m.mlcli").predict(new, keep=["id", "flag", "share"])
    pd.testing.assert_frame_equal(found.iloc[:, :3], kept[["id", "flag", "share"]])


def test_a_type_is_chosen_over_all_batches(mlcli, monkeypatch):
    monkeypatch.setattr("mlcli.io.csv.reader._BATCH_BYTES", 500)
    ids = [*map(str, range(39)), "A1"]
    write(mixed_frame(40).assign(id=ids), "new.csv")
    assert mlcli(*PREDICT, "--keep", "id", "-o", "out.parquet").status == 0
    assert load("out.parquet")["id"].tolist() == ids


def test_a_submission_has_an_id_and_the_targets_name(mlcli):
    mlcli(*PREDICT, "--submission").refused("--keep")
    frame = mixed_frame(150).drop(columns=["amount", "grade"]).rename_axis("RowId").reset_index()
    write(frame[:100])
    new = frame[100:].drop(columns="pair")
    write(new, "new.csv")
    assert mlcli(*TRAIN, "-o", "m.mlcli").status == 0
    usual = read_output(mlcli(*PREDICT, "--keep", "RowId"))
    for flag, column in (("--submission", "prediction"), ("--probability", "p_yes")):
        assert mlcli(*PREDICT, flag, "-o", "out.csv").status == 0
        expected = usual[["RowId", column]].rename(columns={column: "pair"})
        pd.testing.assert_frame_equal(load("out.csv"), expected)
        found = library.load("m.mlcli").predict(new, **{flag[2:]: True})
        pd.testing.assert_frame_equal(found, expected.set_index(new.index))
    labels = write(frame[100:][["RowId", "pair"]], "answers.csv")
    mlcli(*PREDICT, "--submission", "-o", labels).refused("true labels")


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
