"""Drift: the columns that have changed since training, and the mean predictions."""

from mlcli.core.formatting import join_limited, pluralize, quote
from mlcli.render.blocks import Block, Cell, Facts, TableBlock, View
from mlcli.workflows.drift import DriftResult

_MAX_COLUMNS, _MAX_OUTPUTS = 20, 6
# Under this many rows only a very large change can be told from chance.
_FEW_ROWS = 50


def view_drift(result: DriftResult) -> View:
    document = {
        "drifted": result.drifted,
        **{key: getattr(result, key) for key in ("rows", "training_rows", "group")},
        "columns": [vars(column) for column in result.columns],
        "predictions": [vars(output) for output in result.predictions],
    }
    grouping = f", in groups by {quote(result.group)}" if result.group else ""
    rows = f"{pluralize(result.rows, 'row')}{grouping}; training had {result.training_rows:,}"
    blocks: list[Block] = [Facts([("Data", f"{result.data}: {rows}")]), _make_column_table(result)]
    if result.predictions:
        blocks.append(_make_output_table(result))
    blocks.append(Facts([("Result", _conclude(result))]))
    return View(document, blocks, result.findings, 1 if result.fails and result.drifted else 0)


def _make_column_table(result: DriftResult) -> TableBlock:
    shown = sorted(result.columns, key=lambda column: not column.drifted)[:_MAX_COLUMNS]
    rows: list[list[Cell]] = [
        [c.column, f"{c.importance:4.0%}", "yes" if c.drifted else "", c.training, c.now]
        for c in sorted(shown, key=lambda column: -column.importance)
    ]
    note = "A number is shown as its median (first to last decile)."
    if hidden := len(result.columns) - len(shown):
        note += f" --json has {pluralize(hidden, 'more column')}."
    header = ["column", "importance", "drift", "training", "now"]
    return TableBlock("Columns, the most important to the model first", header, rows, note)


def _make_output_table(result: DriftResult) -> TableBlock:
    shown = sorted(result.predictions, key=lambda o: -round(abs(o.now - o.training), 9))
    rows: list[list[Cell]] = [
        [output.output, "yes" if output.drifted else "", output.training, output.now]
        for output in shown[:_MAX_OUTPUTS]
    ]
    hidden = len(shown) - len(rows)
    note = f"--json has {pluralize(hidden, 'more output')}." if hidden else ""
    return TableBlock("Mean predictions", ["output", "drift", "training", "now"], rows, note)


def _conclude(result: DriftResult) -> str:
    drifted = [column for column in result.columns if column.drifted]
    if not drifted:
        caveat = " So few rows show only very large changes." if result.rows < _FEW_ROWS else ""
        return f"No column has drifted.{caveat}"
    names = join_limited([quote(column.column) for column in drifted], 4)
    share = sum(column.importance for column in drifted)
    return (
        f"Drift in {len(drifted):,} of {pluralize(len(result.columns), 'column')}, with "
        f"{share:.0%} of the importance: {names}. Check how these rows were made. If the change "
        "is real, evaluate the model on them once they have labels, or train it again."
    )
