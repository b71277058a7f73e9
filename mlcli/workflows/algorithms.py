"""The algorithms and their settings."""

from typing import Any

from mlcli.core import registry
from mlcli.core.params import declared, spelled
from mlcli.render.blocks import Facts, Result, Table


def describe_algorithm(name: str) -> dict[str, Any]:
    kind = registry.learner_type(name)
    settings = {
        key: {
            "default": rule.default,
            "help": rule.setting.help,
            "allowed": ", ".join(rule.setting.choices) or rule.setting.bounds,
            "tune": rule.setting.tune,
        }
        for key, rule in declared(kind).items()
    }
    return {
        "name": name,
        "family": registry.ALGORITHMS[name].family,
        "tasks": kind.tasks,
        "summary": (kind.__doc__ or "").splitlines()[0],
        "settings": settings,
    }


def catalogue(name: str | None) -> Result:
    if name is None:
        entries = [describe_algorithm(known) for known in registry.ALGORITHMS]
        rows = [[entry["name"], ", ".join(entry["tasks"]), entry["summary"]] for entry in entries]
        note = "`mlcli algorithms NAME` shows the settings of one."
        return Result(entries, [Table("", ["algorithm", "tasks", "what it is"], rows, note)])
    entry = describe_algorithm(registry.canonical(name))
    rows = [
        [key, spelled(rule["default"]), f"{rule['help']} ({rule['allowed']})".removesuffix(" ()")]
        for key, rule in entry["settings"].items()
    ]
    facts = Facts(
        [("Name", entry["name"]), ("Tasks", ", ".join(entry["tasks"])), ("About", entry["summary"])]
    )
    note = "Change one with -s KEY=VALUE, or under params in a config."
    return Result(entry, [facts, Table("", ["setting", "default", "meaning"], rows, note)])
