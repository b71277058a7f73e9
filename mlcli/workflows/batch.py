"""Run every combination of a grid that has not been run yet."""

import hashlib
import json
import shlex
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from mlcli.core import registry
from mlcli.core.errors import TimedOut, UserError, counted
from mlcli.core.learner import SUPERVISED
from mlcli.core.params import checked
from mlcli.core.splitters import parse_shares
from mlcli.io.content import digest_of, read_content
from mlcli.model_selection.executors import Job, cores, open_workers, share_files
from mlcli.model_selection.session import Session
from mlcli.render.blocks import Facts, Finding, Result
from mlcli.storage.model_file import SavedModel
from mlcli.storage.run_store import RunStore
from mlcli.workflows import run_records
from mlcli.workflows.config import PATH_KEYS, Config
from mlcli.workflows.grid import BatchOptions, Grid, load_grid
from mlcli.workflows.leaderboard import settings_by_algorithm
from mlcli.workflows.save_run import Destination, package, recorded
from mlcli.workflows.suggestions import data_only, with_settings
from mlcli.workflows.train import fit_run, judge_run, prepare

Record = dict[str, Any]
Outcome = tuple[Record, SavedModel | None]

# A worker is killed this long after a run's timeout, if the run has not stopped by itself.
_GRACE_SECONDS = 1
# Stands for the model's path in advice, which is only known when the run is kept.
_MODEL = "MODEL"


def batch(path: str, flags: Config, own: dict[str, Any], retry: bool, session: Session) -> Result:
    grid = load_grid(path)
    base = grid.base.updated(flags.given())
    options = replace(grid.options, **checked(BatchOptions, own, "option"))
    base.refuse(("out", "cv", "trials", "ranges"), "A batch")
    configs = _configs(replace(grid, base=base), path)
    shared, store = (
        share_files(replace(c, scheduler=base.scheduler) for c in configs),
        RunStore(base.runs_folder),
    )
    with shared.applied():
        planned = _fingerprinted(configs, session)
    records = _earlier_records(store, planned, options, retry)
    missing, reused = [key for key in planned if key not in records], len(records)
    threads = max(1, cores(base) // max(len(missing), 1))

    def jobs() -> Iterator[tuple[str, Job[Outcome]]]:
        for key in missing:
            if (left := session.deadline(base) - time.monotonic()) > 0:
                config = replace(
                    planned[key],
                    threads=base.threads if base.scheduler else threads,
                    time_limit=None,
                )
                yield key, partial(_run, config, min(left, options.timeout or left))

    if missing:
        with open_workers(base, shared, session, len(missing)) as workers:
            for key, outcome in workers.run(
                jobs(), options.timeout and options.timeout + _GRACE_SECONDS
            ):
                # What the whole command's limit cut short is still missing.
                if not (
                    isinstance(outcome, TimedOut) and time.monotonic() > session.deadline(base)
                ):
                    records[key] = _keep(planned[key], key, outcome, options)
                    _keep_best(store, list(records.values()), base.metric, options.keep)
                session.progress("Runs", len(records), len(planned))
    _keep_best(store, list(records.values()), base.metric, options.keep)
    return _result(
        [records[key] for key in planned if key in records], len(planned), reused, base, store
    )


def _configs(grid: Grid, path: str) -> list[Config]:
    """Checked, without repeats, and with those that share their rows together."""
    where, base = f" in {path}", replace(grid.base, algorithm=None)
    usual = (
        (grid.base.algorithm,)
        if grid.base.algorithm
        else base.algorithms or (base.chosen_algorithm,)
    )
    changed = [base.updated(change, where) for change in grid.changes]
    names = list(
        dict.fromkeys(name for c in changed for name in ([c.algorithm] if c.algorithm else usual))
    )
    groups: dict[str, dict[str, Config]] = {}
    for config in changed:
        settings = settings_by_algorithm(replace(config, algorithm=None), names)
        for name in [config.algorithm] if config.algorithm else usual:
            own = with_settings(replace(config, params={}), name, settings[name])
            groups.setdefault(repr(data_only(own)), {})[repr(own)] = own
    configs = [config for group in groups.values() for config in group.values()]
    return sorted(configs, key=lambda config: config.data or "")


def _fingerprinted(configs: Sequence[Config], session: Session) -> dict[str, Config]:
    """By a hash of everything that decides a run's result. Reads and checks every file."""
    digests: dict[str, str] = {}
    planned, seen = {}, set()
    for config in configs:
        session.progress("Checking", 0, 0)
        parse_shares(config.split, 0)
        for source in filter(None, (config.data, config.dev, config.test)):
            if source not in digests:
                digests[source] = digest_of(read_content(source, config.encoding))
        rows = (
            repr(replace(data_only(config), seed=0, split="")),
            _tasks_of(config)[0] in SUPERVISED,
        )
        if rows not in seen:
            seen.add(rows)
            _check_rows(config, session)
        deciding = replace(
            config, threads=None, time_limit=None, runs_dir=None, metric=None
        ).given()
        deciding |= {
            key: digests[deciding[key]] for key in ("data", "dev", "test") if key in deciding
        }
        planned[hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()] = config
    return planned


def _tasks_of(config: Config) -> tuple[str, ...]:
    return registry.learner_type(config.chosen_algorithm).tasks


def _check_rows(config: Config, session: Session) -> None:
    """Refuses what is wrong with the table or its options. A mere misfit only fails its own run."""
    try:
        prepare(config, [registry.create(config.chosen_algorithm, config.params)], session)
    except UserError:
        if _tasks_of(config)[0] not in SUPERVISED:
            raise
        prepare(config, [], session)


def _earlier_records(
    store: RunStore, planned: dict[str, Config], options: BatchOptions, retry: bool
) -> dict[str, Record]:
    latest: dict[str, Record] = {}
    for record in store.newest_first():
        if record.get("fingerprint") in planned:
            latest.setdefault(record["fingerprint"], record)

    def stands(record: Record) -> bool:
        has_more_time = record["status"] == "timeout" and record.get("timeout") != options.timeout
        return bool(record["status"] == "ok" or not (retry or has_more_time))

    return {key: record for key, record in latest.items() if stands(record)}


def _run(config: Config, seconds: float, session: Session) -> Outcome:
    learner = registry.create(config.algorithm or "", config.params)
    family, prepared = prepare(config, [learner], session)
    run = fit_run(family, prepared, learner, session, time.monotonic() + seconds)
    if run.context.timed_out:
        raise TimedOut("It ran out of time.")
    judge_run(family, prepared, run, [], _MODEL, session)
    return package(family, prepared, run, session)


def _keep(config: Config, key: str, outcome: Outcome | UserError, options: BatchOptions) -> Record:
    destination, more = Destination(config), {"fingerprint": key, "timeout": options.timeout}
    if isinstance(outcome, UserError):
        document: Record = dict.fromkeys(("task", "data_sha256")) | {
            "algorithm": config.algorithm,
            "params": vars(registry.create(config.algorithm or "", config.params)),
            "config": recorded(config),
            "diagnosis": {"verdict": None},
            **{name: {} for name in ("rows", "metrics", "seconds")},
        }
        status = "timeout" if isinstance(outcome, TimedOut) else "failed"
        destination.keep(document, None, status=status, error=str(outcome), **more)
    else:
        document, saved = outcome
        # A worker elsewhere has resolved the paths against its own folder.
        own = recorded(config)
        document["config"] |= {name: own[name] for name in PATH_KEYS}
        saved = saved and replace(saved, config=document["config"])
        advice = document["diagnosis"]
        path = shlex.quote(destination.path)
        advice["next"] = [
            line.replace(f"evaluate {_MODEL}", f"evaluate {path}") for line in advice["next"]
        ]
        destination.keep(
            document, saved, **more, **({} if saved else {"error": advice["evidence"]})
        )
    return destination.store.read(destination.id) or {}


def _keep_best(
    store: RunStore, records: Sequence[Record], metric: str | None, count: int | None
) -> None:
    if count is None:
        return
    seen = Counter[str]()
    scored = (
        r for r in records if r["model"] and (metric is None or metric in run_records.scores_of(r))
    )
    for record in run_records.ranked(scored, metric):
        seen[table := f"{run_records.problem_of(record)} {run_records.has_dev(record)}"] += 1
        if seen[table] > count:
            store.remove(record["id"], model_only=True)
            record["model"] = None


def _result(
    records: list[Record], planned: int, reused: int, base: Config, store: RunStore
) -> Result:
    statuses = Counter(record["status"] for record in records)
    failed = [record for record in records if record["status"] != "ok"]
    errors = Counter(f"{record['algorithm']}: {record.get('error')}" for record in failed)
    findings = [
        Finding("failed", f"{counted(count, 'run')} of {text}")
        for text, count in errors.most_common(10)
    ]
    if len(records) < planned:
        message = f"The time limit left {counted(planned - len(records), 'run')} for next time."
        findings.append(Finding("time_limit", message))
    counts = {
        "planned": planned,
        "ran": len(records) - reused,
        "reused": reused,
        "failed": len(failed),
    }
    outcomes = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    facts = [
        ("Runs", f"{outcomes}; {counts['ran']:,} run now, {reused:,} before"),
        ("Kept", f"in {store.folder}"),
    ]
    ranked = run_records.ranked(records, base.metric)
    table = run_records.groups_table(run_records.grouped(ranked, base.metric), base.metric)
    document = counts | {"runs": [*map(run_records.summary, ranked)]}
    return Result(document, [table, Facts(facts)], findings, exit_status=int(bool(failed)))
