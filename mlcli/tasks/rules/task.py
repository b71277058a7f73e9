"""Association rule mining."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, cast

import numpy as np

from mlcli.core.composition import require_role
from mlcli.core.deadline import run_with_cutoff
from mlcli.core.findings import Diagnosis, Finding
from mlcli.core.fitting import FitContext
from mlcli.core.learner import Learner
from mlcli.core.specs import FRAME_NAMES, RunSpec
from mlcli.core.splitters import PARTS
from mlcli.core.timing import measure_time
from mlcli.io.extra_rows import drop_extra_rows_in_batches
from mlcli.io.request import REQUEST_NAME
from mlcli.io.source import open_source
from mlcli.io.table import Column, StringColumn, Table
from mlcli.tasks.base import Task
from mlcli.tasks.fitted_model import FittedModel, LoadedModel
from mlcli.tasks.parts import report_training_rows
from mlcli.tasks.reading import make_read_options
from mlcli.tasks.rules.diagnosis import diagnose_rules
from mlcli.tasks.rules.items import encode_purchases, encode_transactions
from mlcli.tasks.rules.learner import AssociationRules
from mlcli.tasks.rules.metrics import RULE_METRICS, RuleScores, score_rules
from mlcli.tasks.rules.reader import TransactionTable, read_new_baskets
from mlcli.tasks.rules.rule_set import NO_RULE, RuleSet, name_antecedents
from mlcli.tasks.rules.splits import TransactionSplits, load_transactions, read_training_baskets
from mlcli.tasks.rules.transactions import ItemVocabulary, Transactions
from mlcli.tasks.run import Run, Scores, TaskReport

_SUGGESTIONS = 3


@dataclass(frozen=True)
class RulesReport(TaskReport):
    rules: RuleSet
    # By part. A new table is called "new".
    scores: dict[str, RuleScores]


class RuleMining(Task[TransactionSplits]):
    title = "Mining rules"

    def load(
        self, spec: RunSpec, learners: Sequence[Learner[Any]], name: str | None
    ) -> TransactionSplits:
        learner = cast(AssociationRules, learners[0]) if learners else AssociationRules()
        return run_with_cutoff(lambda: load_transactions(spec, learner))

    def fit(self, splits: TransactionSplits, learner: Learner[Any], context: FitContext) -> Run:
        seconds: dict[str, float] = {}
        with measure_time(seconds, "fit"):
            fit = cast(AssociationRules, learner).fit_transactions(splits.baskets["train"], context)
        with measure_time(seconds, "score"):
            scores = {
                part: _score(fit.model, baskets, part, splits.spec.seed)
                for part, baskets in splits.baskets.items()
            }
        params = fit.params | fit.best_params | asdict(splits.summary.layout)
        details = fit.details | {name: str(value) for name, value in fit.best_params.items()}
        return Run(
            learner=learner,
            fit=replace(fit, params=params, details=details),
            metrics={part: _collect_metrics(fit.model, own) for part, own in scores.items()},
            baseline={"hit_rate": list(scores.values())[-1].baseline},
            report=RulesReport(fit.model, scores),
            seconds=seconds,
        )

    def diagnose(self, splits: TransactionSplits, run: Run, rivals: Sequence[Run]) -> Diagnosis:
        assert isinstance(run.report, RulesReport)
        dev = run.report.scores.get("dev")
        return diagnose_rules(
            run, run.report.rules, dev.tally if dev else None, bool(splits.rows["test"])
        )

    def list_metrics(self, splits: TransactionSplits) -> Sequence[str]:
        return RULE_METRICS

    def probe(self, fitted: FittedModel) -> None:
        rules = require_role(fitted.model, RuleSet)
        items = np.arange(len(rules.vocabulary.items))
        rules.suggest(
            Transactions.of(rules.vocabulary, 1, np.zeros_like(items), items), _SUGGESTIONS
        )

    def evaluate(self, model: LoadedModel, on: str | None) -> Scores:
        rules = require_role(model.fitted.model, RuleSet)
        name, baskets, findings = _load_part(model, rules.vocabulary, on)
        part = "new" if model.request.data and on is None else name
        scores = _score(rules, baskets, part, model.spec.seed)
        return Scores(
            on=name,
            rows=len(baskets),
            metrics=_collect_metrics(rules, scores),
            baseline={"hit_rate": scores.baseline},
            report=RulesReport(rules, {part: scores}),
            findings=findings,
        )

    def read_batches(
        self, fitted: FittedModel, spec: RunSpec, kept: Sequence[str]
    ) -> Iterator[Table]:
        """Read one batch, as the rows of a transaction may be anywhere in the table."""
        vocabulary = require_role(fitted.model, RuleSet).vocabulary
        # The transaction column is copied whether or not it is asked for.
        options = make_read_options(spec, [*kept, *filter(None, [vocabulary.transaction])])

        def tidy(table: Table) -> Table:
            # A program that passes rows expects a suggestion for each of them.
            is_passed = spec.data in (*FRAME_NAMES.values(), REQUEST_NAME)
            return table if is_passed else next(drop_extra_rows_in_batches([table], ()))

        file = read_new_baskets(open_source(spec, spec.data), options, vocabulary, kept, tidy)[0]
        if isinstance(file, TransactionTable) and file.transaction in [*map(file.require, kept)]:
            file = replace(file, labels={})
        yield file

    def predict(self, fitted: FittedModel, table: Table, spec: RunSpec) -> dict[str, Column]:
        labels = table.labels if isinstance(table, TransactionTable) else {}
        return {**labels, **_suggestions(require_role(fitted.model, RuleSet), table)}


def _score(rules: RuleSet, baskets: Transactions, part: str, seed: int) -> RuleScores:
    tally = rules.training if part == "train" else rules.tally(baskets)
    return score_rules(rules, baskets, tally, AssociationRules.max_eval_rows, seed)


def _collect_metrics(rules: RuleSet, scores: RuleScores) -> dict[str, float]:
    return {"rules": len(rules), **scores.metrics}


def _load_part(
    model: LoadedModel, vocabulary: ItemVocabulary, on: str | None
) -> tuple[str, Transactions, list[Finding]]:
    """Load a new table, or a part of the training data, as `load_part` does for other tasks."""
    record, given, findings = model.record, model.request.data, []
    if given and on is None:
        spec = model.new_data_spec
        file, fingerprint = read_new_baskets(
            open_source(spec, given), make_read_options(spec), vocabulary
        )
        report_training_rows(file, fingerprint, model)
        return given, encode_purchases(file, vocabulary), file.findings
    if on is None and not record.rows["dev"]:
        message = "There is no dev part, so these are the baskets that the rules were mined from."
        on, findings = "train", [Finding("training_rows", message)]
    on = on or "dev"
    key, spec = model.locate_part(on)
    source = open_source(spec, spec.data)
    if key == "data":
        file, fingerprint = read_training_baskets(spec, AssociationRules(**record.config["params"]))
    else:
        file, fingerprint = read_new_baskets(source, make_read_options(spec), vocabulary)
    source.require_unchanged(fingerprint, record.fingerprints[key])
    file = replace(file, lossy_columns=frozenset())
    if key != "data":
        return on, encode_purchases(file, vocabulary), findings
    rows = np.flatnonzero(record.split_ids == PARTS.index(on))
    return on, encode_transactions(file, vocabulary).take(rows), findings


def _suggestions(rules: RuleSet, file: Table) -> dict[str, Column]:
    """The best item for each basket, the rule behind it, and the best few items together."""
    chosen = rules.suggest(encode_transactions(file, rules.vocabulary), _SUGGESTIONS)
    if (chosen == NO_RULE).all():
        message = "No rule suggests anything for these baskets."
        if rules.vocabulary.columns:
            message += " Only a blank or absent column can be filled."
        file.findings.append(Finding("no_suggestions", message))
    distinct, codes = np.unique(chosen, axis=0, return_inverse=True)
    names = np.array([*rules.vocabulary.items, ""], object)[
        np.append(rules.consequents, -1)[distinct]
    ]
    used, reasons = np.unique(chosen[:, 0], return_inverse=True)
    because = ["; ".join(items) for items in name_antecedents(rules.take(used[used != NO_RULE]))]
    return {
        "prediction": StringColumn.of(codes.ravel(), names[:, 0]),
        "confidence": np.append(rules.training.confidence, 0)[chosen[:, 0]],
        "lift": np.append(rules.training.lift, 0)[chosen[:, 0]],
        "because": StringColumn.of(reasons, [""] * (len(used) - len(because)) + because),
        "suggestions": StringColumn.of(
            codes.ravel(), ("; ".join(filter(None, row)) for row in names)
        ),
    }
