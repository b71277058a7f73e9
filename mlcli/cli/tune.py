"""The `tune` command."""

from mlcli.cli.options import Json, Plot, configured, present
from mlcli.workflows.config import TUNE_KEYS, Config


@configured(
    *TUNE_KEYS,
    from_file=True,
    algorithms="An algorithm to tune; repeat it. Default: choose among all that suit.",
    params="A setting to hold fixed; repeat it.",
    cv="Cross-validate in K folds. Default: 4, up to 60,000 rows.",
    out="Where the winner goes; its config goes beside it. Default: runs/ID.mlcli.",
)
def command(config: Config, plot: Plot = None, as_json: Json = False) -> None:
    """Search for the best settings within a budget.

    \b
    Examples:
      mlcli tune penguins.csv -t body_mass_g --time-limit 15
      mlcli tune penguins.csv -t species -a knn --range k=1..50 --trials 12
    """
    from mlcli.workflows.save_run import TuneDestination
    from mlcli.workflows.tune import tune

    destination = TuneDestination(config)
    present(lambda progress: destination.save_tuned(tune(config, progress)), as_json, plot)
