"""Data on which a learnt prior easily misleads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxconj as jc
from jaxconj import FitStatus


@pytest.mark.parametrize("far", [1e4, -1e7])
def test_one_far_outlier_leaves_the_rest_alone(far, eps):
    truth = np.append(np.zeros(199), far)
    data = jc.NormalMeanData(np.random.default_rng(0).normal(truth), 1)
    result = jc.screen(data, **{"above" if far > 0 else "below": 0.5 * np.sign(far)})
    assert result.fit.status is not FitStatus.FAILED
    assert list(np.flatnonzero(result.selected)) == [199]
    assert_allclose(result.mean[:-1], 0, atol=0.5)
    assert abs(result.mean[-1] - data.estimate[-1]) <= 1


def test_a_start_far_from_the_data(eps):
    estimates = np.random.default_rng(0).normal(1e5, 2, 200)
    result = jc.fit(jc.Normal(0, 1), jc.NormalMeanData(estimates, 1))
    assert result.status is FitStatus.CONVERGED
    found = result.prior.loc, result.prior.scale
    assert_allclose(found, [estimates.mean(), np.sqrt(estimates.var() - 1)], atol=0.02)


def test_weights_equal_repeated_rows(x64):
    rng = np.random.default_rng(0)
    k = rng.binomial(20, rng.beta(2, 8, 4000))
    values, places, weights = np.unique(k, return_inverse=True, return_counts=True)
    short = jc.screen(jc.BinomialData(values, 20), above=0.25, weights=weights)
    assert_allclose(
        short.q_value[places], jc.screen(jc.BinomialData(k, 20), above=0.25).q_value, atol=1e-3
    )


def coverage(draw, screens=100):
    rng, covered = np.random.default_rng(0), []
    for _ in range(screens):
        data, truth = draw(rng)
        result = jc.screen(data, above=2e-4)
        covered.append((np.asarray(result.lower) < truth) & (truth < np.asarray(result.upper)))
    return np.mean(covered)


@pytest.mark.parametrize("groups", [50, 200])
def test_rare_events_are_covered(groups):
    def draw(rng):
        rates = rng.beta(5, 5e4, groups)
        return jc.BinomialData(rng.binomial(100, rates), 100), rates

    assert coverage(draw) > 0.92


@pytest.mark.parametrize(("groups", "count"), [(5, 3), (4, 2)])
def test_few_normal_observations_are_covered(groups, count):
    def draw(rng):
        means = rng.normal(size=groups)
        values = rng.normal(means, 1, (count, groups))
        return jc.NormalData(count, values.mean(0), count * values.var(0)), means

    assert 0.92 < coverage(draw) < 0.99


def test_one_normal_group_gets_about_students_interval():
    result = jc.screen(jc.NormalData([4], [1.0], [3.0]), above=0)
    assert_allclose([result.lower[0], result.upper[0]], stats.t.interval(0.95, 3, 1, 0.5), atol=0.1)


def test_constant_groups_get_no_component_of_their_own():
    rng = np.random.default_rng(1)
    scores = rng.normal(rng.normal(3, 0.5, 200), 0.6, (3, 200)).round()
    result = jc.screen(jc.NormalData(3, scores.mean(0), 3 * scores.var(0)), above=3)
    assert result.fit.components == 1
    assert np.min(result.upper - result.lower) > 0.5
    with pytest.raises(jc.InputError, match="variance cannot be learnt"):
        jc.screen(jc.NormalData(5, [1, 2, 3], 0), above=0)


@pytest.mark.parametrize("strata", [None, np.arange(20) // 2], ids=["plain", "strata"])
def test_no_events_leave_room_for_rare_ones(strata, eps):
    result = jc.screen(jc.BinomialData(np.zeros(20), 100), above=0.01, strata=strata)
    assert_allclose(np.log(result.upper), np.log(stats.beta.ppf(0.975, 0.5, 2000)), atol=1.5)


def test_a_truncated_fit_at_its_limit_says_so(eps):
    data = jc.PoissonData(np.random.default_rng(2).zipf(2, 200))
    result = jc.fit(jc.Gamma, data, truncation="component")
    assert (result.status, result.standard_errors["shape"]) == (FitStatus.BOUNDARY, np.inf)
