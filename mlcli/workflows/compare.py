"""Fit several algorithms on one split, and rank them on dev."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from mlcli.core import registry
from mlcli.core.errors import RunFailed, UserError
from mlcli.core.learner import PATIENCE_SECONDS, PREDICTIVE
from mlcli.metrics.uncertainty import is_tied
from mlcli.model_selection.executors import Job, open_workers, share_files
from mlcli.model_selection.session import Session
from mlcli.render.blocks import Block, Cell, Facts, Finding, Result, Table
from mlcli.render.views.common import bar_chart
from mlcli.tasks.base import Family
from mlcli.tasks.run import Prepared, Run
from mlcli.workflows.config import Config
from mlcli.workflows.leaderboard import (
    Entry,
    attempt,
    blended_entry,
    prepare_contest,
    settings_by_algorithm,
    usual_algorithms,
)
from mlcli.workflows.save_run import Destination, package
from mlcli.workflows.train import judge_run


def compare(config: Config, session: Session) -> Result:
    config = replace(config, algorithms=tuple(dict.fromkeys(config.algorithms)))
    destination, shared = Destination(config), share_files([config])
    settings = settings_by_algorithm(config, config.algorithms or list(registry.ALGORITHMS))
    for name, params in settings.items():
        registry.create(name, params)
    with open_workers(config, shared, session) as workers:
        with shared.applied():
            family, prepared = prepare_contest(config, session)
        if prepared.task in PREDICTIVE and not (prepared.rows["dev"] or config.cv):
            raise UserError(
                "Algorithms are compared on dev rows, and there are none.", "Add --cv 5."
            )
        entries = [
            Entry(name, settings[name])
            for name in config.algorithms or usual_algorithms(family, prepared)
        ]
        for entry, outcome in workers.run(_jobs(config, family, prepared, entries, session)):
            if isinstance(outcome, UserError):
                entry.status, entry.reason = "failed", str(outcome)
            else:
                entry.run, entry.ranked = outcome
    done = [entry for entry in entries if entry.ranked is not None]
    if not done:
        reasons = " ".join(f"{entry.algorithm}: {entry.reason}" for entry in entries)
        raise RunFailed("No algorithm finished.", reasons)
    done += filter(None, [blended_entry(prepared, done, session)])

    metric = config.metric or family.metrics(prepared)[0]
    done.sort(key=lambda entry: entry.cost(metric))
    runs, best = [entry.run for entry in done if entry.run is not None], done[0]
    for entry, run in zip(done, runs, strict=True):
        rivals = [
            other for other in runs if other is not run and other.algorithm != registry.BLENDER
        ]
        judge_run(family, entry.trained_on(prepared), run, rivals, destination.path, session)
        assert best.ranked is not None and entry.ranked is not None
        if len(scored := entry.ranked.scored.get("dev", [])) == 1:
            entry.tied = is_tied(best.ranked.scored["dev"][0], scored[0], metric)
    saved = destination.keep(*package(family, best.trained_on(prepared), runs[0], session))
    return _result(
        prepared, done + [entry for entry in entries if entry.ranked is None], metric, saved
    )


def _jobs(
    config: Config,
    family: Family[Any],
    prepared: Prepared,
    entries: Sequence[Entry],
    session: Session,
) -> Iterator[tuple[Entry, Job[tuple[Run, Run]]]]:
    """The quickest first, leaving out those that there is no time for."""
    learners = {
        entry.algorithm: registry.create(entry.algorithm, entry.params) for entry in entries
    }
    forecasts = {}
    for name, learner in learners.items():
        # Settings that a forecast refuses are reported by the fit.
        with suppress(UserError):
            forecasts[name] = family.forecast(prepared, learner) * (1 + (config.cv or 0))
    for place, entry in enumerate(
        sorted(entries, key=lambda entry: forecasts.get(entry.algorithm, 0))
    ):
        name, left = entry.algorithm, session.deadline(config) - time.monotonic()
        forecast = forecasts.get(name, 0)
        is_wanted = bool(config.algorithms) or name == registry.DEFAULT
        # What can stop early still gets its turn under a time limit.
        fits_in = forecast < 3 * left or learners[name].needs_dev
        if place and left <= 0:
            entry.status, entry.reason = "skipped", "The time limit was reached."
        elif place and not (fits_in and (is_wanted or forecast < PATIENCE_SECONDS)):
            entry.status, entry.reason = "skipped", f"It would take about {forecast:,.0f} s."
        else:
            share = left / math.sqrt(len(entries) - place)
            yield entry, partial(attempt, config, Entry(name, entry.params), share)


def _result(
    prepared: Prepared, entries: Sequence[Entry], metric: str, saved: dict[str, Any]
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
        shown = [
            ranked.metrics.get("train", {}).get(metric),
            *map(ranked.judged_metrics.get, (metric, *extra)),
        ]
        verdict = (run.advice.verdict or "").replace("_", " ")
        rows.append([mark, entry.algorithm, *shown, verdict, f"{seconds:6.2f}"])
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
    }
    scores = {e.algorithm: e.ranked.judged_metrics.get(metric) for e in entries if e.ranked}
    plot = bar_chart(f"{metric} on {part}", metric, scores)
    return Result(document, blocks, findings, plots=[plot])
