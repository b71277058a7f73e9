"""The scores of each subgroup of the rows, by the values of a column."""

from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.errors import UserError
from mlcli.core.formatting import quote
from mlcli.core.matrix import Array
from mlcli.engines.mutual_information import bin_by_quantile
from mlcli.io import infer
from mlcli.io.categories import fit_levels
from mlcli.io.table import StringColumn, Table, to_strings
from mlcli.metrics.decisions import estimate_decision_rates
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.uncertainty import Estimate, compute_intervals
from mlcli.tasks.supervised.coverage import Coverage, RangeOutcomes

# Numbers with more values than this are put in bands.
_MAX_NUMBERS, _BANDS = 30, 5
_MAX_LEVELS = 100
_BLANK = "(blank)"


@dataclass(frozen=True)
class SubgroupScores:
    rows: int
    # The usual metrics, and the rates of selection and error, or the mean residual.
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]


def divide_rows(table: Table, column: str, rows: Array) -> dict[str, Array]:
    """Find, for each value of a column, the places among `rows` that have it."""
    table = replace(table, findings=[]).take(rows)
    cells = to_strings(table.columns[column])
    levels = fit_levels(cells, column, [])
    codes, names = levels.match(cells), dict(enumerate(levels.names))
    typed = infer.type_column(table, column)
    if typed.kind == "number" and not isinstance(values := typed.values, StringColumn):
        if len(names) > _MAX_NUMBERS:
            codes = np.where(np.isnan(values), -1, bin_by_quantile(values, _BANDS))
            spans = {code: values[codes == code] for code in np.unique(codes[codes >= 0])}
            names = {code: f"{own.min():.12g} to {own.max():.12g}" for code, own in spans.items()}
        else:
            names = dict(sorted(names.items(), key=lambda item: values[codes == item[0]][0]))
    if len(names) > _MAX_LEVELS:
        raise UserError(
            f"--by {quote(column)} would make {len(names):,} groups, and the limit is "
            f"{_MAX_LEVELS}.",
            "Use a column with fewer values.",
        )
    subgroups = {name: codes == code for code, name in names.items()}
    subgroups[_BLANK] = (codes < 0) | subgroups.get(_BLANK, False)
    return {name: np.flatnonzero(own) for name, own in subgroups.items() if own.any()}


def score_subgroup(scored: Predictions, outcomes: RangeOutcomes | None) -> SubgroupScores:
    metrics, intervals = scored.metrics(), compute_intervals(scored)
    if scored.target.classes:
        for name, rate in estimate_decision_rates(scored).items():
            metrics[name], intervals[name] = rate.value, rate.interval
    else:
        bias = Estimate.of(scored.y - scored.predicted, scored.weights, scored.groups, scored.time)
        metrics["mean_residual"], margin = bias.mean, bias.compute_margin()
        intervals["mean_residual"] = bias.mean - margin, bias.mean + margin
    if outcomes:
        found = Coverage.of(outcomes, scored)
        metrics["coverage"], intervals["coverage"] = found.coverage, found.interval
    finite = {name: ends for name, ends in intervals.items() if np.isfinite(ends).all()}
    return SubgroupScores(len(scored), metrics, finite)
