"""Reinforcement learning, online in an environment or offline from a log."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.core import registry
from mlcli.core.composition import require_role
from mlcli.core.errors import UserError
from mlcli.core.findings import Diagnosis, Finding
from mlcli.core.fitting import FitContext, FitResult
from mlcli.core.formatting import pluralize, quote
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array
from mlcli.core.specs import RunSpec
from mlcli.core.stored import InvalidModel
from mlcli.core.timing import measure_time
from mlcli.io.schema import Schema
from mlcli.io.source import open_source
from mlcli.io.table import Column, StringColumn, Table, find_blanks, fold_name
from mlcli.tasks.base import Task
from mlcli.tasks.fitted_model import FittedModel, LoadedModel
from mlcli.tasks.parts import load_part
from mlcli.tasks.reading import make_read_options
from mlcli.tasks.reinforcement.agent import Agent
from mlcli.tasks.reinforcement.diagnosis import diagnose_agent
from mlcli.tasks.reinforcement.evaluation import (
    AGENT,
    RANDOM,
    PolicyReport,
    draw_policy_arrows,
    get_agent_metrics,
    score_offline,
    score_online,
)
from mlcli.tasks.reinforcement.offline_data import TransitionTable
from mlcli.tasks.reinforcement.splits import ReinforcementSplits, load_experience
from mlcli.tasks.reinforcement.states import read_states
from mlcli.tasks.run import Run, Scores


class Reinforcement(Task[ReinforcementSplits]):
    title = "Learning from rewards"

    def load(
        self, spec: RunSpec, learners: Sequence[Learner[Any]], name: str | None
    ) -> ReinforcementSplits:
        seconds: dict[str, float] = {}
        with measure_time(seconds, "prepare"):
            return replace(load_experience(spec), seconds=seconds)

    def fit(self, splits: ReinforcementSplits, learner: Learner[Any], context: FitContext) -> Run:
        seconds, rows = dict[str, float](), None
        with measure_time(seconds, "fit"):
            fit: FitResult[Agent] = learner.fit(splits.train, splits.dev, context)
        agent, history = fit.model, fit.history
        part = "dev" if agent.environment or splits.dev else "train"
        with measure_time(seconds, "score"):
            if agent.environment is None:
                scores = score_offline(agent, splits.dev or splits.train, learner.max_eval_rows)
            else:
                scores = score_online(agent, agent.environment, splits.spec.seed, part)
                rows = {"train": history.step[-1], "dev": scores[AGENT].count}
        kept = history.step.index(history.kept) if history.kept else -1
        return Run(
            learner=learner,
            fit=fit,
            metrics={
                "train": {"mean_return": history.train[kept]},
                part: get_agent_metrics(scores),
            },
            baseline=scores[RANDOM].metrics,
            report=PolicyReport(scores, part, agent.environment, draw_policy_arrows(agent)),
            seconds=seconds,
            rows=rows,
        )

    def diagnose(self, splits: ReinforcementSplits, run: Run, rivals: Sequence[Run]) -> Diagnosis:
        assert isinstance(run.report, PolicyReport)
        return diagnose_agent(splits, run, run.report.scores)

    def list_metrics(self, splits: ReinforcementSplits) -> Sequence[str]:
        return ["mean_return"]

    def estimate_fit_time(self, splits: ReinforcementSplits, learner: Learner[Any]) -> float:
        return learner.estimate_fit_time(splits.train)

    def probe(self, fitted: FittedModel) -> None:
        agent = require_role(fitted.model, Agent)
        if agent.environment is None:
            schema = fitted.require_schema()
            features, actions = schema.encoder.features, schema.targets[0].classes
        else:
            features, actions = agent.environment.features, agent.environment.actions
        if agent.values.action_values(np.zeros((1, len(features)))).shape != (1, len(actions)):
            raise InvalidModel("the values do not match the actions")

    def evaluate(self, model: LoadedModel, on: str | None) -> Scores:
        agent, findings = require_role(model.fitted.model, Agent), list[Finding]()
        if agent.environment is None:
            part, schema = load_part(model, on), model.schema
            dropped = [name for name in model.spec.drop if part.table.find(name)]
            log = TransitionTable.of(replace(part.table, findings=findings), dropped)
            steps = log.transitions(schema.encoder, schema.targets[0], part.rows)
            max_rows = registry.get_learner_type(model.fitted.algorithm).max_eval_rows
            scores, on = score_offline(agent, steps, max_rows), part.name
            # A row with an unseen action is left out, and is no mistake as an unseen class is.
            findings += [finding for finding in part.findings if finding.code != "unseen_label"]
        elif model.request.data or on == "train":
            raise UserError(
                "This agent is scored by playing fresh episodes of its own environment.",
                "Name no file. --on test plays other episodes than the default, dev.",
            )
        else:
            on = on or "dev"
            scores = score_online(agent, agent.environment, model.spec.seed, on)
        return Scores(
            on=on,
            rows=scores[AGENT].count,
            metrics=get_agent_metrics(scores),
            baseline=scores[RANDOM].metrics,
            report=PolicyReport(scores, on, agent.environment, draw_policy_arrows(agent)),
            intervals={"mean_return": scores[AGENT].interval},
            findings=findings,
        )

    def read_batches(
        self, fitted: FittedModel, spec: RunSpec, kept: Sequence[str]
    ) -> Iterator[Table]:
        if fitted.schema is not None:
            return super().read_batches(fitted, spec, kept)
        spelled, source = set(map(fold_name, kept)), open_source(spec, spec.data)
        return source.read_batches(
            make_read_options(spec, kept), lambda name, _: fold_name(name) in spelled
        )

    def predict(self, fitted: FittedModel, table: Table, spec: RunSpec) -> dict[str, Column]:
        agent = require_role(fitted.model, Agent)
        if agent.environment is None:
            schema = fitted.require_schema()
            states, actions = _read_logged_states(schema, table), schema.targets[0].classes
        else:
            states, actions = read_states(agent.environment, table), agent.environment.actions
        if unseen := int((~agent.values.knows(states)).sum()):
            message = f"Training never acted in the state of {pluralize(unseen, 'row')}, "
            table.findings.append(
                Finding("unseen_state", f"{message}so they get the action that is best on average.")
            )
        values = agent.action_values(states)
        return {
            "action": StringColumn(values.argmax(axis=1), list(actions)),
            "value": values.max(axis=1),
        }


def _read_logged_states(schema: Schema, table: Table) -> Array:
    encoder = schema.encoder
    columns = encoder.parse(table)
    for name, column in columns.items():
        if (blank := find_blanks(column)).any():
            where = f"{table.locate(int(blank.argmax()))} of {table.source}"
            raise UserError(f"{quote(name)} has no value on {where}.", "A state must be complete.")
    return encoder.encode(columns, slice(None))
