"""Everything about one run or several, as the sections of a page."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlcli.core.errors import UserError
from mlcli.core.learner import SUPERVISED
from mlcli.core.monitor import Curve
from mlcli.core.params import flattened, spelled
from mlcli.model_selection.session import Session
from mlcli.render.blocks import Advice, Block, Chart, Facts, Finding, Section, Table, Verbatim
from mlcli.render.views.common import curve_chart, metrics_table
from mlcli.storage.atomic import check_output
from mlcli.tasks import family_of
from mlcli.tasks.base import Opened, TableFamily
from mlcli.tasks.run import part_sizes
from mlcli.workflows.config import Config
from mlcli.workflows.diagnose import learning_curve
from mlcli.workflows.explain import fitted_parts, importance_reading, model_reading
from mlcli.workflows.load_model import open_model
from mlcli.workflows.refitter import Refitter
from mlcli.workflows.run_records import flat_metrics
from mlcli.workflows.suggestions import train_command


@dataclass(frozen=True)
class Report:
    path: str
    title: str
    summary: list[Block]
    sections: list[Section]
    findings: list[Finding]


def report(models: Sequence[str], options: Config, session: Session) -> Report:
    runs = [open_model(name, options) for name in models] or [open_model(None, options)]
    path = options.out or "report.html"
    inputs = [
        file
        for run in runs
        for file in (run.path, run.config.data, run.config.dev, run.config.test)
    ]
    check_output(path, inputs)
    if Path(path).suffix.lower() not in (".html", ".htm") and Path(path).is_file():
        raise UserError(f"{path} exists and is not a page.", "Name another file.")
    findings: list[Finding] = []
    sections = [Section(_title(run), _blocks(run, session, findings)) for run in runs]
    summary: list[Block] = []
    if len(runs) > 1:
        scores = [flat_metrics(list(run.saved.training["metrics"].values())[-1]) for run in runs]
        names = list(dict.fromkeys(name for found in scores for name in found))
        rows = [
            [
                _title(run),
                (run.saved.training["diagnosis"]["verdict"] or "").replace("_", " "),
                *map(found.get, names),
            ]
            for run, found in zip(runs, scores, strict=True)
        ]
        splits = {
            (str(run.saved.digests), b"" if run.saved.parts is None else run.saved.parts.tobytes())
            for run in runs
        }
        note = "These runs were not scored on the same rows." * (len(splits) > 1)
        summary.append(Table("Dev scores", ["run", "verdict", *names], rows, note))
    targets = dict.fromkeys(name for run in runs for name in run.config.target)
    return Report(
        path,
        "mlcli report" + f": {', '.join(targets)}" * bool(targets),
        summary,
        sections,
        findings,
    )


def _title(run: Opened) -> str:
    settings = (f"{key}={spelled(value)}" for key, value in flattened(run.config.params).items())
    return " ".join([run.saved.algorithm, *settings])


def _blocks(run: Opened, session: Session, findings: list[Finding]) -> list[Block]:
    training, config = run.saved.training, run.config.with_short_paths()
    rows = part_sizes(training["rows"])
    facts = [
        ("Data", config.data or config.env or ""),
        ("Task", run.saved.task),
        ("Split", rows),
        ("Model", run.path),
    ]
    scores = {
        part: flat_metrics(m)
        for part, m in {"baseline": training["baseline"], **training["metrics"]}.items()
        if m
    }
    blocks: list[Block] = [Advice(**training["diagnosis"]), Facts(facts)]
    blocks.append(metrics_table(scores, list(list(scores.values())[-1])))
    measured: list[Block] = (
        [curve_chart(Curve(**training["curve"]))] if len(training["curve"]["step"]) > 1 else []
    )
    try:
        measured += _measured(run, session)
    except UserError as refusal:
        findings.append(
            Finding("no_data", f"Part of the report on {run.path} is left out. {refusal.problem}")
        )
        blocks.append(Facts([("Left out", refusal.problem)]))
    blocks += sorted(measured, key=lambda block: not isinstance(block, Chart))
    if messages := dict.fromkeys(finding["message"] for finding in training["findings"]):
        blocks.append(Facts([("" if at else "Findings", text) for at, text in enumerate(messages)]))
    return [*blocks, Verbatim(train_command(config, run.saved.algorithm, {}), "To repeat this run")]


def _measured(run: Opened, session: Session) -> list[Block]:
    """What takes the data to find out."""
    family = family_of(run.saved.task)
    parts = fitted_parts(run) if isinstance(family, TableFamily) else []
    blocks: list[Block] = []
    if len(parts) > 1 and run.saved.task in SUPERVISED:
        blocks += learning_curve(Refitter(run, parts, session))[1][:1]
    evaluated = family.evaluate(run, "train" if len(parts) == 1 else None)
    blocks += [
        b for b in (*evaluated.plots, *evaluated.blocks) if not isinstance(b, Facts | Advice)
    ]
    if parts:
        blocks += importance_reading(run, parts[-1])[1] + model_reading(run, parts)[1]
    return blocks
