"""Rules as JSON and as a table, and the verdict on them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.core.dataset import Array
from mlcli.core.errors import counted
from mlcli.render.blocks import Advice, Block, Cell, Table
from mlcli.render.views.common import metrics_table
from mlcli.tasks.rules.eclat import NO_ITEM
from mlcli.tasks.rules.metrics import RULE_METRICS, RuleScores, pooled_lift
from mlcli.tasks.rules.rule_set import RuleSet, Tally
from mlcli.tasks.run import Prepared, Run
from mlcli.workflows.config import Config
from mlcli.workflows.suggestions import command, train_command

_SHOWN = 8
# Verdicts by the share of the lift beyond 1 that telling rules keep on dev.
_KEPT_BY_CHANCE = 0.2
_KEPT_BY_SOUND_RULES = 0.6


def conditions_of(rules: RuleSet) -> list[list[str]]:
    names = rules.stock.items
    return [sorted(names[at] for at in row if at != NO_ITEM) for row in rules.conditions.tolist()]


def rule_records(rules: RuleSet, tallies: Mapping[str, Tally]) -> list[dict[str, Any]]:
    """Every rule, with the figures of each tally under that tally's prefix."""
    columns: dict[str, Any] = {
        "if": conditions_of(rules),
        "then": [rules.stock.items[at] for at in rules.outcomes.tolist()],
    }
    for prefix, tally in tallies.items():
        for name in ("support", "confidence", "lift"):
            columns[prefix + name] = getattr(tally, name).tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def rule_blocks(rules: RuleSet, scores: Mapping[str, RuleScores]) -> list[Block]:
    """The best few rules, with their confidence in any other part; and the scores by part."""
    if not rules:
        return []
    shown = _best(rules)
    best = rules.take(shown)
    figures = {name: getattr(best.training, name) for name in ("support", "confidence")}
    figures |= {p: found.tally.confidence[shown] for p, found in scores.items() if p != "train"}
    figures["lift"] = best.training.lift
    rows: list[list[Cell]] = [
        [", ".join(conditions), rules.stock.items[outcome], *map(float, values)]
        for conditions, outcome, *values in zip(
            conditions_of(best), best.outcomes, *figures.values(), strict=True
        )
    ]
    title = f"The best {len(best)} of {counted(len(rules), 'rule')}"
    note = "".join(f"{part}: confidence there. " for part in scores if part != "train")
    note += "--json lists them all." * (len(best) < len(rules))
    by_part = {"baseline": {"hit_rate": list(scores.values())[-1].baseline}}
    by_part |= {part: found.metrics for part, found in scores.items()}
    return [
        Table(title, ["if", "then", *figures], rows, note),
        metrics_table(by_part, RULE_METRICS),
    ]


def _best(rules: RuleSet) -> Array:
    """The rules of highest cautious lift, passing over any that restates one already taken."""
    if len(rules) <= _SHOWN:
        return np.arange(len(rules))
    items = np.column_stack([rules.conditions, rules.outcomes])
    left = np.argsort(-rules.training.cautious_lift, kind="stable")
    taken: list[int] = []
    while len(left) and len(taken) < _SHOWN:
        taken.append(left[0])
        own = items[left[0]]
        left = left[np.isin(items[left], own[own != NO_ITEM]).sum(axis=1) < 2]
    return np.sort(taken)


def advise_on_rules(
    prepared: Prepared, run: Run, rules: RuleSet, dev: Tally | None, model_path: str
) -> Advice:
    config = prepared.config

    def again(changed: Config = config, **changes: Any) -> list[str]:
        return [train_command(changed, run.algorithm, changes)]

    support, confidence = run.params["min_support"], run.params["min_confidence"]
    telling = np.flatnonzero(rules.training.is_telling)
    if not rules or (dev is not None and not len(telling)):
        evidence = "No rule is clearly better than chance." if rules else "No rule was found."
        looser = again(min_support=None, min_confidence=min(confidence / 2, 0.25))
        return Advice("no_signal", f"{evidence} Lower thresholds let more through.", looser)
    count = f"{len(telling):,} of {counted(len(rules), 'rule')}"
    if dev is None:
        evidence = f"{count} look well above chance. A split shows if they hold in new baskets."
        return Advice(None, evidence, again(replace(config, split="70/30")))
    before, after = pooled_lift(rules.training, telling), pooled_lift(dev, telling)
    if np.isnan(after):
        evidence = "Dev has too few baskets to test the rules."
        return Advice(None, evidence, again(replace(config, split="50/50", dev=None)))
    evidence = (
        f"{count} look well above chance. Together they have lift {before:.2f} on train "
        f"and {after:.2f} on dev."
    )
    kept = (after - 1) / (before - 1)
    if kept >= _KEPT_BY_SOUND_RULES:
        held_back = ["--on", "test"] * bool(prepared.rows["test"])
        return Advice("good_fit", evidence, [command("evaluate", model_path, *held_back)])
    verdict = "overfitting" if kept >= _KEPT_BY_CHANCE else "no_signal"
    return Advice(verdict, evidence, again(min_support=min(2 * support, 1.0)))
