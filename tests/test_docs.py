import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest
from tables import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PEERS = ("lightgbm", "mapie", "mapie.classification", "mapie.regression", "shap")
BENCHMARKS = (ROOT / "docs" / "benchmarks.md").read_text("utf-8")


def commands_of(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    lines = (line for block in blocks for line in block.replace("\\\n", "").splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("mlcli ")]


@pytest.mark.parametrize("page", [*filter(commands_of, PAGES)], ids=lambda page: page.stem)
def test_a_pages_commands_run(process, page):
    for folder in ("datasets", "configs"):
        shutil.copytree(ROOT / folder, folder)
    for words in commands_of(page):
        outcome = process(*words)
        assert outcome.status == 0, (words, outcome.err)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


def test_the_reference_is_current():
    maker = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert maker["PATH"].read_text("utf-8") == maker["reference"]()


@pytest.mark.parametrize("name", ["README.md", "docs/python.md"])
def test_a_pages_python_runs(name):
    shutil.copytree(ROOT / "datasets", "datasets")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / name).read_text("utf-8"), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    assert names["result"].metrics["dev"]["accuracy"] > 0.85


def test_the_documented_benchmarks_can_be_imported():
    names = sorted(set(re.findall(r"python benchmarks/(\w+)\.py", BENCHMARKS)))
    # The peers are not installed for the tests.
    mocks = f"sys.modules.update(dict.fromkeys({PEERS}, unittest.mock.MagicMock()))"
    command = [
        sys.executable,
        "-c",
        f"import sys, unittest.mock; {mocks}; import {', '.join(names)}",
    ]
    done = subprocess.run(command, cwd=ROOT / "benchmarks", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
