"""Implicit derivatives of a learnt prior, against closed forms."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import jaxconj as jc

quickly = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
VALUES = np.array([0.5, -1, 4, 2.5, -3, 1, 0, 6])
WEIGHTS = np.array([1, 2, 0.5, 0, 1, 3, 1, 0.25])


def fitted(values, weights):
    found = jc.fit(jc.Normal, jc.NormalMeanData(values, 1), weights=weights)
    numbers = found.prior.loc, found.prior.variance, found.log_marginal
    return jnp.stack([*numbers, found.standard_errors["loc"]]), found.status


def exactly(values, weights):
    """With errors of 1, the prior's variance is what the values have beyond 1."""
    loc = jnp.average(values, weights=weights)
    spread = jnp.maximum(jnp.average((values - loc) ** 2, weights=weights), 1)
    logs = -((values - loc) ** 2) / (2 * spread) - jnp.log(2 * np.pi * spread) / 2
    return jnp.stack([loc, spread - 1, weights @ logs, jnp.sqrt(spread / weights.sum())]), None


def slopes(function):
    return quickly(jax.vmap(jax.jacrev(function, (0, 1), has_aux=True)))


def test_each_fit_of_a_vmap_has_its_own_derivatives_in_float32():
    """Inside, at complete pooling, beside a bad group, and with no data."""
    values, weights = np.array([VALUES, VALUES / 9, VALUES, VALUES]), np.tile(WEIGHTS, (4, 1))
    values[2, 0], weights[3] = np.nan, 0
    got, status = slopes(fitted)(values, weights)
    converged, boundary, failed = jc.FitStatus
    assert_array_equal(status, [converged, boundary, converged, failed])

    values[2, 0], weights[2, 0] = 0, 0
    for found, expected in zip(got, slopes(exactly)(values[:3], weights[:3])[0], strict=True):
        expected = np.array(expected)
        expected[2, :, 0] = 0
        assert_allclose(found[:3, :3], expected[:, :3], rtol=1e-4, atol=2e-5)
        assert_allclose(found[:3, 3], expected[:, 3], rtol=0.02, atol=1e-3)
        assert_array_equal(found[3], 0)


def test_second_derivatives(x64):
    def bend(function):
        def moved(t):
            return function(VALUES + t * WEIGHTS, WEIGHTS + t * VALUES**2 + 1)[0][:3]

        return quickly(jax.jacfwd(jax.jacfwd(moved)))(0.0)

    assert_allclose(bend(fitted), bend(exactly), rtol=1e-4)


def test_a_bad_covariate_leaves_the_derivatives_of_a_regression_alone(x64):
    def coefficients(x):
        found = jc.fit(jc.Normal, jc.NormalMeanData(VALUES, 1), covariates=x)
        return jnp.append(found.estimates["coefficients"], found.prior.loc[1])

    def least_squares(x):
        (variance, covariance), _ = jnp.cov(x[1:], VALUES[1:])
        slope = covariance / variance
        intercept = VALUES[1:].mean() - slope * x[1:].mean()
        return jnp.stack([intercept, slope, intercept + slope * x[1]])

    x = np.r_[np.nan, WEIGHTS[1:]]
    got, expected = (quickly(jax.jacrev(f))(x) for f in (coefficients, least_squares))
    assert_allclose(got, expected, rtol=1e-5, atol=1e-7)
