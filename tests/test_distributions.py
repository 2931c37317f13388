"""Every family against SciPy at ordinary values, and against mpmath where SciPy cannot go."""

import exact
import jax
import mpmath as mp
import numpy as np
import pytest
from exact import assert_exact
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

import jaxconj as jc

CONTINUOUS = {
    "gamma": (lambda: jc.Gamma(2.5, 4), stats.gamma(2.5, scale=0.25)),
    "inverse gamma": (lambda: jc.InverseGamma(3.5, 4), stats.invgamma(3.5, scale=4)),
    "normal": (lambda: jc.Normal(1, 3), stats.norm(1, 3)),
    "t": (lambda: jc.StudentT(3.5, 1, 3), stats.t(3.5, 1, 3)),
    "beta prime": (lambda: jc.BetaPrime(1.5, 4, 2), stats.betaprime(1.5, 4, scale=2)),
    "log-normal": (lambda: jc.LogScale(jc.Normal(1, 0.5)), stats.lognorm(0.5, scale=np.e)),
    "truncated": (lambda: jc.Truncated(jc.Normal(1, 2), 0, 4), stats.truncnorm(-0.5, 1.5, 1, 2)),
    "far truncated": (
        lambda: jc.Truncated(jc.Normal(-15, 1), 0),
        stats.truncnorm(15, np.inf, -15, 1),
    ),
}
DISCRETE = {
    "binomial": (lambda: jc.Binomial(30, 0.25), stats.binom(30, 0.25)),
    "poisson": (lambda: jc.Poisson(7.5), stats.poisson(7.5)),
    "negative binomial": (lambda: jc.NegativeBinomial(2.5, 3), stats.nbinom(2.5, 0.25)),
    "beta-binomial": (lambda: jc.BetaBinomial(30, 0.125, 2.5), stats.betabinom(30, 0.125, 2.5)),
    "beta negative binomial": (
        lambda: jc.BetaNegativeBinomial(3, 4.5, 9),
        stats.betanbinom(3, 4.5, 9),
    ),
}
LEVELS = np.array([0, 2.0**-10, 0.125, 0.5, 0.875, 1 - 2.0**-10, 1])


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous(name, eps):
    make, peer = CONTINUOUS[name]
    ours, x = make(), exact.single(np.r_[peer.ppf(LEVELS[1:-1]), -np.inf, np.inf])
    slack = (2**14 if "truncated" in name else 64) * eps
    assert_allclose(
        ours.log_prob(x), np.r_[peer.logpdf(x[:-2]), -np.inf, -np.inf], rtol=slack, atol=slack
    )
    assert_allclose(
        [ours.cdf(x), ours.sf(x)], [peer.cdf(x), peer.sf(x)], rtol=slack, atol=slack / 64
    )
    assert_allclose(ours.quantile(LEVELS), peer.ppf(LEVELS), rtol=slack, atol=slack / 64)
    assert_allclose(
        [ours.mean, ours.variance], peer.stats(), rtol=max(slack, 1e-8 * ("far" in name))
    )


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete(name, eps):
    make, peer = DISCRETE[name]
    ours, x = make(), np.array([-1, 0, 1, 2.5, 12, 29, 30])
    masses = peer.pmf(np.arange(100_000))
    assert_allclose(np.exp(ours.log_prob(x)), peer.pmf(x), rtol=512 * eps)
    assert_allclose(ours.cdf(x), [masses[: int(np.floor(k)) + 1].sum() for k in x], rtol=512 * eps)
    assert_allclose(
        ours.sf(x), [masses[int(np.floor(k)) + 1 :].sum() for k in x], rtol=max(512 * eps, 1e-11)
    )
    assert_array_equal(
        ours.quantile(LEVELS),
        [0, *np.searchsorted(masses.cumsum(), LEVELS[1:-1]), peer.support()[1]],
    )
    assert_array_equal(ours.quantile(ours.cdf(np.arange(7))), np.arange(7))
    assert_allclose([ours.mean, ours.variance], peer.stats(), rtol=32 * eps)


def test_beta_binomial_tails_at_large_counts(eps):
    # Under Beta(2, 1) the mass is proportional to k + 1.
    n, k = 2.0**23, np.array([0, 10, 2.0**10, 2.0**20, 2.0**22, 2.0**23 - 9, 2.0**23 - 1])
    ours, total = jc.BetaBinomial(n, 2, 1), (n + 1) * (n + 2)
    assert_allclose(ours.cdf(k), (k + 1) * (k + 2) / total, rtol=max(2048 * eps, 1e-11))
    assert_allclose(ours.sf(k), (n - k) * (n + k + 3) / total, rtol=max(2048 * eps, 1e-11))
    assert_allclose(
        ours.quantile(LEVELS[1:-1].repeat(2)[:7]),
        np.sqrt(LEVELS[1:-1].repeat(2)[:7] * total),
        rtol=256 * eps,
        atol=2,
    )


def gamma_log_cdf(a, x):
    return mp.log(mp.gammainc(a, 0, x, regularized=True))


def gamma_log_sf(a, x):
    return mp.log(mp.gammainc(a, x, mp.inf, regularized=True))


def t_log_sf(df, t):
    return exact.beta_log_cdf(df / 2, mp.mpf(0.5), df / (df + t * t)) - mp.log(2)


def test_tails_at_the_ends_of_the_floats(eps):
    a, x = exact.single(
        [[1e-6, 0.01, 1e-3, 30, 2, 1e-20, 500], [1e-36, 1e-25, 4, 1e-35, 1e20, 1, 520]]
    )
    assert_exact(jc.Gamma(a, 1).log_cdf(x), gamma_log_cdf, (a, x), eps)
    assert_exact(jc.Gamma(a, 1).log_sf(x), gamma_log_sf, (a, x), eps)
    df, t = exact.single(
        [[1, 0.01, 1e-3, 30, 1e6, 2, 1e12], [1e30, 1e25, 1e36, 1e20, 1e12, 1e-25, 30]]
    )
    assert_exact(jc.StudentT(df, 0, 1).log_sf(t), t_log_sf, (df, t), eps)
    z = exact.single([-1e4, -30, -3, -1e-3, 0, 0.5, 9])
    assert_exact(jc.Normal(0, 1).log_cdf(z), lambda z: mp.log(mp.ncdf(z)), (z,), eps)


def test_quantiles_at_the_ends_of_the_floats(eps):
    p = exact.single([1e-30, 1e-20, 1e-10, 1e-3, 0.3, 0.499, 0.9])
    assert_allclose(jc.StudentT(1, 0, 1).quantile(p), -1 / np.tan(np.pi * p), rtol=256 * eps)
    assert_allclose(jc.StudentT(np.inf, 0, 1).quantile(p), special.ndtri(p), rtol=256 * eps)
    assert_allclose(jc.Normal(0, 1).quantile(p), special.ndtri(p), rtol=8 * eps, atol=4 * eps)
    assert_allclose(jc.Gamma(1, 1).quantile(p * 2**-20), -np.log1p(-p * 2**-20), rtol=256 * eps)


def test_derivatives_of_gamma_and_t_tails(eps):
    a, x = np.array([[0.125, 3, 80, 2000], [0.5, 9, 70, 2010]])
    for index, got in enumerate(
        jax.grad(lambda a, x: jc.Gamma(a, 1).log_sf(x).sum(), (0, 1))(a, x)
    ):
        assert_exact(got, exact.slope(gamma_log_sf, index), (a, x), eps, units=128)
    for index, got in enumerate(
        jax.grad(lambda a, x: jc.StudentT(a, 0, 1).log_sf(x).sum(), (0, 1))(a, x)
    ):
        assert_exact(got, exact.slope(t_log_sf, index), (a, x), eps, units=128)


def test_logit_normal(x64):
    ours, peer = jc.LogitScale(jc.Normal(-1, 2)), stats.norm(-1, 2)
    mean, square = (
        integrate.quad(lambda t, n=n: special.expit(t) ** n * peer.pdf(t), -40, 40, epsabs=1e-14)[0]
        for n in (1, 2)
    )
    assert_allclose([ours.mean, ours.variance], [mean, square - mean**2], rtol=1e-11)
    assert_allclose(
        [ours.cdf(0.5), ours.quantile(0.5)], [peer.cdf(0), special.expit(-1)], rtol=1e-14
    )
    assert_allclose(ours.log_prob([0, 0.5]), [-np.inf, peer.logpdf(0) + np.log(4)])


def test_moments_that_do_not_exist():
    assert_array_equal(jc.StudentT([1, 2], 0, 1).mean, [np.nan, 0])
    assert_array_equal(jc.StudentT([1, 2], 0, 1).variance, [np.nan, np.inf])
    assert jc.InverseGamma(1, 1).mean == jc.LogScale(jc.StudentT(30, 0, 1)).mean == np.inf


def test_joint_families(x64):
    scatter, x = (
        np.array([[2, 0.5, 0], [0.5, 1, -0.25], [0, -0.25, 3]]),
        np.array([0.25, 0.125, 0.625]),
    )
    dirichlet, peer = jc.Dirichlet([2, 0.5, 4]), stats.dirichlet([2, 0.5, 4])
    assert_allclose(dirichlet.log_prob([x, 2 * x]), [peer.logpdf(x), -np.inf])
    assert_allclose([dirichlet.marginals.mean, dirichlet.variance], [peer.mean(), peer.var()])
    counts, peer = (
        jc.DirichletMultinomial(9, [2, 0.5, 4]),
        stats.dirichlet_multinomial([2, 0.5, 4], 9),
    )
    assert_allclose(counts.log_prob([[2, 0, 7], [2, 1, 7]]), [peer.logpmf([2, 0, 7]), -np.inf])
    assert_allclose(counts.variance, peer.var())
    assert_allclose(
        jc.MultivariateStudentT(4, [0, 1, 2], scatter).log_prob(x),
        stats.multivariate_t([0, 1, 2], scatter, 4).logpdf(x),
    )

    prior, wishart = jc.NormalInverseWishart([0, 1, 2], 2, 9, scatter), stats.invwishart(9, scatter)
    covariance = scatter[::-1, ::-1] / 3
    expected = wishart.logpdf(covariance) + stats.multivariate_normal(
        [0, 1, 2], covariance / 2
    ).logpdf(x)
    assert_allclose(prior.log_prob(np.vstack([x, covariance])), expected)
    assert_allclose(prior.mean, np.vstack([[0, 1, 2], wishart.mean()]), atol=1e-15)
    assert_allclose(prior.variance, np.vstack([np.diag(wishart.mean()) / 2, wishart.var()]))

    regression = jc.MultivariateNormalGamma([0, 1, 2], scatter, 3, 4)
    assert_allclose(regression.variance, [*(2 * np.diag(np.linalg.inv(scatter))), 3 / 16])
    assert_allclose(jc.NormalGamma(1, 2, 3, 4).variance, [1, 3 / 16])


def test_a_small_category_survives_in_the_marginals():
    assert_array_equal(jc.Dirichlet([2**30, 1, 2]).marginals.beta[0], 3)


def test_joint_mixtures_have_no_tails():
    with pytest.raises(TypeError, match="no tails"):
        jc.Mixture([jc.Dirichlet([1, 2]), jc.Point([0.5, 0.5])]).cdf([0.5, 0.5])
