import exact
import jax
import mpmath as mp
import numpy as np
import pytest
from exact import assert_exact, log_uniform, single
from numpy.testing import assert_allclose, assert_array_equal

import jaxconj as jc

SIZE = 64
RANGES = [(1e-6, 3), (0.3, 200), (10, 1e5), (1e-3, 1e7)]


def shapes(low, high):
    rng = np.random.default_rng(1)
    return rng, log_uniform(rng, low, high, SIZE), log_uniform(rng, low, high, SIZE)


def points(low, high):
    """From the mean to far into both tails."""
    rng, a, b = shapes(low, high)
    shift = rng.normal(size=SIZE) * rng.choice([0, 1, 6], SIZE) * np.sqrt(1 / a + 1 / b).clip(0, 4)
    return a, b, single(np.clip(1 / (1 + b / a * np.exp(shift)), 1e-30, 1 - 1e-7))


@pytest.mark.parametrize("bounds", RANGES)
@pytest.mark.parametrize("method", ["log_prob", "log_cdf", "log_sf"])
def test_density_and_tails(method, bounds, eps):
    a, b, x = points(*bounds)
    assert_exact(
        getattr(jc.Beta(a, b), method)(x), getattr(exact, f"beta_{method}"), (a, b, x), eps
    )


@pytest.mark.parametrize("bounds", RANGES)
def test_quantiles_bracket_their_level(bounds, eps):
    rng, a, b = shapes(*bounds)
    p = np.where(
        rng.random(SIZE) < 0.5, log_uniform(rng, 1e-20, 0.5, SIZE), single(rng.random(SIZE))
    )
    quantiles = np.asarray(jc.Beta(a, b).quantile(p), float)
    for row in zip(a, b, p, quantiles, strict=True):
        alpha, beta, level, x = map(mp.mpf, row)
        low, high = x * (1 - 128 * eps), max(x * (1 + 128 * eps), 1e-30)
        slack = 128 * eps * (1 - mp.log(level))
        assert low == 0 or exact.beta_log_cdf(alpha, beta, low) <= mp.log(level) + slack, row
        assert high >= 1 or exact.beta_log_cdf(alpha, beta, high) >= mp.log(level) - slack, row


@pytest.mark.parametrize("method", ["log_prob", "log_cdf"])
def test_derivatives_in_every_argument(method, eps):
    args = [
        np.concatenate([x[:8] for x in xs])
        for xs in zip(*(points(*r) for r in RANGES), strict=True)
    ]
    slopes = jax.grad(lambda a, b, x: getattr(jc.Beta(a, b), method)(x).sum(), (0, 1, 2))(*args)
    for index, got in enumerate(slopes):
        function = exact.slope(getattr(exact, f"beta_{method}"), index)

        def in_logs(*row, function=function, index=index):
            return row[index] * function(*row)

        assert_exact(got * args[index], in_logs, args, eps, units=512)


def test_quantile_derivatives(x64):
    args = np.array([[0.2, 3, 500, 40], [7, 0.5, 900, 2], [0.3, 0.9, 0.025, 0.999]])
    slopes = jax.grad(lambda a, b, p: jc.Beta(a, b).quantile(p).sum(), (0, 1, 2))(*args)
    for (a, b, p), x, got in zip(
        args.T, jc.Beta(*args[:2]).quantile(args[2]), np.transpose(slopes), strict=True
    ):
        in_a, in_b, in_x = (exact.slope(exact.beta_log_cdf, i)(a, b, float(x)) for i in range(3))
        assert_allclose(got, [float(v / in_x) for v in (-in_a, -in_b, 1 / p)], rtol=1e-10)


def test_edges_of_the_support(eps):
    beta, x = jc.Beta(2, 3), [-np.inf, -1, 0, 1, 2, np.inf]
    assert_array_equal(beta.cdf(x), [0, 0, 0, 1, 1, 1])
    assert_array_equal(beta.sf(x), [1, 1, 1, 0, 0, 0])
    assert_array_equal(beta.log_prob(x), -np.inf)
    assert_array_equal(beta.quantile([0, 1]), [0, 1])
    assert_allclose(
        jc.Beta([0.5, 1, 8], [1, 8, 1]).log_prob([0, 0, 1]), [np.inf, *np.log([8, 8])], rtol=4 * eps
    )


def test_float32_keeps_the_distance_from_one():
    assert_allclose(jc.Beta(1e9, 1).sf(1 - 1e-9), 1 - np.exp(-1), rtol=1e-5)
    assert_allclose(jc.Beta(1, 1e6).quantile(1 - 1e-12), -np.expm1(np.log(1e-12) / 1e6), rtol=1e-5)


def test_shapes_beyond_the_resolution_of_float32():
    a, b = np.array([1e12, 8e13, 1e20, 1e28]), np.array([3e12, 2e13, 1e25, 1e28])
    assert_allclose(jc.Beta(a, b).quantile(0.025), a / (a + b), rtol=3e-6)
    assert_array_equal(jc.Beta(a, b).cdf(1.01 * a / (a + b)), 1)


def test_moments_and_interval(eps):
    beta = jc.Beta(3, 1)
    assert_allclose([beta.mean, beta.variance], [3 / 4, 3 / 80], rtol=4 * eps)
    assert_allclose(beta.interval(0.9), np.cbrt([0.05, 0.95]), rtol=16 * eps)
