"""The `algorithms` command."""

from typing import Annotated

import typer

from mlcli.cli.options import Json, present

Name = Annotated[str | None, typer.Argument(metavar="[NAME]", help="Show this one's settings.")]


def command(name: Name = None, as_json: Json = False) -> None:
    """What can I run, and with which settings?

    \b
    Examples:
      mlcli algorithms
      mlcli algorithms knn
    """
    from mlcli.workflows.algorithms import describe_algorithms

    present(lambda _: describe_algorithms(name), as_json)
