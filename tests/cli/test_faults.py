"""Random damage, full disks, interrupts and odd environments, on the real process."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import fuzz
import pytest
from tables import PENGUINS, mixed_frame, write, write_mixed

import mlcli as library
from mlcli.cli import app
from mlcli.core import resources

MLCLI = [sys.executable, "-m", "mlcli"]
resource = pytest.importorskip("resource", reason="These faults are made with POSIX calls.")


@pytest.mark.parametrize("kind", fuzz.KINDS)
def test_random_damage_gives_a_result_or_a_refusal(kind):
    statuses = {fuzz.one_round(kind, seed) for seed in range(150)}
    assert {0, 2} <= statuses <= {0, 1, 2}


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
    settings = ["-s", "trees=6000"]
    if "boosting" in algorithm:
        settings += ["-s", "early_stopping=false"]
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


def test_an_interrupt_ends_a_call_that_never_returns_to_python():
    script = """
import hashlib, sys
from mlcli import __main__
from mlcli.cli import app
app.run = lambda _: print(flush=True) or hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)
__main__.main()
"""
    running = subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE)
    running.stdout.readline()
    time.sleep(0.1)
    running.send_signal(signal.SIGINT)
    assert running.wait(30) == 130


def test_a_kill_while_saving_leaves_a_whole_model(mlcli):
    arguments = ["train", write_mixed("amount", 3000), "-t", "amount", "-a", "random-forest"]
    arguments += ["-o", "m.mlcli"]
    wholes = {
        mlcli(*arguments, "--seed", seed) and mlcli("predict", "m.mlcli", "data.csv").out
        for seed in (1, 0)
    }
    for delay in (0, 0.002, 0.01, 0.05):
        before = set(Path().iterdir())
        running = subprocess.Popen([*MLCLI, *arguments, "--seed", "1"], stdout=subprocess.DEVNULL)
        while running.poll() is None and set(Path().iterdir()) == before:
            pass
        time.sleep(delay)
        running.kill()
        running.wait()
        assert mlcli("predict", "m.mlcli", "data.csv").out in wholes
    assert mlcli("runs", "--json").json


def test_sixteen_first_runs_share_one_cache(tmp_path, process):
    arguments = ["train", write_mixed(None, 100), "-a", "isolation-forest", "--json"]
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    started = [
        subprocess.Popen([*MLCLI, *arguments], stdout=subprocess.PIPE, env=os.environ | cache)
        for _ in range(16)
    ]
    thresholds = {json.loads(running.communicate()[0])["threshold"] for running in started}
    later = process(*arguments, **cache)
    assert (thresholds, "Compiling" in later.err) == ({later.json["threshold"]}, False)
    assert len(process("runs", "--json").json) == 17


def test_a_read_only_install_and_home(tmp_path, process):
    # A file where a folder is wanted stops even root from writing.
    copy = tmp_path / "install" / "mlcli"
    shutil.copytree(Path(library.__file__).parent, copy, ignore=shutil.ignore_patterns("*cache*"))
    for blocked in (copy / "kernels" / "__pycache__", tmp_path / "home"):
        blocked.touch()
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"), str(tmp_path / "home"))
    places |= {"PYTHONPATH": str(copy.parent), "NUMBA_CACHE_DIR": "", "MPLCONFIGDIR": ""}
    arguments = [write_mixed(None), "-a", "isolation-forest", "--plot", "chart.svg"]
    done = process("train", *arguments, **places)
    assert (done.status, "NUMBA_CACHE_DIR" in done.err, "atplotlib" in done.err) == (0, True, False)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/jobs/7", {"jobs/cpu.max": "50000 100000", "jobs/7/memory.max": "300000000"}),
        ("0::/", {"cpu.max": "100000 100000", "memory.max": "300000000"}),
        (
            "3:cpu,cpuacct:/docker/7\n2:memory:/docker/7",
            {
                "cpu/cpu.cfs_quota_us": "100000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "300000000",
            },
        ),
    ],
)
def test_a_containers_quotas_are_found(tmp_path, monkeypatch, membership, files):
    monkeypatch.setattr(resources, "_MEMBERSHIP", Path(write(membership, "cgroup")))
    monkeypatch.setattr(resources, "_GROUPS", tmp_path)
    monkeypatch.setattr(resources, "count_visible_processors", lambda: 64)
    assert resources.count_processors.__wrapped__() == 64
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write(f"{text}\n", name)
    assert (resources.count_processors.__wrapped__(), resources.get_memory_limit.__wrapped__()) == (
        1,
        3e8,
    )


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces this cap.")
@pytest.mark.parametrize(
    "job",
    [
        "-a neural-network -s hidden=8000,8000",
        "-a linear-regression -s degree=30",
        "-s trees=100000 -a random-forest",
    ],
)
def test_a_job_too_large_for_a_memory_cap_is_refused(job):
    done = subprocess.run(
        [
            *MLCLI,
            "train",
            write_mixed("amount", 30_000),
            "-t",
            "amount",
            "--threads",
            "1",
            *job.split(),
        ],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30)),
        capture_output=True,
        text=True,
        timeout=60,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    assert (done.returncode, "2.1 GB of memory" in done.stderr) == (2, True), done.stderr


def test_an_unforeseen_failure_is_a_message(monkeypatch, capfd):
    monkeypatch.setattr(app, "run", lambda _: {}["[/x]"])
    assert app.run_guarded([]) == 1
    assert "KeyError: '[/x]'" in capfd.readouterr().err
    monkeypatch.setenv("MLCLI_DEBUG", "1")
    with pytest.raises(KeyError):
        app.run_guarded([])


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


def test_a_corrupt_kernel_cache_is_compiled_again(tmp_path, process):
    arguments = ["train", write_mixed(None, 100), "-a", "isolation-forest", "--json"]
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first = process(*arguments, **cache).json["threshold"]
    for path in (tmp_path / "cache").rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert process(*arguments, **cache).json["threshold"] == first
    assert "Compiling" not in process(*arguments, **cache).err


KERNEL = """
import sys
from numba.core import caching
from mlcli.kernels import compiler
exec(sys.argv[1])
@compiler.kernel
def add(x):
    return x + STEP
print(add(1))
"""


def test_the_kernel_cache_never_gives_other_code_and_may_fail(tmp_path):
    script = write(KERNEL, "script.py")

    def run(setup):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return int(subprocess.check_output([sys.executable, script, setup], env=environment))

    assert run("STEP = 1") == 2
    (ours,) = (tmp_path / "cache").rglob("*.nbc")
    # Another key, as another processor or version has. Its file then takes the name of ours.
    assert run("STEP = 5; compiler._hash_sources = int") == 6
    (theirs,) = set((tmp_path / "cache").rglob("*.nbc")) - {ours}
    theirs.replace(ours)
    assert run("STEP = 1; caching.IndexDataCacheFile.save = None") == 2
    assert run("STEP = 1; compiler._CACHE_HOOKS = ('_removed',)") == 2


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="It needs a device that is full.")
@pytest.mark.parametrize("words", [["--version"], ["predict", "m.mlcli", "data.csv"]])
def test_a_full_standard_output_is_a_message(mlcli, words):
    mlcli("train", write_mixed("pair"), "-t", "pair", "-a", "naive-bayes", "-o", "m.mlcli")
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run([*MLCLI, *words], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "Cannot write standard output" in done.stderr) == (1, True)


def test_charts_ignore_the_users_matplotlib_settings(process):
    write("text.usetex: True\nsavefig.bbox: tight\n", "matplotlibrc")
    arguments = [write_mixed("pair"), "-t", "pair", "-a", "naive-bayes", "--plot", "chart.svg"]
    done = process("train", *arguments, MPLBACKEND="absent_inline")
    assert (done.status, "</text>" in Path("chart.svg").read_text("utf-8")) == (0, True), done.err


@pytest.mark.parametrize("name", ["größe", "a\u202eb"])
def test_a_config_printed_in_any_locale_can_be_read(mlcli, process, name):
    write(mixed_frame()[["a", "pair"]].rename(columns={"pair": name}))
    printed = process("init", "data.csv", "-t", name, "-a", "knn", PYTHONIOENCODING="cp1252").out
    assert mlcli("train", "-c", write(printed, "x.yaml"), "--json").json["config"]["target"] == [
        name
    ]


def test_a_suggestion_with_control_codes_runs_in_a_shell(mlcli):
    name = "y\x1b[31m%s'\\n\u202ez"
    write(mixed_frame()[["a", "b", "pair"]].rename(columns={"pair": name}))
    shown = mlcli("train", "data.csv", "-t", name, "-a", "knn", "-s", "k=1").out
    command = re.search(r"mlcli ((?:train|compare) .*)", shown)[1]
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\0' {command}"]).decode().split("\0")
    assert ("\x1b" in shown, name in words) == (False, True)


def test_the_example_script_can_be_run(mlcli):
    mlcli("examples")
    assert os.access("configs/sweep.sh", os.X_OK)
