"""What the benchmarks share: real tables, timed processes and Markdown output."""

import compileall
import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import yaml

import mlcli
from mlcli.cli.app import run

# As after `pip install .`; a checkout may have no bytecode, while the peers always have.
compileall.compile_dir(Path(mlcli.__file__).parent, quiet=1)
MLCLI = [sys.executable, "-m", "mlcli"]


@dataclass(frozen=True)
class RealTable:
    name: str
    path: Path
    target: str
    header: bool
    task: str

    @property
    def arguments(self):
        header = [] if self.header else ["--no-header"]
        return [str(self.path), "-t", self.target, "--task", self.task, *header]


def real_tables(folder):
    """The tables with one target in FOLDER/manifest.yaml, by name.

    An entry has name, file, target, header and task (regression, or any kind of classification).
    """
    entries = yaml.safe_load((Path(folder) / "manifest.yaml").read_text())
    return [
        RealTable(
            entry["name"],
            Path(folder).resolve() / entry["file"],
            entry["target"],
            entry["header"],
            "regression" if entry["task"] in ("regression", "count") else "classification",
        )
        for entry in sorted(entries, key=lambda entry: entry["name"])
        if isinstance(entry["target"], str) and entry["task"] != "text"
    ]


@dataclass(frozen=True)
class Finished:
    seconds: float
    megabytes: float
    cpu_seconds: float
    output: str

    @property
    def document(self):
        return json.loads(self.output)


# A process starts with its parent's peak memory as its own, so a small one is put between.
_STOPWATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - start} {usage.ru_maxrss / 1024} {sum(usage[:2])}", end="")
sys.exit(bool(status))
"""


def timed_process(command, folder):
    """Wall time and peak memory of one whole process."""
    watched = [sys.executable, "-S", "-c", _STOPWATCH, *map(str, command)]
    done = subprocess.run(watched, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed: {done.stderr}")
    output, _, figures = done.stdout.rpartition("\n")
    return Finished(*map(float, figures.split()), output)


def in_turn(commands, folder, repeats, warm=True):
    """Each command's runs, after one that warms the caches."""
    rounds = [[timed_process(each, folder) for each in commands] for _ in range(repeats + warm)]
    return list(zip(*rounds[warm:], strict=True))


def seconds(runs):
    return median(run.seconds for run in runs)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def print_row(*cells):
    texts = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def in_process(*arguments):
    """The JSON of one mlcli command, without the cost of starting a process."""
    output = io.StringIO()
    with redirect_stdout(output), redirect_stderr(io.StringIO()) as errors:
        run([*map(str, arguments), "--json"])
    if not output.getvalue():
        raise RuntimeError(f"{arguments} failed: {errors.getvalue()}")
    return json.loads(output.getvalue())
