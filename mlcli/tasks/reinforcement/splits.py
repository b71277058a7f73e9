"""What an agent learns from: an environment, a grid drawn in a file, or a log of steps."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from mlcli.core import splitters
from mlcli.core.errors import UserError, counted, listing, quoted
from mlcli.io.content import Content, digest_of, display_name, read_content
from mlcli.io.csv.reader import read_table
from mlcli.render.blocks import Finding
from mlcli.storage.model_file import Schema
from mlcli.tasks.reading import read_options
from mlcli.tasks.reinforcement.envs import GymWorld, TicTacToe, World
from mlcli.tasks.reinforcement.episodes import Budget, by_state, episodes
from mlcli.tasks.reinforcement.grid_reader import is_grid, read_grid
from mlcli.tasks.reinforcement.offline_data import Log, is_action
from mlcli.tasks.reinforcement.transitions import Transitions
from mlcli.tasks.run import Prepared, split_fact
from mlcli.workflows.config import Config

_TASK = "reinforcement"
_RANDOM_PLAY = Budget(1, 1000, 2000)
_OPTIONS = {"data", "env", "algorithm", "algorithms", "params", "task", "metric", "seed"}
_OPTIONS |= {"threads", "time_limit", "out", "runs_dir", "header", "sep", "encoding", "decimal"}
_OPTIONS |= {"scheduler", "trials", "ranges"}
_LOG_OPTIONS = {*_OPTIONS, "split", "drop", "types"}


@dataclass(kw_only=True)
class Arena(Prepared):
    """For a world, `train` is a sample of random play and there is no `dev`."""

    train: Transitions
    dev: Transitions | None = None


def prepare_arena(config: Config) -> Arena:
    if config.env is not None and config.data is not None:
        raise UserError("DATA and --env cannot both be given: an agent learns from one of them.")
    if config.env is not None:
        world = TicTacToe() if config.env == TicTacToe.id else GymWorld.named(config.env)
        return _in_world(config, world, config.env)
    if config.data is None:
        raise UserError(
            "Name an environment with --env, or a CSV file of a grid or of logged steps.",
            f"Try --env FrozenLake-v1, --env CartPole-v1 or --env {TicTacToe.id}.",
        )
    content = read_content(config.data, config.encoding)
    if is_grid(content):
        grid = read_grid(content, config.data, config.sep)
        arena = _in_world(config, grid, display_name(config.data))
    else:
        arena = _from_log(config, content, config.data)
    return replace(arena, digests={"data": digest_of(content)})


def _refuse_options(config: Config, allowed: Collection[str], where: str) -> None:
    config.refuse(config.given().keys() - set(allowed), f"Learning from {where}")


def _in_world(config: Config, world: World, name: str) -> Arena:
    _refuse_options(config, _OPTIONS, "an environment")
    played = episodes(world, by_state(world.barred), 1, Random(config.seed), _RANDOM_PLAY)
    sample = Transitions.of([step for steps in played for step in steps], world)
    about = f"{name}: {_sizes(sample)}, at most {counted(world.most_steps, 'step')}"
    return Arena(config, _TASK, {}, facts=[("World", about)], train=sample)


def _from_log(config: Config, content: Content, source: str) -> Arena:
    table = read_table(content, source, read_options(config), lambda name, _: is_action(name))
    if not table.rows:
        raise UserError(f"{table.source} has a header but no rows.")
    log = Log.of(table, config.drop)
    _refuse_options(config, _LOG_OPTIONS, "a log")
    if unused := [name for name in log.unused if name not in map(table.require, config.drop)]:
        message = f"Not used, for want of a next_ column: {listing([*map(quoted, unused)])}."
        table.findings.append(Finding("unused_column", message))
    # Each row is a whole step, so rows can be dealt singly; copies are evidence, not leaks.
    order = np.random.default_rng(config.seed).permutation(table.rows)
    parts = splitters.cut(
        order, np.ones_like(order), splitters.parse_shares(config.split, table.rows)
    )
    rows = {name: np.flatnonzero(parts == at) for at, name in enumerate(splitters.PARTS)}
    encoder, actions = log.fit_states(rows["train"], config.types), log.fit_actions(rows["train"])
    train = log.transitions(encoder, actions, rows["train"])
    dev = log.transitions(encoder, actions, rows["dev"]) if len(rows["dev"]) else None
    counts = {"train": len(train), "dev": len(dev or ()), "test": len(rows["test"])}
    facts = [
        ("Log", f"{table.source}: {counted(table.rows, 'step')}, {_sizes(train)}"),
        ("Split", split_fact(counts)),
    ]
    schema = Schema(encoder, (actions,), tuple(log.following), table.separator, table.decimal)
    arena = Arena(config, _TASK, counts, table.findings, facts, train=train, dev=dev)
    return replace(arena, schema=schema, parts=parts)


def _sizes(data: Transitions) -> str:
    states = f"states of {counted(data.width, 'feature')}"
    if data.width == 1 and data.features[0].levels:
        states = counted(len(data.features[0].levels), "state")
    return f"{states}, {counted(data.classes, 'action')}"
