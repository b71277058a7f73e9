"""Whether a clustering found anything, and what to try next."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from mlcli.algorithms.cluster.gaussian_mixture import GaussianMixtureModel
from mlcli.core.findings import Diagnosis, suggest_training
from mlcli.core.formatting import format_number, pluralize
from mlcli.io.content import STANDARD_INPUT
from mlcli.tasks.clustering.assignment import ClusterAssignment
from mlcli.tasks.run import Run
from mlcli.tasks.table_splits import TableSplits
from mlcli.tasks.unsupervised import suggest_prediction

# How far a silhouette has come from that of rows without clusters to 1: to count, and to be clear.
_SOME_LEAD, _CLEAR_LEAD = 0.04, 0.14
# The share of pairs in which a dev row fits worse than a train row; a half is to be expected.
_OVERFIT = 0.65
# A cluster of under this share of the mean size is a few outliers.
_STRAY = 0.04


def diagnose_clustering(
    splits: TableSplits, run: Run, parts: Mapping[str, ClusterAssignment]
) -> Diagnosis:
    spec, train = splits.spec, parts["train"]
    verdict, evidence = _verdict(run, train, parts.get("dev"))
    retrain = partial(suggest_training, run.algorithm)
    steps = [*map(retrain, run.resolved_learner.suggest_params(verdict or "", splits.train))]
    if run.fit.timed_out:
        steps = [retrain(time_limit=None)]
    smallest = int(train.sizes.min())
    if smallest < _STRAY * train.sizes.mean() and not steps and not spec.remove_outliers:
        evidence += f" The smallest cluster has only {pluralize(smallest, 'row')}."
        steps.append(retrain(remove_outliers=0.01))
    if search := train.model.trials:
        steps += [retrain({"k": k}) for k in search.ranking[1:2]]
    elif verdict != "good_fit":
        steps.append(retrain({"k": None}))
    if verdict in ("good_fit", None) and spec.data != STANDARD_INPUT:
        steps.insert(0, suggest_prediction(spec, None))
    return Diagnosis(verdict, evidence, tuple(steps))


def _verdict(
    run: Run, train: ClusterAssignment, dev: ClusterAssignment | None
) -> tuple[str | None, str]:
    curve = run.fit.history
    if run.fit.timed_out:
        return "not_converged", "The time limit ended the fit, and the clusters may be rough."
    if not curve.converged:
        done = pluralize(curve.step[-1], "iteration")
        return "not_converged", f"The {curve.cost} was still falling after {done}."
    silhouette = run.metrics["train"]["silhouette"]
    if np.isnan(silhouette):
        return None, "With the rows in one cluster, there is no silhouette to judge by."
    if dev is not None and _overfits(train, dev):
        costs = (
            f"{format_number(curve.train[-1])} on train and {format_number(curve.dev[-1])} on dev"
        )
        return "overfitting", f"The clusters fit new rows worse: the {curve.cost} is {costs}."
    chance = train.chance_silhouette()
    against = f"silhouette {silhouette:.2f}, against {chance:.2f} for rows without clusters."
    if silhouette > chance + _CLEAR_LEAD * (1 - chance):
        return "good_fit", f"The {train.k} clusters stand apart: {against}"
    if silhouette > chance + _SOME_LEAD * (1 - chance):
        return None, f"The {train.k} clusters overlap: {against}"
    if isinstance(train.model, GaussianMixtureModel) and train.model.beats_one_gaussian(
        train.points
    ):
        return None, f"{train.k} Gaussians fit better than one, by BIC, but overlap: {against}"
    return "no_signal", f"The clusters are slices of one cloud, not natural groups: {against}"


def _overfits(train: ClusterAssignment, dev: ClusterAssignment) -> bool:
    """By a test of ranks, so that one outlier in dev is not taken for overfitting."""
    usual = np.sort(train.model.costs(train.points.x))
    new = dev.model.costs(dev.points.x)
    ranks = (usual.searchsorted(new, "left") + usual.searchsorted(new, "right")) / (2 * len(usual))
    error = np.sqrt((1 / len(usual) + 1 / len(new)) / 12)
    return bool(ranks.mean() > max(_OVERFIT, 0.5 + 3 * error))
