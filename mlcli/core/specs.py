"""The options of a run, in groups. Each is declared once, for flags, YAML, keywords and docs.

A function takes the narrowest group that it needs. A group's docstring is its heading in --help.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from mlcli.core import registry
from mlcli.core.cost import Cost
from mlcli.core.errors import UserError
from mlcli.core.formatting import join_limited
from mlcli.core.params import get_settings, setting

RUNS_VARIABLE = "MLCLI_RUNS_DIR"
# What `group` and `order_by` take in place of a column.
AUTO, NONE = "auto", "none"
# What stands in a spec in place of a path, by option, for a table that is a DataFrame.
FRAME_NAMES = {"data": "the DataFrame", "dev": "the dev DataFrame", "test": "the test DataFrame"}
_SUPERVISED = ("classification", "regression", "multitask")
_TABULAR = (*_SUPERVISED, "clustering", "reduction", "anomaly")
_TASKS = tuple(task for task in (*_TABULAR, "rules", "reinforcement") if task != "multitask")


@dataclass(frozen=True)
class ReadingSpec:
    """How to read a file."""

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
        tasks=(*_TABULAR, "rules"),
    )
    sheet: str | None = setting(None, "The sheet of a workbook that has several.", metavar="NAME")
    query: str | None = setting(
        None, "A SELECT, or a table's name, for an SQLite file.", metavar="SQL"
    )


@dataclass(frozen=True)
class SourceSpec:
    """Where the rows come from."""

    data: str | None = setting(
        None,
        "A CSV, Parquet, xlsx, JSON Lines or SQLite file, or - for standard input.",
        metavar="DATA",
    )
    dev: str | None = setting(
        None,
        "A ready dev part; all of DATA is then train.",
        metavar="FILE",
        tasks=(*_TABULAR, "rules"),
    )
    test: str | None = setting(
        None, "A ready test part.", metavar="FILE", tasks=(*_TABULAR, "rules")
    )
    env: str | None = setting(
        None,
        "A Gymnasium environment, or tic-tac-toe, in place of DATA.",
        metavar="ID",
        tasks=("reinforcement",),
    )
    # The sources that are already in memory, such as DataFrames, by the name that stands above.
    sources: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)


@dataclass(frozen=True)
class SchemaSpec:
    """The role and the type of each column."""

    target: tuple[str, ...] = setting(
        (),
        "The column to predict. Repeat it for several.",
        flags=("-t",),
        metavar="COL",
        tasks=(*_TABULAR, "rules"),
        is_common=True,
    )
    task: str | None = setting(
        None,
        "Such as classification, regression or clustering. Default: inferred.",
        choices=_TASKS,
        metavar="KIND",
    )
    positive: str | None = setting(
        None,
        "Of two classes, the one to detect.",
        metavar="LABEL",
        tasks=(*_SUPERVISED, "anomaly", "clustering"),
    )
    order: tuple[str, ...] = setting(
        (), "The classes from lowest to highest.", flags=("--order",), tasks=_TABULAR
    )
    drop: tuple[str, ...] = setting(
        (), "Leave a column out; repeat it.", metavar="COL", is_common=True
    )
    types: dict[str, str] = setting(
        {},
        "Read a column as number, category, date, tags or text, and keep it.",
        choices=("number", "category", "date", "tags", "text"),
        flags=("--type",),
        metavar="COL=KIND",
    )
    weight: str | None = setting(None, "A column of row weights.", metavar="COL", tasks=_TABULAR)
    exposure: str | None = setting(
        None,
        "A column that predictions are in proportion to, such as the years insured.",
        metavar="COL",
        tasks=_SUPERVISED,
    )


@dataclass(frozen=True)
class ValidationSpec:
    """How the rows are split."""

    split: str = setting(
        "auto",
        "Shares of train/dev/test. auto is 60/20/20, or 98/1/1 from 200,000 rows.",
        metavar="PARTS",
        is_common=True,
    )
    group: str | None = setting(
        None,
        "Keep each group of rows in one part. Default: auto, found in the data; or none.",
        metavar="COL",
        tasks=(*_TABULAR, "rules"),
        is_common=True,
    )
    order_by: str | None = setting(
        None,
        "Put the latest rows in dev and test. Default: auto, found in the data; or none.",
        metavar="COL",
        tasks=(*_TABULAR, "rules"),
        is_common=True,
    )
    cv: int | None = setting(
        None,
        "Cross-validate in K folds of train+dev, or none. compare and tune do up to 60,000 rows.",
        low=1,
        high=100,
        none=1,
        metavar="K",
        tasks=_SUPERVISED,
    )
    refit: bool | None = setting(
        None,
        "After scoring, fit the saved model on train+dev. Default: on, unless dev adds under 2%.",
        tasks=_TABULAR,
    )
    final: bool | None = setting(
        None,
        "Fit it on the test rows too. Default: on for a split by time, and without a target.",
        tasks=_TABULAR,
    )
    seed: int = setting(0, "Fixes the split and the fit.", low=0, high=2**32, metavar="N")

    @property
    def group_column(self) -> str | None:
        return None if self.group in (AUTO, NONE) else self.group

    @property
    def time_column(self) -> str | None:
        return None if self.order_by in (AUTO, NONE) else self.order_by

    @property
    def n_folds(self) -> int:
        """The number of folds that were asked for. A holdout is one."""
        return self.cv or 1


@dataclass(frozen=True)
class PreprocessingSpec:
    """The steps of the pipeline."""

    scale: str | None = setting(
        None,
        "Scaling of numbers, for algorithms that need it.",
        choices=("standard", "minmax", "robust", "none"),
        tasks=_TABULAR,
    )
    pairs: int | None = setting(
        None,
        "Add up to N sums, differences, products or ratios of two numbers.",
        low=1,
        high=100,
        metavar="N",
        tasks=_SUPERVISED,
    )
    crosses: int | None = setting(
        None,
        "Add up to N target-encoded combinations of two categories.",
        low=1,
        high=100,
        metavar="N",
        tasks=_SUPERVISED,
    )
    target_encode: int | None = setting(
        None,
        "Replace each category of this many levels or more by its out-of-fold mean target.",
        low=1,
        metavar="LEVELS",
        tasks=_SUPERVISED,
    )
    select: int | None = setting(
        None, "Keep the K most informative features.", low=1, metavar="K", tasks=_SUPERVISED
    )
    pca: int | None = setting(
        None,
        "Reduce the features to N components.",
        low=1,
        metavar="N",
        tasks=(*_SUPERVISED, "clustering"),
    )
    remove_outliers: float | None = setting(
        None,
        "Leave out this share of the most anomalous train rows.",
        above=0,
        high=0.5,
        metavar="SHARE",
        tasks=(*_SUPERVISED, "clustering"),
    )
    detector: str = setting(
        registry.DETECTOR, "What finds those rows.", metavar="NAME", tasks=_TABULAR
    )
    log_target: bool = setting(False, "Fit the logarithm of a numeric target.", tasks=_SUPERVISED)
    class_weight: str | None = setting(
        None,
        "Favour classes in the decision: balanced, or as in yes=5,no=1.",
        metavar="WEIGHTS",
        tasks=_SUPERVISED,
    )


@dataclass(frozen=True)
class ScoringSpec:
    """How a fit is scored and judged."""

    metric: str | None = setting(
        None,
        "What to rank by. Default: log_loss, rmse, or the cost's own.",
        metavar="NAME",
        is_common=True,
    )
    threshold: str | None = setting(
        None,
        "Probability or anomaly score from which a row is flagged, or a metric to choose it by.",
        metavar="P|METRIC",
        tasks=(*_SUPERVISED, "anomaly"),
    )
    error_costs: str | None = setting(
        None,
        "What a false positive and a false negative cost. The threshold is then the cheapest.",
        metavar="fp=A,fn=B",
        tasks=_SUPERVISED,
    )
    goal: str | None = setting(
        None,
        "The score that is attainable, such as accuracy=0.97.",
        metavar="METRIC=VALUE",
        tasks=_SUPERVISED,
    )
    alone: bool = setting(
        False, "With several targets in one network, also train each alone.", tasks=_SUPERVISED
    )


@dataclass(frozen=True)
class AlgorithmSpec:
    """The algorithms and their settings."""

    algorithm: str | None = setting(
        None,
        f"See `mlcli algorithms`. Default: {registry.DEFAULT}.",
        flags=("-a",),
        metavar="NAME",
        is_common=True,
    )
    algorithms: tuple[str, ...] = setting(
        (),
        "An algorithm to compare; repeat it. Default: all that suit.",
        flags=("-a", "--algorithm"),
        is_common=True,
    )
    params: dict[str, Any] = setting(
        {},
        "A setting of the algorithm; repeat it.",
        flags=("-s", "--set"),
        metavar="KEY=VALUE",
        is_common=True,
    )


@dataclass(frozen=True)
class SearchSpec:
    """What `tune` searches."""

    trials: int | None = setting(
        None,
        "Settings to try. Default: 40, or as many as --time-limit allows.",
        low=1,
        metavar="N",
        is_common=True,
    )
    ranges: dict[str, Any] = setting(
        {},
        "Values of a setting to search, as k=1,5,25 or l2=1e-5..1; repeat it.",
        flags=("--range",),
        metavar="KEY=VALUES",
        is_common=True,
    )


@dataclass(frozen=True)
class ResourceSpec:
    """Where, and for how long, the work runs."""

    scheduler: str | None = setting(
        None, "Run on this Dask scheduler's workers.", metavar="ADDRESS"
    )
    threads: int | None = setting(None, "Default: every available processor.", low=1, metavar="N")
    time_limit: float | None = setting(
        None,
        "Stop after this long, keeping the best so far.",
        above=0,
        metavar="SECONDS",
        is_common=True,
    )


@dataclass(frozen=True)
class OutputSpec:
    """Where results are written."""

    out: str | None = setting(
        None,
        "Where the model goes. Default: runs/ID.mlcli.",
        flags=("-o", "--out"),
        metavar="FILE",
        is_common=True,
    )
    predictions: str | None = setting(
        None, "Write the held-out predictions, beside the truth.", metavar="FILE", tasks=_SUPERVISED
    )
    runs_dir: str | None = setting(
        None, f"Where runs are kept. Default: ${RUNS_VARIABLE}, or runs.", metavar="DIR"
    )


@dataclass(frozen=True)
class RunSpec(ScoringSpec, PreprocessingSpec, ReadingSpec, ValidationSpec, SchemaSpec, SourceSpec):
    """Everything that a task needs to know, which is the same for every algorithm that it fits."""

    # The cost that the algorithms' settings name, by which all of them are scored.
    cost: Cost | None = None

    def get_given(self) -> dict[str, Any]:
        """Get the options that differ from their defaults."""
        rules = get_settings(type(self))
        return {
            key: value
            for key, rule in rules.items()
            if (value := getattr(self, key)) != rule.default
        }

    def refuse(self, keys: Collection[str], user: str) -> None:
        """Refuse any of these options, which `user` would otherwise ignore."""
        rules = get_settings(type(self))
        if unused := [rules[key].get_flags(key)[-1] for key in self.get_given() if key in keys]:
            raise UserError(f"{user} has no use for {join_limited(unused)}.", "Leave it out.")

    def refuse_for_task(self, task: str, user: str) -> None:
        rules = get_settings(type(self)).items()
        self.refuse(
            [key for key, rule in rules if rule.setting.tasks and task not in rule.setting.tasks],
            user,
        )
