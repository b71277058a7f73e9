"""Models that can be read directly: an equation, a tree's rules, or class profiles."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlcli.algorithms.linear.base import LinearModel
from mlcli.algorithms.linear.ordinal import ProportionalOdds
from mlcli.algorithms.naive_bayes import NaiveBayesModel
from mlcli.core.composition import Columns, NeverCertain, chained
from mlcli.core.dataset import Array, Dataset, Feature
from mlcli.core.errors import listing
from mlcli.core.learner import Model
from mlcli.engines.linear import scores_of
from mlcli.engines.losses import Logistic, Softmax, Squared
from mlcli.engines.trees import Trees
from mlcli.inspection.equation import Equation, equation_of
from mlcli.inspection.tree_rules import read_tree
from mlcli.io.target import Target
from mlcli.preprocessing.numeric import Design
from mlcli.preprocessing.steps import Exponential
from mlcli.render.blocks import Cell, Facts, Table, figure
from mlcli.render.views.common import Reading

_MOST_LINES = 30
_MOST_COLUMNS = 6
_SPREAD_ROWS = 5000
_MOST_ERROR_CELLS = 50_000_000


def read_model(
    model: Model,
    features: Sequence[Feature],
    target: Target,
    params: dict[str, Any],
    train: Dataset | None,
    threshold: float | None,
) -> Reading:
    """`train` holds the rows that the model was fitted to, where those are known."""
    steps = [step for step in chained(model).steps if not isinstance(step, NeverCertain)]
    name, x = target.column, None if train is None else train.x
    if isinstance(steps[0], Columns):
        features, x = (
            [features[at] for at in steps[0].kept],
            None if x is None else steps[0].predict(x),
        )
        steps = steps[1:]
    back = steps.pop() if isinstance(steps[-1], Exponential) else None
    if isinstance(back, Exponential):
        name = f"log({name}{f' + {back.shift:g}' * bool(back.shift)})"
    match steps:
        case [Design() as design, LinearModel() as linear]:
            equation, errors = equation_of(design, linear, features), None
            # Penalties, weights, selection and an unfinished solver all break the usual formula.
            is_plain = not (params.get("l1") or params.get("l2")) and params.get("solver") == "auto"
            if is_plain and train is not None and x is train.x and train.weight is None:
                y = np.log(train.y + back.shift) if isinstance(back, Exponential) else train.y
                errors = _standard_errors(equation, linear, design.predict(train.x), y)
            sample = None if x is None else design.predict(x[:: 1 + len(x) // _SPREAD_ROWS])
            return _equation(equation, linear, errors, sample, target, name)
        case [Trees() as tree] if len(tree.roots) == 1:
            return read_tree(tree, features, target, name, x, threshold)
        case [NaiveBayesModel() as bayes]:
            return _profiles(bayes, features, target)
    if isinstance(steps[-1], LinearModel | Trees) and len(steps) > 2:
        return {}, [
            Facts(
                [("Terms", "After --pca the model works on components, not on the file's columns.")]
            )
        ]
    return {}, []


def _standard_errors(equation: Equation, model: LinearModel, x: Array, y: Array) -> Array | None:
    if (
        not isinstance(model.loss, Squared | Logistic)
        or len(x) * len(model.parameters) > _MOST_ERROR_CELLS
    ):
        return None
    terms = model.terms.predict(x)
    rows = np.column_stack([np.ones(len(x)), terms])
    slopes = model.loss.evaluate(scores_of(terms, model.parameters), y)[1]
    if isinstance(model.loss, Logistic):
        return equation.standard_errors(rows * np.sqrt(model.loss.curvature(slopes)))
    freedom = len(x) - np.linalg.matrix_rank(rows, rtol=1e-11)
    if freedom < 1:
        return None
    return np.asarray(equation.standard_errors(rows) * np.linalg.norm(slopes) / np.sqrt(freedom))


def _equation(
    equation: Equation,
    model: LinearModel,
    errors: Array | None,
    sample: Array | None,
    target: Target,
    name: str,
) -> Reading:
    """`sample` holds some rows as the model takes them."""
    values, names = equation.coefficients(model.parameters), equation.names
    columns: dict[str, Array] = {"coefficient": values[:, 0]}
    title = f"{name} = the sum of coefficient × term"
    document: dict[str, Any] = {"coefficients": dict(zip(names, values[:, 0], strict=True))}
    if isinstance(model.loss, Softmax):
        columns = dict(zip(target.classes, values.T, strict=True))
        document["coefficients"] = {
            label: dict(zip(names, own, strict=True)) for label, own in columns.items()
        }
        title = "Each class's score; probabilities are in proportion to exp(score)"
    elif target.classes:
        # The model's score speaks for the later class, which need not be the positive one.
        if target.positive is not None:
            values = values if target.positive else -values
            title = f"Log odds of {target.classes[target.positive]} = the sum of coefficient × term"
        ratios = np.exp(np.clip(values[:, 0], -700, 700))
        columns = {"coefficient": values[:, 0], "odds ratio": ratios}
        document["coefficients"] = dict(zip(names, values[:, 0], strict=True))
        document["odds_ratios"] = dict(zip(names[1:], ratios[1:], strict=True))
    if isinstance(model.loss, ProportionalOdds):
        document["cuts"] = model.loss.cuts
        cuts = listing([*map(figure, model.loss.cuts)], 12)
        title = f"Log odds of a higher class = the sum of coefficient × term, less a cut: {cuts}"
    if errors is not None:
        columns["standard error"] = errors
        document["standard_errors"] = dict(zip(names, errors, strict=True))
    shown = list(range(len(names)))
    notes = [f"Categories are relative to {listing(equation.references)}."] * bool(
        equation.references
    )
    if len(names) > _MOST_LINES:
        spreads = np.ones(len(model.parameters))
        if sample is not None:
            spreads[1 : 1 + sample.shape[1]] = sample.std(axis=0)
        shown = sorted(np.argsort(-equation.strengths(values, spreads))[:_MOST_LINES])
        notes.append(f"These are the strongest of {len(names):,} terms; --json has all.")
    listed = list(columns.items())[:_MOST_COLUMNS]
    rows: list[list[Cell]] = [
        [names[at], *(_precise(own[at]) for _, own in listed)] for at in shown
    ]
    return document, [
        Table(title, ["term", *(label for label, _ in listed)], rows, " ".join(notes))
    ]


def _precise(value: float) -> str:
    return f"{value:> 12.6g}" if np.isfinite(value) else "-".rjust(12)


def _profiles(model: NaiveBayesModel, features: Sequence[Feature], target: Target) -> Reading:
    profiles: dict[str, dict[str, Any]] = {}
    cells: dict[str, list[Cell]] = {"share of rows": [f"{share:.1%}" for share in model.prior]}
    for place, label in enumerate(target.classes):
        profile: dict[str, Any] = {"share": model.prior[place], "features": {}}
        for row, at in enumerate(model.numbers):
            mean = model.centre[row] + model.size[row] * model.means[row, place]
            deviation = model.size[row] * np.sqrt(model.variances[row, place])
            profile["features"][features[at].name] = {"mean": mean, "sd": deviation}
            cells.setdefault(features[at].name, []).append(f"{figure(mean)} ± {figure(deviation)}")
        for at, table in zip(model.categories, model.level_tables, strict=True):
            shares, levels = np.exp(table[:, place]), features[at].levels
            profile["features"][features[at].name] = dict(zip(levels, shares, strict=True))
            cells.setdefault(features[at].name, []).append(
                f"{levels[shares.argmax()]} {shares.max():.0%}"
            )
        if len(model.words):
            lift = model.word_table[:, place] - model.word_table.mean(axis=1)
            telling = model.words[np.argsort(-lift, kind="stable")[:10]]
            profile["words"] = [features[at].name.rpartition(": ")[2] for at in telling]
            cells.setdefault("telling words", []).append(" ".join(profile["words"]))
        profiles[label] = profile
    width = _MOST_COLUMNS // 2 + 1
    rows = [[name, *row[:width]] for name, row in list(cells.items())[:_MOST_LINES]]
    note = "--json has every class and feature." * (
        len(cells) > _MOST_LINES or len(profiles) > width
    )
    return {"profiles": profiles}, [
        Table("Class profiles", ["", *target.classes[:width]], rows, note)
    ]
