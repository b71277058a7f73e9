"""The `runs` command."""

from typing import Annotated

import typer

from mlcli.cli.options import Json, configured, present, use_utf8_when_redirected
from mlcli.core.errors import UserError
from mlcli.workflows.config import Config

Ids = Annotated[
    list[str] | None, typer.Argument(metavar="[ID]...", help="Only these; an id's end is enough.")
]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="TEST", help="Such as seed=1 or 'accuracy>0.9'; repeat it."),
]
Sort = Annotated[
    str | None, typer.Option(metavar="FIELD", help="A metric, best first. Default: newest first.")
]
Limit = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Default: 20 in a table, else all.")
]


@configured("algorithm", "runs_dir", algorithm="Only this algorithm's runs.")
def command(
    ids: Ids = None,
    *,
    config: Config,
    where: Where = None,
    sort: Sort = None,
    limit: Limit = None,
    group: Annotated[bool, typer.Option("--group", help="Mean ± sd over seeds.")] = False,
    best: Annotated[bool, typer.Option("--best", help="Print only the best model's path.")] = False,
    diff: Annotated[
        bool, typer.Option("--diff", help="Show what differs between the runs.")
    ] = False,
    remove: Annotated[
        bool, typer.Option("--remove", help="Remove these runs and their models.")
    ] = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV instead of a table.")] = False,
    as_json: Json = False,
) -> None:
    """List, sort, filter and remove past runs.

    \b
    Examples:
      mlcli runs --where data=penguins.csv --sort accuracy
      mlcli runs --group --csv
      mlcli runs --diff 3e4dca9 8b3a6b6
      mlcli runs --remove --where status=failed
      mlcli predict "$(mlcli runs --best)" new.csv
    """
    from mlcli.workflows.runs import RunQuery, runs

    actions = [
        name
        for name, on in {"group": group, "best": best, "diff": diff, "remove": remove}.items()
        if on
    ]
    if len(actions) > 1:
        raise UserError(f"--{actions[0]} and --{actions[1]} cannot both be given.")
    query = RunQuery(ids or (), where or (), sort, limit, (*actions, "list")[0], csv)
    if csv:
        use_utf8_when_redirected()
    present(lambda _: runs(query, config), as_json)
