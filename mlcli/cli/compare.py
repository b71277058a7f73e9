"""The `compare` command."""

from mlcli.cli.options import Json, Plot, configured, present
from mlcli.workflows.config import COMPARE_KEYS, Config


@configured(
    *COMPARE_KEYS,
    from_file=True,
    params="A setting for every algorithm that has it, or for one: knn.k=9.",
    out="Where the winner goes. Default: runs/ID.mlcli.",
)
def command(config: Config, plot: Plot = None, as_json: Json = False) -> None:
    """Which algorithm is best on one shared split, and which are tied with it?

    \b
    Examples:
      mlcli compare penguins.csv -t species
      mlcli compare penguins.csv -t sex -a knn -a random-forest --cv 5 --metric f1
    """
    from mlcli.workflows.compare import compare
    from mlcli.workflows.save_run import RunDestination

    destination = RunDestination(config)
    present(lambda progress: destination.save_leaderboard(compare(config, progress)), as_json, plot)
