"""Agents that learn from rewards, by playing or from a log."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlcli.core import registry
from mlcli.core.dataset import Array
from mlcli.core.errors import UserError, counted, quoted
from mlcli.core.learner import Learner, Model
from mlcli.core.monitor import FitContext
from mlcli.io.csv.reader import read_batches
from mlcli.io.table import Cells, Column, RawTable, blanks_in, folded_name
from mlcli.model_selection.session import timed
from mlcli.render.blocks import Advice, Facts, Finding, Result
from mlcli.tasks.base import Family, Opened, load_part
from mlcli.tasks.reading import read_options
from mlcli.tasks.reinforcement import evaluation
from mlcli.tasks.reinforcement.agent import Agent
from mlcli.tasks.reinforcement.diagnosis import coach
from mlcli.tasks.reinforcement.evaluation import AGENT, RANDOM, Score
from mlcli.tasks.reinforcement.offline_data import Log
from mlcli.tasks.reinforcement.splits import Arena, prepare_arena
from mlcli.tasks.reinforcement.states import read_states
from mlcli.tasks.run import Run
from mlcli.workflows.config import Config


@dataclass
class _AgentRun(Run):
    # By policy, on dev where there is such a part.
    scores: dict[str, Score] = field(default_factory=dict)


class Reinforcement(Family[Arena]):
    def prepare(
        self, config: Config, learners: Sequence[Learner[Model]], task: str | None
    ) -> Arena:
        seconds: dict[str, float] = {}
        with timed(seconds, "prepare"):
            return replace(prepare_arena(config), seconds=seconds)

    def fit(self, prepared: Arena, learner: Learner[Model], context: FitContext) -> Run:
        run, context.dev = _AgentRun(learner.adapted(prepared.train), context), prepared.dev
        with timed(run.seconds, "fit"), np.errstate(over="ignore", invalid="ignore"):
            run.model = agent = run.learner.fit(prepared.train, context)
        assert isinstance(agent, Agent)
        curve, part = context.curve, "dev" if agent.world or prepared.dev else "train"
        with timed(run.seconds, "score"):
            if agent.world is None:
                log = prepared.dev or prepared.train
                run.scores = evaluation.estimated(agent, log, learner.most_scored)
            else:
                run.scores = evaluation.played(agent, agent.world, prepared.config.seed, part)
                run.extra["rows"] = {"train": curve.step[-1], "dev": run.scores[AGENT].count}
        kept = curve.step.index(curve.kept) if curve.kept else -1
        run.metrics = {"train": {"mean_return": curve.train[kept]}}
        run.metrics[part] = evaluation.agent_metrics(run.scores)
        run.baseline = run.scores[RANDOM].metrics
        run.blocks = evaluation.score_blocks(agent, run.scores, part)
        run.extra |= _details(agent, run.scores)
        return run

    def advise(self, prepared: Arena, run: Run, rivals: Sequence[Run], model_path: str) -> Advice:
        assert isinstance(run, _AgentRun)
        return coach(prepared, run, run.scores, model_path)

    def metrics(self, prepared: Arena) -> Sequence[str]:
        return ["mean_return"]

    def forecast(self, prepared: Arena, learner: Learner[Model]) -> float:
        return learner.seconds(prepared.train)

    def check(self, opened: Opened) -> None:
        agent = _agent_of(opened)
        if agent.world is None:
            features, actions = opened.schema.encoder.features, opened.schema.targets[0].classes
        else:
            features, actions = agent.world.features, agent.world.actions
        if agent.values.predict(np.zeros((1, len(features)))).shape != (1, len(actions)):
            raise ValueError("the values do not match the actions")

    def evaluate(self, opened: Opened, on: str | None) -> Result:
        agent, findings = _agent_of(opened), list[Finding]()
        if agent.world is None:
            part, schema = load_part(opened, on), opened.schema
            dropped = [name for name in opened.config.drop if part.table.find(name)]
            log = Log.of(replace(part.table, findings=findings), dropped)
            steps = log.transitions(schema.encoder, schema.targets[0], part.rows)
            most = registry.learner_type(opened.saved.algorithm).most_scored
            scores, on = evaluation.estimated(agent, steps, most), part.name
            # A row with an unseen action is left out, and is no mistake as an unseen class is.
            findings += [finding for finding in part.findings if finding.code != "unseen_label"]
        elif opened.options.data or on == "train":
            raise UserError(
                "This agent is scored by playing fresh episodes of its own world.",
                "Name no file. --on test plays other episodes than the default, dev.",
            )
        else:
            on = on or "dev"
            scores = evaluation.played(agent, agent.world, opened.config.seed, on)
        document = {
            "on": on,
            "rows": scores[AGENT].count,
            "metrics": evaluation.agent_metrics(scores),
            "baseline": scores[RANDOM].metrics,
            "diagnosis": opened.saved.training["diagnosis"],
        }
        trained = opened.config.with_short_paths()
        facts = [
            ("Model", f"{opened.saved.algorithm}, {opened.path}"),
            ("World" if agent.world else "Log", trained.env or trained.data or ""),
        ]
        blocks = [Facts(facts), *evaluation.score_blocks(agent, scores, on)]
        return Result(document | _details(agent, scores), blocks, findings)

    def batches(self, opened: Opened, source: str, kept: Sequence[str]) -> Iterator[RawTable]:
        if opened.saved.schema is not None:
            return super().batches(opened, source, kept)
        options, spelled = read_options(opened.options), set(map(folded_name, kept))
        return read_batches(source, options, lambda name, _: folded_name(name) in spelled)

    def predict(self, opened: Opened, table: RawTable) -> dict[str, Column]:
        agent = _agent_of(opened)
        if agent.world is None:
            states, actions = _logged_states(opened, table), opened.schema.targets[0].classes
        else:
            states, actions = read_states(agent.world, table), agent.world.actions
        if unknown := int((~agent.values.knows(states)).sum()):
            message = f"Training never acted in the state of {counted(unknown, 'row')}, "
            table.findings.append(
                Finding("unseen_state", f"{message}so they get the action that is best on average.")
            )
        values = agent.predict(states)
        return {"action": Cells(values.argmax(axis=1), list(actions)), "value": values.max(axis=1)}


def _agent_of(opened: Opened) -> Agent:
    assert isinstance(opened.saved.model, Agent)
    return opened.saved.model


def _logged_states(opened: Opened, table: RawTable) -> Array:
    encoder = opened.schema.encoder
    columns = encoder.parse(table)
    for name, column in columns.items():
        if (blank := blanks_in(column)).any():
            where = f"{table.locate(int(blank.argmax()))} of {table.source}"
            raise UserError(f"{quoted(name)} has no value on {where}.", "A state must be complete.")
    return encoder.encode(columns, slice(None))


def _details(agent: Agent, scores: dict[str, Score]) -> dict[str, Any]:
    policies = {
        label: score.metrics | {"interval": score.interval, "count": score.count}
        for label, score in scores.items()
    }
    arrows = evaluation.policy_arrows(agent)
    return {"policies": policies} | ({"policy": arrows} if arrows else {})
