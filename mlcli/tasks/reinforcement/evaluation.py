"""What a policy earns beside others: in fresh episodes of a world, or as estimated from a log."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from random import Random

import numpy as np

from mlcli.metrics.uncertainty import Z95, Estimate
from mlcli.render.blocks import Block, Cell, Table, Verbatim, figure
from mlcli.tasks.reinforcement.agent import Agent
from mlcli.tasks.reinforcement.envs import TicTacToe, World
from mlcli.tasks.reinforcement.envs.grid import GOAL, HOLE, WALL
from mlcli.tasks.reinforcement.episodes import Budget, Returns, by_state, episodes
from mlcli.tasks.reinforcement.transitions import HORIZON, Replay, Transitions

AGENT, RANDOM, LOGGED = "agent", "random policy", "logged policy"

_SCORED = Budget(30, 1000, 50_000)
_RESULTS = {"win": 1, "draw": 0, "loss": -1}
_OPPONENTS = {"random": 0.0, "perfect": 1.0}
_LARGEST_DRAWN = 40


@dataclass(frozen=True)
class Score:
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

    def beats(self, other: "Score") -> bool:
        mine, theirs = self.mean_return, other.mean_return
        return Estimate(mine.mean - theirs.mean, np.hypot(mine.error, theirs.error)).exceeds(Z95)


def played(agent: Agent, world: World, seed: int, part: str) -> dict[str, Score]:
    """Each part has episodes of its own, which neither training nor validation has seen."""
    values = by_state(agent.predict)

    def score(world: World, exploration: float = 0) -> Score:
        rng = Random(f"{part} {seed}")
        policy = by_state(world.barred) if exploration else values
        returns = Returns.of(episodes(world, policy, exploration, rng, _SCORED))
        shares = {"cut_off": 1 - float(returns.ended.mean())}
        if isinstance(world, TicTacToe):
            shares = {name: float(np.mean(returns.totals == at)) for name, at in _RESULTS.items()}
        return Score(Estimate(returns.mean, returns.error), len(returns.totals), shares)

    scores = {AGENT: score(world), RANDOM: score(world, exploration=1)}
    if isinstance(world, TicTacToe):
        scores |= {f"{AGENT} vs {name}": score(TicTacToe(at)) for name, at in _OPPONENTS.items()}
    return scores


def estimated(agent: Agent, log: Transitions, most_rows: int) -> dict[str, Score]:
    log = log.sample(most_rows, np.random.default_rng(0))
    policies = {
        AGENT: Replay.greedy(log, agent.predict(log.x)),
        RANDOM: Replay.random(log),
        LOGGED: Replay.logged(log),
    }
    return {
        name: Score(Estimate(replay.mean, replay.error), len(log), {"coverage": replay.coverage})
        for name, replay in policies.items()
    }


def agent_metrics(scores: Mapping[str, Score]) -> dict[str, float]:
    """Those against another opponent are named after it, as in loss_vs_random."""
    return {
        name + label.removeprefix(AGENT).replace(" ", "_"): value
        for label, score in scores.items()
        if label.startswith(AGENT)
        for name, value in score.metrics.items()
    }


def score_blocks(agent: Agent, scores: Mapping[str, Score], part: str) -> list[Block]:
    unit = "episodes" if agent.world else "rows"
    rows: list[list[Cell]] = []
    for label, score in scores.items():
        mean, *shares = score.metrics.values()
        rows.append([label, mean, " to ".join(map(figure, score.interval)), *shares, score.count])
    header = [part, "mean_return", "95% interval", *scores[AGENT].shares, unit]
    if agent.world is None:
        note = f"The rewards of {HORIZON} steps from a logged state, estimated from these rows."
        return [Table("", header, rows, note)]
    if isinstance(agent.world, TicTacToe):
        # Three shares are as much as fits, and every row has the same number of games.
        note = f"{scores[AGENT].count:,} games each. An unnamed opponent's play varies."
        return [Table("", header[:-1], [row[:-1] for row in rows], note)]
    arrows = policy_arrows(agent)
    fits = arrows and max(len(arrows), len(arrows[0])) <= _LARGEST_DRAWN
    drawn = [Verbatim("\n".join(map(" ".join, arrows)), "Policy")] if fits else []
    return [Table("", header, rows), *drawn]


def policy_arrows(agent: Agent) -> list[str]:
    """A grid's rows, with the best action in each open cell, or ? in one that was never reached."""
    if agent.world is None or agent.world.chart is None:
        return []
    rows, arrows = agent.world.chart
    width, states = len(rows[0]), np.arange(len(rows) * len(rows[0]), dtype=float)[:, None]
    best = np.array([*arrows])[agent.predict(states).argmax(axis=1)]
    symbols = np.array([*"".join(rows)])
    drawn = np.where(agent.values.knows(states), best, "?")
    drawn = np.where(np.isin(symbols, (GOAL, HOLE, WALL)), symbols, drawn)
    return ["".join(row) for row in drawn.reshape(-1, width)]
