"""The `examples` command."""

from typing import Annotated

import typer

from mlcli.cli.options import Json, present

Folder = Annotated[str, typer.Argument(metavar="[FOLDER]", help="Where they go. Default: here.")]


def command(folder: Folder = ".", as_json: Json = False) -> None:
    """Copy the bundled datasets and configs to a folder.

    \b
    Examples:
      mlcli examples
      mlcli examples playground
    """
    from mlcli.workflows.examples import examples

    present(lambda _: examples(folder), as_json)
