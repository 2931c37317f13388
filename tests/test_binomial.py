import exact
import jax
import numpy as np
import pytest
from exact import assert_exact, log_uniform, single
from numpy.testing import assert_allclose

import jaxconj as jc
from jaxconj.special.beta_binomial import fitting_scores


def cases(low, high):
    rng = np.random.default_rng(2)
    a, b = log_uniform(rng, low, high, (2, 64))
    n = log_uniform(rng, 1, 1e9, 64).astype(int)
    k = rng.binomial(n, np.where(rng.random(64) < 0.8, rng.beta(a, b), rng.random(64)))
    return a, b, single(k), single(n - k)


@pytest.mark.parametrize("bounds", [(1e-8, 3), (0.3, 1e3), (1, 1e12), (1e-20, 1e20)])
def test_log_marginal_and_its_slopes(bounds, eps):
    a, b, k, f = args = cases(*bounds)
    data = jc.BinomialData(k, k + f)
    assert_exact(jc.log_marginal(jc.Beta(a, b), data), exact.beta_binomial, args, eps)
    slopes = jax.grad(lambda a, b: jc.log_marginal(jc.Beta(a, b), data).sum(), (0, 1))(a, b)
    for index, got in enumerate(slopes):
        assert_exact(got, exact.slope(exact.beta_binomial, index), args, eps, units=128)


def test_likelihood(eps):
    a, b, k, f = cases(0.3, 1e7)
    x = single(a / (a + b)).clip(1e-9, 1 - 2**-24)
    got = jc.log_marginal(jc.Point(x), jc.BinomialData(k, k + f))
    assert_exact(got, exact.binomial, (k, f, x), eps)


def test_likelihood_at_certain_rates():
    got = jc.log_marginal(jc.Point([[0], [1]]), jc.BinomialData([0, 2, 5], 5))
    assert_allclose(got, [[0, -np.inf, -np.inf], [-np.inf, -np.inf, 0]])


def test_the_concentration_score_keeps_its_digits_near_complete_pooling():
    args = 2.0**40, 2.0**42, 30.0, 70.0
    in_a, in_b = (exact.slope(exact.beta_binomial, i)(*args) for i in range(2))
    _, got = fitting_scores(*map(jax.numpy.float32, args))
    assert_allclose(got, float(args[0] * in_a + args[1] * in_b), rtol=1e-4)
