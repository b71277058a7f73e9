"""A commented config to start from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mlcli.core import registry
from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited
from mlcli.core.learner import SUPERVISED
from mlcli.core.params import format_value, get_settings
from mlcli.io.table import Table
from mlcli.io.target import infer_task, list_likely_targets
from mlcli.storage.atomic import atomic_write, make_relative
from mlcli.tasks import get_task
from mlcli.tasks.base import TableTask
from mlcli.tasks.reading import read_training_table
from mlcli.tasks.typed_table import type_features
from mlcli.workflows.config import Config, get_options
from mlcli.workflows.config_file import format_yaml_value
from mlcli.workflows.result import Result

_MAX_COLUMNS = 40


@dataclass(frozen=True)
class ConfigTemplate(Result):
    options: dict[str, Any]
    yaml: str
    # Where it was written, if anywhere.
    out: str | None
    findings: list[Finding]


def init(config: Config) -> ConfigTemplate:
    out, algorithm = config.out, config.chosen_algorithm
    if out and Path(out).exists():
        raise UserError(f"{out} already exists.", "Name another file, or remove it.")
    kind = registry.get_learner_type(algorithm)
    # Baskets, grids and environments have no columns to list.
    table = Table("", {}, 0, str)
    if isinstance(get_task(kind.tasks[0]), TableTask):
        table = read_training_table(config)[0]
    targets, notes = [table.require(name) for name in config.target], {}
    if not targets and kind.tasks[0] in SUPERVISED:
        first, *others = list_likely_targets(table)
        targets, notes["target"] = (
            [first],
            f"A guess. Others: {join_limited([*map(format_yaml_value, others)], 4)}.",
        )
        table.findings.append(
            Finding("guessed_target", f"The target {format_yaml_value(first)} is a guess.")
        )
    config = replace(config, target=tuple(targets), algorithm=algorithm, out=None)
    if out and config.data not in (None, "-"):
        config = replace(config, data=make_relative(Path(out).parent, config.data or ""))
    values = config.get_given() | {"split": config.split, "seed": config.seed}
    if len(targets) == 1:
        values["target"] = targets[0]
        if len(kind.tasks) > 1 and kind.tasks[0] in SUPERVISED:
            values["task"] = config.task or infer_task(table, targets[0])
    notes["data"] = "Paths are relative to this file."

    lines = ["# Run with: mlcli train -c THIS_FILE. Flags override what is written here."]
    for key, rule in get_options().items():
        if key in values:
            lines += [
                "",
                f"# {notes.get(key, rule.setting.help)}",
                f"{key}: {format_yaml_value(values[key])}",
            ]
    lines += [
        "",
        f"# The settings of {algorithm}, at their defaults. Uncomment one to change it.",
        "params:",
    ]
    for key, rule in get_settings(kind).items():
        is_empty = rule.default == {} or (rule.kind is str and rule.default is None)
        lines.append(
            f"  # {key}: {'' if is_empty else format_value(rule.default)}  # {rule.setting.help}"
        )
    if table.columns and not config.types:
        lines += ["", "# How each column was read. Uncomment one to force its kind.", "types:"]
        columns = list(type_features(table, config).items())[:_MAX_COLUMNS]
        lines += [f"  # {format_yaml_value(name)}: {typed.kind}" for name, typed in columns]
    text = "\n".join(lines)
    if out:
        with atomic_write(out) as file:
            file.write(f"{text}\n".encode())
    return ConfigTemplate(values, text, out, table.findings)
