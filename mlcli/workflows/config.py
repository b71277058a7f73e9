"""The options of a run, declared once for flags, YAML keys and docs."""

import os
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from mlcli.core.errors import UserError, listing
from mlcli.core.params import checked, declared, identifier, setting, spelled
from mlcli.core.registry import AGENT, DEFAULT, DETECTOR, canonical
from mlcli.storage.atomic import short_path

RUNS_VARIABLE = "MLCLI_RUNS_DIR"
PATH_KEYS = ("data", "dev", "test", "out", "runs_dir")
# Options that only mean something where a target is predicted.
SUPERVISED_KEYS = ("select", "log_target", "class_weight", "refit", "goal", "alone", "cv")
_TASKS = (
    "classification",
    "regression",
    "clustering",
    "reduction",
    "anomaly",
    "rules",
    "reinforcement",
)


@dataclass(frozen=True)
class Config:
    data: str | None = setting(None, "The CSV file, or - for standard input.", metavar="DATA")
    target: tuple[str, ...] = setting(
        (), "The column to predict. Repeat it for several.", flags=("-t",), metavar="COL"
    )
    algorithm: str | None = setting(
        None, f"See `mlcli algorithms`. Default: {DEFAULT}.", flags=("-a",), metavar="NAME"
    )
    algorithms: tuple[str, ...] = setting(
        (),
        "An algorithm to compare; repeat it. Default: all that suit.",
        flags=("-a", "--algorithm"),
    )
    params: dict[str, Any] = setting(
        {}, "A setting of the algorithm; repeat it.", flags=("-s", "--set"), metavar="KEY=VALUE"
    )
    task: str | None = setting(
        None,
        "Such as classification, regression or clustering. Default: inferred.",
        choices=_TASKS,
        metavar="KIND",
    )
    metric: str | None = setting(
        None, "What to rank by. Default: log_loss or rmse.", metavar="NAME"
    )
    positive: str | None = setting(None, "Of two classes, the one to detect.", metavar="LABEL")
    order: tuple[str, ...] = setting((), "The classes from lowest to highest.", flags=("--order",))

    split: str = setting(
        "auto",
        "Shares of train/dev/test. auto is 60/20/20, or 98/1/1 from 200,000 rows.",
        metavar="PARTS",
    )
    dev: str | None = setting(None, "A ready dev part; all of DATA is then train.", metavar="FILE")
    test: str | None = setting(None, "A ready test part.", metavar="FILE")
    group: str | None = setting(None, "Keep each group of rows in one part.", metavar="COL")
    order_by: str | None = setting(None, "Put the latest rows in dev and test.", metavar="COL")
    cv: int | None = setting(
        None, "Cross-validate in K folds of train+dev.", low=2, high=100, metavar="K"
    )

    drop: tuple[str, ...] = setting((), "Leave a column out; repeat it.", metavar="COL")
    types: dict[str, str] = setting(
        {},
        "Read a column as number, category, date or text, and keep it.",
        choices=("number", "category", "date", "text"),
        flags=("--type",),
        metavar="COL=KIND",
    )
    header: bool | None = setting(None, "Without a header, columns are c1, c2, ...")
    sep: str | None = setting(None, "The separator. Default: detected.", metavar="CHAR")
    encoding: str | None = setting(None, "The text encoding. Default: UTF-8.", metavar="NAME")
    decimal: str | None = setting(
        None, "The decimal mark, where it is ambiguous.", choices=(".", ",")
    )
    dates: str | None = setting(
        None,
        "How to read 01/02/2024, where it is ambiguous.",
        choices=("day-first", "month-first", "year-first"),
    )

    scale: str | None = setting(
        None,
        "Scaling of numbers, for algorithms that need it.",
        choices=("standard", "minmax", "robust", "none"),
    )
    select: int | None = setting(None, "Keep the K most informative features.", low=1, metavar="K")
    pca: int | None = setting(None, "Reduce the features to N components.", low=1, metavar="N")
    remove_outliers: float | None = setting(
        None, "Leave out this share of the oddest train rows.", above=0, high=0.5, metavar="SHARE"
    )
    detector: str = setting(DETECTOR, "What finds those rows.", metavar="NAME")
    log_target: bool = setting(False, "Fit the logarithm of a numeric target.")
    weight: str | None = setting(None, "A column of row weights.", metavar="COL")
    class_weight: str | None = setting(
        None, "balanced, or weights such as yes=5,no=1.", metavar="WEIGHTS"
    )
    threshold: str | None = setting(
        None,
        "Probability or anomaly score from which a row is flagged, or a metric to choose it by.",
        metavar="P|METRIC",
    )
    refit: bool = setting(False, "After scoring, fit the saved model on train+dev.")
    alone: bool = setting(False, "With several targets in one network, also train each alone.")
    goal: str | None = setting(
        None, "The score that is attainable, such as accuracy=0.97.", metavar="METRIC=VALUE"
    )
    env: str | None = setting(
        None, "A Gymnasium environment, or tic-tac-toe, in place of DATA.", metavar="ID"
    )

    trials: int | None = setting(
        None, "Settings to try. Default: 40, or as many as --time-limit allows.", low=1, metavar="N"
    )
    ranges: dict[str, Any] = setting(
        {},
        "Values of a setting to search, as k=1,5,25 or l2=1e-5..1; repeat it.",
        flags=("--range",),
        metavar="KEY=VALUES",
    )
    scheduler: str | None = setting(
        None, "Run on this Dask scheduler's workers.", metavar="ADDRESS"
    )
    seed: int = setting(0, "Fixes the split and the fit.", low=0, high=2**32, metavar="N")
    threads: int | None = setting(None, "Default: every available processor.", low=1, metavar="N")
    time_limit: float | None = setting(
        None, "Stop after this long, keeping the best so far.", above=0, metavar="SECONDS"
    )
    out: str | None = setting(
        None, "Where the model goes. Default: runs/ID.mlcli.", flags=("-o", "--out"), metavar="FILE"
    )
    runs_dir: str | None = setting(
        None, f"Where runs are kept. Default: ${RUNS_VARIABLE}, or runs.", metavar="DIR"
    )

    def updated(self, values: Mapping[str, Any], where: str = "") -> "Config":
        """With these keys overridden. Mappings are merged key by key."""
        values = {identifier(key): value for key, value in values.items()}
        if isinstance(values.get("split"), list):
            values["split"] = "/".join(map(str, values["split"]))
        if isinstance(weights := values.get("class_weight"), dict):
            values["class_weight"] = ",".join(f"{key}={value}" for key, value in weights.items())
        changes = checked(Config, values, "key", where)
        if changes.get("algorithm"):
            changes["algorithm"] = canonical(changes["algorithm"])
        changes["algorithms"] = tuple(map(canonical, changes.get("algorithms", self.algorithms)))
        # Settings belong to the algorithm that they were written for.
        switched = self.algorithm not in (None, changes.get("algorithm", self.algorithm))
        params = {identifier(key): value for key, value in changes.get("params", {}).items()}
        changes["params"] = params if switched else self.params | params
        # A ready dev part and a split exclude each other, so the later one replaces the earlier.
        if changes.get("dev") and "split" not in changes:
            changes["split"] = "auto"
        if changes.get("split", "auto") != "auto" and "dev" not in changes:
            changes["dev"] = None
        changes["types"] = self.types | changes.get("types", {})
        return replace(self, **changes)

    def given(self) -> dict[str, Any]:
        """The keys that differ from their defaults."""
        defaults = declared(Config)
        return {key: value for key, value in asdict(self).items() if value != defaults[key].default}

    def refuse(self, keys: Collection[str], user: str) -> None:
        """An option that would be ignored is refused instead."""
        if unused := [flags_of(key)[-1] for key in self.given() if key in keys]:
            raise UserError(f"{user} has no use for {listing(unused)}.", "Leave it out.")

    def with_absolute_paths(self) -> "Config":
        paths = {key: getattr(self, key) for key in PATH_KEYS}
        found: dict[str, Any] = {
            k: str(Path(p).absolute()) for k, p in paths.items() if p and p != "-"
        }
        return replace(self, **found)

    def with_short_paths(self) -> "Config":
        found: dict[str, Any] = {k: short_path(p) for k in PATH_KEYS if (p := getattr(self, k))}
        return replace(self, **found)

    def arguments(self) -> list[str]:
        """The command-line arguments that give this config."""
        words = []
        if self.data:
            words.append(
                f"./{self.data}" if self.data[:1] == "-" and self.data != "-" else self.data
            )
        for key, value in self.given().items():
            flag = flags_of(key)[0]
            if isinstance(value, bool):
                words.append(flag if value else f"--no-{flag[2:]}")
            elif isinstance(value, dict):
                words += [word for k, v in value.items() for word in (flag, f"{k}={spelled(v)}")]
            elif key != "data":
                items = value if isinstance(value, tuple) else (value,)
                words += [word for item in items for word in (flag, str(item))]
        return words

    @property
    def chosen_algorithm(self) -> str:
        return self.algorithm or (AGENT if self.env or self.task == "reinforcement" else DEFAULT)

    @property
    def runs_folder(self) -> Path:
        return Path(self.runs_dir or os.environ.get(RUNS_VARIABLE) or "runs")


def flags_of(key: str) -> tuple[str, ...]:
    flags = declared(Config)[key].setting.flags
    named = any(flag.startswith("--") for flag in flags)
    return flags if named else (*flags, f"--{key.replace('_', '-')}")
