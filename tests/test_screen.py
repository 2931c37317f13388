import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxconj as jc
from jaxconj.decisions.q_values import q_values


def simulate(groups, seed=0):
    rng = np.random.default_rng(seed)
    n, rates = rng.integers(0, 400, groups), rng.beta(4, 36, groups)
    return rng.binomial(n, rates), n, rates


@pytest.mark.parametrize("xp", [np, jnp])
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 0.01, 0.25, 1, np.nan]) | st.floats(2**-20, 1, width=32),
            st.booleans(),
        ),
        min_size=12,
        max_size=12,
    )
)
def test_q_values_follow_their_definition(xp, rows):
    errors, has_data = np.float32([row[0] for row in rows]), np.array([row[1] for row in rows])
    expected = [
        np.nan if np.isnan(error) else errors[has_data & (errors <= error)].mean() if used else 1
        for error, used in zip(errors, has_data, strict=True)
    ]
    assert_allclose(q_values(xp.asarray(errors), xp.asarray(has_data)), expected, rtol=1e-6)


@pytest.mark.parametrize("side", ["above", "below"])
def test_summaries_match_scipy(side, eps):
    k, n, _ = simulate(40_000)
    result = jc.screen(jc.BinomialData(k, n), prior=jc.Beta(4, 36), level=0.9, **{side: 0.125})
    posterior = stats.beta(4 + k, 36 + n - k)
    assert_allclose(result.mean, posterior.mean(), rtol=4 * eps)
    assert_allclose([result.lower, result.upper], posterior.interval(0.9), rtol=256 * eps)
    error = posterior.cdf(0.125) if side == "above" else posterior.sf(0.125)
    assert_allclose(result.error_prob, error, rtol=1024 * eps, atol=1e-30)
    assert_array_equal(result.selected, result.q_value <= 0.05)


def test_the_false_share_is_the_one_asked_for():
    k, n, rates = simulate(200_000)
    result = jc.screen(jc.BinomialData(k, n), above=0.12, fdr=0.1)
    assert np.mean(rates[result.selected] <= 0.12) == pytest.approx(0.1, abs=0.005)
    assert np.mean((result.lower < rates) & (rates < result.upper)) == pytest.approx(
        0.95, abs=0.003
    )


def test_lahman(columns, eps):
    data = jc.BinomialData(*columns("lahman_career.csv", "hits", "at_bats"))
    assert jc.screen(data, above=0.3, components=1).selected.sum() == 154


def test_groups_without_data_are_kept_and_never_selected():
    k, n, _ = simulate(3000)
    result = jc.screen(jc.BinomialData(k, n), above=0.01)
    rest = jc.screen(jc.BinomialData(k[n > 0], n[n > 0]), above=0.01)
    assert (n == 0).any()
    assert_array_equal(result.selected, n > 0)
    assert_allclose(result.q_value[n > 0], rest.q_value, rtol=1e-2, atol=1e-12)


def test_under_jit_a_bad_group_is_nan_and_the_rest_are_as_eager(x64):
    k, n, _ = simulate(60)
    eager = jc.screen(jc.BinomialData(k[1:], n[1:]), above=0.1)
    k[0] = -1
    traced = jax.jit(lambda k: jc.screen(jc.BinomialData(k, n), above=0.1))(k)
    assert not traced.selected[0]
    for field in "mean", "lower", "upper", "error_prob", "q_value":
        assert_allclose(getattr(traced, field), [np.nan, *getattr(eager, field)], rtol=1e-4)


def test_priors_and_thresholds_by_group_on_any_batch_shape():
    alpha, threshold = np.array([[1], [5]]), np.array([0.2, 0.4, 0.6])
    result = jc.screen(jc.BinomialData([1, 2, 3], 5), prior=jc.Beta(alpha, 2), above=threshold)
    expected = stats.beta.cdf(threshold, alpha + np.array([1, 2, 3]), [6, 5, 4])
    assert_allclose(result.error_prob, expected, rtol=1e-5)
    assert result.posterior.batch_shape == result.q_value.shape == (2, 3)


@pytest.mark.parametrize("side", ["above", "below"])
def test_a_spike_on_the_threshold_is_neither_above_nor_below(side):
    prior = jc.Mixture([jc.Point(0.5), jc.Beta(1, 1)])
    result = jc.screen(jc.BinomialData([1], [2]), prior=prior, **{side: 0.5})
    assert_allclose(result.error_prob, 0.6 + 0.4 / 2, rtol=1e-6)


def full_bayes(k, n):
    """Each group's posterior mean and variance, by a fine grid over both hyperparameters."""
    mean = np.sin((np.arange(400)[:, None, None] + 0.5) * np.pi / 800) ** 2
    size = (((np.arange(200)[:, None] + 0.5) / 200) ** -2 - 1) / (4 * mean * (1 - mean))
    a, b = mean * size, (1 - mean) * size
    weights = stats.betabinom.pmf(k, n, a, b).prod(-1, keepdims=True)
    means, weights = (a + k) / (size + n), weights / weights.sum()
    centre = (weights * means).sum((0, 1))
    variances = means * (1 - means) / (size + n + 1) + (means - centre) ** 2
    return centre, (weights * variances).sum((0, 1))


@pytest.mark.parametrize(
    ("k", "n"),
    [
        ([6], [10]),
        ([6, 6, 6], [10] * 3),
        ([0] * 4, [10] * 4),
        ([500, 0], [1000, 2]),
        ([1, 9, 4, 30, 2], [20, 25, 9, 99, 40]),
    ],
)
def test_a_doubtful_prior_is_averaged_over(k, n, eps):
    result = jc.screen(jc.BinomialData(k, n), above=0.4)
    mean, variance = full_bayes(np.array(k), np.array(n))
    assert result.averaged
    assert_allclose((result.mean - mean) / np.sqrt(variance), 0, atol=0.15)
    # The mean's posterior is approximate, and may err on the wide side.
    assert_allclose(np.sqrt(result.posterior.variance / variance), 1.075, atol=0.125)


def test_single_trials_cannot_make_any_group_certain():
    rng = np.random.default_rng(1)
    data = jc.BinomialData(rng.binomial(1, rng.beta(2, 2, 10_000)), 1)
    assert not jc.screen(data, above=0.45, components=1).selected.any()


def test_intervals_cover_with_a_dozen_similar_groups():
    rng, covered = np.random.default_rng(0), []
    for rates in rng.beta(40, 160, (100, 12)):
        result = jc.screen(jc.BinomialData(rng.binomial(100, rates), 100), above=0.2)
        covered.append((result.lower < rates) & (rates < result.upper))
    assert 0.92 < np.mean(covered) < 0.99


def test_a_well_determined_prior_is_used_alone():
    data = jc.BinomialData(*simulate(20_000)[:2])
    result = jc.screen(data, above=0.1)
    assert not result.averaged
    assert_array_equal(result.posterior.alpha, jc.update(result.fit.prior, data).alpha)


def test_other_lengths_need_no_compilation(caplog):
    for groups in 100, 3000, 20_000, 70_000:  # One of each length of chunk, and one sampled.
        jc.screen(jc.BinomialData(*simulate(groups)[:2]), above=0.1)
    with jax.log_compiles():
        for groups in 7, 2500, 9000, 40_000, 100_001:
            jc.screen(jc.BinomialData(*simulate(groups)[:2]), above=0.1)
    assert "Compiling" not in caplog.text


def two_kinds(rng, groups, first, second):
    rates, n = np.where(rng.random(groups) < 0.8, first, second), rng.integers(20, 1000, groups)
    return jc.BinomialData(rng.binomial(n, rates), n), rates


def test_two_populations_get_two_components(x64):
    rng = np.random.default_rng(0)
    data, rates = two_kinds(rng, 30_000, rng.beta(20, 380, 30_000), rng.beta(30, 170, 30_000))
    result = jc.screen(data, above=0.06)
    assert result.fit.components == 2
    assert np.mean(rates[result.selected] <= 0.06) == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("claim", [{"above": 0.1}, {"below": 0.1}, {"null": 0.1}], ids=str)
def test_a_learnt_spike_on_the_threshold_is_not_claimed(claim, x64):
    rng = np.random.default_rng(1)
    data, rates = two_kinds(rng, 30_000, 0.1, rng.beta(2, 18, 30_000))
    result = jc.screen(data, **claim)
    false = {"above": rates <= 0.1, "below": rates >= 0.1, "null": rates == 0.1}[next(iter(claim))]
    assert result.selected.sum() > 1000
    assert np.mean(false[result.selected]) == pytest.approx(0.05, abs=0.015)


def test_a_point_null_that_always_holds_selects_nothing(x64):
    k = np.random.default_rng(0).binomial(200, 0.1, 30_000)
    assert not jc.screen(jc.BinomialData(k, 200), null=0.1).selected.any()


def test_bayes_factors_against_a_point_and_an_interval(eps):
    k, slab = np.array([0, 11, 20, 40]), stats.beta(2, 3)
    data, posterior = jc.BinomialData(k, 40), stats.beta(2 + k, 43 - k)
    point = jc.screen(data, null=0.5, prior=jc.Mixture([jc.Point(0.5), jc.Beta(2, 3)], [9, 1]))
    expected = slab.logpdf(0.5) - posterior.logpdf(0.5)
    assert_allclose(point.log_bayes_factor, expected, rtol=1e-5)
    assert_allclose(point.error_prob, 9 / (9 + np.exp(expected)), rtol=1e-4)

    def log_odds(x):
        inside = np.where(x.mean() < 0.5, x.sf(0.4) - x.sf(0.6), x.cdf(0.6) - x.cdf(0.4))
        return np.log((x.cdf(0.4) + x.sf(0.6)) / inside)

    interval = jc.screen(data, null=(0.4, 0.6), prior=jc.Beta(2, 3))
    assert_allclose(interval.log_bayes_factor, log_odds(posterior) - log_odds(slab), rtol=1e-5)
    assert_allclose(interval.error_prob, 1 / (1 + np.exp(log_odds(posterior))), rtol=1e-4)


def poisson(rng, groups):
    rates, exposure = rng.gamma(9, 1 / 9, groups), rng.uniform(1, 30, groups)
    return jc.PoissonData(rng.poisson(rates * exposure), exposure), rates


def normal_mean(rng, groups):
    means, se = rng.normal(1, 0.3, groups), rng.uniform(0.1, 1, groups)
    return jc.NormalMeanData(rng.normal(means, se), se), means


def normal(rng, groups):
    sd, n = rng.gamma(4, 1 / 4, groups) ** -0.5, rng.integers(2, 30, groups)
    means = rng.normal(1, sd / 2)
    return jc.NormalData(n, rng.normal(means, sd / n**0.5), sd**2 * rng.chisquare(n - 1)), means


@pytest.mark.parametrize("draw", [poisson, normal_mean, normal])
def test_other_data_are_calibrated_in_small_batches(draw):
    rng, covered, false = np.random.default_rng(0), [], []
    for _ in range(200):
        data, truth = draw(rng, 20)
        result = jc.screen(data, above=0.9, fdr=0.1)
        lower, upper, selected = map(np.asarray, (result.lower, result.upper, result.selected))
        covered.append((lower < truth) & (truth < upper))
        false.append(np.sum(truth[selected] <= 0.9) / max(1, selected.sum()))
    assert 0.92 < np.mean(covered) < 0.99
    assert 0.05 < np.mean(false) < 0.12


def test_upworthy_winners_realise_their_claimed_lift(shared, columns, x64):
    k, n = (x.astype(int) for x in columns("upworthy.csv", "clicks", "impressions"))
    ids = np.loadtxt(shared / "data/upworthy.csv", str, delimiter=",", skiprows=1, usecols=0)
    tests, half = np.unique(ids, return_inverse=True)[1], n // 2
    first = np.random.default_rng(0).hypergeometric(k, n - k, half)
    means = np.asarray(jc.screen(jc.BinomialData(first, half), above=0.02, strata=tests).mean)
    order = np.lexsort([means, tests])
    winners = order[np.append(np.diff(tests[order]) > 0, True)]

    def lift(rates):
        return np.mean(rates[winners] - np.bincount(tests, rates) / np.bincount(tests))

    assert lift(means) == pytest.approx(lift((k - first) / (n - half)), rel=0.1)


def test_a_few_outliers_among_very_many_are_found(x64):
    rng, rates = np.random.default_rng(0), np.full(500_000, 0.1)
    rates[rng.choice(rates.size, 8)] = 0.2
    data = jc.BinomialData(rng.binomial(2000, rates), 2000)
    assert jc.fit(jc.Beta, data, components=None).components == 2
    assert_array_equal(jc.screen(data, above=0.12).selected, rates > 0.12)
