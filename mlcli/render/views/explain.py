"""Importance, partial dependence and the explanations of rows."""

from collections.abc import Mapping, Sequence
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

from mlcli.core.formatting import format_number, pluralize
from mlcli.render.blocks import Block, Cell, Chart, Facts, Series, TableBlock, View, make_bar_chart
from mlcli.render.views.common import format_model
from mlcli.render.views.model_summary import view_model_summary
from mlcli.workflows.explain import Explanation, Importance, PartialDependence, TopWords

if TYPE_CHECKING:
    from mlcli.workflows.explain_rows import RowExplanation

_MAX_BARS = 15


def view_explanation(found: Explanation) -> View:
    facts = Facts([("Model", format_model(found.algorithm, found.model_path))])
    view = View({"algorithm": found.algorithm, "model": found.model_path}, [facts], found.findings)
    if found.summary:
        view = view.extend(view_model_summary(found.summary))
    if found.importance:
        view = view.extend(view_importance(found.importance))
    if found.dependence:
        view = view.extend(_view_dependence(found.dependence))
    return view.extend(_view_rows(found.rows)) if found.rows else view


def view_importance(importance: Importance) -> View:
    columns, measure = importance.columns, importance.measure
    listed = [
        {"column": name, "importance": e.mean, "margin": e.compute_margin()}
        for name, e in columns.items()
    ]
    shown = {name: estimate.mean for name, estimate in islice(columns.items(), _MAX_BARS)}
    chart = make_bar_chart(
        f"Importance: {measure} on {importance.part} when shuffled", measure, shown
    )
    view = View(
        {"importance": listed, "importance_measure": measure, "importance_on": importance.part},
        [chart],
    )
    return view.extend(_view_top_words(importance.words)) if importance.words else view


def _view_top_words(found: list[TopWords]) -> View:
    """One output has a chart of both directions, and several a line each."""
    blocks: list[Block] = []
    for column, group in groupby(found, lambda words: words.column):
        first, *others = group
        if others:
            rows: list[list[Cell]] = [
                [own.output, ", ".join(own.raising)] for own in (first, *others)[:_MAX_BARS]
            ]
            blocks.append(TableBlock(f"Words of {column}", ["output", "raised by"], rows))
        elif shown := first.raising | first.lowering:
            title = f"Words of {column}: mean effect on {first.output} where used"
            ranked = dict(sorted(shown.items(), key=lambda pair: -pair[1]))
            blocks.append(make_bar_chart(title, first.output, ranked))
    return View({"words": [vars(words) for words in found]}, blocks)


def _view_dependence(dependence: PartialDependence) -> View:
    name, values, means = dependence.feature, dependence.values, dependence.predictions
    table = TableBlock("", [name, *means], list(zip(values, *means.values(), strict=True)))
    ticks = [value for value in values if isinstance(value, str)]
    places: Any = range(len(ticks)) if ticks else values
    series = [Series(output, places, own) for output, own in means.items()]
    return View(
        {"effect": vars(dependence)},
        [Chart(f"Mean prediction by {name}", name, series, table=table, ticks=ticks)],
    )


def _view_rows(rows: Sequence["RowExplanation"]) -> View:
    """The JSON has the first row's keys, and all rows under `rows`."""
    documents = [
        {"row": row.row, "prediction": row.prediction, **vars(row.values), "cells": row.cells}
        | ({"predicted": vars(row.predicted)} if row.predicted else {})
        | ({"words": row.words} if row.words else {})
        for row in rows
    ]
    blocks = [block for row in rows for block in _make_row_blocks(row)]
    return View(documents[0] | {"rows": documents}, blocks)


def _make_row_blocks(row: "RowExplanation") -> list[Block]:
    facts = [("Row", f"{row.row:,} of {row.source}, on {row.location}")]
    if isinstance(row.prediction, str):
        facts.append(("Says", row.prediction))
    elif isinstance(row.prediction, int):
        facts.append(("Says", f"cluster {row.prediction}"))
    elif row.values.output != row.word_output:
        facts.append(("Says", format_number(row.prediction)))
    blocks: list[Block] = [Facts(facts)]
    for own in filter(None, (row.predicted, row.values)):
        ranked = list(own.contributions.items())
        shown = {
            f"{column} = {row.cells[column][:24] or '(blank)'}": value
            for column, value in ranked[:_MAX_BARS]
        }
        if rest := ranked[_MAX_BARS:]:
            shown[pluralize(len(rest), "other column")] = sum(value for _, value in rest)
        text = (
            f"{own.output} is {format_number(own.value)}, "
            f"against {format_number(own.average)} for the average row"
        )
        chart = make_bar_chart("What moved it from the average", own.output, shown)
        blocks += [Facts([("Output", text)]), chart]
    for column, words in row.words.items():
        if top := {word: value for word, value in islice(words.items(), _MAX_BARS) if value}:
            title = f"What each word of {column} adds to {row.word_output}"
            blocks.append(make_bar_chart(title, row.word_output, top))
    return blocks


def make_shapley_chart(output: str, sizes: Mapping[str, float]) -> Chart:
    shown = dict(islice(sizes.items(), _MAX_BARS))
    return make_bar_chart(f"Reasons: mean size of each column's part in {output}", output, shown)
