"""What clustering, reduction and anomaly detection share: fits that never see a label."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.algorithms.reducer import Reducer
from mlcli.core.composition import chained
from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import counted
from mlcli.core.learner import Learner, Model
from mlcli.core.monitor import Curve, FitContext
from mlcli.inspection.verdict import with_next
from mlcli.io.table import Column
from mlcli.io.target import Target
from mlcli.model_selection.session import timed
from mlcli.preprocessing.pipeline import fit
from mlcli.render.blocks import Advice, Block, Facts, Result, figure
from mlcli.tasks.base import Opened, Part, load_part
from mlcli.tasks.run import Run
from mlcli.tasks.table_splits import Experiment
from mlcli.workflows.config import SUPERVISED_KEYS, Config
from mlcli.workflows.suggestions import command, train_command, with_settings

# A cost that fell by more than this share in the last quarter of the steps has further to go.
_STILL_FALLING = 0.15


def refuse_supervised_options(config: Config, *more: str) -> None:
    config.refuse((*SUPERVISED_KEYS, "pca", "remove_outliers", *more), "This algorithm")


def with_target_fact(experiment: Experiment, role: str) -> Experiment:
    """Its report says what each target is used for."""
    targets = iter(experiment.targets)
    facts = [
        (label, f"{next(targets).column}: {role}" if label == "Target" else text)
        for label, text in experiment.facts
    ]
    return replace(experiment, facts=facts)


def parts_of(experiment: Experiment) -> dict[str, Dataset]:
    named = {"train": experiment.train, "dev": experiment.dev}
    return {part: tasks[0] for part, tasks in named.items() if tasks}


def fit_without_labels(experiment: Experiment, learner: Learner[Model], context: FitContext) -> Run:
    blind = {part: data.unlabelled() for part, data in parts_of(experiment).items()}
    run, context.dev = Run(learner.adapted(blind["train"]), context), blind.get("dev")
    with timed(run.seconds, "fit"):
        run.model = fit(run.learner, blind["train"], context, experiment.config.scale)
    if reducer := reducer_of(run.model):
        context.details["components"] = reducer.components
    return run


def reducer_of(model: Model) -> Reducer | None:
    last = chained(model).steps[-1]
    return last if isinstance(last, Reducer) else None


def rebuilding_metrics(model: Model, data: Dataset) -> dict[str, float]:
    """How much of the rows the components keep. Empty for a model that has none."""
    if (reducer := reducer_of(model)) is None:
        return {}
    errors = reducer.errors(chained(*chained(model).steps[:-1]).predict(data.x))
    error, variance = np.average(errors, axis=0, weights=data.weight).tolist()
    explained = 1 - error / variance if variance else np.nan
    return {"explained_variance": explained, "reconstruction_error": error}


def component_columns(model: Model, outputs: Array) -> dict[str, Column]:
    count = reducer.components if (reducer := reducer_of(model)) else 0
    return {f"pc{at + 1}": outputs[:, at - count] for at in range(count)}


def unfinished(curve: Curve) -> Advice | None:
    costs = curve.dev or curve.train
    if curve.converged or not costs:
        return None
    before = min(costs[: max(1, len(costs) * 3 // 4)])
    if before - min(costs) <= max(_STILL_FALLING * before, 0.01 * costs[0]):
        return None
    fall = f"from {figure(before)} to {figure(min(costs))}"
    return Advice("not_converged", f"The {curve.cost} was still falling at the end, {fall}.")


def config_of(experiment: Experiment, run: Run) -> Config:
    """For commands to suggest: it names the task, unless that is the algorithm's usual one."""
    is_usual = experiment.task == run.learner.tasks[0]
    return replace(experiment.config, task=None if is_usual else experiment.task)


def with_remedies(advice: Advice, experiment: Experiment, run: Run, more: Sequence[str]) -> Advice:
    """The learner's own cures for a fault come before the commands in `more`."""
    config, name = config_of(experiment, run), run.algorithm
    is_fault = advice.verdict not in (None, "good_fit")
    changes = run.learner.remedies(advice.verdict or "", experiment.train[0]) if is_fault else []
    now = with_settings(config, name, run.params)
    news = [change for change in changes if with_settings(now, name, change) != now]
    return with_next(advice, [*(train_command(config, name, change) for change in news[:2]), *more])


def predict_command(config: Config, model_path: str, out: str) -> str:
    reading = Config(config.data, encoding=config.encoding, out=out)
    return command("predict", model_path, *reading.arguments())


def load_features(opened: Opened, on: str | None) -> Part:
    """As `load_part`, for a file that need not have the target."""
    blind = replace(opened.saved, schema=replace(opened.schema, targets=()))
    return load_part(replace(opened, saved=blind), on)


def labelled(part: Part, target: Target | None) -> Dataset | None:
    """The rows of `load_features` with their labels, if the file has them."""
    if target is None or not part.table.find(target.column):
        return None
    return replace(
        part.tasks[0], y=target.parse(part.table, part.rows), classes=len(target.classes)
    )


def evaluation(
    opened: Opened, part: Part, document: Mapping[str, Any], blocks: Sequence[Block]
) -> Result:
    rows, diagnosis = len(part.rows), opened.saved.training["diagnosis"]
    facts = [
        ("Model", f"{opened.saved.algorithm}, {opened.path}"),
        ("Scored", f"{part.name}: {counted(rows, 'row')}"),
    ]
    blocks = [Facts(facts), *blocks]
    if diagnosis["verdict"]:
        blocks.append(Advice(diagnosis["verdict"], f"At training: {diagnosis['evidence']}"))
    whole = {"on": part.name, "rows": rows, **document, "diagnosis": diagnosis}
    return Result(whole, blocks, part.findings)
