"""Linear coefficients, the rules of a tree, and the class statistics of naive Bayes."""

from collections import defaultdict
from itertools import islice
from typing import Any

import numpy as np

from mlcli.core.formatting import format_number, join_limited, pluralize
from mlcli.core.matrix import Array
from mlcli.inspection.model_summary import (
    LinearSummary,
    ModelSummary,
    NaiveBayesSummary,
    TreeSummary,
)
from mlcli.render.blocks import Cell, Facts, TableBlock, Verbatim, View

_MAX_LINES, _MAX_COLUMNS, _MAX_CLASSES = 30, 6, 4
_MAX_SHOWN_RULES, _MAX_LISTED_RULES = 15, 2000
_OVERDISPERSED = 1.5


def view_model_summary(summary: ModelSummary) -> View:
    if isinstance(summary, LinearSummary):
        return _view_linear(summary)
    if isinstance(summary, TreeSummary):
        return _view_tree(summary)
    if isinstance(summary, NaiveBayesSummary):
        return _view_naive_bayes(summary)
    return View(
        {},
        [
            Facts(
                [("Terms", "After --pca the model works on components, not on the file's columns.")]
            )
        ],
    )


def _view_linear(summary: LinearSummary) -> View:
    target, terms, values = summary.target, summary.terms, summary.coefficients
    columns: dict[str, Array] = {"coefficient": values[:, 0]}
    title = f"{summary.response} = the sum of coefficient × term"
    document: dict[str, Any] = {"coefficients": dict(zip(terms, values[:, 0], strict=True))}
    if values.shape[1] > 1:
        columns = dict(zip(target.classes, values.T, strict=True))
        document["coefficients"] = {
            label: dict(zip(terms, own, strict=True)) for label, own in columns.items()
        }
        title = "Each class's score; probabilities are in proportion to exp(score)"
    elif target.classes:
        columns["odds ratio"] = np.exp(np.clip(values[:, 0], -700, 700))
        document["odds_ratios"] = dict(zip(terms[1:], columns["odds ratio"][1:], strict=True))
    elif summary.has_log_link:
        columns["factor"] = np.exp(np.clip(values[:, 0], -700, 700))
        document["factors"] = dict(zip(terms, columns["factor"], strict=True))
    if summary.cuts is not None:
        document["cuts"], cuts = summary.cuts, join_limited([*map(format_number, summary.cuts)], 12)
        title = f"Log odds of a higher class = the sum of coefficient × term, less a cut: {cuts}"
    elif target.positive is not None:
        title = f"Log odds of {target.classes[target.positive]} = the sum of coefficient × term"
    if summary.standard_errors is not None:
        columns["standard error"] = summary.standard_errors
        document["standard_errors"] = dict(zip(terms, summary.standard_errors, strict=True))
    notes = (
        [f"Categories are relative to {join_limited(summary.references)}."]
        if summary.references
        else []
    )
    if summary.dispersion is not None:
        document["dispersion"] = summary.dispersion
        if target.cost.power == 1 and summary.dispersion > _OVERDISPERSED:
            notes.append(
                f"The counts vary {format_number(summary.dispersion)} times as much as Poisson "
                f"counts do: multiply the standard errors by {summary.dispersion**0.5:.3g}."
            )
    if summary.n_unlisted:
        total = len(terms) + summary.n_unlisted
        notes.append(f"These are the strongest of {total:,} terms; --json has {len(terms):,}.")
    elif len(terms) > _MAX_LINES:
        notes.append(f"These are the strongest of {len(terms):,} terms; --json has all.")
    shown, listed = (
        sorted(np.argsort(-summary.strengths)[:_MAX_LINES]),
        dict(islice(columns.items(), _MAX_COLUMNS)),
    )
    rows = [[terms[i], *(_format_precisely(own[i]) for own in listed.values())] for i in shown]
    return View(document, [TableBlock(title, ["term", *listed], rows, " ".join(notes))])


def _format_precisely(value: float) -> str:
    return f"{value:> 12.6g}" if np.isfinite(value) else "-".rjust(12)


def _view_tree(summary: TreeSummary) -> View:
    rules, lines = summary.rules, list[str]()
    for rule in rules[:_MAX_SHOWN_RULES]:
        lines += [f"{'and' if i else ' if'} {text}" for i, text in enumerate(rule.conditions)]
        about = [] if rule.probability is None else [f"{rule.probability:.0%}"]
        if rule.rows is not None:
            about.append(pluralize(rule.rows, "row"))
        outcome = (
            rule.prediction if isinstance(rule.prediction, str) else format_number(rule.prediction)
        )
        line = f"  -> {summary.response} = {outcome}"
        lines += [f"{line}  ({', '.join(about)})" if about else line, ""]
    title = (
        "Rules"
        if len(rules) <= _MAX_SHOWN_RULES
        else f"The {_MAX_SHOWN_RULES} largest of {len(rules):,} rules"
    )
    keys = ("if", "then", "probability", "rows")
    listed = [
        {
            key: value
            for key, value in zip(keys, vars(rule).values(), strict=True)
            if value is not None
        }
        for rule in rules[:_MAX_LISTED_RULES]
    ]
    return View({"rules": listed}, [Verbatim("\n".join(lines[:-1]), title)])


def _view_naive_bayes(summary: NaiveBayesSummary) -> View:
    profiles: dict[str, dict[str, Any]] = {}
    cells: dict[str, list[Cell]] = defaultdict(list)
    for label, own in summary.classes.items():
        numbers = {name: {"mean": mean, "sd": sd} for name, (mean, sd) in own.numbers.items()}
        profiles[label] = {"share": own.frequency, "features": {**numbers, **own.categories}}
        cells["share of rows"].append(f"{own.frequency:.1%}")
        for name, (mean, sd) in own.numbers.items():
            cells[name].append(f"{format_number(mean)} ± {format_number(sd)}")
        for name, levels in own.categories.items():
            level = max(levels, key=levels.__getitem__)
            cells[name].append(f"{level} {levels[level]:.0%}")
        if own.words:
            profiles[label]["words"] = own.words
            cells["typical words"].append(", ".join(own.words))
    rows = [[name, *row[:_MAX_CLASSES]] for name, row in islice(cells.items(), _MAX_LINES)]
    is_cut = len(cells) > _MAX_LINES or len(profiles) > _MAX_CLASSES
    note = "--json has every class and feature." if is_cut else ""
    return View(
        {"profiles": profiles},
        [TableBlock("Class profiles", ["", *islice(profiles, _MAX_CLASSES)], rows, note)],
    )
