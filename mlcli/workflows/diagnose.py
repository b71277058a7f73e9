"""Would more rows, or a simpler or richer model, help? Measured by fitting again."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.core import registry
from mlcli.core.errors import UserError, unknown
from mlcli.core.learner import SUPERVISED
from mlcli.core.params import checked, declared, identifier, spelled, split_values
from mlcli.inspection import error_analysis
from mlcli.metrics.predictions import Scored
from mlcli.metrics.scoring import score
from mlcli.model_selection.session import Session
from mlcli.render.blocks import Advice, Block, Cell, Facts, Result, Table, figure
from mlcli.render.views.common import Reading, calibration_chart
from mlcli.tasks.base import Part, load_parts
from mlcli.tasks.supervised.diagnosis import unprepared
from mlcli.workflows.config import Config
from mlcli.workflows.load_model import open_model
from mlcli.workflows.refitter import Refitter
from mlcli.workflows.suggestions import train_command

_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
# Settings are compared on at most this many train rows.
_MOST_ROWS = 50_000
_MISTAKES = 5


def diagnose(model: str | None, options: Config, vary: str | None, session: Session) -> Result:
    opened = open_model(model, options)
    if opened.saved.task not in SUPERVISED:
        raise UserError("Only a supervised model with one target can be diagnosed by refitting.")
    parts = load_parts(opened, ["train", "dev"])
    refitter, dev = Refitter(opened, parts, session), parts[1]
    setting, values = _values_to_try(refitter, vary)
    outputs = opened.saved.held_out
    outputs = opened.saved.model.predict(dev.tasks[0].x) if outputs is None else outputs
    scored = replace(score(opened.schema, outputs, dev.tasks)[0], threshold=opened.saved.threshold)
    advice = Advice(**opened.saved.training["diagnosis"])
    learning = learning_curve(refitter)
    validation, best_value = _validation_curve(refitter, setting, values)
    remedies = _remedies(refitter, advice.verdict or "", [{setting: value} for value in best_value])
    document: dict[str, Any] = {
        "algorithm": refitter.algorithm,
        "metric": refitter.metric,
        "diagnosis": vars(advice),
    }
    blocks: list[Block] = [
        Facts([("Model", f"{refitter.algorithm}, {opened.path}")]),
        replace(advice, next=()),
    ]
    for found, shown in (learning, validation, _errors(scored, dev), remedies):
        document, blocks = document | found, blocks + shown
    findings = list(dict.fromkeys(refitter.findings))
    return Result(document, blocks, findings)


def learning_curve(refitter: Refitter) -> Reading:
    fewest = max(10, 2 * refitter.train.classes)
    sizes = [round(share * len(refitter.train)) for share in _SHARES]
    fits = {size: refitter.fit(size, refitter.algorithm, {}) for size in sizes if size >= fewest}
    runs = {size: run for size, run in fits.items() if run is not None}
    if len(runs) < 2:
        return {"learning_curve": None}, []
    named = {f"{size:,}": run for size, run in runs.items()}
    scores, chart = refitter.curve(
        f"Learning curve: {refitter.metric}", "rows", named, [*map(float, runs)]
    )
    *earlier, last = runs.values()
    gain = refitter.cost(earlier[-1]) - refitter.cost(last)
    # One doubling is a noisy measure, so two may speak for it.
    helps = gain > 0.02 * abs(refitter.cost(last)) and any(
        refitter.is_better(last, run) for run in earlier[-2:]
    )
    sentence = "More should help" if helps else "No clear gain from more"
    sentence += f": the last doubling {'improved' if gain > 0 else 'worsened'} "
    sentence += f"dev {refitter.metric} by {figure(abs(gain))}."
    document = {"rows": list(runs), **scores, "more_rows_help": helps}
    return {"learning_curve": document}, [chart, Facts([("Rows", sentence)])]


def _values_to_try(refitter: Refitter, vary: str | None) -> tuple[str, list[Any]]:
    learner = registry.create(refitter.algorithm, refitter.config.params)
    name, _, listed = (vary or learner.main_setting or "").partition("=")
    name, known = identifier(name), declared(type(learner))
    if not name:
        return name, []
    if name not in known:
        raise unknown("setting", name, known, f" of {refitter.algorithm}")
    rule = known[name]
    given = (
        split_values(listed)
        or rule.setting.tune
        or rule.setting.choices
        or (False, True) * (rule.kind is bool)
    )
    if not given:
        raise UserError(
            f"{name} has no usual range.", f"List the values to try: --vary {name}=1,2,4"
        )
    values = [checked(type(learner), {name: value}, "setting")[name] for value in given]
    current = getattr(learner.adapted(refitter.train), name)
    if not listed and current is not None and current not in values:
        values = (
            sorted([*values, current], reverse=values[0] > values[-1])
            if rule.kind in (int, float)
            else [*values, current]
        )
    return name, values


def _validation_curve(
    refitter: Refitter, setting: str, values: list[Any]
) -> tuple[Reading, list[Any]]:
    """Also gives the best value, if there is one."""
    rows = min(len(refitter.train), _MOST_ROWS)
    fits = {value: refitter.fit(rows, refitter.algorithm, {setting: value}) for value in values}
    runs = {value: run for value, run in fits.items() if run is not None}
    if not runs:
        return ({"validation_curve": None}, []), []
    title = f"Validation curve: {refitter.metric}" + f", on {rows:,} rows" * (
        rows < len(refitter.train)
    )
    scores, chart = refitter.curve(
        title, setting, {spelled(value): run for value, run in runs.items()}, []
    )
    best = min(runs, key=lambda value: refitter.cost(runs[value]))
    return (
        {"validation_curve": {"setting": setting, "values": list(runs), **scores, "best": best}},
        [chart],
    ), [best]


def _remedies(refitter: Refitter, verdict: str, found: list[dict[str, Any]]) -> Reading:
    rows, algorithm, config = (
        min(len(refitter.train), _MOST_ROWS),
        refitter.algorithm,
        refitter.config,
    )
    now = refitter.fit(rows, algorithm, {})
    if now is None:
        return {"remedies": []}, []
    verdicts = dict.fromkeys([verdict, "overfitting", "underfitting"])
    changes = [*found, *(c for v in verdicts for c in now.learner.remedies(v, refitter.train))]
    task = "classification" if refitter.train.classes else "regression"
    others = [
        name
        for name in registry.REFERENCES
        if name != algorithm and task in registry.learner_type(name).tasks
    ]
    tried: dict[str, dict[str, Any]] = {}
    plain = unprepared(config)
    candidates = [(algorithm, change, config) for change in changes]
    candidates.insert(0, (algorithm, {}, plain))
    for name, change, base in candidates + [(name, {}, plain) for name in others]:
        line, run = train_command(base, name, change), refitter.fit(rows, name, change, base)
        if run is not None and (run.params != now.params or base != config):
            differing = {k: v for k, v in change.items() if run.params.get(k) != now.params.get(k)}
            settings = [f"{key}={spelled(value)}" for key, value in differing.items()]
            settings = settings or [name + ", unprepared" * (base != config)]
            tried[line] = {
                "change": " ".join(settings),
                "dev": run.metrics["dev"][refitter.metric],
                "gain": refitter.cost(now) - refitter.cost(run),
                "beyond_chance": refitter.is_better(run, now),
                "command": line,
            }
    ranked = sorted(tried.values(), key=lambda remedy: -remedy["gain"])
    lines: list[list[Cell]] = [
        [r["change"], r["dev"], r["gain"], "yes" if r["beyond_chance"] else "no"] for r in ranked
    ]
    score_now = figure(now.metrics["dev"][refitter.metric])
    title = f"Remedies tried, against dev {refitter.metric} {score_now}"
    table = Table(title, ["change", "dev", "gain", "beyond chance"], lines)
    gaining = [remedy["command"] for remedy in ranked if remedy["gain"] > 0]
    sentence = (
        f"The best remedy is {ranked[0]['change']}." if gaining else "No remedy improved on dev."
    )
    return {"remedies": ranked}, [table, Advice(None, sentence, gaining[:1])]


def _errors(scored: Scored, dev: Part) -> Reading:
    present = np.flatnonzero(~np.isnan(dev.tasks[0].y))
    classes = [*scored.target.classes, "(unseen)"] if scored.target.classes else []
    slices = error_analysis.worst_slices(scored, dev.tasks[0].take(present))
    worst = []
    for at in error_analysis.confident_mistakes(scored, _MISTAKES):
        row = int(dev.rows[present[at]])
        mistake: dict[str, Any] = {
            "row": row + 1,
            "actual": float(scored.y[at]),
            "predicted": float(scored.predicted[at]),
        }
        if classes:
            mistake |= {
                "actual": classes[scored.labels[at]],
                "predicted": classes[scored.predicted[at]],
            }
            mistake["probability"] = float(scored.outputs[at, scored.predicted[at]])
        worst.append(mistake)
    document: dict[str, Any] = {"slices": slices, "mistakes": worst}
    blocks: list[Block] = []
    if slices:
        measure = "error rate" if classes else "mae"
        rows = [
            [s["slice"], s["rows"], s["error"], "yes" if s["beyond_chance"] else "no"]
            for s in slices
        ]
        title = f"Worst slices of dev, against {measure} {figure(slices[0]['overall'])}"
        blocks.append(Table(title, ["slice", "rows", measure, "beyond chance"], rows))
    if worst:
        title = "Most confident mistakes" if classes else "Largest mistakes"
        note = "`mlcli explain --row N` says why."
        blocks.append(
            Table(title, list(worst[0]), [list(mistake.values()) for mistake in worst], note)
        )
    if classes:
        document["calibration"] = error_analysis.calibration(scored)
        blocks.append(calibration_chart(scored))
    return document, blocks
