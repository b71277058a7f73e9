"""The verdict on an agent, and what to try next."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mlcli.core import registry
from mlcli.core.monitor import Curve
from mlcli.render.blocks import Advice, figure
from mlcli.tasks.reinforcement.envs import World
from mlcli.tasks.reinforcement.evaluation import AGENT, LOGGED, RANDOM, Score, agent_metrics
from mlcli.tasks.reinforcement.splits import Arena
from mlcli.tasks.run import Run
from mlcli.workflows.suggestions import command, train_command

_LEAST_COVERAGE = 0.8
_MOST_LOSSES = 0.02
# A late rise of less than this share of the lead over random play is not worth more episodes.
_LATE_RISE = 0.05
# Some goals, such as Taxi's, lie a little beyond what the best policy averages.
_NEAR_GOAL = 0.001


def coach(arena: Arena, run: Run, scores: Mapping[str, Score], model_path: str) -> Advice:
    world, config = arena.train.world, arena.config
    if world is None and arena.dev is None:
        evidence = "Without dev rows the return is estimated from the rows that were learned from."
        return Advice(None, evidence)
    verdict, evidence = _in_world(world, run, scores) if world else _on_log(run, scores)
    if verdict == "good_fit":
        test = command("evaluate", model_path, "--on", "test")
        return Advice(verdict, evidence, [test] if world or arena.rows["test"] else [])
    changes = run.learner.remedies(verdict, arena.train)
    if world is not None:
        longer: dict[str, object] = {"episodes": _longer(run)}
        bolder = [longer | {"exploration": 0.3}] * (run.params["exploration"] < 0.3)
        changes = [longer, *bolder * (verdict == "no_signal"), *changes]
    if run.context.timed_out:
        evidence += " The time limit cut training short."
        config, changes = replace(config, time_limit=None), [{}]
    commands = [train_command(config, run.algorithm, change) for change in changes[:2]]
    for name in registry.ALGORITHMS:
        if name != run.algorithm and arena.task in registry.learner_type(name).tasks:
            commands.append(train_command(config, name, {}))
    return Advice(verdict, evidence, commands)


def _longer(run: Run) -> int:
    """About three times the episodes, as a round number."""
    return int(float(f"{3 * run.context.curve.step[-1]:.1g}"))


def _in_world(world: World, run: Run, scores: Mapping[str, Score]) -> tuple[str, str]:
    agent, random, goal = scores[AGENT], scores[RANDOM], world.goal
    mean, chance = agent.mean_return.mean, random.mean_return.mean
    earned = f"It averages {figure(mean)}, and random play {figure(chance)}"
    if not agent.beats(random):
        return "no_signal", f"{earned}: it has not found a better way."
    if goal is not None and agent.interval[1] >= goal - _NEAR_GOAL * (goal - chance):
        side = "from" if mean >= goal else "just above that, at"
        return "good_fit", f"{earned}; this world counts as solved {side} {goal:g}."
    if mean < 0 and agent.shares.get("cut_off", 0) > 0.5:
        return "not_converged", f"{earned}, but most of its episodes run out of steps."
    if (losses := agent_metrics(scores).get("loss_vs_random", 0)) >= _MOST_LOSSES:
        return "not_converged", f"{earned}, but it loses {losses:.0%} to a random opponent."
    if run.context.timed_out or _is_rising(run.context.curve, agent, mean - chance):
        return "not_converged", f"{earned}, and training ended before the return levelled off."
    if goal is not None:
        return "underfitting", f"{earned}, but it has levelled off below the goal of {goal:g}."
    return "good_fit", f"{earned}, and the return has levelled off."


def _is_rising(curve: Curve, agent: Score, lead: float) -> bool:
    """Whether the best validation of the last quarter is clearly above all before it."""
    cut = len(curve.dev) * 3 // 4
    rise = max(curve.dev[cut:]) - max(curve.dev[:cut], default=-np.inf)
    return rise > _LATE_RISE * lead + 4 * agent.mean_return.error


def _on_log(run: Run, scores: Mapping[str, Score]) -> tuple[str, str]:
    agent, logged, random = scores[AGENT], scores[LOGGED], scores[RANDOM]
    mean, coverage = agent.mean_return.mean, agent.shares["coverage"]
    earned = (
        f"Dev rows promise it {figure(mean)}, and the logged policy "
        f"{figure(logged.mean_return.mean)}"
    )
    doubt = f" They show its action in only {coverage:.0%} of states, so log more steps."
    doubt *= coverage < _LEAST_COVERAGE
    if logged.beats(agent):
        flattered = run.metrics["train"]["mean_return"] > agent.interval[1]
        return "overfitting" if flattered else "underfitting", f"{earned}, which is more.{doubt}"
    if agent.beats(logged):
        return "good_fit", f"{earned}.{doubt}"
    if agent.beats(random):
        return "good_fit", f"{earned}: no clear gain, but it beats random play.{doubt}"
    return "no_signal", f"{earned}: it cannot be told from random play.{doubt}"
