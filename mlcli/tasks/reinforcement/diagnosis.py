"""The verdict on an agent, and what to try next."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mlcli.core import registry
from mlcli.core.findings import Diagnosis, suggest_evaluation, suggest_training
from mlcli.core.fitting import History
from mlcli.core.formatting import format_number
from mlcli.tasks.reinforcement.envs.base import Environment
from mlcli.tasks.reinforcement.evaluation import (
    AGENT,
    LOGGED,
    RANDOM,
    PolicyScore,
    get_agent_metrics,
)
from mlcli.tasks.reinforcement.splits import ReinforcementSplits
from mlcli.tasks.run import Run

_MIN_COVERAGE = 0.8
_MAX_LOSSES = 0.02
# A late rise of less than this share of the lead over random play is not worth more episodes.
_LATE_RISE = 0.05
# Some goals, such as Taxi's, lie a little beyond what the best policy averages.
_NEAR_GOAL = 0.001


def diagnose_agent(
    splits: ReinforcementSplits, run: Run, scores: Mapping[str, PolicyScore]
) -> Diagnosis:
    environment = splits.train.environment
    if environment is None and splits.dev is None:
        evidence = "Without dev rows the return is estimated from the rows that were learned from."
        return Diagnosis(None, evidence)
    verdict, evidence = (
        _judge_online(environment, run, scores) if environment else _judge_offline(run, scores)
    )
    if verdict == "good_fit":
        has_test = bool(environment or splits.rows["test"])
        return Diagnosis(verdict, evidence, (suggest_evaluation(has_test),) if has_test else ())
    changes, options = run.resolved_learner.suggest_params(verdict, splits.train), dict[str, Any]()
    if environment is not None:
        longer: dict[str, object] = {"episodes": _longer(run)}
        if verdict == "no_signal" and run.fit.params["exploration"] < 0.3:
            changes.insert(0, longer | {"exploration": 0.3})
        changes.insert(0, longer)
    if run.fit.timed_out:
        evidence += " The time limit cut training short."
        options, changes = {"time_limit": None}, [{}]
    suggestions = [suggest_training(run.algorithm, change, **options) for change in changes[:2]]
    others = (name for name in registry.list_algorithms(splits.task) if name != run.algorithm)
    suggestions += [suggest_training(name, None, **options) for name in others]
    return Diagnosis(verdict, evidence, tuple(suggestions))


def _longer(run: Run) -> int:
    """About three times the episodes, as a round number."""
    return int(float(f"{3 * run.fit.history.step[-1]:.1g}"))


def _judge_online(
    environment: Environment, run: Run, scores: Mapping[str, PolicyScore]
) -> tuple[str, str]:
    agent, random, goal = scores[AGENT], scores[RANDOM], environment.goal
    mean, chance = agent.mean_return.mean, random.mean_return.mean
    earned = f"It averages {format_number(mean)}, and random play {format_number(chance)}"
    if not agent.beats(random):
        return "no_signal", f"{earned}: it has not found a better way."
    if goal is not None and agent.interval[1] >= goal - _NEAR_GOAL * (goal - chance):
        side = "from" if mean >= goal else "just above that, at"
        return "good_fit", f"{earned}; this environment counts as solved {side} {goal:g}."
    if mean < 0 and agent.shares.get("cut_off", 0) > 0.5:
        return "not_converged", f"{earned}, but most of its episodes run out of steps."
    if (losses := get_agent_metrics(scores).get("loss_vs_random", 0)) >= _MAX_LOSSES:
        return "not_converged", f"{earned}, but it loses {losses:.0%} to a random opponent."
    if run.fit.timed_out or _is_rising(run.fit.history, agent, mean - chance):
        return "not_converged", f"{earned}, and training ended before the return levelled off."
    if goal is not None:
        return "underfitting", f"{earned}, but it has levelled off below the goal of {goal:g}."
    return "good_fit", f"{earned}, and the return has levelled off."


def _is_rising(curve: History, agent: PolicyScore, lead: float) -> bool:
    """Whether the best validation of the last quarter is clearly above all before it."""
    cut = len(curve.dev) * 3 // 4
    rise = max(curve.dev[cut:]) - max(curve.dev[:cut], default=-np.inf)
    return rise > _LATE_RISE * lead + 4 * agent.mean_return.error


def _judge_offline(run: Run, scores: Mapping[str, PolicyScore]) -> tuple[str, str]:
    agent, logged, random = scores[AGENT], scores[LOGGED], scores[RANDOM]
    mean, coverage = agent.mean_return.mean, agent.shares["coverage"]
    earned = (
        f"The estimated return on dev is {format_number(mean)}, and the logged policy's "
        f"{format_number(logged.mean_return.mean)}"
    )
    caveat = ""
    if coverage < _MIN_COVERAGE:
        caveat = f" The log shows its action in only {coverage:.0%} of states, so log more steps."
    if logged.beats(agent):
        flattered = run.metrics["train"]["mean_return"] > agent.interval[1]
        return (
            "overfitting" if flattered else "underfitting",
            f"{earned}, which is more.{caveat}",
        )
    if agent.beats(logged):
        return "good_fit", f"{earned}.{caveat}"
    if agent.beats(random):
        return "good_fit", f"{earned}: no clear gain, but it beats random play.{caveat}"
    return "no_signal", f"{earned}: it cannot be told from random play.{caveat}"
