"""Policy evaluation: in fresh episodes of an environment, or off-policy from a log."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from random import Random

import numpy as np

from mlcli.core.deadline import get_cutoff, split_time
from mlcli.metrics.uncertainty import Z95, Estimate
from mlcli.tasks.reinforcement.agent import Agent
from mlcli.tasks.reinforcement.envs.base import Environment
from mlcli.tasks.reinforcement.envs.grid import GOAL, HOLE, WALL
from mlcli.tasks.reinforcement.episodes import EpisodeBudget, Returns, cache_by_state, play_episodes
from mlcli.tasks.reinforcement.transitions import OffPolicyEvaluator, Transitions
from mlcli.tasks.run import TaskReport

AGENT, RANDOM, LOGGED = "agent", "random policy", "logged policy"

_SCORED = EpisodeBudget(30, 1000, 50_000)


@dataclass(frozen=True)
class PolicyScore:
    mean_return: Estimate
    # How many episodes or logged rows it rests on.
    count: int
    shares: dict[str, float] = field(default_factory=dict)

    @property
    def interval(self) -> tuple[float, float]:
        reach = Z95 * self.mean_return.error
        return self.mean_return.mean - reach, self.mean_return.mean + reach

    @property
    def metrics(self) -> dict[str, float]:
        return {"mean_return": self.mean_return.mean, **self.shares}

    def beats(self, other: "PolicyScore") -> bool:
        mine, theirs = self.mean_return, other.mean_return
        return Estimate(mine.mean - theirs.mean, np.hypot(mine.error, theirs.error)).exceeds(Z95)


@dataclass(frozen=True)
class PolicyReport(TaskReport):
    # By policy, on the part `part`.
    scores: dict[str, PolicyScore]
    part: str
    # None for an agent that learned from a log.
    environment: Environment | None
    # For a grid, each row's best actions.
    arrows: list[str]


def score_online(
    agent: Agent, environment: Environment, seed: int, part: str
) -> dict[str, PolicyScore]:
    """Each part has episodes of its own, which neither training nor validation has seen."""
    values = cache_by_state(agent.action_values)

    def score(environment: Environment, exploration: float = 0) -> PolicyScore:
        rng = Random(f"{part} {seed}")
        policy = cache_by_state(environment.action_mask) if exploration else values
        played = play_episodes(environment, policy, exploration, rng, _SCORED)
        # Under a time limit, fewer episodes leave time for the policies that follow.
        returns = Returns.of(played, split_time(get_cutoff(), 0.4))
        shares = {"cut_off": 1 - float(returns.ended.mean())}
        if results := environment.results:
            shares = {
                name: float(np.mean(returns.totals == total)) for name, total in results.items()
            }
        return PolicyScore(Estimate(returns.mean, returns.error), len(returns.totals), shares)

    scores = {AGENT: score(environment), RANDOM: score(environment, exploration=1)}
    return scores | {
        f"{AGENT} vs {name}": score(game) for name, game in environment.opponents.items()
    }


def score_offline(agent: Agent, log: Transitions, most_rows: int) -> dict[str, PolicyScore]:
    log = log.sample(most_rows, np.random.default_rng(0))
    policies = {
        AGENT: OffPolicyEvaluator.greedy(log, agent.action_values(log.x)),
        RANDOM: OffPolicyEvaluator.random(log),
        LOGGED: OffPolicyEvaluator.logged(log),
    }
    return {
        name: PolicyScore(
            Estimate(replay.mean, replay.error), len(log), {"coverage": replay.coverage}
        )
        for name, replay in policies.items()
    }


def get_agent_metrics(scores: Mapping[str, PolicyScore]) -> dict[str, float]:
    """Those against another opponent are named after it, as in loss_vs_random."""
    return {
        name + label.removeprefix(AGENT).replace(" ", "_"): value
        for label, score in scores.items()
        if label.startswith(AGENT)
        for name, value in score.metrics.items()
    }


def draw_policy_arrows(agent: Agent) -> list[str]:
    """A grid's rows, with the best action in each open cell, or ? in one that was never reached."""
    if agent.environment is None or agent.environment.chart is None:
        return []
    rows, arrows = agent.environment.chart
    width, states = len(rows[0]), np.arange(len(rows) * len(rows[0]), dtype=float)[:, None]
    best = np.array([*arrows])[agent.action_values(states).argmax(axis=1)]
    symbols = np.array([*"".join(rows)])
    drawn = np.where(agent.values.knows(states), best, "?")
    drawn = np.where(np.isin(symbols, (GOAL, HOLE, WALL)), symbols, drawn)
    return ["".join(row) for row in drawn.reshape(-1, width)]
