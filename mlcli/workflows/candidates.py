"""The candidates of `compare` and `tune`: choosing and blending them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mlcli.core import registry
from mlcli.core.errors import TimedOut, UserError, unknown_name_error
from mlcli.core.learner import SUPERVISED, Learner
from mlcli.core.params import flatten_settings, get_settings, normalize_key
from mlcli.metrics.uncertainty import is_tied
from mlcli.model_selection.session import Session
from mlcli.tasks import get_task
from mlcli.tasks.run import DataSplits, Run
from mlcli.tasks.supervised.blending import blend_runs
from mlcli.tasks.table_splits import TableSplits
from mlcli.workflows.config import Config


@dataclass(frozen=True, eq=False)
class Candidate:
    # Its algorithm, numbered if several candidates have that one.
    name: str
    # The settings as they were given.
    params: dict[str, Any]
    # Its fit to train, scored on dev.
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
            cv=splits.spec.cv if self.ranked.validation.folds > 1 else None,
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


def blend_candidates(
    splits: DataSplits, candidates: Sequence[Candidate], session: Session
) -> Candidate | None:
    """Blend the candidates. None unless there are several, of one target, and none is a blend.

    Also None if the time limit cuts it off, so that the candidates themselves are not lost.
    """
    runs = {candidate.name: candidate.ranked for candidate in candidates}
    if splits.task not in SUPERVISED or len(runs) < 2 or registry.BLENDER in runs:
        return None
    assert isinstance(splits, TableSplits)
    params: dict[str, Any] = {"members": tuple(runs)}
    for own in candidates:
        params |= {f"members.{own.name}.{k}": v for k, v in flatten_settings(own.params).items()}
    context = session.make_context(splits.spec.seed, registry.BLENDER)
    try:
        run = blend_runs(splits, registry.create(registry.BLENDER, params), runs, context)
    except TimedOut:
        return None
    return Candidate(registry.BLENDER, params, run, run)


def choose_winner(best: Candidate, blend: Candidate | None, metric: str) -> Candidate:
    """Choose the blend, unless it has one member or the best single candidate is clearly better."""
    if blend is None or len(blend.ranked.members) < 2:
        return best
    if blend.ranked.get_cost(metric) <= best.ranked.get_cost(metric):
        return blend
    (single,), (blended,) = (own.ranked.predictions["dev"] for own in (best, blend))
    return blend if is_tied(single, blended, metric) else best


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
