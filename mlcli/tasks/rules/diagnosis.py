"""The verdict on association rules: whether their lift holds in new transactions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mlcli.core.findings import Diagnosis, Suggestion, suggest_evaluation, suggest_training
from mlcli.core.formatting import pluralize
from mlcli.tasks.rules.metrics import compute_pooled_lift
from mlcli.tasks.rules.rule_set import RuleCounts, RuleSet
from mlcli.tasks.run import Run

# Verdicts by the share of the lift beyond 1 that significant rules keep on dev.
_KEPT_BY_CHANCE = 0.2
_KEPT_BY_SOUND_RULES = 0.6


def diagnose_rules(run: Run, rules: RuleSet, dev: RuleCounts | None, has_test: bool) -> Diagnosis:
    def again(params: Mapping[str, Any] | None = None, **options: Any) -> tuple[Suggestion]:
        return (suggest_training(run.algorithm, params, **options),)

    if run.fit.timed_out:
        evidence = f"The time limit ended the search after {pluralize(len(rules), 'rule')}."
        return Diagnosis("not_converged", evidence, again(time_limit=None))
    support, confidence = run.fit.params["min_support"], run.fit.params["min_confidence"]
    significant = np.flatnonzero(rules.training.is_significant)
    if not rules or (dev is not None and not len(significant)):
        evidence = "No rule is clearly better than chance." if rules else "No rule was found."
        looser = again({"min_support": None, "min_confidence": min(confidence / 2, 0.25)})
        return Diagnosis("no_signal", f"{evidence} Lower thresholds let more through.", looser)
    count = f"{len(significant):,} of {pluralize(len(rules), 'rule')}"
    if dev is None:
        evidence = f"{count} look well above chance. A split shows if they hold in new baskets."
        return Diagnosis(None, evidence, again(split="70/30"))
    before, after = (
        compute_pooled_lift(rules.training, significant),
        compute_pooled_lift(dev, significant),
    )
    if np.isnan(after):
        evidence = "Dev has too few baskets to test the rules."
        return Diagnosis(None, evidence, again(split="50/50", dev=None))
    evidence = (
        f"{count} look well above chance. Together they have lift {before:.2f} on train "
        f"and {after:.2f} on dev."
    )
    kept = (after - 1) / (before - 1)
    if kept >= _KEPT_BY_SOUND_RULES:
        return Diagnosis("good_fit", evidence, (suggest_evaluation(has_test),))
    verdict = "overfitting" if kept >= _KEPT_BY_CHANCE else "no_signal"
    return Diagnosis(verdict, evidence, again({"min_support": min(2 * support, 1.0)}))
