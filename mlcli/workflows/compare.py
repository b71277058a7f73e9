"""Fit several algorithms on one split, and rank them on dev."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mlcli.algorithms import registry
from mlcli.analysis.metrics import as_cost
from mlcli.analysis.uncertainty import is_tied
from mlcli.core.errors import RunFailed, UserError, unknown
from mlcli.core.learner import Learner, Model
from mlcli.core.result import Block, Cell, Facts, Finding, Result, Table
from mlcli.core.settings import declared, identifier
from mlcli.storage.config import Config
from mlcli.workflows.blending import blend_runs
from mlcli.workflows.crossvalidation import cross_validate
from mlcli.workflows.families.base import Family
from mlcli.workflows.run import Prepared, Run
from mlcli.workflows.session import Session
from mlcli.workflows.train import Destination, fit_run, judge_run, keep, prepare

# An algorithm that was not asked for by name is skipped if it would take longer than this.
_PATIENCE_SECONDS = 120


@dataclass
class _Entry:
    algorithm: str
    params: dict[str, Any]
    status: str = "ok"
    reason: str = ""
    run: Run | None = None
    # What it is ranked by: its run, or that run's cross-validation.
    ranked: Run | None = None
    tied: bool | None = None


def compare(config: Config, session: Session) -> Result:
    named = list(dict.fromkeys(config.algorithms))
    destination = Destination(config)
    settings = settings_by_algorithm(config, named or list(registry.ALGORITHMS))
    learners = {name: registry.create(name, params) for name, params in settings.items()}
    config = replace(config, algorithm=None)
    task_of = [learners[name] for name in named]
    family, prepared = prepare(config, task_of, session)
    metric = config.metric or family.metrics(prepared)[0]
    names = named or [
        name
        for name, entry in registry.ALGORITHMS.items()
        if entry.compared and family.suits(prepared, learners[name])
    ]
    if prepared.schema and prepared.schema.targets and not (prepared.rows["dev"] or config.cv):
        raise UserError("Algorithms are compared on dev rows, and there are none.", "Add --cv 5.")
    entries = [_Entry(name, settings[name]) for name in names]
    waiting = sorted(
        entries, key=lambda entry: family.forecast(prepared, learners[entry.algorithm])
    )
    for place, entry in enumerate(waiting):
        _attempt(
            entry,
            family,
            prepared,
            learners[entry.algorithm],
            session,
            len(waiting) - place,
            bool(named),
        )
    done = [entry for entry in entries if entry.ranked is not None]
    if not done:
        reasons = " ".join(f"{entry.algorithm}: {entry.reason}" for entry in entries)
        raise RunFailed("No algorithm finished.", reasons)
    if registry.BLENDER not in names:
        pairs = [(entry.run, entry.ranked) for entry in done if entry.run and entry.ranked]
        if blended := blend_runs(prepared, pairs, session):
            done.append(_Entry(registry.BLENDER, {}, run=blended[0], ranked=blended[1]))

    done.sort(key=lambda entry: _cost(entry, metric))
    runs = [entry.run for entry in done if entry.run is not None]
    best = done[0]
    for entry, run in zip(done, runs, strict=True):
        rivals = [
            other for other in runs if other is not run and other.algorithm != registry.BLENDER
        ]
        judge_run(family, _as_trained(prepared, entry), run, rivals, destination.path, session)
        assert best.ranked is not None and entry.ranked is not None
        if len(scored := entry.ranked.scored.get("dev", [])) == 1:
            entry.tied = is_tied(best.ranked.scored["dev"][0], scored[0], metric)
    saved = keep(family, _as_trained(prepared, best), runs[0], destination, session)
    entries = done + [entry for entry in entries if entry.ranked is None]
    return _result(prepared, entries, metric, saved)


def settings_by_algorithm(config: Config, names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """A setting goes to every algorithm that has it; ALGORITHM.SETTING goes to that one."""
    if config.algorithm is not None:
        # A config written for `train` keeps its settings for its own algorithm.
        own = declared(registry.learner_type(config.algorithm))
        params = {f"{config.algorithm}.{k}" if k in own else k: v for k, v in config.params.items()}
        params = {
            k: v
            for k, v in params.items()
            if config.algorithm in names or not k.startswith(config.algorithm)
        }
    else:
        params = config.params
    known = {name: declared(registry.learner_type(name)) for name in names}
    settings: dict[str, dict[str, Any]] = {name: {} for name in names}
    for key, value in sorted(params.items(), key=lambda item: "." in item[0]):
        owner, dot, setting = key.partition(".")
        first = f"{owner}_params" if dot else key
        owners = [name for name in names if identifier(first) in known[name]]
        if dot and not owners:
            owners = [registry.canonical(owner)]
        else:
            setting = key
        if not owners:
            raise unknown(
                "setting", key, sorted({name for names in known.values() for name in names})
            )
        for name in owners:
            if name not in settings:
                raise UserError(f"{key} is for {name}, which is not among the algorithms compared.")
            settings[name][setting] = value
    return settings


def _as_trained(prepared: Prepared, entry: _Entry) -> Prepared:
    """With the config of a `train` command that gives this entry's run."""
    config = replace(prepared.config, algorithm=entry.algorithm, params=entry.params, algorithms=())
    return replace(prepared, config=config)


def _attempt(
    entry: _Entry,
    family: Family[Any],
    prepared: Prepared,
    learner: Learner[Model],
    session: Session,
    waiting: int,
    named: bool,
) -> None:
    config = prepared.config
    left = session.deadline(config) - time.monotonic()
    forecast = family.forecast(prepared, learner) * (1 + (config.cv or 0))
    # What can stop early still gets its turn under a time limit.
    too_slow = forecast > _PATIENCE_SECONDS and not named and entry.algorithm != registry.DEFAULT
    is_first = "attempted" not in prepared.cache
    prepared.cache["attempted"] = True
    if not is_first and (too_slow or left <= 0 or (forecast > 3 * left and not learner.needs_dev)):
        entry.status, entry.reason = "skipped", f"It would take about {forecast:,.0f} s."
        entry.reason = entry.reason if left > 0 else "The time limit was reached."
        return
    deadline = time.monotonic() + left / math.sqrt(waiting) / (1 + (config.cv or 0))
    try:
        run = fit_run(family, _as_trained(prepared, entry), learner, session, deadline)
        if run.model is None:
            raise RunFailed(run.advice.evidence)
        entry.ranked = cross_validate(family, prepared, learner, session, run) if config.cv else run
        entry.run = run
    except (UserError, MemoryError) as error:
        entry.status, entry.reason = "failed", str(error) or "Out of memory."


def _cost(entry: _Entry, metric: str) -> float:
    value = entry.ranked.judged_metrics.get(metric, math.nan) if entry.ranked else math.nan
    return math.inf if value is None or math.isnan(value) else as_cost(metric, value)


def _result(
    prepared: Prepared, entries: Sequence[_Entry], metric: str, saved: dict[str, Any]
) -> Result:
    best, config = entries[0], prepared.config
    assert best.run is not None and best.ranked is not None
    # Beside the metric stands the one that people read most easily.
    extra = [
        name for name in ("accuracy", "r2") if name in best.ranked.judged_metrics and name != metric
    ]
    baseline = best.ranked.baseline
    rows: list[list[Cell]] = []
    results, findings = [], list(prepared.findings)
    for entry in entries:
        result: dict[str, Any] = {
            "algorithm": entry.algorithm,
            "status": entry.status,
            "metrics": {},
        }
        run, ranked = entry.run, entry.ranked
        if run is None or ranked is None:
            results.append(result | {"reason": entry.reason})
            findings.append(
                Finding(entry.status, f"{entry.algorithm} {entry.status}: {entry.reason}")
            )
            rows.append(["", entry.algorithm, None, None, *[None] * len(extra), entry.status, None])
            continue
        findings += [finding for finding in run.context.findings if finding not in findings]
        seconds = ranked.seconds.get("fit", 0) + ranked.seconds.get("score", 0)
        results.append(
            result
            | {"params": run.params, "metrics": ranked.metrics, "tied": entry.tied}
            | {
                "diagnosis": vars(run.advice),
                "details": run.context.details,
                "seconds": ranked.seconds,
            }
        )
        mark = "*" if entry is best else "=" if entry.tied else ""
        scores = [
            ranked.metrics.get("train", {}).get(metric),
            *map(ranked.judged_metrics.get, (metric, *extra)),
        ]
        verdict = (run.advice.verdict or "").replace("_", " ")
        rows.append([mark, entry.algorithm, *scores, verdict, f"{seconds:6.2f}"])
    rows.append(["", "baseline", None, *map(baseline.get, (metric, *extra)), "", ""])
    part = f"{config.cv}-fold" if config.cv else "dev" if "dev" in best.ranked.metrics else "all"
    header = [
        "",
        "algorithm",
        "train",
        part,
        *(f"{part} {name}" for name in extra),
        "verdict",
        "time/s",
    ]
    note = "* best" + "   = tied with it, by a paired test at 5%" * (best.tied is not None)
    blocks: list[Block] = [Facts(prepared.facts), Table(f"Ranked by {metric}", header, rows, note)]
    blocks += [best.run.advice, Facts([("Saved", f"{saved['model']} ({best.algorithm})")])]
    document = {
        "metric": metric,
        "best": best.algorithm,
        **{key: saved[key] for key in ("task", "rows", "model", "id")},
        "cv": config.cv,
        "baseline": baseline,
        "results": results,
        "findings": [vars(finding) for finding in findings],
    }
    return Result(document, blocks, findings)
