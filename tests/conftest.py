import json
import os
import subprocess
import sys
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from mlcli.cli.app import run

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, *words):
        """Assert a plain refusal that holds each of `words`."""
        assert self.status == 2, self.out + self.err
        assert "Traceback" not in self.err
        assert all(word in self.err for word in words), self.err


@pytest.fixture(autouse=True)
def _late_cutoff(monkeypatch):
    """A tiny time limit gives the best model so far, however busy the machine is."""
    monkeypatch.setattr("mlcli.core.deadline.GRACE_SECONDS", 600)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("MLCLI_RUNS_DIR", "COLUMNS", "NO_COLOR", "MLCLI_DEBUG"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def mlcli(capfd):
    """The command line, in this process."""

    def call(*arguments):
        capfd.readouterr()
        status = run([str(argument) for argument in arguments])
        sys.stdout.flush()
        return Outcome(status, *capfd.readouterr())

    return call


@pytest.fixture
def process():
    """The command line, as a process of its own."""

    def call(*arguments, stdin=b"", **environment):
        command = [sys.executable, "-m", "mlcli", *map(str, arguments)]
        done = subprocess.run(
            command, input=stdin, capture_output=True, env=os.environ | environment, timeout=120
        )
        return Outcome(done.returncode, done.stdout.decode(), done.stderr.decode())

    return call
