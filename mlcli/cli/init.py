from mlcli.cli.options import COLUMNS, READING, Json, configured, present
from mlcli.workflows.config import Config


@configured(
    *("data", *COLUMNS, "algorithm", "task", "split", "env", *READING, "out"),
    out="Where the config goes. Default: standard output.",
)
def command(config: Config, as_json: Json = False) -> None:
    """Print a commented YAML config for this file.

    \b
    Examples:
      mlcli init penguins.csv -t species > penguins.yaml
      mlcli init penguins.csv -t species -a knn -o configs/mine.yaml
    """
    from mlcli.workflows.init import init

    present(lambda _: init(config), as_json)
