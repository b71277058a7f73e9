"""The candidates of `compare` and `tune`: choosing, fitting and blending them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mlcli.core import registry
from mlcli.core.errors import TimedOut, UserError, unknown_name_error
from mlcli.core.learner import SUPERVISED, Learner
from mlcli.core.params import flatten_settings, get_settings, normalize_key
from mlcli.model_selection.session import Session
from mlcli.tasks import get_task
from mlcli.tasks.run import DataSplits, Run
from mlcli.tasks.supervised.blending import blend_out_of_fold, blend_runs
from mlcli.tasks.table_splits import TableSplits
from mlcli.workflows.config import Config
from mlcli.workflows.train import fit_and_validate


@dataclass(frozen=True)
class Candidate:
    # The settings as they were given.
    params: dict[str, Any]
    run: Run
    # The same run with the scores that it is ranked by, which may be out of fold.
    ranked: Run

    def make_config(self, config: Config, splits: DataSplits) -> Config:
        """Make the config of a `train` command that gives this run."""
        return replace(
            config,
            target=splits.spec.target,
            algorithm=self.run.algorithm,
            params=self.params,
            algorithms=(),
        )


def create_named_learners(config: Config) -> list[Learner[Any]]:
    """Validate every setting, and create the algorithms that the config names."""
    settings = assign_settings(config, config.algorithms or list(registry.ALGORITHMS))
    learners = {name: registry.create(name, params) for name, params in settings.items()}
    return [learners[name] for name in config.algorithms]


def list_suitable_algorithms(splits: DataSplits) -> list[str]:
    compared = (name for name, entry in registry.ALGORITHMS.items() if entry.compared)
    return [name for name in compared if get_task(splits.task).suits(splits, registry.create(name))]


def explain_skipping(forecast: float, seconds_left: float) -> str:
    """Say why a candidate that would take `forecast` seconds was not fitted."""
    if seconds_left <= 0:
        return "The time limit was reached."
    if forecast < 1:
        return "Too little of the time limit was left."
    return f"It would take about {forecast:,.0f} s."


def fit_candidate(
    algorithm: str, params: dict[str, Any], splits: DataSplits, session: Session
) -> Candidate:
    return Candidate(params, *fit_and_validate(splits, registry.create(algorithm, params), session))


def blend_candidates(
    splits: DataSplits, candidates: Sequence[Candidate], session: Session
) -> Candidate | None:
    """Blend the candidates. None unless there are several, of one target, and none is a blend.

    Also None if the time limit cuts it off, so that the candidates themselves are not lost.
    """
    names = tuple(candidate.run.algorithm for candidate in candidates)
    if (
        splits.task not in SUPERVISED
        or not splits.rows["dev"]
        or len(names) < 2
        or registry.BLENDER in names
    ):
        return None
    assert isinstance(splits, TableSplits)
    params: dict[str, Any] = {"members": names}
    for name, candidate in zip(names, candidates, strict=True):
        params |= {f"members.{name}.{k}": v for k, v in flatten_settings(candidate.params).items()}
    make_context = partial(session.make_context, splits.spec.seed, registry.BLENDER)
    blender = registry.create(registry.BLENDER, params)
    try:
        run = ranked = blend_runs(splits, blender, [c.run for c in candidates], make_context())
        if splits.spec.cv:
            ranked = blend_out_of_fold(splits, run, [c.ranked for c in candidates], make_context())
    except TimedOut:
        return None
    return Candidate(params, run, ranked)


def assign_settings(
    config: Config, names: Sequence[str], given: dict[str, Any] | None = None
) -> dict[str, dict[str, Any]]:
    """Give each setting to every algorithm that has it, and ALGORITHM.SETTING to that one."""
    known = {name: get_settings(registry.get_learner_type(name)) for name in names}
    settings: dict[str, dict[str, Any]] = {name: {} for name in names}
    given = flatten_settings(config.params) if given is None else given
    for key, value in sorted(given.items(), key=lambda item: "." in item[0]):
        owner, dot, setting = key.partition(".")
        field = normalize_key(f"{owner}_params" if dot else key)
        if config.algorithm and field in get_settings(registry.get_learner_type(config.algorithm)):
            # A config written for `train` keeps its settings for its own algorithm.
            settings.get(config.algorithm, {})[key] = value
        elif owners := [name for name in names if field in known[name]]:
            for name in owners:
                settings[name][key] = value
        elif not dot:
            raise unknown_name_error(
                "setting", key, sorted({name for own in known.values() for name in own})
            )
        elif (name := registry.normalize_name(owner)) in settings:
            settings[name][setting] = value
        else:
            raise UserError(f"{key} is for {name}, which is not among the algorithms.")
    return settings
