"""A commented config to start from."""

from dataclasses import replace
from pathlib import Path

from mlcli.core import registry
from mlcli.core.errors import UserError, listing
from mlcli.core.learner import SUPERVISED
from mlcli.core.params import declared, spelled
from mlcli.io.table import RawTable
from mlcli.io.target import infer_task, likely_targets
from mlcli.render.blocks import Facts, Finding, Result, Verbatim
from mlcli.storage.atomic import path_from, replacing
from mlcli.tasks import family_of
from mlcli.tasks.base import TableFamily
from mlcli.tasks.reading import read_training_table
from mlcli.tasks.typed_table import typed_features
from mlcli.workflows.config import Config
from mlcli.workflows.config_file import yaml_value

_MOST_COLUMNS = 40


def init(config: Config) -> Result:
    out, algorithm = config.out, config.chosen_algorithm
    if out and Path(out).exists():
        raise UserError(f"{out} already exists.", "Name another file, or remove it.")
    kind = registry.learner_type(algorithm)
    # Baskets, grids and environments have no columns to list.
    table = RawTable("", {}, 0, str)
    if isinstance(family_of(kind.tasks[0]), TableFamily):
        table = read_training_table(config)[0]
    targets, notes = [table.require(name) for name in config.target], {}
    if not targets and kind.tasks[0] in SUPERVISED:
        first, *others = likely_targets(table)
        targets, notes["target"] = (
            [first],
            f"A guess. Others: {listing([*map(yaml_value, others)], 4)}.",
        )
        table.findings.append(
            Finding("guessed_target", f"The target {yaml_value(first)} is a guess.")
        )
    config = replace(config, target=tuple(targets), algorithm=algorithm, out=None)
    if out and config.data not in (None, "-"):
        config = replace(config, data=path_from(Path(out).parent, config.data or ""))
    values = config.given() | {"split": config.split, "seed": config.seed}
    if len(targets) == 1:
        values["target"] = targets[0]
        if len(kind.tasks) > 1 and kind.tasks[0] in SUPERVISED:
            values["task"] = config.task or infer_task(table, targets[0])
    notes["data"] = "Paths are relative to this file."

    lines = ["# Run with: mlcli train -c THIS_FILE. Flags override what is written here."]
    for key, rule in declared(Config).items():
        if key in values:
            lines += [
                "",
                f"# {notes.get(key, rule.setting.help)}",
                f"{key}: {yaml_value(values[key])}",
            ]
    lines += [
        "",
        f"# The settings of {algorithm}, at their defaults. Uncomment one to change it.",
        "params:",
    ]
    for key, rule in declared(kind).items():
        is_empty = rule.default == {} or (rule.kind is str and rule.default is None)
        lines.append(
            f"  # {key}: {'' if is_empty else spelled(rule.default)}  # {rule.setting.help}"
        )
    if table.columns and not config.types:
        lines += ["", "# How each column was read. Uncomment one to force its kind.", "types:"]
        columns = list(typed_features(table, config).items())[:_MOST_COLUMNS]
        lines += [f"  # {yaml_value(name)}: {typed.kind}" for name, typed in columns]
    text = "\n".join(lines)
    if not out:
        return Result({"config": values, "yaml": text}, [Verbatim(text)], table.findings)
    with replacing(out) as file:
        file.write(f"{text}\n".encode())
    return Result({"config": values, "yaml": text}, [Facts([("Wrote", out)])], table.findings)
