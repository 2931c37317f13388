import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_screen import full_bayes

import jaxconj as jc

LEVELS = np.array([[0.025], [0.5], [0.975]])


def moments(weights, values):
    mean = weights @ values
    return mean, np.sqrt(weights @ (values - mean) ** 2)


def test_rats(answers, columns, eps):
    data = jc.BinomialData(*columns("rat_tumours.csv", "tumours", "rats"))
    found = jc.hyperposterior(jc.Beta, data, hyperprior=lambda p: -2.5 * jnp.log(p.alpha + p.beta))
    a, b, posterior = found.priors.alpha, found.priors.beta, found.posterior
    ours = {
        "mean_log_a_over_b": found.weights @ np.log(a / b),
        "mean_log_a_plus_b": moments(found.weights, np.log(a + b))[0],
        "sd_log_a_plus_b": moments(found.weights, np.log(a + b))[1],
        "population_mean": found.new_group.mean,
        "theta1_mean": posterior.mean[0],
        "theta71_mean": posterior.mean[70],
        "theta71_q025_50_975": posterior.quantile(LEVELS)[:, 70],
    }
    for name, value in ours.items():
        expected = answers["bda_rat_full_bayes"]["expected"][name]
        assert_allclose(value, expected, rtol=max(1e-6, 100 * eps), err_msg=name)


def test_eight_schools(answers, columns, x64):
    data = jc.NormalMeanData(*columns("eight_schools.csv", "effect", "se"))
    found = jc.hyperposterior(jc.Normal, data, hyperprior=lambda prior: 0)
    expected, posterior = answers["bda_eight_schools_full_bayes"]["expected"], found.posterior
    for name, values in ("mu", found.priors.loc), ("tau", found.priors.scale):
        wanted = expected[f"{name}_mean"], expected[f"{name}_sd"]
        assert_allclose(moments(found.weights, values), wanted, rtol=1e-6)
    assert_allclose(posterior.mean, expected["theta_mean"], rtol=1e-6)
    assert_allclose(np.sqrt(posterior.variance), expected["theta_sd"], rtol=1e-6)
    assert_allclose(posterior.quantile(LEVELS).T, expected["theta_q025_50_975"], rtol=2e-6)


def test_pumps(answers, columns, x64):
    data = jc.PoissonData(*columns("pumps.csv", "failures", "khours"))
    found = jc.hyperposterior(
        jc.Gamma, data, hyperprior=lambda p: -p.shape - 0.9 * jnp.log(p.rate) - p.rate
    )
    expected = answers["pumps_full_bayes"]["expected"]
    means = found.weights @ found.priors.shape, found.weights @ found.priors.rate
    assert_allclose(means, [expected["shape_mean"], expected["rate_mean"]], rtol=1e-5)
    assert_allclose(found.posterior.mean, expected["theta_mean"], rtol=1e-5)


@pytest.mark.parametrize(
    ("k", "n"),
    [
        ([6, 0, 0, 0], [10, 0, 0, 0]),
        ([6] * 4, [10] * 4),
        ([0] * 4, [10] * 4),
        ([1, 9, 4, 30], [20, 25, 9, 99]),
    ],
)
def test_the_default_hyperprior_against_a_plain_grid(k, n):
    posterior = jc.hyperposterior(jc.Beta, jc.BinomialData(k, n)).posterior
    mean, variance = full_bayes(np.array(k), np.array(n))
    assert_allclose(posterior.mean, mean, rtol=2e-3)
    assert_allclose(posterior.variance, variance, rtol=2e-3)


def test_many_groups_give_the_fit_and_its_errors():
    rng = np.random.default_rng(0)
    data = jc.NormalMeanData(rng.normal(7, 5, 20_000), 3)
    found, fit = jc.hyperposterior(jc.Normal, data), jc.fit(jc.Normal, data)
    for name in "loc", "scale":
        mean, deviation = moments(found.weights, getattr(found.priors, name))
        assert abs(mean - fit.estimates[name]) < 0.05 * deviation
        assert_allclose(deviation, fit.standard_errors[name], rtol=0.01)
    assert_allclose(found.posterior.mean, jc.update(fit.prior, data).mean, atol=2e-3)


def test_an_improper_posterior_is_refused():
    with pytest.raises(jc.InputError, match="improper"):
        jc.hyperposterior(jc.Normal, jc.NormalMeanData([1, 2], 1), hyperprior=lambda prior: 0)
