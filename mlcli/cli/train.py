"""The `train` command."""

from mlcli.cli.options import Json, Plot, configured, present
from mlcli.workflows.config import TRAIN_KEYS, Config


@configured(*TRAIN_KEYS, from_file=True)
def command(config: Config, plot: Plot = None, as_json: Json = False) -> None:
    """Fit one algorithm: how good is it, and what should I try next?

    \b
    Examples:
      mlcli train penguins.csv -t species
      mlcli train penguins.csv -t body_mass_g -a linear-regression -s degree=2
      mlcli train -c configs/penguins.yaml --seed 1
    """
    from mlcli.workflows.save_run import RunDestination
    from mlcli.workflows.train import train

    destination = RunDestination(config)
    present(lambda progress: destination.save(train(config, progress)), as_json, plot)
