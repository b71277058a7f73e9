"""Run every combination of a grid that has not been run yet."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from mlcli import __version__
from mlcli.core import registry
from mlcli.core.errors import TimedOut, UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import pluralize
from mlcli.core.learner import SUPERVISED, Learner
from mlcli.core.params import validate_settings
from mlcli.core.splitters import parse_shares
from mlcli.io.content import STANDARD_INPUT
from mlcli.io.source import open_file
from mlcli.model_selection.executors import Job, count_workers, open_executor
from mlcli.model_selection.session import Progress, Session, ignore_progress, open_session
from mlcli.storage.atomic import check_output
from mlcli.storage.run_store import RunStore, make_run_id
from mlcli.workflows.candidates import assign_settings
from mlcli.workflows.config import PATH_KEYS, TABLE_KEYS, Config
from mlcli.workflows.grid import BatchOptions, Grid, load_grid
from mlcli.workflows.result import Result
from mlcli.workflows.results import TrainResult
from mlcli.workflows.run_records import Record, get_scores, has_dev, identify_problem, rank_records
from mlcli.workflows.save_run import RunDestination
from mlcli.workflows.split_cache import DataChanged, SplitCache
from mlcli.workflows.train import train_on_splits

# A worker is killed this long after a run's timeout, if the run has not stopped by itself.
_GRACE_SECONDS = 1


@dataclass(frozen=True)
class BatchResult(Result):
    # The record of each run that has one, the best first.
    records: list[Record]
    planned: int
    reused: int
    metric: str | None
    folder: Path
    findings: list[Finding]

    @property
    def failed(self) -> int:
        return sum(record["status"] != "ok" for record in self.records)


def batch(
    path: str, flags: Config, own: dict[str, Any], retry: bool, progress: Progress = ignore_progress
) -> BatchResult:
    grid = load_grid(path)
    base = grid.base.update(flags.get_given())
    options = replace(grid.options, **validate_settings(BatchOptions, own, "option"))
    base.refuse(("out", "predictions", "cv", "trials", "ranges"), "A batch")
    configs, store = _list_configs(replace(grid, base=base), path), RunStore(base.runs_folder)
    # Standard input can be read only once, and a cluster's workers cannot read our disk.
    names = {name for config in configs for key in TABLE_KEYS if (name := getattr(config, key))}
    cache = SplitCache(
        {n: open_file(n).preload() for n in names if base.scheduler or n == STANDARD_INPUT}
    )
    with open_session(base, progress) as session:
        planned = _plan_runs(configs, cache, session)
        records = _find_earlier_records(store, planned, options, retry)
        _update_table_paths(store, records, planned)
        records = _drop_lost_models(records, base.metric, options.keep)
        missing, reused = [key for key in planned if key not in records], len(records)
        threads = (
            base.threads if base.scheduler else max(1, count_workers(base) // max(len(missing), 1))
        )

        def make_jobs() -> Iterator[tuple[str, Job[TrainResult]]]:
            for key in missing:
                if (left := session.seconds_left) > 0:
                    config = replace(planned[key], threads=threads, time_limit=None)
                    yield (
                        key,
                        Job(partial(_run, config), min(left, options.timeout or left), threads),
                    )

        if missing:
            check_output(store.model_path(make_run_id()), [])
            with open_executor(base, cache, progress, len(missing)) as executor:
                for key, outcome in executor.run(
                    make_jobs(), options.timeout and options.timeout + _GRACE_SECONDS
                ):
                    if isinstance(outcome, DataChanged):
                        raise outcome
                    # What the whole command's limit cut short is still missing.
                    if not (isinstance(outcome, TimedOut) and session.seconds_left < 0):
                        records[key] = _save(planned[key], key, outcome, options)
                        _keep_best(store, list(records.values()), base.metric, options.keep)
                    progress("Runs", len(records), len(planned))
    done = [records[key] for key in planned if key in records]
    _keep_best(store, done, base.metric, options.keep)
    findings = _report_failures(done, len(planned))
    return BatchResult(
        rank_records(done, base.metric), len(planned), reused, base.metric, store.folder, findings
    )


def _list_configs(grid: Grid, path: str) -> list[Config]:
    """List the runs without repeats, and with those that share their rows together."""
    where, base = f" in {path}", replace(grid.base, algorithm=None)
    usual = (
        (grid.base.algorithm,)
        if grid.base.algorithm
        else base.algorithms or (base.chosen_algorithm,)
    )
    changed = [base.update(change, where) for change in grid.changes]
    names = list(
        dict.fromkeys(name for c in changed for name in ([c.algorithm] if c.algorithm else usual))
    )
    groups: dict[str, dict[str, Config]] = {}
    for config in changed:
        settings = assign_settings(replace(config, algorithm=None), names)
        for name in [config.algorithm] if config.algorithm else usual:
            own = replace(config, params={}).with_algorithm(name, settings[name])
            groups.setdefault(repr(own.to_run_spec()), {})[repr(own)] = own
    configs = [config for group in groups.values() for config in group.values()]
    return sorted(configs, key=lambda config: config.data or "")


def _plan_runs(configs: Sequence[Config], cache: SplitCache, session: Session) -> dict[str, Config]:
    """Key each run by a hash of everything that decides its result. Reads and checks every file."""
    planned, seen = {}, set()
    for config in configs:
        session.progress("Checking", 0, 0)
        parse_shares(config.split, 0)
        digests = cache.pin_tables(config)
        learner = registry.create(config.chosen_algorithm, config.params)
        rows = repr(replace(config.to_run_spec(), seed=0, split="")), learner.tasks[0] in SUPERVISED
        if rows not in seen:
            seen.add(rows)
            _check_rows(config, learner, cache, session)
        deciding = replace(
            config, threads=None, time_limit=None, runs_dir=None, metric=None
        ).get_given()
        # Another version may have other defaults.
        deciding |= digests | {"version": __version__}
        planned[hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()] = config
    return planned


def _check_rows(config: Config, learner: Learner[Any], cache: SplitCache, session: Session) -> None:
    """Refuse what is wrong with the table or its options. A mere misfit only fails its own run."""
    try:
        cache.load(config, [learner], session)
    except UserError:
        if learner.tasks[0] not in SUPERVISED:
            raise
        cache.load(config, [], session)


def _find_earlier_records(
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


def _update_table_paths(
    store: RunStore, records: dict[str, Record], planned: dict[str, Config]
) -> None:
    """Point reused runs at their tables, which are known by content and may have been renamed."""
    for key, record in records.items():
        config = planned[key].to_record()
        if moved := {k: config[k] for k in TABLE_KEYS if record["config"].get(k) != config[k]}:
            record["config"] |= moved
            if "lost_model" not in record:
                store.update_config(record["id"], moved)


def _drop_lost_models(
    records: dict[str, Record], metric: str | None, count: int | None
) -> dict[str, Record]:
    """Leave out, so that they run again, the runs that should have a model and don't."""
    done = [record for record in records.values() if record["status"] == "ok"]
    surplus = {record["id"] for record in _list_surplus(done, metric, count)}
    lost = {record["id"] for record in done if not record["model"]} - surplus
    return {key: record for key, record in records.items() if record["id"] not in lost}


def _run(config: Config, cache: SplitCache, session: Session) -> TrainResult:
    splits = cache.load(config, [registry.create(config.chosen_algorithm, config.params)], session)
    result = train_on_splits(splits, config, session)
    if any(finding.code == "time_limit" for finding in result.findings):
        raise TimedOut("It ran out of time.")
    return replace(result, report=None)


def _save(
    config: Config, key: str, outcome: TrainResult | UserError, options: BatchOptions
) -> Record:
    destination, more = RunDestination(config), {"fingerprint": key, "timeout": options.timeout}
    if isinstance(outcome, UserError):
        destination.save_failure(config, outcome, **more)
    else:
        # A worker elsewhere has resolved the paths against its own folder.
        paths = {key: value for key, value in config.to_record().items() if key in PATH_KEYS}
        if outcome.trained is None:
            more["error"] = outcome.diagnosis.evidence
        destination.save(replace(outcome, config=outcome.config | paths), **more)
    return destination.store.read(destination.id) or {}


def _list_surplus(records: Sequence[Record], metric: str | None, count: int | None) -> list[Record]:
    """List the runs that are not among the `count` best of their table."""
    if count is None:
        return []
    seen, surplus = Counter[str](), []
    scored = (r for r in records if metric is None or metric in get_scores(r))
    # Of tied runs, one that has its model comes first.
    for record in rank_records(sorted(scored, key=lambda r: not r["model"]), metric):
        seen[table := f"{identify_problem(record)} {has_dev(record)}"] += 1
        if seen[table] > count:
            surplus.append(record)
    return surplus


def _keep_best(
    store: RunStore, records: Sequence[Record], metric: str | None, count: int | None
) -> None:
    for record in _list_surplus([r for r in records if r["model"]], metric, count):
        store.remove(record["id"], model_only=True)
        record["model"] = None


def _report_failures(records: Sequence[Record], planned: int) -> list[Finding]:
    errors = Counter(f"{r['algorithm']}: {r.get('error')}" for r in records if r["status"] != "ok")
    findings = [
        Finding("failed", f"{pluralize(count, 'run')} of {text}")
        for text, count in errors.most_common(10)
    ]
    if len(records) < planned:
        message = f"The time limit left {pluralize(planned - len(records), 'run')} for next time."
        findings.append(Finding("time_limit", message))
    return findings
