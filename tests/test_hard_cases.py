"""Small inputs that broke other libraries. The values are from mpmath."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxconj as jc
from jaxconj import Beta, BinomialData, Gamma, PoissonData, StudentT, log_marginal, update

CASES = {
    "a predictive next to 1": (
        lambda: jc.predictive(jc.Point(1 - 2.0**-30), BinomialData, trials=1024).log_prob(1023),
        -20 * np.log(2) + 1023 * np.log1p(-(2.0**-30)),
    ),
    "a density far below a huge shape": (
        lambda: Gamma(2.0**30, 1).log_prob(2.0**-110),
        -(2.0**30 - 1) * 110 * np.log(2) - math.lgamma(2.0**30),
    ),
    "a rate next to 1": (
        lambda: log_marginal(jc.Point(1 - 2.0**-30), BinomialData(2**30, 2**30)),
        -1.0000000004656613,
    ),
    "huge gamma shape": (
        lambda: log_marginal(Gamma(6e16, 6e16 / np.e**4), PoissonData(39)),
        -5.229910293787697,
    ),
    "huge degrees of freedom": (lambda: StudentT(1e30, 0, 1).log_prob(1), -1.4189385332046727),
    "infinite degrees of freedom": (lambda: StudentT(np.inf, 3, 1).sf(2), 0.8413447460685429),
    "gamma tail at the mean": (lambda: Gamma(8e5, 1).cdf(8e5), 0.5001486770107119),
    "gamma tail at infinity": (lambda: Gamma(1, 1).cdf(np.inf), 1),
    "slope in a huge shape": (
        lambda: jax.grad(lambda a: log_marginal(Gamma(a, 0.8), PoissonData(0)))(1e10 + 1),
        -0.8109302162163288,
    ),
    "data far from zero": (lambda: jc.NormalData.from_rows([1e9 - 1, 1e9, 1e9 + 1]).sum_sq_dev, 2),
    "a weight of zero": (
        lambda: jc.effective_sample_size(
            jc.Mixture([jc.Normal(0.2, 0.1), jc.Normal(0, 1.5)], [1, 0]), observation_sd=0.1
        ),
        1,
    ),
    "huge concentration": (
        lambda: log_marginal(Beta(5e18, 5e18), BinomialData(500, 1000)),
        -3.6799189920941293,
    ),
    "large counts": (
        lambda: log_marginal(Beta(1, 1), BinomialData(500_000, 10_000_000)),
        -np.log(10_000_001),
    ),
    "rare failures": (lambda: update(Beta(1, 1), BinomialData(99_999_997, 100_000_000)).beta, 4),
    "rare failures, traced": (lambda: jax.jit(BinomialData)(99_999_997, 100_000_000).failures, 3),
    "integers past 2**31": (
        lambda: update(Beta(1, 1), BinomialData(np.int64(10), np.int64(2**32 + 20))).mean,
        11 / (2**32 + 22),
    ),
    "integers past 2**31 beside traced ones": (
        lambda: jax.jit(lambda k: BinomialData(k, np.int64(2**32 + 20)))(10).failures,
        2**32 + 10,
    ),
    "a loop that stops early": (lambda: Beta(1e8, 1e8).cdf(0.5), 0.5),
    "median": (lambda: Beta(1, 100).quantile(0.5), 0.006907504562964098),
    "far quantile": (lambda: Beta(4, 99997).quantile(0.999995), 0.0001947841578892121),
    "narrow quantile": (lambda: Beta(1e11, 1e13).quantile(0.995), 0.009901070347340288),
    "edge of the support": (lambda: Beta(1, 8).log_prob(0), np.log(8)),
    "empty group": (lambda: log_marginal(Beta(2, 3), BinomialData(0, 0)), 0),
    "tail gradient": (
        lambda: jax.grad(lambda a, b: Beta(a, b).cdf(0.5), (0, 1))(2.0, 3.0),
        (-0.1952886866349624, 0.1541084939249829),
    ),
    "second derivative": (
        lambda: jax.grad(jax.grad(lambda u: log_marginal(Beta(jnp.exp(u), 1), BinomialData(1, 1))))(
            0.0
        ),
        -0.25,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_hard_case(name, eps):
    compute, expected = CASES[name]
    assert_allclose(compute(), expected, rtol=32 * eps)


def test_no_successes_at_all(eps):
    result = jc.fit(Beta, BinomialData(0, np.arange(5, 15)))
    assert result.status is jc.FitStatus.BOUNDARY
    assert abs(result.log_marginal) < 1e-5
    assert 0 < update(result.prior, BinomialData(0, 10)).mean < 1e-6
