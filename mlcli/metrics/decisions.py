"""What acting on a classifier gives: rates of selection and of error, their cost, and lift."""

import math
from dataclasses import dataclass

import numpy as np

from mlcli.core.matrix import Array
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.uncertainty import Z95, Estimate, count_independent_rows

_LIFT_SHARES = np.array([1, 5, 10, 20, 30, 40, 50, 75, 100]) / 100


@dataclass(frozen=True)
class Rate:
    """A share of rows with its 95% interval. NaN where there are no rows."""

    value: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Decision:
    """The cost per row of acting on the model, and of the two ways to act without one."""

    threshold: float
    fp: float
    fn: float
    selection_rate: float
    expected_cost: float
    # Of flagging no row, and of flagging all.
    do_nothing_cost: float
    flag_all_cost: float
    # Against doing nothing.
    saving: float
    saving_interval: tuple[float, float]


@dataclass(frozen=True)
class LiftRow:
    """What flagging the `share` of rows with the highest probabilities would give."""

    share: float
    rows: int
    threshold: float
    precision: float
    recall: float
    # The precision over that of flagging at random.
    lift: float


def estimate_rate(is_true: Array, scored: Predictions, among: Array | None = None) -> Rate:
    """Estimate a share of the rows, or of those marked `among`, with Wilson's interval."""
    if among is not None:
        is_true, scored = is_true[among], scored.take(np.flatnonzero(among))
    if not scored.weights.any():
        return Rate(math.nan, (math.nan, math.nan))
    value = min(1.0, float(np.average(is_true, weights=scored.weights)))
    pseudo = Z95**2 / count_independent_rows(1.0 * is_true, scored)
    middle, margin = value + pseudo / 2, math.sqrt(pseudo * (value * (1 - value) + pseudo / 4))
    low, high = ((middle + sign * margin) / (1 + pseudo) for sign in (-1, 1))
    return Rate(value, (min(max(low, 0.0), value), max(min(high, 1.0), value)))


def estimate_decision_rates(scored: Predictions) -> dict[str, Rate]:
    """Estimate the error rate, and for two classes the selection rate and that of each error."""
    rates = {"error_rate": estimate_rate(scored.predicted != scored.labels, scored)}
    if (positive := scored.target.positive) is None:
        return rates
    is_flagged, is_positive = scored.predicted == positive, scored.labels == positive
    return rates | {
        "base_rate": estimate_rate(is_positive, scored),
        "selection_rate": estimate_rate(is_flagged, scored),
        "false_positive_rate": estimate_rate(is_flagged, scored, ~is_positive),
        "false_negative_rate": estimate_rate(~is_flagged, scored, is_positive),
    }


def summarize_decision(scored: Predictions) -> Decision | None:
    """Summarize the costs of predictions that have them."""
    if (costs := scored.error_costs) is None:
        return None
    is_positive, paid = scored.labels == scored.target.positive, scored.compute_error_costs()
    saving = Estimate.of(costs.fn * is_positive - paid, scored.weights, scored.groups, scored.time)
    shares, margin = scored.weights / scored.weights.sum(), saving.compute_margin()
    return Decision(
        threshold=0.5 if scored.threshold is None else scored.threshold,
        fp=costs.fp,
        fn=costs.fn,
        selection_rate=float(shares @ (scored.predicted == scored.target.positive)),
        expected_cost=float(shares @ paid),
        do_nothing_cost=costs.fn * float(shares @ is_positive),
        flag_all_cost=costs.fp * float(shares @ ~is_positive),
        saving=saving.mean,
        saving_interval=(saving.mean - margin, saving.mean + margin),
    )


def compute_lift(scored: Predictions) -> list[LiftRow]:
    """Tabulate cumulative lift, if there are positive rows. Tied rows share their positives."""
    if scored.target.positive is None:
        return []
    ranking = scored.rankings[0]
    true, false = ranking.counts(scored.weights)
    if not true[-1]:
        return []
    flagged, total = true + false, true[-1] + false[-1]
    shares = _LIFT_SHARES[_LIFT_SHARES * len(scored) >= 1]
    found = np.interp(shares * total, np.append(0, flagged), np.append(0, true))
    rows = np.interp(shares * total, np.append(0, flagged), np.append(0, ranking.ends + 1))
    thresholds = ranking.scores[np.searchsorted(flagged, shares * total)]
    return [
        LiftRow(share, round(count), cut, hits / (share * total), recall, recall / share)
        for share, count, cut, hits, recall in zip(
            *(own.tolist() for own in (shares, rows, thresholds, found, found / true[-1])),
            strict=True,
        )
    ]
