"""What a model has learned, and why it made one prediction."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import UserError, counted, quoted, unknown
from mlcli.core.learner import PREDICTIVE
from mlcli.inspection import importance
from mlcli.inspection.model_summary import read_model
from mlcli.io.table import as_cells, folded_name
from mlcli.metrics.predictions import decide
from mlcli.metrics.scoring import score
from mlcli.metrics.uncertainty import Z95
from mlcli.render.blocks import Block, Chart, Facts, Finding, Result, Series, Table, figure
from mlcli.render.views.common import Reading, bar_chart
from mlcli.tasks import family_of
from mlcli.tasks.base import Opened, Part, TableFamily, load_parts
from mlcli.tasks.reading import NewData
from mlcli.workflows.config import Config
from mlcli.workflows.load_model import open_model

_MOST_BARS = 15
_MOST_OUTPUTS = 6
_EFFECT_ROWS = 500


def explain(model: str | None, options: Config, feature: str | None, row: int | None) -> Result:
    opened = open_model(model, options)
    if not isinstance(family_of(opened.saved.task), TableFamily):
        raise UserError(
            f"{opened.saved.algorithm} has no features to explain.", "`train` shows what it learns."
        )
    if options.data and row is None:
        raise UserError("A file is only needed with --row, to say which of its rows to explain.")
    findings: list[Finding] = []
    try:
        parts = fitted_parts(opened)
    except UserError as refusal:
        if feature is not None or row is not None:
            raise
        # What the model itself holds can still be shown.
        parts = []
        findings.append(
            Finding("no_data", f"Importance needs the training data. {refusal.problem}")
        )
    readings = []
    if feature is not None:
        readings.append(_effect(opened, parts[0].tasks[0], feature))
    if row is not None:
        readings.append(_why(opened, parts[0], row, findings))
    if not readings:
        readings = [
            model_reading(opened, parts),
            *([importance_reading(opened, parts[-1])] if parts else []),
        ]
    document: dict[str, Any] = {"algorithm": opened.saved.algorithm, "model": opened.path}
    blocks: list[Block] = [Facts([("Model", f"{opened.saved.algorithm}, {opened.path}")])]
    for found, shown in readings:
        document, blocks = document | found, blocks + shown
    return Result(document, blocks, findings)


def fitted_parts(opened: Opened) -> list[Part]:
    """Train, and dev where there is one."""
    names = [name for name in ("train", "dev") if opened.saved.training["rows"][name]]
    return load_parts(replace(opened, options=replace(opened.options, data=None)), names)


def _is_supervised(opened: Opened) -> bool:
    return opened.saved.task in PREDICTIVE


def model_reading(opened: Opened, parts: list[Part]) -> Reading:
    schema, config = opened.schema, opened.config
    if not _is_supervised(opened) or len(schema.targets) > 1:
        return {}, []
    train = None
    if parts and not (config.remove_outliers or config.class_weight):
        train = parts[0].tasks[0]
        train = (
            train.joined(parts[-1].tasks[0]) if config.refit and len(parts) > 1 else train
        ).labelled()
    return read_model(
        opened.saved.model,
        schema.encoder.features,
        schema.targets[0],
        opened.saved.training["params"],
        train,
        opened.saved.threshold,
    )


def importance_reading(opened: Opened, part: Part) -> Reading:
    rng, model = np.random.default_rng(opened.config.seed), opened.saved.model
    rows = np.flatnonzero(~np.isnan(part.tasks[0].y) | (not _is_supervised(opened)))
    rows = np.sort(rng.permutation(rows)[: importance.rows_for_importance(part.tasks[0])])
    data = part.tasks[0].take(rows)
    if _is_supervised(opened):
        schema, width = (
            replace(opened.schema, targets=opened.schema.targets[:1]),
            max(data.classes, 1),
        )
        metric = "log_loss" if data.classes else "mae"
        measure = f"rise in {metric}"

        def costs(x: Array) -> Array:
            return np.asarray(
                score(schema, model.predict(x)[:, :width], [data])[0].row_costs(metric)
            )
    else:
        usual, measure = model.predict(data.x), "change in the outputs"

        def costs(x: Array) -> Array:
            return np.asarray(np.linalg.norm(model.predict(x) - usual, axis=1))

    found = importance.permutation_importance(costs, data, rng)
    shown = {name: estimate.mean for name, estimate in list(found.items())[:_MOST_BARS]}
    listed = [
        {"column": name, "importance": e.mean, "margin": Z95 * e.error} for name, e in found.items()
    ]
    document = {"importance": listed, "importance_measure": measure, "importance_on": part.name}
    return document, [
        bar_chart(f"Importance: {measure} on {part.name} when shuffled", measure, shown)
    ]


def _output_names(opened: Opened, count: int) -> dict[int, str]:
    if not _is_supervised(opened):
        return {at: f"output {at + 1}" for at in range(count)}
    target = opened.schema.targets[0]
    names = dict(enumerate([f"p_{label}" for label in target.classes] or [target.column]))
    return names if target.positive is None else {target.positive: names[target.positive]}


def _effect(opened: Opened, train: Dataset, wanted: str) -> Reading:
    places = {
        feature.column: at
        for at, feature in reversed([*enumerate(train.features)])
        if feature.kind != "word"
    }
    places |= {feature.name: at for at, feature in enumerate(train.features)}
    at = places.get(
        wanted, {folded_name(name): at for name, at in places.items()}.get(folded_name(wanted))
    )
    if at is None:
        raise unknown("feature", wanted, places)
    feature, sample = train.features[at], train.sample(_EFFECT_ROWS, np.random.default_rng(0))
    if np.isnan(sample.x[:, at]).all():
        raise UserError(f"{quoted(wanted)} is blank in nearly every row.")
    grid, means = importance.effect_curve(opened.saved.model.predict, sample, at)
    names = dict(list(_output_names(opened, means.shape[1]).items())[:_MOST_OUTPUTS])
    ticks = [feature.levels[int(code)] for code in grid] if feature.levels else []
    values = ticks or grid.tolist()
    rows = [[value, *mean[list(names)].tolist()] for value, mean in zip(values, means, strict=True)]
    table = Table("", [feature.name, *names.values()], rows)
    places_along = range(len(ticks)) if ticks else grid.tolist()
    series = [
        Series(name, places_along, means[:, output].tolist()) for output, name in names.items()
    ]
    chart = Chart(
        f"Mean prediction by {feature.name}", feature.name, series, table=table, ticks=ticks
    )
    outputs = {line.name: line.y for line in series}
    return {"effect": {"feature": feature.name, "values": values, "predictions": outputs}}, [chart]


def _why(opened: Opened, train: Part, number: int, findings: list[Finding]) -> Reading:
    table, encoder, model = train.table, opened.schema.encoder, opened.saved.model
    if opened.options.data:
        table = NewData(opened.schema, opened.new_file_config()).table(opened.options.data)[0]
    if not 1 <= number <= table.rows:
        raise UserError(f"--row must be from 1 to {table.rows:,}, the rows of {table.source}.")
    x = encoder.encode(encoder.parse(table), slice(number - 1, number))
    findings += table.findings if opened.options.data else []
    outputs = model.predict(x)
    output, prediction = 0, float(outputs[0, 0])
    name, said = _output_names(opened, 1).get(0, ""), list[tuple[str, str]]()
    document: dict[str, Any] = {"row": number, "prediction": prediction}
    if _is_supervised(opened) and (target := opened.schema.targets[0]).classes:
        output = int(decide(outputs[:, : len(target.classes)], target, opened.saved.threshold)[0])
        name, document["prediction"] = f"p_{target.classes[output]}", target.classes[output]
        said = [("Says", target.classes[output])]
    usual, parts = importance.contributions(
        lambda rows: model.predict(rows)[:, output], x[0], train.tasks[0], np.random.default_rng(0)
    )
    cells = {
        c: as_cells(table.columns[table.require(c)][number - 1 : number]).texts()[0] for c in parts
    }
    shown = {
        f"{column} = {cells[column][:24] or '(blank)'}": parts[column]
        for column in list(parts)[:_MOST_BARS]
    }
    if rest := list(parts.values())[_MOST_BARS:]:
        shown[counted(len(rest), "other column")] = sum(rest)
    value = float(outputs[0, output])
    facts = [("Row", f"{number:,} of {table.source}, on {table.locate(number - 1)}"), *said]
    facts.append(
        ("Output", f"{name} is {figure(value)}, against {figure(usual)} for the average row")
    )
    document |= {"output": name, "value": value, "average": usual, "contributions": parts}
    return document, [Facts(facts), bar_chart("What moved it from the average", name, shown)]
