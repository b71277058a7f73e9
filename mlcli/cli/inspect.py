"""The `inspect` command."""

from mlcli.cli.options import Json, Plot, configured, present
from mlcli.workflows.config import INSPECT_KEYS, Config


@configured(*INSPECT_KEYS, from_file=True)
def command(config: Config, plot: Plot = None, as_json: Json = False) -> None:
    """What is in this file, and what is wrong with it?

    \b
    Examples:
      mlcli inspect penguins.csv
      mlcli inspect penguins.csv -t species
    """
    from mlcli.workflows.inspect import inspect

    present(lambda _: inspect(config), as_json, plot)
