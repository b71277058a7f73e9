"""The list of algorithms, and the settings of one."""

from typing import Any

from mlcli.core.params import format_value
from mlcli.render.blocks import Facts, TableBlock, View
from mlcli.workflows.algorithms import AlgorithmInfo, AlgorithmListing


def view_algorithms(listing: AlgorithmListing) -> View:
    documents = [*map(algorithm_to_json, listing.algorithms)]
    if not listing.is_single:
        rows = [[info.name, ", ".join(info.tasks), info.summary] for info in listing.algorithms]
        note = "`mlcli algorithms NAME` shows the settings of one."
        return View(documents, [TableBlock("", ["algorithm", "tasks", "what it is"], rows, note)])
    (info,) = listing.algorithms
    rows = [
        [
            key,
            format_value(rule.default),
            f"{rule.setting.help} ({rule.setting.allowed})".removesuffix(" ()"),
        ]
        for key, rule in info.settings.items()
    ]
    facts = Facts([("Name", info.name), ("Tasks", ", ".join(info.tasks)), ("About", info.summary)])
    note = "Change one with -s KEY=VALUE, or under params in a config."
    return View(
        documents[0], [facts, TableBlock("", ["setting", "default", "meaning"], rows, note)]
    )


def algorithm_to_json(info: AlgorithmInfo) -> dict[str, Any]:
    settings = {
        key: {
            "default": rule.default,
            "help": rule.setting.help,
            "allowed": rule.setting.allowed,
            "tune": rule.setting.tune,
        }
        for key, rule in info.settings.items()
    }
    return vars(info) | {"settings": settings}
