"""The `explain` command."""

from typing import Annotated

import typer

from mlcli.cli.extras import ExplainedClass
from mlcli.cli.options import Json, ModelName, Plot, configured, present
from mlcli.workflows.config import READING_KEYS, Config

Feature = Annotated[
    str | None, typer.Option(metavar="COL", help="Show this feature's effect curve.")
]
Row = Annotated[
    list[int] | None, typer.Option(metavar="N", help="Explain this row, counted from 1; repeat it.")
]


@configured(
    "data",
    *READING_KEYS,
    "threads",
    "runs_dir",
    data="The file of --row. Default: the training file.",
)
def command(
    model: ModelName = None,
    *,
    config: Config,
    feature: Feature = None,
    row: Row = None,
    explained_class: ExplainedClass = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """What did it learn, and why this prediction?

    \b
    Examples:
      mlcli explain
      mlcli explain model.mlcli --feature age
      mlcli explain model.mlcli new.csv --row 12 --row 40
    """
    from mlcli.workflows.explain import explain
    from mlcli.workflows.trained_model import open_model

    present(
        lambda _: explain(open_model(model, config), config, feature, row or [], explained_class),
        as_json,
        plot,
    )
