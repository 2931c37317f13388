"""Fits beyond one beta: other families, weights, covariates, strata and mixtures."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import jaxconj as jc
from jaxconj import FitStatus


def tolerance(eps, double):
    return double if eps < 1e-10 else 2e-3


def errors_by_differences(log_likelihood, best):
    steps = np.diag(1e-3 * np.maximum(abs(best), 0.1))
    hessian = [
        [
            sum(s * t * log_likelihood(best + s * x + t * y) for s in (1, -1) for t in (1, -1))
            / (4 * x.sum() * y.sum())
            for x in steps
        ]
        for y in steps
    ]
    return np.sqrt(np.diag(np.linalg.inv(np.negative(hessian))))


def assert_is_the_maximum(result, names, log_likelihood, rtol=2e-3):
    """The value, the flat slope and the errors, against an independent likelihood."""
    best, errors = (
        np.concatenate([np.ravel(table[name]) for name in names])
        for table in (result.estimates, result.standard_errors)
    )
    assert result.status is FitStatus.CONVERGED
    assert_allclose(result.log_marginal, log_likelihood(best), rtol=1e-7)
    for step in np.diag(errors / 100):
        assert abs(log_likelihood(best + step) - log_likelihood(best - step)) < 1e-3
    assert_allclose(errors, errors_by_differences(log_likelihood, best), rtol=rtol)


@pytest.mark.parametrize("name", ["pumps", "heart"])
def test_gamma_poisson(name, answers, columns, eps):
    entry = answers[f"gamma_poisson_mml_{name}"]
    data = jc.PoissonData(*columns(entry["inputs"]["data"], *entry["inputs"]["columns"]))
    result, expected = jc.fit(jc.Gamma, data), entry["confirmation"]
    found = result.prior.shape, result.prior.rate
    assert_allclose(found, [expected["shape"], expected["rate"]], rtol=tolerance(eps, 1e-6))
    assert_allclose(result.log_marginal, expected["loglik"], rtol=max(1e-10, 8 * eps))


def test_dirichlet(answers, columns, eps):
    counts = np.transpose(columns("goodbooks_ratings.csv", *(f"stars_{i}" for i in range(1, 6))))
    result = jc.fit(jc.Dirichlet, jc.MultinomialData(counts))
    expected = answers["dirichlet_multinomial_mml_goodbooks"]["expected"]
    assert_allclose(result.prior.alpha, expected["alpha"], rtol=tolerance(eps, 1e-7))
    assert_allclose(result.log_marginal, expected["loglik"], rtol=max(1e-9, 8 * eps))


def test_eight_schools_pool_completely(answers, columns, eps):
    result = jc.fit(jc.Normal, jc.NormalMeanData(*columns("eight_schools.csv", "effect", "se")))
    expected = answers["eight_schools_mml_boundary"]["expected"]
    assert result.status is FitStatus.BOUNDARY
    found = result.prior.loc, result.log_marginal
    assert_allclose(found, [expected["mu"], expected["loglik"]], rtol=max(1e-11, 8 * eps))
    assert_allclose(result.standard_errors["loc"], expected["mu_se"], rtol=1e-3)
    assert result.standard_errors["scale"] == np.inf


@pytest.mark.parametrize(("origin", "unit"), [(1e4, 1), (0, 1e-8), (-3e9, 1e8)])
def test_normal_means_in_any_unit(origin, unit, eps):
    rng = np.random.default_rng(0)
    estimates = rng.normal(0, np.hypot(2, 1), 200)
    prior = jc.fit(jc.Normal, jc.NormalMeanData(origin + unit * estimates, unit)).prior
    found = (float(prior.loc) - origin) / unit, prior.scale / unit
    assert_allclose(found, [estimates.mean(), np.sqrt(estimates.var() - 1)], atol=2e-3)


def test_normal_gamma(x64):
    rng = np.random.default_rng(0)
    precisions = rng.gamma(3, 1 / 6, (200, 1))
    values = 10 + (rng.normal(size=(200, 1)) / 2**0.5 + rng.normal(size=(200, 4))) / precisions**0.5
    data = jc.NormalData(4, values.mean(1), 4 * values.var(1))

    def log_likelihood(x):
        loc, strength, shape, rate = x
        spread = rate / shape * (np.eye(4) + 1 / strength)
        return stats.multivariate_t(np.full(4, loc), spread, 2 * shape).logpdf(values).sum()

    result = jc.fit(jc.NormalGamma, data)
    assert_is_the_maximum(result, ["loc", "strength", "shape", "rate"], log_likelihood)


@pytest.mark.parametrize("terms", ["log(at_bats)", "log(at_bats) + pitcher"])
def test_lahman_regressions(terms, answers, columns, eps):
    table = np.array(columns("lahman_career.csv", "hits", "at_bats", "pitcher"))
    hits, at_bats, pitcher = table[:, table[1] > 0]
    covariates = np.column_stack([np.log(at_bats), pitcher][: 1 + ("pitcher" in terms)])
    data = jc.BinomialData(hits, at_bats)
    result = jc.screen(data, above=0.3, covariates=covariates, components=1)
    expected, estimates = (
        answers["lahman_screen"]["expected"][f"logit mean ~ 1 + {terms}"],
        result.fit.estimates,
    )
    found = [*estimates["coefficients"], np.log(estimates["concentration"])]
    assert_allclose(found, expected["coefficients_then_log_concentration"], rtol=1e-5)
    assert_allclose(result.fit.log_marginal, expected["loglik"], rtol=max(1e-9, 8 * eps))
    assert result.selected.sum() == expected["discoveries"]


def test_weighted_poisson_regression(x64):
    rng = np.random.default_rng(0)
    x, exposure, weights = rng.normal(50, 9, 200), rng.uniform(1, 9, 200), rng.integers(0, 4, 200)
    count = rng.poisson(exposure * rng.gamma(3, np.exp(x / 20 - 2) / 3))

    def log_likelihood(p):
        mean = exposure * np.exp(p[0] + p[1] * x)
        return weights @ stats.nbinom.logpmf(count, p[2], p[2] / (p[2] + mean))

    data = jc.PoissonData(count, exposure)
    result = jc.fit(jc.Gamma, data, covariates=x, weights=weights)
    assert_is_the_maximum(result, ["coefficients", "concentration"], log_likelihood)
    assert_allclose(weights @ jc.log_marginal(result.prior, data), result.log_marginal, rtol=1e-9)


def test_strata_of_two_leave_the_concentration_unbiased(eps):
    """Maximising over the strata's means would halve the variance."""
    rng = np.random.default_rng(0)
    strata = rng.permutation(np.repeat(np.arange(2000), 2))
    estimates = rng.normal(5, 3, 2000)[strata] + rng.normal(0, np.hypot(1, 0.5), 4000)
    result = jc.fit(jc.Normal, jc.NormalMeanData(estimates, 0.5), strata=[f"s{i}" for i in strata])
    means = np.bincount(strata, estimates) / 2
    within = np.sum((estimates - means[strata]) ** 2) / 2000
    between = means.var() - within / 2
    assert_allclose(result.estimates["concentration"], 1 / (within - 0.25), rtol=2e-3)
    assert_allclose(result.estimates["strata_scale"], np.sqrt(between), rtol=2e-3)
    shrunk = means.mean() + (means - means.mean()) * between / means.var()
    assert_allclose(result.prior.loc, shrunk[strata], atol=5e-3)


def two_populations(groups, seed=0):
    rng = np.random.default_rng(seed)
    rates = np.where(rng.random(groups) < 0.8, rng.beta(20, 380, groups), rng.beta(30, 170, groups))
    n = rng.integers(50, 1000, groups)
    return rng.binomial(n, rates), n


def test_two_components(x64):
    k, n = two_populations(3000)
    result = jc.fit(jc.Beta, jc.BinomialData(k, n), components=2)

    def log_likelihood(p):
        parts = stats.betabinom.pmf(k, n, p[:2, None], p[2:4, None])
        return np.log(p[4] * parts[0] + (1 - p[4]) * parts[1]).sum()

    first = ({**x, "weights": x["weights"][0]} for x in (result.estimates, result.standard_errors))
    reduced = jc.Fit(result.prior, result.log_marginal, result.status, 2, *first)
    assert_is_the_maximum(reduced, ["alpha", "beta", "weights"], log_likelihood, rtol=0.01)
    assert_allclose([x.mean for x in result.prior.components], [0.05, 0.15], rtol=0.03)


def test_the_data_choose_among_many_groups(eps):
    data = jc.BinomialData(*two_populations(70_000))
    result = jc.fit(jc.Beta, data, components=None)
    assert (result.components, result.status) == (2, FitStatus.CONVERGED)
    assert_allclose(result.prior.weights, [0.8, 0.2], atol=0.005)
    total = np.sum(jc.log_marginal(result.prior, data), dtype=float)
    assert_allclose(result.log_marginal, total, rtol=max(1e-9, 8 * eps))


def test_spike_and_slab_keep_their_order(x64):
    rng = np.random.default_rng(0)
    k = rng.binomial(100, np.where(rng.random(2000) < 0.8, 0.5, rng.beta(2, 3, 2000)))
    start = jc.Mixture([jc.Beta(1, 1), jc.Point(0.5)])
    result = jc.fit(start, jc.BinomialData(k, 100))

    def loss(p):
        slab, share = stats.betabinom.pmf(k, 100, *np.exp(p[:2])), special.expit(p[2])
        return -np.log(share * slab + (1 - share) * stats.binom.pmf(k, 100, 0.5)).sum()

    best = optimize.minimize(loss, np.zeros(3)).x
    slab, spike = result.prior.components
    assert spike.value == 0.5
    found = slab.alpha, slab.beta, result.prior.weights[0], result.estimates["weights"][0]
    assert_allclose(found, [*np.exp(best[:2]), *special.expit(best[[2, 2]])], rtol=1e-4)


def test_weights_of_points_match_em(x64):
    k, n = two_populations(200)
    points = np.array([0.03, 0.05, 0.08, 0.15, 0.9])
    result = jc.fit(jc.Mixture([jc.Point(x) for x in points]), jc.BinomialData(k, n))
    table, weights = stats.binom.pmf(k, n, points[:, None]), np.full(5, 0.2)
    for _ in range(500):
        weights *= (table / (weights @ table)).mean(1)
    assert_allclose(result.prior.weights, weights, atol=2e-3)


def test_a_grid_is_as_likely_as_the_truth(eps):
    data = jc.BinomialData(*two_populations(70_000))
    truth = jc.Mixture([jc.Beta(20, 380), jc.Beta(30, 170)], [0.8, 0.2])
    result = jc.fit(jc.Beta, data, grid=40)
    ours, true = (np.sum(jc.log_marginal(x, data), dtype=float) for x in (result.prior, truth))
    assert result.status is FitStatus.CONVERGED
    assert_allclose(result.log_marginal, ours, rtol=max(1e-9, 8 * eps))
    assert 0 < ours - true < 20
    assert_allclose(result.prior.cdf([0.04, 0.1, 0.15]), truth.cdf([0.04, 0.1, 0.15]), atol=0.01)


def test_a_compiled_grid_holds_no_matrix_of_all_the_groups():
    def fit(estimates):
        return jc.fit(jc.Normal, jc.NormalMeanData(estimates, 1), grid=100).log_marginal

    compiled = jax.jit(fit).lower(jax.ShapeDtypeStruct((4_000_000,), np.float32)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 4_000_000 * 100 * 4 / 5


def test_openebgm(answers, columns, x64):
    data, entry = (
        jc.PoissonData(*columns("caers.csv", "count", "expected")),
        answers["caers_two_gamma_fit"],
    )
    start = jc.Mixture([jc.Gamma(0.2, 0.1), jc.Gamma(2, 4)], [1, 2])  # DuMouchel's.
    result = jc.screen(
        data, above=2, level=0.9, prior=jc.fit(start, data, truncation="component").prior
    )
    assert (result.lower >= 2).sum() == 131

    found = jc.fit(start, data, truncation="component")
    first, second = found.prior.components
    parameters = first.shape, first.rate, second.shape, second.rate, found.prior.weights[0]
    assert_allclose(parameters, entry["confirmation"]["parameters"], rtol=1e-4)
    assert_allclose(-found.log_marginal, entry["confirmation"]["neg_loglik"], rtol=1e-10)
    assert (
        jc.fit(jc.Gamma, data, components=2, truncation="component").log_marginal
        > found.log_marginal
    )

    whole = jc.fit(jc.Gamma, data, components=2, truncation="mixture").log_marginal
    assert_allclose(-whole, entry["whole_mixture_truncation"]["neg_loglik"], rtol=1e-10)
