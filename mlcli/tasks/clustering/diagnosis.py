"""Whether a clustering found anything, and what to try next."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.algorithms.cluster.gaussian_mixture import GaussianClusters
from mlcli.core.errors import counted
from mlcli.render.blocks import Advice, figure
from mlcli.tasks.clustering.assignment import Grouping
from mlcli.tasks.run import Run
from mlcli.tasks.table_splits import Experiment
from mlcli.workflows.suggestions import command, train_command

# How far a silhouette has come from that of rows without clusters to 1: to count, and to be clear.
_SOME_LEAD, _CLEAR_LEAD = 0.04, 0.14
# The share of pairs in which a dev row fits worse than a train row; a half is to be expected.
_OVERFIT = 0.65
# A cluster of under this share of the mean size is a few odd rows.
_STRAY = 0.04


def advise(
    prepared: Experiment, run: Run, parts: Mapping[str, Grouping], model_path: str
) -> Advice:
    config, train = prepared.config, parts["train"]
    verdict, evidence = _verdict(run, train, parts.get("dev"))

    def retrain(changes: Mapping[str, Any]) -> str:
        return train_command(config, run.algorithm, changes)

    steps = [*map(retrain, run.learner.remedies(verdict or "", prepared.train[0]))]
    if run.context.timed_out:
        steps = [train_command(replace(config, time_limit=None), run.algorithm, {})]
    smallest = int(train.sizes.min())
    if smallest < _STRAY * train.sizes.mean() and not steps and not config.remove_outliers:
        evidence += f" The smallest cluster has only {counted(smallest, 'row')}."
        cleaned = replace(config, remove_outliers=0.01)
        steps.append(train_command(cleaned, run.algorithm, {}))
    if trials := train.model.trials:
        steps += [retrain({"k": k}) for k in trials.ranking[1:2]]
    elif verdict != "good_fit":
        steps.append(retrain({"k": None}))
    if verdict in ("good_fit", None) and config.data != "-":
        steps.insert(0, command("predict", model_path, config.data or ""))
    return Advice(verdict, evidence, steps[:3])


def _verdict(run: Run, train: Grouping, dev: Grouping | None) -> tuple[str | None, str]:
    curve = run.context.curve
    if run.context.timed_out:
        return "not_converged", "The time limit ended the fit, and the clusters may be rough."
    if not curve.converged:
        done = counted(curve.step[-1], "iteration")
        return "not_converged", f"The {curve.cost} was still falling after {done}."
    silhouette = run.metrics["train"]["silhouette"]
    if np.isnan(silhouette):
        return None, "With the rows in one cluster, there is no silhouette to judge by."
    if dev is not None and _overfits(train, dev):
        costs = f"{figure(curve.train[-1])} on train and {figure(curve.dev[-1])} on dev"
        return "overfitting", f"The clusters fit new rows worse: the {curve.cost} is {costs}."
    chance = train.chance_silhouette()
    against = f"silhouette {silhouette:.2f}, against {chance:.2f} for rows without clusters."
    if silhouette > chance + _CLEAR_LEAD * (1 - chance):
        return "good_fit", f"The {train.k} clusters stand apart: {against}"
    if silhouette > chance + _SOME_LEAD * (1 - chance):
        return None, f"The {train.k} clusters overlap: {against}"
    if isinstance(train.model, GaussianClusters) and train.model.beats_one_gaussian(train.points):
        return None, f"{train.k} Gaussians fit better than one, by BIC, but overlap: {against}"
    return "no_signal", f"The clusters are slices of one cloud, not natural groups: {against}"


def _overfits(train: Grouping, dev: Grouping) -> bool:
    """By a test of ranks, so that one odd row in dev is not taken for overfitting."""
    usual = np.sort(train.model.costs(train.points.x))
    new = dev.model.costs(dev.points.x)
    ranks = (usual.searchsorted(new, "left") + usual.searchsorted(new, "right")) / (2 * len(usual))
    error = np.sqrt((1 / len(usual) + 1 / len(new)) / 12)
    return bool(ranks.mean() > max(_OVERFIT, 0.5 + 3 * error))
