"""Models that can be read directly: an equation, a tree's rules, or class profiles."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mlcli.algorithms.classic.naive_bayes import NaiveBayesModel
from mlcli.algorithms.linear.base import LinearModel
from mlcli.algorithms.linear.ordinal import ProportionalOdds
from mlcli.algorithms.preparation import Exponential
from mlcli.analysis.equation import Equation, equation_of
from mlcli.analysis.metrics import decide
from mlcli.core.dataset import Array, Dataset, Feature
from mlcli.core.errors import counted, listing, quoted
from mlcli.core.learner import Model
from mlcli.core.result import Block, Cell, Facts, Table, Verbatim, figure
from mlcli.data.target import Target
from mlcli.engines.composition import Columns, NeverCertain, chained
from mlcli.engines.design import Design
from mlcli.engines.linear import scores_of
from mlcli.engines.losses import Logistic, Softmax, Squared
from mlcli.engines.trees import Trees
from mlcli.kernels.trees import CHILD, FEATURE, LEAF, RULE

Reading = tuple[dict[str, Any], list[Block]]

_MOST_LINES = 30
_MOST_RULES = 2000
_MOST_COLUMNS = 6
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
            return _equation(equation, linear, errors, target, name)
        case [Trees() as tree] if len(tree.roots) == 1:
            return _rules(tree, features, target, name, x, threshold)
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
    equation: Equation, model: LinearModel, errors: Array | None, target: Target, name: str
) -> Reading:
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
        sizes = np.abs(model.parameters).max(axis=1)
        strength = [np.inf, *(sizes[min(terms)] for terms in equation.sums[1:])]
        shown = sorted(np.argsort(-np.array(strength))[:_MOST_LINES])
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


def _rules(
    tree: Trees,
    features: Sequence[Feature],
    target: Target,
    name: str,
    x: Array | None,
    threshold: float | None,
) -> Reading:
    counts = None if x is None else np.bincount(tree.leaves_of(x), minlength=len(tree.nodes))
    rules: list[dict[str, Any]] = []
    has_blanks = np.ones(len(features), bool) if x is None else np.isnan(x.sum(axis=0))
    for leaf, limits in _paths(tree, features):
        conditions = [
            _condition(features[at], limit, has_blanks[at]) for at, limit in limits.items()
        ]
        value = tree.values[tree.nodes[leaf, CHILD]]
        chosen = decide(value[None], target, threshold)[0]
        rule: dict[str, Any] = {
            "if": conditions,
            "then": target.classes[chosen] if target.classes else float(value[0]),
        }
        rule |= {"probability": float(value[chosen])} if target.classes else {}
        rules.append(rule | ({} if counts is None else {"rows": int(counts[leaf])}))
    rules.sort(key=lambda rule: -rule.get("rows", 0))
    lines = []
    for rule in rules[: _MOST_LINES // 2]:
        lines += [f"{'and' if at else ' if'} {text}" for at, text in enumerate(rule["if"])]
        about = [f"{rule['probability']:.0%}"] if target.classes else []
        about += [counted(rule["rows"], "row")] if "rows" in rule else []
        outcome = rule["then"] if target.classes else figure(rule["then"])
        lines += [f"  -> {name} = {outcome}" + f"  ({', '.join(about)})" * bool(about), ""]
    title = (
        "Rules"
        if len(rules) <= _MOST_LINES // 2
        else f"The {_MOST_LINES // 2} largest of {len(rules):,} rules"
    )
    return {"rules": rules[:_MOST_RULES]}, [Verbatim("\n".join(lines[:-1]), title)]


def _paths(tree: Trees, features: Sequence[Feature]) -> Iterator[tuple[int, dict[int, Any]]]:
    """Each leaf, with the limits on each feature on the way to it."""
    # For a number: above, at most, and whether blanks come this way. For a category: its bins.
    pending: list[tuple[int, dict[int, Any]]] = [(0, {})]
    while pending:
        node, limits = pending.pop()
        at, child, rule = tree.nodes[node, [FEATURE, CHILD, RULE]].tolist()
        if at == LEAF:
            yield node, limits
            continue
        cut = tree.cuts[node]
        if rule >= 0:
            low, high, blanks = limits.get(at, (-np.inf, np.inf, True))
            sides: Any = (
                (low, min(high, cut), blanks and not rule),
                (max(low, cut), high, blanks and rule),
            )
        else:
            codes = np.arange(len(features[at].levels))
            bits = np.unpackbits(
                tree.subsets[~rule].astype("<i8").view(np.uint8), bitorder="little"
            )
            right, reaching = bits[np.where(codes < cut, codes + 1, 0)] > 0, limits.get(at, True)
            sides = reaching & ~right, reaching & right
        pending += [(child + side, limits | {at: sides[side]}) for side in (1, 0)]


def _condition(feature: Feature, limit: Any, has_blanks: bool) -> str:
    if feature.kind == "category":
        inside, outside = (
            [feature.levels[at] for at in np.flatnonzero(s)] for s in (limit, ~limit)
        )
        if len(inside) > max(3, len(outside)):
            return (
                f"{feature.name} is not {listing(outside)}"
                if outside
                else f"{feature.name} is known"
            )
        return f"{feature.name} is {listing(inside).replace(', ', ' or ') or 'blank'}"
    low, high, blanks = limit
    if low >= high:
        return f"{feature.name} is blank"
    if feature.kind == "word" and (high < 1 or (low < 1 and high == np.inf)):
        word = feature.name.removeprefix(f"{feature.column}: ")
        return f"{feature.column} {'lacks' if high < 1 else 'has'} {quoted(word)}"
    above, most = (f"{cut:.{6 if 1e-3 < abs(cut) < 1e4 else 12}g}" for cut in (low, high))
    if high < np.inf:
        text = f"{above} < " * bool(low > -np.inf) + f"{feature.name} <= {most}"
    else:
        text = f"{feature.name} > {above}" if low > -np.inf else f"{feature.name} is not blank"
    return text + " (or blank)" * bool(blanks and has_blanks)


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
