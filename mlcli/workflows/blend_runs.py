"""The ensemble row of `compare`, made from the models that are already fitted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlcli.core import registry
from mlcli.core.composition import NeverCertain, chained
from mlcli.core.dataset import Dataset
from mlcli.core.learner import SUPERVISED, Learner, Model
from mlcli.ensemble.blending import blend
from mlcli.model_selection.session import Session, timed
from mlcli.preprocessing.class_weight import class_weights, weighted
from mlcli.tasks.run import Prepared, Run
from mlcli.tasks.supervised.task import Supervised
from mlcli.tasks.table_splits import Experiment


def blend_runs(
    prepared: Prepared, learner: Learner[Model], pairs: Sequence[tuple[Run, Run]], session: Session
) -> tuple[Run, Run] | None:
    """Each pair is a run and what it is ranked by, and so is the result."""
    if prepared.task not in SUPERVISED or not prepared.rows["dev"] or len(pairs) < 2:
        return None
    assert isinstance(prepared, Experiment)
    config, target, train = prepared.config, prepared.targets[0], prepared.train[0]
    models = {run.algorithm: run.model for run, _ in pairs if run.model is not None}

    def blended(runs: Sequence[Run]) -> Run:
        run = Run(learner, session.context(config, registry.BLENDER))
        dev = runs[0].scored["dev"][0]
        known = np.flatnonzero(dev.y < (train.classes or np.inf))
        truth = Dataset(
            np.empty((len(known), 0)), (), dev.y[known], train.classes, dev.weights[known]
        )
        outputs = np.stack([member.scored["dev"][0].outputs[known] for member in runs], axis=1)
        with timed(run.seconds, "fit"):
            model = blend(
                models, outputs, weighted(truth, class_weights(config, target, train)), run.context
            )
        run.model = chained(model, NeverCertain((train.classes,)))
        return run

    run = blended([run for run, _ in pairs])
    with timed(run.seconds, "score"):
        Supervised().score(prepared, run)
    if not config.cv:
        return run, run
    # Under cross-validation it is ranked by a blend of its members' out-of-fold predictions.
    folded = blended([ranked for _, ranked in pairs])
    dev = pairs[0][1].scored["dev"][0]
    outputs = dev.outputs.copy()
    outputs[dev.y < (train.classes or np.inf)] = folded.context.held_out
    dev = replace(dev, outputs=outputs, threshold=run.threshold)
    metrics = {"train": run.metrics["train"], "dev": dev.metrics()}
    return run, replace(run, scored={"dev": [dev]}, metrics=metrics, baseline=pairs[0][1].baseline)
