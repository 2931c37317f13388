"""Priors for new groups, from a fit with covariates."""

import jax
import numpy as np
import pytest

import jaxconj as jc


def simulated(origin=0.0):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(200, 2)) * [10, 0.01]
    rates = rng.gamma(4, np.exp(1 + table @ [0.05, -30]) / 4)
    exposure = np.where(np.arange(200) == 3, 0, 5)
    return jc.PoissonData(rng.poisson(rates * exposure), exposure), np.add(table, [origin, 0])


def test_the_model_gives_the_fitted_priors_with_a_covariate_far_from_zero():
    data, table = simulated(origin=1.7e9)  # Float32 is 128 apart there.
    table[3] = np.nan
    result = jc.fit(jc.Gamma, data, covariates=table)
    for priors in (
        result.model.priors(table, data),
        jax.jit(lambda m: m.priors(table, data))(result.model),
    ):
        np.testing.assert_allclose(priors.rate, result.prior.rate, rtol=3e-6)
        np.testing.assert_allclose(priors.shape, result.prior.shape, rtol=3e-6)
    with pytest.raises(jc.InputError, match=r"covariates\[3, 0\] is missing"):
        result.model.priors(table)
    with pytest.raises(jc.InputError, match=r"shape \(200, 1\), but must have \(200, 2\)"):
        result.model.priors(table[:, :1])


def test_new_groups_follow_the_coefficients_under_jit():
    data, table = simulated()
    result = jc.fit(jc.Gamma, data, covariates=table)
    intercept, *slopes = np.asarray(result.estimates["coefficients"])
    new = np.array([[20, 0.01], [-3, 0], [np.inf, 0]])
    expected = [*np.exp(intercept + new[:2] @ slopes), np.nan]
    np.testing.assert_allclose(jax.jit(result.model.priors)(new).mean, expected, rtol=1e-5)


def test_a_spike_keeps_its_place_and_value():
    data, table = simulated()
    start = jc.Mixture([jc.Gamma(4, 1), jc.Point(2.0), jc.Gamma(4, 4)])
    result = jc.fit(start, data, covariates=table[:, 0])
    priors = result.model.priors(table[:, 0])
    assert jax.tree.structure(priors) == jax.tree.structure(result.prior)
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, rtol=1e-5), priors, result.prior)
