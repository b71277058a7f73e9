"""What an agent learns from: an environment, a grid drawn in a file, or a log of transitions."""

from dataclasses import dataclass, replace
from random import Random

import numpy as np

from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited, quote
from mlcli.core.specs import RunSpec
from mlcli.core.splitters import PARTS, cut_order, parse_shares
from mlcli.io.content import compute_digest, display_name
from mlcli.io.schema import Schema
from mlcli.io.source import CsvSource, open_source
from mlcli.io.table import Table
from mlcli.tasks.reading import make_read_options
from mlcli.tasks.reinforcement.envs.base import Environment
from mlcli.tasks.reinforcement.envs.gym import GymEnvironment
from mlcli.tasks.reinforcement.envs.tic_tac_toe import TicTacToe
from mlcli.tasks.reinforcement.episodes import EpisodeBudget, cache_by_state, play_episodes
from mlcli.tasks.reinforcement.grid_reader import is_grid, read_grid
from mlcli.tasks.reinforcement.offline_data import TransitionTable, is_action
from mlcli.tasks.reinforcement.transitions import Transitions
from mlcli.tasks.run import DataSplits, DataSummary

_RANDOM_PLAY = EpisodeBudget(1, 1000, 2000)


@dataclass(frozen=True)
class StateSpaceSummary(DataSummary):
    n_features: int
    # Where the state is one category.
    n_states: int | None
    n_actions: int
    # An environment has a limit on an episode's steps, and a log a number of rows.
    max_steps: int | None = None
    n_rows: int | None = None


@dataclass(frozen=True, kw_only=True)
class ReinforcementSplits(DataSplits):
    """For an environment, `train` is a sample of random play and there is no `dev`."""

    train: Transitions
    dev: Transitions | None = None


def load_experience(spec: RunSpec) -> ReinforcementSplits:
    if spec.env is not None and spec.data is not None:
        raise UserError("DATA and --env cannot both be given: an agent learns from one of them.")
    if spec.env is not None:
        environment = TicTacToe() if spec.env == TicTacToe.id else GymEnvironment.named(spec.env)
        return _sample_environment(spec, environment, spec.env)
    if spec.data is None:
        raise UserError(
            "Name an environment with --env, or a CSV file of a grid or of logged steps.",
            f"Try --env FrozenLake-v1, --env CartPole-v1 or --env {TicTacToe.id}.",
        )
    source = open_source(spec, spec.data)
    if isinstance(source, CsvSource):
        # It is read twice, and a pipe can be read only once.
        source = source.preload()
        if is_grid(content := source.read_content(spec.encoding)):
            splits = _sample_environment(
                spec, read_grid(content, spec.data, spec.sep), display_name(spec.data)
            )
            return replace(splits, fingerprints={"data": compute_digest(content)})
    table, fingerprint = source.read(make_read_options(spec), lambda name, _: is_action(name))
    return replace(_split_log(spec, table), fingerprints={"data": fingerprint.result()})


def _sample_environment(spec: RunSpec, environment: Environment, name: str) -> ReinforcementSplits:
    spec.refuse(("split", "drop", "types"), "Learning from an environment")
    played = play_episodes(
        environment, cache_by_state(environment.action_mask), 1, Random(spec.seed), _RANDOM_PLAY
    )
    sample = Transitions.of([step for steps in played for step in steps], environment)
    summary = replace(_summarize(name, sample), max_steps=environment.max_steps)
    return ReinforcementSplits(
        spec=replace(spec, sources={}), task="reinforcement", rows={}, summary=summary, train=sample
    )


def _split_log(spec: RunSpec, table: Table) -> ReinforcementSplits:
    table = replace(table, lossy_columns=frozenset())
    log = TransitionTable.of(table, spec.drop)
    if unused := [name for name in log.unused if name not in map(table.require, spec.drop)]:
        message = f"Not used, for want of a next_ column: {join_limited([*map(quote, unused)])}."
        table.findings.append(Finding("unused_column", message))
    # Each row is a whole step, so rows can be dealt singly; copies are evidence, not leaks.
    order = np.random.default_rng(spec.seed).permutation(table.rows)
    split_ids = cut_order(order, np.ones_like(order), parse_shares(spec.split, table.rows))
    rows = {name: np.flatnonzero(split_ids == i) for i, name in enumerate(PARTS)}
    encoder, actions = log.fit_states(rows["train"], spec.types), log.fit_actions(rows["train"])
    train = log.transitions(encoder, actions, rows["train"])
    dev = log.transitions(encoder, actions, rows["dev"]) if len(rows["dev"]) else None
    return ReinforcementSplits(
        spec=replace(spec, sources={}),
        task="reinforcement",
        rows={"train": len(train), "dev": len(dev or ()), "test": len(rows["test"])},
        summary=replace(_summarize(table.source, train), n_rows=table.rows),
        findings=table.findings,
        schema=Schema(encoder, (actions,), tuple(log.next_state), table.separator, table.decimal),
        split_ids=split_ids,
        train=train,
        dev=dev,
    )


def _summarize(source: str, data: Transitions) -> StateSpaceSummary:
    n_states = len(data.features[0].levels) if data.n_features == 1 else 0
    return StateSpaceSummary(source, data.n_features, n_states or None, data.n_classes)
