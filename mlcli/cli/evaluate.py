"""The `evaluate` command."""

from typing import Annotated

import typer

from mlcli.cli.options import Json, ModelName, Plot, configured, present
from mlcli.workflows.config import EVALUATE_KEYS, Config

On = Annotated[
    str | None, typer.Option(metavar="dev|test|train", help="The part to score. Default: dev.")
]
Floors = Annotated[
    list[str] | None, typer.Option(metavar="METRIC=VALUE", help="Exit 1 if this score is lower.")
]
Ceilings = Annotated[
    list[str] | None, typer.Option(metavar="METRIC=VALUE", help="Exit 1 if this cost is higher.")
]
By = Annotated[
    list[str] | None, typer.Option(metavar="COL", help="Also score each subgroup; repeat it.")
]
Interval = Annotated[
    float | None,
    typer.Option(metavar="LEVEL", help="Check how often these intervals hold the truth."),
]


@configured(
    *EVALUATE_KEYS,
    data="A labelled file to score; with --on, the training file where it is now.",
    threshold="Probability or anomaly score from which a row is flagged.",
    predictions="Write the scored rows' predictions, beside the truth.",
)
def command(
    model: ModelName = None,
    *,
    config: Config,
    on: On = None,
    by: By = None,
    interval: Interval = None,
    fail_under: Floors = None,
    fail_over: Ceilings = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """How good is this model on its dev rows, its test rows, or another file?

    \b
    Examples:
      mlcli evaluate
      mlcli evaluate model.mlcli --on test --fail-under accuracy=0.9
      mlcli evaluate model.mlcli later.csv --threshold 0.3
      mlcli evaluate model.mlcli --by region --error-costs fp=1,fn=5
    """
    from mlcli.tasks.supervised.evaluation import Breakdown
    from mlcli.workflows.evaluate import ScoreLimit, evaluate
    from mlcli.workflows.trained_model import open_model

    limits = [ScoreLimit.parse(text, is_floor=True) for text in fail_under or ()]
    limits += [ScoreLimit.parse(text, is_floor=False) for text in fail_over or ()]
    breakdown = Breakdown(tuple(by or ()), interval)
    present(
        lambda _: evaluate(open_model(model, config), config, on, limits, breakdown), as_json, plot
    )
