"""Damaged models, full disks, interrupts and odd environments, on the real process."""

import json
import resource
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from tables import PENGUINS, write, write_mixed

MLCLI = [sys.executable, "-m", "mlcli"]


def rewritten(change):
    with zipfile.ZipFile("m.mlcli") as old, zipfile.ZipFile("edited.mlcli", "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return "edited.mlcli"


def test_a_cut_foreign_edited_or_newer_model_is_refused(mlcli):
    mlcli("train", write_mixed("pair"), "-t", "pair", "-a", "decision-tree", "-o", "m.mlcli")
    whole = Path("m.mlcli").read_bytes()
    for content in (
        whole[: len(whole) // 2],
        b"",
        b"a,b\n1,2\n",
        whole[:300] + b"xx" + whole[302:],
    ):
        mlcli("predict", write(content, "bad.mlcli"), "data.csv").refused("damaged")
    newer = rewritten(lambda _, content: content.replace(b'{"format": 1', b'{"format": 99'))
    mlcli("predict", newer, "data.csv").refused("newer")
    foreign = rewritten(lambda _, content: content.replace(b'"Trees"', b'"os.system"'))
    mlcli("predict", foreign, "data.csv").refused("damaged")
    document = json.loads(zipfile.ZipFile("m.mlcli").read("model.json"))
    nodes = document["saved"]["fields"]["model"]["fields"]["steps"][0]["fields"]["nodes"]
    for column, value in ((0, 10**6), (1, 10**6), (1, 0), (2, -(10**6))):

        def edit(name, content, column=column, value=value):
            if name != f"arrays/{nodes['array']}":
                return content
            edited = np.frombuffer(content, np.int32).copy()
            edited[column] = value
            return edited.tobytes()

        mlcli("predict", rewritten(edit), "data.csv").refused("damaged")


def test_a_full_disk_leaves_the_old_model(mlcli):
    arguments = [
        "train",
        write_mixed("pair"),
        "-t",
        "pair",
        "-a",
        "knn",
        "--split",
        "100",
        "-o",
        "m.mlcli",
    ]
    mlcli(*arguments)
    before = Path("m.mlcli").read_bytes()
    done = subprocess.run(
        [*MLCLI, *arguments, "--seed", "1"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "Cannot write m.mlcli" in done.stderr) == (1, True)
    assert Path("m.mlcli").read_bytes() == before
    assert not list(Path().glob(".*partial"))


@pytest.mark.parametrize("algorithm", ["gradient-boosting", "random-forest"])
def test_an_interrupt_ends_a_long_fit(algorithm):
    settings = ["-s", "trees=6000", *["-s", "early_stopping=false"] * ("boosting" in algorithm)]
    command = [
        *MLCLI,
        "train",
        write_mixed("amount", 30_000),
        "-t",
        "amount",
        "-a",
        algorithm,
        *settings,
    ]
    running = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    time.sleep(2)
    running.send_signal(signal.SIGINT)
    errors = running.communicate(timeout=30)[1]
    assert (running.returncode, "Traceback" in errors) == (130, False)
    assert not Path("runs").exists()


def test_a_closed_pipe_ends_quietly(mlcli):
    mlcli("train", write_mixed("pair"), "-t", "pair", "-a", "naive-bayes", "-o", "m.mlcli")
    command = [*MLCLI, "predict", "m.mlcli", write_mixed("pair", 20_000)]
    running = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    running.stdout.readline()
    running.stdout.close()
    assert (running.stderr.read(), running.wait()) == (b"", 0)


def test_an_ascii_locale(process):
    write(PENGUINS.read_text().replace("Adelie", "Adélie"))
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert process("train", "data.csv", "-t", "species", "-o", "m.mlcli", **plain).out.isascii()
    assert all(
        process(*words, **plain).status == 0 for words in (["evaluate"], ["inspect", "data.csv"])
    )
    assert "Adélie" in process("predict", "m.mlcli", "data.csv", **plain).out
