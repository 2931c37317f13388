import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

import jaxconj as jc
from jaxconj import FitStatus
from jaxconj.priors.fitting.observations import observe


def simulate(groups, a, b, most=1e4, seed=0):
    rng = np.random.default_rng(seed)
    n = np.exp(rng.uniform(0, np.log(most), groups)).astype(int)
    return rng.binomial(n, rng.beta(a, b, groups)), n


def root_of_the_score(k, n, start):
    def score(logs):
        a, b = np.exp(logs)
        shared = special.digamma(a + b) - special.digamma(a + b + n)
        return [
            x * np.mean(special.digamma(x + c) - special.digamma(x) + shared)
            for x, c in ((a, k), (b, n - k))
        ]

    return np.exp(optimize.root(score, np.log(start), tol=1e-12).x)


def assert_parameters(result, expected, eps):
    assert result.status == FitStatus.CONVERGED
    assert_allclose(
        [result.prior.alpha, result.prior.beta], expected, rtol=3e-5 if eps < 1e-10 else 3e-3
    )


@pytest.mark.parametrize("name", ["rat", "rat70", "lahman", "upworthy"])
def test_public_data(name, answers, columns, eps):
    entry = answers[f"beta_binomial_mml_{name}"]
    k, n = (
        x[: 70 if name == "rat70" else None]
        for x in columns(entry["inputs"]["data"], *entry["inputs"]["columns"])
    )
    result = jc.fit(jc.Beta, jc.BinomialData(k, n))
    assert_parameters(result, [entry["expected"]["a"], entry["expected"]["b"]], eps)
    assert_allclose(result.log_marginal, entry["expected"]["loglik"], rtol=max(1e-9, 8 * eps))


def test_cancer_mortality_pools_completely(answers, columns, eps):
    expected = answers["beta_binomial_mml_cancer_boundary"]["expected"]
    result = jc.fit(jc.Beta, jc.BinomialData(*columns("cancer_mortality.csv", "deaths", "at_risk")))
    assert result.status is FitStatus.BOUNDARY
    assert_allclose(
        [result.prior.mean, result.log_marginal],
        [expected["mean"], expected["loglik_supremum"]],
        rtol=max(1e-10, 8 * eps),
    )


@pytest.mark.parametrize(
    ("groups", "a", "b", "most"),
    [
        (30, 2, 5, 100),
        (5000, 0.05, 0.08, 50),
        (100_000, 3, 3e5, 1e8),
        (100_000, 4e4, 900, 1e7),
        (100_000, 1, 1, 3),
    ],
)
def test_simulated_data(groups, a, b, most, eps):
    k, n = simulate(groups, a, b, most)
    assert_parameters(jc.fit(jc.Beta, jc.BinomialData(k, n)), root_of_the_score(k, n, (a, b)), eps)


def test_a_few_informative_groups_among_very_many(eps):
    rng = np.random.default_rng(0)
    n = np.ones(200_000, int)
    n[1:6] = 10**5
    k = rng.binomial(n, rng.beta(30, 70, n.size))
    assert_parameters(
        jc.fit(jc.Beta, jc.BinomialData(k, n)), root_of_the_score(k, n, (30, 70)), eps
    )


def test_the_higher_of_two_peaks(eps):
    # Two huge groups agree, which makes complete pooling a local maximum.
    k, n = simulate(300, 2, 2, 30)
    k, n = np.append(k, [500_000, 500_100]), np.append(n, [10**6, 10**6])
    assert_parameters(jc.fit(jc.Beta, jc.BinomialData(k, n)), root_of_the_score(k, n, (2, 2)), eps)


@pytest.mark.parametrize(
    ("k", "n", "log_marginal"),
    [
        ([3], [10], np.log(120 * 0.3**3 * 0.7**7)),
        ([5, 5], [10, 10], 2 * np.log(252 / 1024)),
        ([4, 9], [4, 9], 0),
        ([0, 1, 1], [1, 1, 1], np.log(4 / 27)),
        ([0, 7, 3], [9, 7, 3], np.log(4 / 27)),
    ],
    ids=["one group", "identical", "all successes", "single trials", "all or nothing"],
)
def test_boundaries(k, n, log_marginal, eps):
    data = jc.BinomialData(k, n)
    result = jc.fit(jc.Beta, data)
    assert result.status is FitStatus.BOUNDARY
    assert_allclose(
        [result.log_marginal, jc.log_marginal(result.prior, data).sum()], log_marginal, atol=1e-5
    )
    assert np.isfinite(jc.update(result.prior, data).quantile(0.5)).all()


def test_compiled_fits_have_their_own_status_and_skip_bad_groups():
    k, n = np.transpose([simulate(40, 2, 5, seed=seed) for seed in range(4)], (1, 0, 2))
    k[1], k[2], n[2], k[3, 0] = 0, 0, 0, -1
    got = jax.jit(jax.vmap(lambda k, n: jc.fit(jc.Beta, jc.BinomialData(k, n))))(k, n)
    assert_array_equal(
        got.status, [FitStatus.CONVERGED, FitStatus.BOUNDARY, FitStatus.FAILED, FitStatus.CONVERGED]
    )
    assert_allclose(got.prior.alpha[0], root_of_the_score(k[0], n[0], (2, 5))[0], rtol=3e-3)
    assert_allclose(got.prior.alpha[3], root_of_the_score(k[3, 1:], n[3, 1:], (2, 5))[0], rtol=3e-3)


@pytest.mark.parametrize("weights", [None, np.arange(9000) % 3 / 2], ids=["plain", "weighted"])
def test_equal_groups_are_merged_without_changing_the_fit(weights, x64, monkeypatch):
    rng = np.random.default_rng(0)
    trials = rng.integers(0, 30, 9000)
    data = jc.BinomialData(rng.binomial(trials, rng.beta(2, 5, 9000)), trials)
    rows = jax.tree.map(np.asarray, observe(data, weights)[0])
    assert rows._merged(4500).batch_shape[0] <= 30 * 31 / 2
    assert rows._merged(100) is None
    merged = jc.fit(jc.Beta, data, weights=weights, components=None)
    monkeypatch.setattr(type(rows), "_merged", lambda *_, most: None)
    whole = jc.fit(jc.Beta, data, weights=weights, components=None)
    for x, y in zip(jax.tree.leaves(merged), jax.tree.leaves(whole), strict=True):
        np.testing.assert_allclose(x, y, rtol=1e-7)
