"""Fit one algorithm, judge it, and save it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mlcli.core import registry
from mlcli.core.errors import Diverged, UserError, unknown
from mlcli.core.learner import SUPERVISED, Learner, Model
from mlcli.core.params import flattened, spelled
from mlcli.model_selection.session import Session, timed
from mlcli.render.blocks import Advice, Block, Facts, Finding, Result, figure
from mlcli.render.views.common import bar_chart, curve_chart
from mlcli.tasks import family_of
from mlcli.tasks.base import Family
from mlcli.tasks.run import Prepared, Run
from mlcli.workflows.config import Config
from mlcli.workflows.memory import remembered
from mlcli.workflows.save_run import Destination, package
from mlcli.workflows.suggestions import data_only, train_command


def train(config: Config, session: Session) -> Result:
    config = replace(config, algorithm=config.chosen_algorithm, algorithms=(), cv=None)
    learner = registry.create(config.algorithm or "", config.params)
    destination = Destination(config)
    family, prepared = prepare(config, [learner], session)
    run = fit_run(family, prepared, learner, session)
    judge_run(family, prepared, run, [], destination.path, session)
    document = destination.keep(*package(family, prepared, run, session))
    blocks: list[Block] = [Facts([*prepared.facts, *model_facts(run, config)]), *run.blocks]
    # A fit that began at its solution has nothing to draw.
    if len(run.context.curve.step) > 1 + run.context.curve.converged:
        blocks.append(curve_chart(run.context.curve))
    blocks.append(run.advice)
    if run.model is not None:
        blocks.append(Facts([("Saved", destination.path)]))
    findings = prepared.findings + run.context.findings
    # A fit without a curve still has its scores to draw.
    metric = prepared.config.metric or family.metrics(prepared)[0]
    scores = {
        part: found.get(metric) for part, found in {"baseline": run.baseline, **run.metrics}.items()
    }
    plot = bar_chart(metric, metric, scores)
    return Result(document, blocks, findings, int(run.model is None), [plot] * bool(plot.ticks))


def choose_task(config: Config, learners: Sequence[Learner[Model]]) -> str | None:
    """The task that all of `learners` serve, or None if the target is to decide."""
    if config.env and not learners:
        return "reinforcement"
    shared = [task for task in SUPERVISED if not learners] or [
        task for task in learners[0].tasks if all(task in other.tasks for other in learners)
    ]
    names = ", ".join(registry.name_of(learner) for learner in learners)
    if config.task is not None:
        if learners and not any(config.task in learner.tasks for learner in learners):
            raise UserError(
                f"{names} cannot do {config.task}.", "`mlcli algorithms` lists what can."
            )
        return config.task
    if all(set(learner.tasks) <= set(SUPERVISED) for learner in learners):
        return shared[0] if len(shared) == 1 else None
    if not shared:
        raise UserError(f"These do different tasks, and cannot be compared: {names}.")
    return shared[0]


def prepare(
    config: Config, learners: Sequence[Learner[Model]], session: Session
) -> tuple[Family[Any], Prepared]:
    task = choose_task(config, learners)
    family = family_of(task or SUPERVISED[0])
    if task != "reinforcement":
        config.refuse(["env"], "This algorithm")
    session.progress("Reading", 0, 0)
    # Supervised algorithms see the same rows, but for those without a label.
    needs = (
        any(learner.uses_unlabelled for learner in learners)
        if task in (None, *SUPERVISED)
        else learners
    )
    key = (replace(data_only(config), cv=config.cv), task, needs)
    prepared = remembered("prepared", key, lambda: family.prepare(config, learners, task))
    own = {name: getattr(config, name) for name in ("algorithm", "params", "alone")}
    prepared = replace(prepared, config=replace(prepared.config, **own))
    if config.metric is not None and config.metric not in family.metrics(prepared):
        raise unknown("metric", config.metric, family.metrics(prepared))
    return family, prepared


def fit_run(
    family: Family[Any],
    prepared: Prepared,
    learner: Learner[Model],
    session: Session,
    deadline: float = math.inf,
) -> Run:
    """A fit that diverges comes back without a model, and with its advice."""
    name = registry.name_of(learner)
    context = session.context(prepared.config, name, deadline)
    try:
        run = family.fit(prepared, learner.for_task(prepared.task), context)
    except Diverged as error:
        safe = context.safe_settings
        sentence = error.problem + "".join(f" Try {key} {spelled(to)}." for key, to in safe.items())
        advice = Advice("diverged", sentence, [train_command(prepared.config, name, safe)])
        return Run(learner, context, advice=advice)
    if context.timed_out:
        context.findings.append(Finding("time_limit", f"{name} was stopped by the time limit."))
    return run


def judge_run(
    family: Family[Any],
    prepared: Prepared,
    run: Run,
    rivals: Sequence[Run],
    path: str,
    session: Session,
) -> None:
    if run.model is not None:
        session.progress("Diagnosing", 0, 0)
        with timed(run.seconds, "diagnose"):
            run.advice = family.advise(prepared, run, rivals, path)


def model_facts(run: Run, config: Config) -> list[tuple[str, str]]:
    params = flattened(run.params)
    given = [
        f"{name}={spelled(params[name])}" for name in flattened(config.params) if name in params
    ]
    details = [
        f"{name.replace('_', ' ')} {figure(value) if isinstance(value, float) else value}"
        for name, value in run.context.details.items()
    ]
    took = f" ({run.seconds['fit']:.2f}s)" if "fit" in run.seconds else ""
    line = " ".join([run.algorithm, *given]) + took
    return [("Model", line)] + [("", ", ".join(details))] * bool(details)
