"""A few components in place of many features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlcli.algorithms.reducer import Reducer, Subspace
from mlcli.core import registry
from mlcli.core.composition import find_step
from mlcli.core.dataset import Array
from mlcli.core.errors import counted
from mlcli.core.learner import Learner, Model
from mlcli.core.monitor import FitContext
from mlcli.io.table import Column, RawTable
from mlcli.model_selection.session import timed
from mlcli.preprocessing.numeric import Design
from mlcli.preprocessing.pipeline import fit
from mlcli.render.blocks import Advice, Cell, Chart, Result, Series, Table
from mlcli.render.views.common import metrics_table
from mlcli.tasks import unsupervised
from mlcli.tasks.base import Opened, TableFamily
from mlcli.tasks.run import Run
from mlcli.tasks.table_splits import Experiment
from mlcli.workflows.config import Config
from mlcli.workflows.suggestions import command, train_command

_BASELINE = {"explained_variance": 0.0}
_METRICS = ("explained_variance", "reconstruction_error")
_SCREE_POINTS, _SCREE_ROWS = 50, 6
_MOST_LISTED = 20
_SHOWN_COMPONENTS, _SHOWN_FEATURES = 5, 6
# In shares of the variance: the least that is a good fit, and the largest gap that is no fault.
_ENOUGH, _GAP = 0.8, 0.1
_REFERENCE_ROWS = 5_000


class Reduction(TableFamily):
    def prepare(
        self, config: Config, learners: Sequence[Learner[Model]], task: str | None
    ) -> Experiment:
        unsupervised.refuse_supervised_options(config, "threshold", "positive")
        experiment = super().prepare(config, learners, task)
        return unsupervised.with_target_fact(experiment, "left out of the features")

    def fit(self, prepared: Experiment, learner: Learner[Model], context: FitContext) -> Run:
        run = unsupervised.fit_without_labels(prepared, learner, context)
        assert run.model is not None
        with timed(run.seconds, "score"):
            for part, data in unsupervised.parts_of(prepared).items():
                run.metrics[part] = unsupervised.rebuilding_metrics(run.model, data)
        run.baseline, run.blocks = dict(_BASELINE), [metrics_table(run.metrics, _METRICS)]
        subspace, design = find_step(run.model, Subspace), find_step(run.model, Design)
        if subspace and design:
            names = [feature.name for feature in design.describe(prepared.train[0].features)]
            run.extra["variance_shares"] = subspace.shares
            run.extra["loadings"] = {"features": names, "axes": subspace.axes.T[:_MOST_LISTED]}
            run.blocks += [_scree(subspace), _loadings(subspace.axes, names)]
        return run

    def advise(
        self, prepared: Experiment, run: Run, rivals: Sequence[Run], model_path: str
    ) -> Advice:
        assert run.model is not None
        config, reducer = unsupervised.config_of(prepared, run), unsupervised.reducer_of(run.model)
        assert reducer is not None
        advice = unsupervised.unfinished(run.context.curve) or _judge(prepared, run, reducer)
        commands = [unsupervised.predict_command(config, model_path, "reduced.csv")]
        size = {"components": reducer.components}
        if any(rival.context.details["components"] != reducer.components for rival in rivals):
            unfair = " The algorithms kept different numbers of components."
            advice = replace(advice, evidence=advice.evidence + unfair)
            names = tuple(other.algorithm for other in (run, *rivals))
            fair = replace(config, algorithm=None, algorithms=names, params=size, out=None)
            commands.insert(0, command("compare", *fair.arguments()))
        elif advice.verdict in ("overfitting", "underfitting"):
            others = [
                name
                for name in registry.ALGORITHMS
                if name != run.algorithm and prepared.task in registry.learner_type(name).tasks
            ]
            as_reduction = replace(config, task=prepared.task)
            commands[:0] = [train_command(as_reduction, name, size) for name in others]
        if advice.verdict == "overfitting" and config.scale is None:
            # Standardising blows up a column that is nearly constant in train.
            commands.insert(0, train_command(replace(config, scale="minmax"), run.algorithm, {}))
        return unsupervised.with_remedies(advice, prepared, run, commands)

    def metrics(self, prepared: Experiment) -> Sequence[str]:
        return list(_BASELINE)

    def evaluate(self, opened: Opened, on: str | None) -> Result:
        unsupervised.refuse_supervised_options(opened.options, "threshold", "positive")
        part = unsupervised.load_features(opened, on)
        metrics = unsupervised.rebuilding_metrics(opened.saved.model, part.tasks[0])
        rows = {"train": opened.saved.training["metrics"]["train"], part.name: metrics}
        document = {"metrics": metrics, "baseline": _BASELINE}
        return unsupervised.evaluation(opened, part, document, [metrics_table(rows, _METRICS)])

    def predict(self, opened: Opened, table: RawTable) -> dict[str, Column]:
        unsupervised.refuse_supervised_options(opened.options, "threshold")
        return unsupervised.component_columns(opened.saved.model, self.outputs(opened, table))


def _judge(prepared: Experiment, run: Run, reducer: Reducer) -> Advice:
    train, kept = (m["explained_variance"] for m in (run.metrics["train"], run.judged_metrics))
    size = f"{reducer.components:,} of {counted(len(reducer.centre), 'dimension')}"
    if not prepared.dev:
        return Advice(None, f"In {size}, the train rows keep {train:.1%} of their variance.")
    evidence = f"In {size}, dev rows keep {kept:.1%} of their variance"
    if train - kept > _GAP:
        return Advice(
            "overfitting", f"{evidence}, and train rows {train:.1%}. More rows would help."
        )
    if not isinstance(reducer, Subspace):
        linear = _linear_reference(prepared, reducer.components)
        evidence += f"; with {registry.REDUCER} they keep {linear:.1%}"
        if linear - kept > _GAP / 2:
            return Advice("underfitting", f"{evidence}.")
    return Advice("good_fit" if kept >= _ENOUGH else "underfitting", f"{evidence}.")


def _linear_reference(prepared: Experiment, components: int) -> float:
    rng = np.random.default_rng([prepared.config.seed, 2])
    learner = registry.create(registry.REDUCER, {"components": components})
    sample = prepared.train[0].sample(_REFERENCE_ROWS, rng)
    model = fit(learner, sample, FitContext(rng), prepared.config.scale)
    return unsupervised.rebuilding_metrics(model, prepared.dev[0])["explained_variance"]


def _scree(subspace: Subspace) -> Chart:
    shares, kept = subspace.shares, subspace.components
    totals, drawn = np.cumsum(shares), shares[: max(_SCREE_POINTS, kept)].tolist()
    rows: list[list[Cell]] = [
        [f"{'kept ' * (at + 1 == kept)}{at + 1:,}", shares[at], totals[at]]
        for at in sorted({*range(min(_SCREE_ROWS, len(shares))), kept - 1})
    ]
    series = [Series("share", range(1, len(drawn) + 1), drawn)]
    table = Table("", ["component", "share", "total"], rows)
    return Chart("Share of the variance by component", "component", series, table=table)


def _loadings(axes: Array, names: Sequence[str]) -> Table:
    axes = axes[:, :_SHOWN_COMPONENTS]
    # Each component's largest loading is shown before any component's second largest.
    by_rank = np.argsort(-np.abs(axes), axis=0, kind="stable").ravel().tolist()
    shown = list(dict.fromkeys(by_rank))[:_SHOWN_FEATURES]
    rows = [[names[at], *np.where(np.abs(axes[at]) < 1e-3, 0, axes[at]).tolist()] for at in shown]
    header = ["", *(f"pc{at + 1}" for at in range(axes.shape[1]))]
    title = "Loadings" if len(shown) == len(names) else "Largest loadings (--json has more)"
    return Table(title, header, rows)
