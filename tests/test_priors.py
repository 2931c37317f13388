"""Elicitation, reference priors, model choice and robustness."""

import jax
import numpy as np
import pytest
from exact import log_uniform
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxconj as jc


@pytest.mark.parametrize(
    ("family", "peer"),
    [(jc.Beta, stats.beta), (jc.Gamma, lambda a, b: stats.gamma(a, scale=1 / b))],
    ids=["beta", "gamma"],
)
def test_elicit_recovers_a_prior_from_its_quantiles(family, peer, eps):
    rng = np.random.default_rng(0)
    a, b = log_uniform(rng, 0.2, 1e5, (2, 200))
    probs = np.array([[0.05, 0.95], [0.9, 0.5], [1e-3, 0.2], [0.4, 0.6]])[rng.choice(4, 200)]
    prior = jc.elicit(family, probs=probs, values=peer(a, b).ppf(probs.T).T)
    assert_allclose(jax.tree.leaves(prior), [a, b], rtol=max(2**15 * eps, 1e-9))


def test_elicit_a_very_narrow_prior():
    prior = jc.elicit(jc.Gamma, probs=np.tile([0.025, 0.975], (200, 1)), values=[1, 1 + 2**-13])
    assert_allclose(prior.shape, (2 * 1.96 * 2**13) ** 2, rtol=0.02)


def test_elicit_is_differentiable(x64):
    def shape(high):
        return jc.elicit(jc.Gamma, probs=[0.5, 0.9], values=[1.0, high]).shape

    assert_allclose(jax.grad(shape)(2.0), (shape(2.0001) - shape(1.9999)) / 2e-4, rtol=1e-6)


def test_elicit_location_and_scale(x64):
    t = jc.elicit(jc.StudentT, df=[2, 5], probs=[0.25, 0.95], values=[90, 120])
    assert_allclose(stats.t([2, 5], t.loc, t.scale).cdf([[90], [120]]), [[0.25] * 2, [0.95] * 2])


@pytest.mark.parametrize(
    ("family", "options"),
    [(jc.Beta, {}), (jc.Gamma, {}), (jc.Normal, {}), (jc.StudentT, {"df": 5})],
)
def test_elicit_from_a_mean_and_standard_deviation(family, options):
    prior = jc.elicit(family, mean=[0.2, 0.7], sd=0.1, **options)
    assert_allclose([prior.mean, prior.variance], [[0.2, 0.7], [0.01, 0.01]], rtol=1e-5)


@pytest.mark.parametrize(("family", "sd"), [(jc.Beta, None), (jc.Gamma, None), (jc.Normal, 3)])
@pytest.mark.parametrize("method", ["elir", "moment"])
def test_a_prior_is_worth_the_sample_size_it_was_given(family, sd, method):
    prior = jc.elicit(family, mean=0.2, sample_size=40, sd=sd)
    assert_allclose(jc.effective_sample_size(prior, method, observation_sd=sd), 40, rtol=1e-5)


def test_a_mixture_s_sample_size_has_a_gradient(x64):
    def size(x):
        prior = jc.Mixture([jc.Normal(0, x[0]), jc.Normal(3, 4)], [x[1], 1])
        return jc.effective_sample_size(prior, observation_sd=10)

    x = np.array([2.0, 0.5])
    assert_allclose(
        jax.grad(size)(x), [(size(x + h) - size(x - h)) / 2e-5 for h in 1e-5 * np.eye(2)], rtol=1e-6
    )


def test_jeffreys_gives_the_classical_intervals(x64):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 12))
    mean = jc.update(jc.Jeffreys(), jc.NormalData.from_rows(y)).mean_marginal
    assert_allclose(mean.interval(), stats.ttest_1samp(y, 0).confidence_interval())
    line = jc.update(
        jc.Jeffreys(), jc.RegressionData(np.column_stack([np.ones(12), x]), y)
    ).coefficient_marginals
    peer = stats.linregress(x, y)
    assert_allclose(
        [line.df, line.loc, line.scale],
        [[10, 10], [peer.intercept, peer.slope], [peer.intercept_stderr, peer.stderr]],
    )
    vectors = jc.update(jc.Jeffreys(), jc.MultivariateNormalData.from_rows(np.column_stack([x, y])))
    assert_allclose([vectors.df, *vectors.scatter.ravel()], [11, *(11 * np.cov(x, y)).ravel()])
    scalars = {
        jc.BinomialData(3, 10): [3.5, 7.5],
        jc.NegativeBinomialData(7, 3): [3, 7.5],
        jc.PoissonData(3, 10): [3.5, 10],
        jc.WaitingTimeData(3, 10): [3, 10],
        jc.NormalMeanData(3, 10): [3, 10],
        jc.NormalPrecisionData(3, 10): [1.5, 5],
        jc.MultinomialData([3, 0]): [[3.5, 0.5]],
    }
    for data, expected in scalars.items():
        assert_allclose(jax.tree.leaves(jc.update(jc.Jeffreys(), data)), expected)


def test_only_proper_reference_priors_have_a_marginal():
    assert_allclose(jc.log_marginal(jc.Flat(), jc.BinomialData(3, 9)), -np.log(10), rtol=1e-6)
    with pytest.raises(jc.InputError, match="improper for PoissonData"):
        jc.log_bayes_factor(jc.Point(1), jc.Jeffreys(), jc.PoissonData(3))


def test_an_improper_posterior_is_refused_or_nan():
    data = jc.NormalData([5, 1], 0, [2, 0])
    with pytest.raises(jc.InputError, match=r"data\[1\] is too little"):
        jc.update(jc.Jeffreys(), data)
    assert_array_equal(jax.jit(jc.update)(jc.Jeffreys(), data).shape, [2, np.nan])
    with pytest.raises(jc.InputError, match="too little"):
        jc.update(
            jc.Jeffreys(), jc.RegressionData(np.outer(np.arange(9), [0.1, 0.3]), np.arange(9) ** 2)
        )


def test_a_prior_on_the_variance_matches_one_on_the_precision():
    data = jc.NormalPrecisionData(8, 5)
    assert repr(jc.update(jc.InverseGamma(2, 3), data)) == repr(jc.InverseGamma(6, 5.5))
    assert jc.log_bayes_factor(jc.InverseGamma(2, 3), jc.Gamma(2, 3), data) == 0
    with pytest.raises(TypeError, match="variance"):
        jc.update(jc.Mixture([jc.InverseGamma(2, 3), jc.Point(1)]), data)


def test_points_and_composites_are_weighed_together(eps):
    halves = jc.Truncated(jc.Beta(1, 1), upper=0.5), jc.Truncated(jc.Beta(1, 1), lower=0.5)
    k, n = np.array([7, 90]), np.array([10, 100])
    choice = jc.choose_model([jc.Point(0.5), *halves], jc.BinomialData(k, n), [2, 1, 1])
    below = stats.beta.cdf(0.5, k + 1, n - k + 1)
    joint = np.stack([stats.binom.pmf(k, n, 0.5), below / (n + 1), (1 - below) / (n + 1)], -1)
    assert_allclose(choice.prob, joint / joint.sum(-1, keepdims=True), rtol=512 * eps)
    assert_allclose(choice.log_odds, np.log(joint / (joint @ (1 - np.eye(3)))), rtol=64 * eps)


def test_conflict_is_twice_the_smaller_predictive_tail(x64):
    counts = stats.betabinom(20, 8, 12)
    got = jc.conflict_prob(jc.Beta(8, 12), jc.BinomialData([0, 8, 19, 0], [20, 20, 20, 0]))
    assert_allclose(got, [2 * counts.pmf(0), 1, 2 * counts.pmf([19, 20]).sum(), 1])
    prior = jc.Mixture([jc.Normal(0, 3), jc.Point(0.0)])
    assert_allclose(
        jc.conflict_prob(prior, jc.NormalMeanData(10, 4)), stats.norm.sf([2, 2.5]).sum()
    )
    assert_allclose(
        jc.conflict_prob(jc.InverseGamma(3, 6), jc.NormalPrecisionData(4, 80)),
        2 * stats.f(4, 6).sf(10),
    )
    # A short wait without an event is no surprise, though a long one is.
    assert_allclose(jc.conflict_prob(jc.Gamma(3, 1), jc.WaitingTimeData(0, [1e-6, 9])), [1, 2e-3])


def test_the_vague_component_takes_over_on_a_conflict():
    posterior = jc.update(jc.robustify(jc.Beta(20, 80), 0.1), jc.BinomialData([10, 45], 50))
    evidence = np.stack([0.9 * stats.betabinom.pmf([10, 45], 50, 20, 80), [0.1 / 51] * 2])
    assert_allclose(posterior.weights[:, 1], evidence[1] / evidence.sum(0), rtol=1e-5)


def test_sensitivity_marks_the_decisions_that_flip():
    result = jc.sensitivity(
        [jc.Flat(), jc.Beta(2, 18)], jc.BinomialData([3, 300, 0], [4, 400, 4]), threshold=0.5
    )
    assert_allclose(
        [result.low, result.high],
        [[5 / 24, 302 / 420, 2 / 24], [4 / 6, 301 / 402, 1 / 6]],
        rtol=1e-6,
    )
    assert_array_equal(result.flips, [True, False, False])


def test_screen_takes_any_scalar_pair_with_a_prior():
    result = jc.screen(jc.PoissonData([2, 30], 10), above=1, prior=jc.Jeffreys())
    assert_allclose(result.error_prob, stats.gamma.cdf(10, [2.5, 30.5]), rtol=1e-5)
    assert_array_equal(result.selected, [False, True])
