"""The results of the commands that write files."""

from pathlib import Path
from typing import TYPE_CHECKING

from mlcli.core.findings import Diagnosis, Suggestion
from mlcli.core.formatting import pluralize
from mlcli.render.blocks import DiagnosisBlock, Facts, Verbatim, View

if TYPE_CHECKING:
    from mlcli.workflows.examples import CopiedExamples
    from mlcli.workflows.init import ConfigTemplate
    from mlcli.workflows.predict import PredictionOutput
    from mlcli.workflows.results import TrainResult


def describe_saved_model(result: "TrainResult", *remarks: str) -> str:
    """Name a model's file, and say so if sharing it would share training rows."""
    from mlcli.storage.privacy import holds_training_rows

    if holds_training_rows(result.model.fitted):
        remarks += ("holds training rows",)
    return f"{result.model_path} ({'; '.join(remarks)})" if remarks else str(result.model_path)


def measure_model_file(result: "TrainResult") -> int | None:
    return Path(result.model_path).stat().st_size if result.model_path else None


def describe_cost(result: "TrainResult") -> list[str]:
    """Give the size of a saved model, and how fast it predicts."""
    size, speed = measure_model_file(result) or 0, result.rows_per_second
    remarks = [f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"]
    return remarks + ([f"{float(f'{speed:.2g}'):,.0f} rows a second"] if speed else [])


def view_predictions(output: "PredictionOutput") -> View:
    if output.out is None:
        return View({"rows": output.rows, "predictions": output.records}, [], output.findings)
    wrote = Facts([("Wrote", f"{output.out}: {pluralize(output.rows, 'row')}")])
    return View({"rows": output.rows, "out": output.out}, [wrote], output.findings)


def view_config_template(template: "ConfigTemplate") -> View:
    block = Facts([("Wrote", template.out)]) if template.out else Verbatim(template.yaml)
    return View({"config": template.options, "yaml": template.yaml}, [block], template.findings)


def view_examples(examples: "CopiedExamples") -> View:
    sentence = (
        f"Copied {pluralize(len(examples.copied), 'file')}; {examples.skipped} were already there."
    )
    first = Suggestion("train", arguments=("-c", examples.first_config))
    return View({"copied": examples.copied}, [DiagnosisBlock(Diagnosis(None, sentence, (first,)))])
