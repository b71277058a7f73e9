"""The result of `export`."""

from dataclasses import asdict

from mlcli.render.blocks import Facts, TableBlock, View
from mlcli.workflows.export import ExportResult


def view_export(result: ExportResult) -> View:
    inputs, outputs = (
        [[port.name, port.type, port.description] for port in ports]
        for ports in (result.inputs, result.outputs)
    )
    note = 'Each has the shape (rows, 1). A blank is NaN among doubles, and "" among strings.'
    remark = " (holds training rows)" if result.holds_training_rows else ""
    blocks = (
        TableBlock("Inputs", ["name", "type", "holds"], inputs, note),
        TableBlock("Outputs", ["name", "type", "holds"], outputs),
        Facts([("Wrote", result.out + remark)]),
    )
    return View(asdict(result), blocks)
