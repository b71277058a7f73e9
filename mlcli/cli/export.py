"""The `export` command."""

from mlcli.cli.options import Json, ModelName, configured, present
from mlcli.workflows.config import Config


@configured(
    "out",
    "threshold",
    "runs_dir",
    out="The ONNX file. Default: model.onnx.",
    threshold="Probability from which a row is of the positive class. Default: as in training.",
)
def command(model: ModelName = None, *, config: Config, as_json: Json = False) -> None:
    """Write a model as ONNX, to predict without mlcli.

    \b
    Example:
      mlcli export model.mlcli -o model.onnx
    """
    from mlcli.render.suggestions import format_command
    from mlcli.workflows.export import export
    from mlcli.workflows.trained_model import open_model

    present(lambda _: export(open_model(model, config), config, format_command), as_json)
