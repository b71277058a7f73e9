"""The `init` command."""

from mlcli.cli.options import Json, configured, present, use_utf8_when_redirected
from mlcli.workflows.config import READING_KEYS, Config


@configured(
    *("data", "target", "drop", "types", "algorithm", "task", "split", "env", *READING_KEYS, "out"),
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

    use_utf8_when_redirected()
    present(lambda _: init(config), as_json)
