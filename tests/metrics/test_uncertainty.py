import math

import numpy as np
import pytest

from mlcli.metrics.uncertainty import Z95, Estimate, compute_t_quantile


@pytest.mark.parametrize(("dof", "expected"), [(3, 3.182), (4, 2.776), (29, 2.045)])
def test_t_quantiles_match_the_table(dof, expected):
    assert compute_t_quantile(Z95, dof) == pytest.approx(expected, rel=0.02)


def count_covered(make_estimate):
    estimates = [make_estimate(np.random.default_rng(seed)) for seed in range(200)]
    return sum(abs(each.mean) <= each.compute_margin() for each in estimates)


def test_a_mean_of_grouped_rows_has_a_cluster_robust_error():
    def make_estimate(rng, heeds=True):
        groups = np.repeat(np.arange(8), rng.integers(5, 40, 8))
        values = rng.normal(size=8)[groups] + rng.normal(size=len(groups))
        return Estimate.of(values, np.ones(len(groups)), groups if heeds else None)

    assert 182 <= count_covered(make_estimate) < 200
    assert count_covered(lambda rng: make_estimate(rng, heeds=False)) < 140
    assert Estimate.of(np.arange(5.0), np.ones(5), np.zeros(5)).error == math.inf


def test_a_mean_of_autocorrelated_rows_is_judged_by_blocks_of_time():
    def make_estimate(rng):
        values, order = (
            np.convolve(rng.normal(size=209), np.ones(10), "valid"),
            rng.permutation(200),
        )
        return Estimate.of(values[order], np.ones(200), time=order * 1.0)

    assert 180 <= count_covered(make_estimate) < 200
