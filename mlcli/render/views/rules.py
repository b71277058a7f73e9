"""Association rules as JSON and as tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mlcli.core.formatting import pluralize, quote
from mlcli.core.matrix import Array
from mlcli.render.blocks import Block, Cell, TableBlock, View
from mlcli.render.views.common import describe_scored, format_split, make_metrics_table
from mlcli.tasks.rules.eclat import NO_ITEM
from mlcli.tasks.rules.metrics import RULE_METRICS, RuleScores
from mlcli.tasks.rules.rule_set import RuleCounts, RuleSet, name_antecedents
from mlcli.tasks.rules.splits import TransactionSummary
from mlcli.tasks.rules.task import RulesReport
from mlcli.workflows.results import Evaluation, TrainResult

_SHOWN = 8


def _list_rules(rules: RuleSet, tallies: Mapping[str, RuleCounts]) -> list[dict[str, Any]]:
    """Every rule, with the figures of each tally under that tally's prefix."""
    columns: dict[str, Any] = {
        "if": name_antecedents(rules),
        "then": [rules.vocabulary.items[i] for i in rules.consequents.tolist()],
    }
    for prefix, tally in tallies.items():
        for name in ("support", "confidence", "lift"):
            columns[prefix + name] = getattr(tally, name).tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _make_blocks(rules: RuleSet, scores: Mapping[str, RuleScores]) -> list[Block]:
    """The best few rules, with their confidence in any other part; and the scores by part."""
    if not rules:
        return []
    shown = _choose_shown(rules)
    best = rules.take(shown)
    figures = {name: getattr(best.training, name) for name in ("support", "confidence")}
    figures |= {p: found.tally.confidence[shown] for p, found in scores.items() if p != "train"}
    figures["lift"] = best.training.lift
    rows: list[list[Cell]] = [
        [", ".join(antecedents), rules.vocabulary.items[outcome], *map(float, values)]
        for antecedents, outcome, *values in zip(
            name_antecedents(best), best.consequents, *figures.values(), strict=True
        )
    ]
    title = f"The best {len(best)} of {pluralize(len(rules), 'rule')}"
    note = "".join(f"{part}: confidence there. " for part in scores if part != "train")
    if len(best) < len(rules):
        note += "--json lists them all."
    by_part = {"baseline": {"hit_rate": list(scores.values())[-1].baseline}}
    by_part |= {part: found.metrics for part, found in scores.items()}
    return [
        TableBlock(title, ["if", "then", *figures], rows, note),
        make_metrics_table(by_part, RULE_METRICS),
    ]


def _choose_shown(rules: RuleSet) -> Array:
    """The rules of highest cautious lift, passing over any that restates one already taken."""
    if len(rules) <= _SHOWN:
        return np.arange(len(rules))
    items = np.column_stack([rules.antecedents, rules.consequents])
    left = np.argsort(-rules.training.lift_lower_bound, kind="stable")
    taken: list[int] = []
    while len(left) and len(taken) < _SHOWN:
        taken.append(left[0])
        own = items[left[0]]
        left = left[np.isin(items[left], own[own != NO_ITEM]).sum(axis=1) < 2]
    return np.sort(taken)


def describe_data(result: TrainResult) -> list[tuple[str, str]]:
    data = result.data
    assert isinstance(data, TransactionSummary)
    layout = data.layout
    about = {
        "lines": "one basket a line",
        "transactions": f"baskets by {quote(layout.transaction or '')}, "
        f"items from {quote(layout.item or '')}",
        "table": f"a basket a row, items from {pluralize(data.n_columns, 'column')}",
    }[layout.layout]
    name = f"{layout.layout} (inferred)" if data.is_layout_inferred else layout.layout
    sizes = f"{pluralize(data.n_items, 'item')}, {data.mean_basket_size:.1f} in an average basket"
    return [
        ("Data", f"{data.source}: {sizes}"),
        ("Layout", f"{name}: {about}"),
        ("Baskets", format_split(result.rows)),
    ]


def view_training(result: TrainResult, report: RulesReport) -> View:
    counts = {
        "" if part == "train" else f"{part}_": own.tally for part, own in report.scores.items()
    }
    return View(
        {"rules": _list_rules(report.rules, counts)}, _make_blocks(report.rules, report.scores)
    )


def view_evaluation(evaluation: Evaluation, report: RulesReport) -> View:
    rules, (scores,) = report.rules, report.scores.values()
    facts = describe_scored(evaluation, "basket", f": {pluralize(len(rules), 'rule')}")
    document = {"rules": _list_rules(rules, {"": scores.tally, "train_": rules.training})}
    return View(document, [facts, *_make_blocks(rules, report.scores)])
