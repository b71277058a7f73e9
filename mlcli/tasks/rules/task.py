"""Association rules, mined from baskets."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

import numpy as np

from mlcli.core import registry
from mlcli.core.errors import UserError, counted
from mlcli.core.learner import Learner, Model
from mlcli.core.monitor import FitContext
from mlcli.core.splitters import PARTS
from mlcli.io.table import Cells, Column, RawTable
from mlcli.model_selection.session import timed
from mlcli.render.blocks import Advice, Facts, Finding, Result
from mlcli.tasks.base import Family, Opened
from mlcli.tasks.rules.diagnosis import advise_on_rules, conditions_of, rule_blocks, rule_records
from mlcli.tasks.rules.items import baskets_of
from mlcli.tasks.rules.learner import AssociationRules
from mlcli.tasks.rules.metrics import RULE_METRICS, RuleScores, score_rules
from mlcli.tasks.rules.reader import Listed, regrouped
from mlcli.tasks.rules.rule_set import NO_RULE, RuleSet
from mlcli.tasks.rules.splits import Market, prepare_baskets, read_new_file, read_training_file
from mlcli.tasks.rules.transactions import Baskets
from mlcli.tasks.run import Run
from mlcli.workflows.config import Config

_SUGGESTIONS = 3


class Rules(Family[Market]):
    def prepare(
        self, config: Config, learners: Sequence[Learner[Model]], task: str | None
    ) -> Market:
        learner = learners[0] if learners else _learner_of(config)
        assert isinstance(learner, AssociationRules)
        return prepare_baskets(config, learner)

    def fit(self, prepared: Market, learner: Learner[Model], context: FitContext) -> Run:
        assert isinstance(learner, AssociationRules)
        run = Run(learner, context)
        with timed(run.seconds, "fit"):
            run.model = rules = learner.mine(prepared.baskets["train"], context)
        run.learner = replace(learner, **context.chosen, **asdict(prepared.shape))
        context.details |= {name: str(value) for name, value in context.chosen.items()}
        with timed(run.seconds, "score"):
            scores = {
                part: _scored(rules, baskets, part, prepared.config)
                for part, baskets in prepared.baskets.items()
            }
            run.metrics = {part: _metrics(rules, found) for part, found in scores.items()}
            run.baseline = {"hit_rate": list(scores.values())[-1].baseline}
            run.blocks = rule_blocks(rules, scores)
            tallies = {"" if p == "train" else f"{p}_": found.tally for p, found in scores.items()}
            run.extra["rules"] = rule_records(rules, tallies)
        return run

    def advise(self, prepared: Market, run: Run, rivals: Sequence[Run], model_path: str) -> Advice:
        rules, dev = _rules_of(run.model), prepared.baskets.get("dev")
        return advise_on_rules(prepared, run, rules, rules.tally(dev) if dev else None, model_path)

    def metrics(self, prepared: Market) -> Sequence[str]:
        return RULE_METRICS

    def check(self, opened: Opened) -> None:
        rules = _rules_of(opened.saved.model)
        rules.predict(np.ones((1, len(rules.stock.items))))

    def evaluate(self, opened: Opened, on: str | None) -> Result:
        rules = _rules_of(opened.saved.model)
        name, baskets, findings = _load_part(opened, on)
        part = "new" if opened.options.data and on is None else name
        scores = _scored(rules, baskets, part, opened.config)
        document = {
            "on": name,
            "rows": len(baskets),
            "metrics": _metrics(rules, scores),
            "baseline": {"hit_rate": scores.baseline},
            "rules": rule_records(rules, {"": scores.tally, "train_": rules.training}),
        }
        facts = [
            ("Model", f"{opened.saved.algorithm}, {opened.path}: {counted(len(rules), 'rule')}"),
            ("Scored", f"{name}: {counted(len(baskets), 'basket')}"),
        ]
        return Result(document, [Facts(facts), *rule_blocks(rules, {part: scores})], findings)

    def batches(self, opened: Opened, source: str, kept: Sequence[str]) -> Iterator[RawTable]:
        """In one piece, as the rows of a transaction may be anywhere in the file."""
        stock = _rules_of(opened.saved.model).stock
        file = read_new_file(source, opened.new_file_config(), stock, tuple(kept))[0]
        if isinstance(file, Listed) and file.transaction in [*map(file.require, kept)]:
            file = replace(file, labels={})
        yield file

    def predict(self, opened: Opened, table: RawTable) -> dict[str, Column]:
        rules = _rules_of(opened.saved.model)
        if isinstance(table, Listed):
            return {**table.labels, **_suggestions(rules, table)}
        if rules.stock.columns:
            return _suggestions(rules, table)
        return self.predict(opened, regrouped(table, rules.stock))


def _learner_of(config: Config) -> AssociationRules:
    learner = registry.create(registry.name_of(AssociationRules()), config.params)
    assert isinstance(learner, AssociationRules)
    return learner


def _rules_of(model: Model | None) -> RuleSet:
    assert isinstance(model, RuleSet)
    return model


def _scored(rules: RuleSet, baskets: Baskets, part: str, config: Config) -> RuleScores:
    tally = rules.training if part == "train" else rules.tally(baskets)
    return score_rules(rules, baskets, tally, AssociationRules.most_scored, config.seed)


def _metrics(rules: RuleSet, scores: RuleScores) -> dict[str, float]:
    return {"rules": len(rules), **scores.metrics}


def _load_part(opened: Opened, on: str | None) -> tuple[str, Baskets, list[Finding]]:
    """A new file, or a part of the training data. With `on`, a file stands in for a moved one."""
    saved, config, given = opened.saved, opened.config, opened.options.data
    stock, findings = _rules_of(saved.model).stock, []
    if given and on is None:
        file, digest = read_new_file(given, opened.new_file_config(), stock)
        if digest == saved.digests["data"]:
            message = f"{file.source} is the training file, so these scores include train rows."
            file.findings.append(Finding("training_rows", message))
        return given, baskets_of(file, stock), file.findings
    if on is None and not saved.training["rows"]["dev"]:
        message = "There is no dev part, so these are the baskets that the rules were mined from."
        on, findings = "train", [Finding("training_rows", message)]
    on = on or "dev"
    key, source = opened.source_of(on)
    config = replace(config, data=source, threads=opened.options.threads)
    if key == "data":
        file, digest = read_training_file(config, _learner_of(config))
    else:
        file, digest = read_new_file(source, config, stock)
    if digest != saved.digests[key]:
        raise UserError(
            f"{source} has changed since training, so its baskets can no longer be told apart.",
            "Restore it or train again. To score all of it as new data, name it after the model.",
        )
    baskets = baskets_of(file, stock)
    if key == "data":
        baskets = baskets.take(np.flatnonzero(saved.parts == PARTS.index(on)))
    return on, baskets, findings


def _suggestions(rules: RuleSet, file: RawTable) -> dict[str, Column]:
    """The best item for each basket, the rule behind it, and the best few items together."""
    chosen = rules.suggest(baskets_of(file, rules.stock), _SUGGESTIONS)
    if (chosen == NO_RULE).all():
        message = "No rule suggests anything for these baskets."
        message += " Only a blank or absent column can be filled." * bool(rules.stock.columns)
        file.findings.append(Finding("no_suggestions", message))
    distinct, codes = np.unique(chosen, axis=0, return_inverse=True)
    names = np.array([*rules.stock.items, ""], object)[np.append(rules.outcomes, -1)[distinct]]
    used, reasons = np.unique(chosen[:, 0], return_inverse=True)
    because = ["; ".join(items) for items in conditions_of(rules.take(used[used != NO_RULE]))]
    return {
        "prediction": Cells.of(codes.ravel(), names[:, 0]),
        "confidence": np.append(rules.training.confidence, 0)[chosen[:, 0]],
        "lift": np.append(rules.training.lift, 0)[chosen[:, 0]],
        "because": Cells.of(reasons, [""] * (len(used) - len(because)) + because),
        "suggestions": Cells.of(codes.ravel(), ("; ".join(filter(None, row)) for row in names)),
    }
