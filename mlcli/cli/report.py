from typing import TYPE_CHECKING, Annotated

import typer

from mlcli.cli.options import Json, configured, present
from mlcli.render.blocks import Facts, Result
from mlcli.storage.atomic import replacing
from mlcli.workflows.config import Config

if TYPE_CHECKING:
    from mlcli.model_selection.session import Session

Models = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[MODEL]...", help=".mlcli files or runs' ids. Default: the newest run."
    ),
]


@configured(
    "out", "threads", "time_limit", "runs_dir", out="Where the page goes. Default: report.html."
)
def command(models: Models = None, *, config: Config, as_json: Json = False) -> None:
    """One HTML file on a run, or on several side by side.

    \b
    Examples:
      mlcli report
      mlcli report first.mlcli second.mlcli -o both.html
    """
    from mlcli.render.html import page
    from mlcli.workflows.report import report

    def write(session: "Session") -> Result:
        made = report(models or [], config, session)
        with replacing(made.path) as file:
            file.write(page(made.title, made.summary, made.sections).encode())
        document = {"out": made.path}
        return Result(document, [Facts([("Wrote", made.path)])], made.findings)

    present(write, as_json)
