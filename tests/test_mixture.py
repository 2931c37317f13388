import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxconj as jc

WEIGHTS, SHAPES = [0.2, 0.5, 0.3], [(0.5, 30), (14, 6), (4000, 6000)]


def betas():
    return jc.Mixture([jc.Beta(*shapes) for shapes in SHAPES], WEIGHTS)


def average(method, x):
    return sum(w * getattr(stats.beta(*s), method)(x) for w, s in zip(WEIGHTS, SHAPES, strict=True))


def spike_and_slab(weight=0.4, spike=0.5):
    return jc.Mixture([jc.Point(spike), jc.Beta(1, 1)], [weight, 1 - weight])


def test_the_biased_coin(eps):
    coin = jc.Mixture([jc.Beta(6, 14), jc.Beta(14, 6)], weights=[0.5, 0.5])
    posterior = jc.update(coin, jc.BinomialData(7, 10))
    evidence = stats.betabinom.pmf(7, 10, [6, 14], [14, 6])
    assert_allclose(posterior.weights, evidence / evidence.sum(), rtol=64 * eps)
    assert [(c.alpha, c.beta) for c in posterior.components] == [(13, 17), (21, 9)]


def test_weights_far_below_the_smallest_float_recover():
    prior = jc.Mixture([jc.Point(0.1), jc.Point(0.9)])
    first = jc.update(prior, jc.BinomialData(0, 500))
    assert_allclose(jc.update(first, jc.BinomialData(500, 500)).weights, 0.5, atol=1e-3)


def test_density_tails_and_moments(eps):
    mixture, x = betas(), np.array([1e-6, 0.1, 0.4, 0.7, 0.999])
    assert_allclose(np.exp(mixture.log_prob(x)), average("pdf", x), rtol=4096 * eps)
    assert_allclose(mixture.cdf(x), average("cdf", x), rtol=256 * eps)
    assert_allclose(mixture.sf(x), average("sf", x), rtol=256 * eps)
    assert_allclose(mixture.mean, average("moment", 1), rtol=8 * eps)
    assert_allclose(
        mixture.variance, average("moment", 2) - average("moment", 1) ** 2, rtol=64 * eps
    )


def test_quantiles(eps):
    p = np.array([0, 1e-12, 0.025, 0.199, 0.2001, 0.35, 0.5, 0.9, 1 - 2**-20, 1])
    x = np.asarray(betas().quantile(p), float)
    assert_allclose(average("cdf", x), p, rtol=512 * eps)
    assert_allclose(average("sf", x), 1 - p, rtol=2048 * eps)


@pytest.mark.parametrize(
    ("family", "peer", "spike"),
    [(jc.Beta, stats.beta, None), (jc.Gamma, lambda a, b: stats.gamma(a, scale=1 / b), 1.0)],
)
def test_quantiles_of_a_batch_whose_slowest_groups_finish_apart(x64, family, peer, spike):
    rng, count = np.random.default_rng(0), 2**13
    a, b = np.exp(rng.uniform(np.log(0.2), np.log(1e6), (2, 3, count)))
    parts, weights = list(map(family, a, b)), rng.dirichlet([0.5] * 4, count)
    parts, weights = (
        (parts, weights[:, :3]) if spike is None else ([*parts, jc.Point(spike)], weights)
    )
    weights = weights / weights.sum(1, keepdims=True)
    p = np.where(rng.random(count) < 0.5, rng.random(count), 10 ** -rng.uniform(1, 40, count))
    x = np.asarray(jc.Mixture(parts, weights).quantile(p))

    def cdf(x):
        jump = 0 if spike is None else weights[:, 3] * (x >= spike)
        return (weights.T[:3] * peer(a, b).cdf(x)).sum(0) + jump

    assert (cdf(x * (1 - 1e-12)) <= p * (1 + 1e-8)).all()
    assert (cdf(x * (1 + 1e-12)) >= p * (1 - 1e-8)).all()


def test_a_narrow_peak_within_a_step_is_not_passed_over(x64):
    # The search starts at the wide part's quantile, beside a peak that has no density there.
    wide, start = stats.norm(), stats.norm.ppf(0.1)
    mixture = jc.Mixture([jc.Normal(0, 1), jc.Normal(start - 1e-4, 1e-9)], [1 - 1e-4, 1e-4])
    x = float(mixture.quantile(0.1 * (1 - 1e-4)))
    reached = (1 - 1e-4) * wide.cdf(x) + 1e-4 * wide.cdf((x - start + 1e-4) / 1e-9)
    assert_allclose(reached, 0.1 * (1 - 1e-4), rtol=1e-8)


def test_quantiles_land_exactly_on_a_point_mass(eps):
    got = spike_and_slab().quantile([0.15, 0.301, 0.5, 0.699, 0.85])
    assert_array_equal(got[1:4], 0.5)
    assert_allclose(got[::4], [0.25, 0.75], rtol=32 * eps)
    assert_allclose(
        spike_and_slab(spike=0.0).quantile([0.01, 0.1, 0.39, 0.7, 1]),
        [0, 0, 0, 0.5, 1],
        rtol=32 * eps,
    )
    points = jc.Mixture([jc.Point(x) for x in (0.1, 0.3, 0.8)], [0.2, 0.3, 0.5])
    assert_allclose(
        points.quantile([0.1, 0.3, 0.49, 0.51, 0.99]), [0.1, 0.3, 0.3, 0.8, 0.8], rtol=eps
    )


def test_a_level_on_a_step_gives_the_lower_point(eps):
    points = jc.Mixture([jc.Point(x) for x in (0.125, 0.25, 0.5)], [0.3, 0.6, 0.1])
    assert_array_equal(points.quantile([0.3, 0.9, 0.31, 0.91, 1]), [0.125, 0.25, 0.25, 0.5, 0.5])


def test_quantile_derivatives(x64):
    def quantile(weight, spike, p):
        return spike_and_slab(weight, spike).quantile(p)

    slopes = jax.jit(jax.grad(quantile, (0, 1, 2)))
    assert_allclose(slopes(0.4, 0.5, 0.15), [0.15 / 0.6**2, 0, 1 / 0.6], atol=1e-12)
    assert_allclose(slopes(0.4, 0.5, 0.85), [-0.15 / 0.6**2, 0, 1 / 0.6], atol=1e-12)
    assert_allclose(slopes(0.4, 0.5, 0.6), [0, 1, 0], atol=1e-12)


def test_log_prob_is_a_mass_on_the_spike_and_a_density_off_it():
    assert_allclose(np.exp(spike_and_slab().log_prob([0.5, 0.2])), [0.4, 0.6], rtol=1e-6)


def test_a_weight_of_zero_changes_nothing(x64):
    def evidence(alpha):
        prior = jc.Mixture([jc.Beta(alpha, 3), jc.Beta(0.1, 1), jc.Point(0.0)], [1, 0, 0])
        return jc.log_marginal(prior, jc.BinomialData(4, 9)) + prior.log_prob(0.3)

    alone = jax.value_and_grad(
        lambda a: (
            jc.log_marginal(jc.Beta(a, 3), jc.BinomialData(4, 9)) + jc.Beta(a, 3).log_prob(0.3)
        )
    )
    assert_allclose(jax.value_and_grad(evidence)(2.0), alone(2.0), rtol=1e-13)


def test_an_impossible_component_leaves_gradients_finite():
    def mean(weight):
        return jc.update(spike_and_slab(weight, 0.0), jc.BinomialData([0, 3], 3)).mean.sum()

    # With no successes the slab keeps the weight (1 - w) / (1 + 3 w), at a mean of 1/5.
    assert_allclose(jax.grad(mean)(0.4), -4 / 2.2**2 / 5, rtol=1e-5)


def test_nested_mixtures_and_weights_by_group():
    inner = jc.Mixture([jc.Beta(1, 3), jc.Point(0.5)], [[1, 1], [1, 3]])
    nested = jc.Mixture([inner, jc.Beta([3, 4], 1)])
    flat = jc.Mixture([*inner.components, jc.Beta([3, 4], 1)], [[1, 1, 2], [1, 3, 4]])
    data = jc.BinomialData([[2], [5], [0]], 5)
    assert jc.update(nested, data).batch_shape == (3, 2)
    assert_allclose(jc.update(nested, data).mean, jc.update(flat, data).mean, rtol=1e-6)


@pytest.mark.parametrize("verb", [jc.update, jc.log_marginal])
def test_like_components_share_their_code(verb):
    def program_length(count):
        prior = jc.Mixture([jc.Beta(1 + i, 2) for i in range(count)])
        return jax.jit(verb).lower(prior, jc.BinomialData(jnp.arange(5), 9)).as_text().count("\n")

    assert program_length(3) == program_length(40)
