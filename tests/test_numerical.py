"""Priors that are not conjugate."""

import jax
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import jaxconj as jc


def test_a_t_prior_with_infinite_df_is_the_normal_answer(eps):
    # Ordinary; narrow and far out; in conflict, with the mass between the two; a narrow prior;
    # too narrow for float32 to resolve; no data.
    scale = np.array([1, 1, 1, 1e-4, 1e6, 1])
    data = jc.NormalMeanData([0.5, 30, 60, 3, 2**20, 0], [1, 1e-3, 1, 50, 1e-3, np.inf])
    ours, conjugate = jc.StudentT(np.inf, 0, scale), jc.Normal(0, scale)
    slack = max(64 * eps, 1e-11)
    assert_allclose(jc.log_marginal(ours, data), jc.log_marginal(conjugate, data), rtol=slack)
    ours, conjugate = jc.update(ours, data), jc.update(conjugate, data)
    assert_allclose(ours.mean, conjugate.mean, rtol=slack, atol=slack)
    resolved = np.array([0, 2, 3, 5])
    assert_allclose(ours.variance[resolved], conjugate.variance[resolved], rtol=32 * slack)


def test_a_narrow_likelihood_far_out_in_a_heavy_tail(eps):
    estimate, se = np.array([1e3, 1e5, -1e8, 40]), np.array([1e-2, 1, 1e-3, 1e-6])
    got = jc.log_marginal(jc.StudentT(3, 0, 1), jc.NormalMeanData(estimate, se))
    expected = stats.t(3).logpdf(estimate) + np.log1p(10 * (se / estimate) ** 2)
    assert_allclose(got, expected, rtol=max(32 * eps, 1e-11))


def test_two_peaks_with_tails_quantiles_and_steps(x64):
    prior, data = jc.StudentT(2, 0, 0.01), jc.NormalMeanData(5, 1)

    def integral(high):
        cuts = [x for x in (-30, -0.1, 0, 0.1, 2, 5) if x < high] + [high]
        return mp.quad(lambda x: (2 + (100 * x) ** 2) ** -1.5 * 100 * mp.npdf(x, 5, 1), cuts)

    with mp.workdps(20):
        total, below = integral(40), [integral(x) for x in (-0.5, 0.004, 2, 7)]
        levels = [float(x / total) for x in below]
    posterior = jc.update(prior, data)
    assert_allclose(jc.log_marginal(prior, data), float(mp.log(total)), rtol=1e-11)
    assert_allclose(posterior.cdf([-0.5, 0.004, 2, 7]), levels, rtol=1e-10)
    assert_allclose(posterior.quantile(levels), [-0.5, 0.004, 2, 7], rtol=1e-8)

    halves = jc.NormalMeanData(4.5, np.sqrt(2)), jc.NormalMeanData(5.5, np.sqrt(2))
    first = jc.update(prior, halves[0])
    chained = jc.log_marginal(prior, halves[0]) + jc.log_marginal(first, halves[1])
    assert_allclose(chained, float(mp.log(total)) + stats.norm(0, 2).logpdf(1), rtol=1e-10)
    assert_allclose(jc.update(first, halves[1]).cdf([-0.5, 0.004, 2, 7]), levels, rtol=1e-10)


def test_inside_a_mixture_and_under_grad(x64):
    data = jc.PoissonData([0, 4, 900], [2, 1, 100])

    def evidence(loc):
        prior = jc.Mixture([jc.Gamma(2, 1), jc.LogScale(jc.Normal(loc, 2))])
        return jc.log_marginal(prior, data)

    def expected(loc):
        def integrand(t):
            return stats.poisson.pmf(
                [0, 4, 900], np.exp(t) * np.array([2, 1, 100])
            ) * stats.norm.pdf(t, loc, 2)

        slab = integrate.quad_vec(integrand, -25, 6, epsrel=1e-13, points=[2.2])[0]
        return np.log((slab + stats.nbinom.pmf([0, 4, 900], 2, 1 / np.array([3, 2, 101]))) / 2)

    assert_allclose(evidence(0.5), expected(0.5), rtol=1e-10)
    slope = jax.grad(lambda loc: evidence(loc).sum())(0.5)
    assert_allclose(slope, (expected(0.5001) - expected(0.4999)).sum() / 2e-4, rtol=1e-6)


def test_mass_beyond_the_range_of_the_floats_is_counted(eps):
    # By symmetry, whatever the tails.
    got = jc.log_marginal(jc.LogitScale(jc.StudentT(0.5, 0, 3)), jc.BinomialData([0, 1], 1))
    assert_allclose(got, -np.log(2), rtol=max(32 * eps, 1e-11))


def test_a_half_normal_prior_on_a_rate(x64):
    prior = jc.Truncated(jc.Normal(0, 1), lower=0)
    assert_allclose(
        jc.log_marginal(prior, jc.PoissonData(0, 2)), 2 + np.log(2 * stats.norm.sf(2)), rtol=1e-11
    )
    with pytest.raises(jc.InputError, match="lower end is -inf"):
        jc.update(jc.Normal(0, 1), jc.PoissonData(0, 2))


def test_counts_whose_likelihood_overflows_far_from_its_peak(eps):
    count, exposure = np.array([10, 10_000, 5, 3]), np.array([1e4, 1, 1e-3, 1e12])
    t = np.linspace(-40, 15, 200_001)[:, None]
    logs = stats.poisson.logpmf(count, np.exp(t) * exposure) + stats.norm.logpdf(t)
    got = jc.log_marginal(jc.LogScale(jc.Normal(0, 1)), jc.PoissonData(count, exposure))
    assert_allclose(
        got, special.logsumexp(logs, 0) + np.log(55 / 200_000), rtol=max(64 * eps, 1e-11)
    )


def test_a_truncated_posterior_pressed_against_its_bound():
    posterior = jc.update(jc.Truncated(jc.Beta(1, 1), 0, 0.5), jc.BinomialData(900_000, 10**6))
    assert_allclose(posterior.mean, 0.5 - 1 / 1.6e6, rtol=4 * np.finfo(np.float32).eps)


def test_a_narrow_interval_null_under_a_wide_prior():
    prior = jc.Truncated(jc.Normal(0, [1, 1e3, 1e6]), -1e-3, 1e-3)
    assert_allclose(
        jc.log_marginal(prior, jc.NormalMeanData(0, 1)), stats.norm.logpdf(0), atol=1e-5
    )
