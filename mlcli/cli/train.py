from mlcli.cli.options import TRAINING, Json, Plot, configured, present
from mlcli.workflows.config import Config


@configured("data", "target", "algorithm", "params", *TRAINING, "alone", from_file=True)
def command(config: Config, plot: Plot = None, as_json: Json = False) -> None:
    """Fit one algorithm: how good is it, and what should I try next?

    \b
    Examples:
      mlcli train penguins.csv -t species
      mlcli train penguins.csv -t body_mass_g -a linear-regression -s degree=2
      mlcli train -c configs/penguins.yaml --seed 1
    """
    from mlcli.workflows.train import train

    present(lambda session: train(config, session), as_json, plot)
