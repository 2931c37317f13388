"""`compare`, `prob_greater` and the intervals, against closed forms, mpmath and published answers.

Cases keep to a few families and block lengths, since compiling is nearly all of their time.
"""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

import jaxconj as jc


@pytest.fixture(autouse=True)
def no_rank_promotion():
    with jax.numpy_rank_promotion("raise"):
        yield


def quick_jit(function):
    """For gradients, which take long to optimise and run only once here."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})


def tolerance(eps):
    return max(100 * eps, 1e-10)


def two_betas(a, b, c, d):
    """P(X > Y) and E[max(Y - X, 0)] for X ~ Beta(a, b) with a whole a, and Y ~ Beta(c, d)."""
    with mpmath.workdps(50):
        b, c, d = map(mpmath.mpf, (b, c, d))
        beta = mpmath.beta
        prob = sum(beta(c + i, b + d) / ((b + i) * beta(1 + i, b)) for i in range(a)) / beta(c, d)
        overlap = beta(a + c, b + d) / (beta(a, b) * beta(c, d))
        loss = (c / (c + d) - a / (a + b)) * (1 - prob) + overlap * (1 / (a + b) + 1 / (c + d))
        return float(prob), float(loss)


def powers(a):
    """The best of Beta(a, 1) variables is Beta(sum of a, 1)."""
    total = a.sum(-1, keepdims=True)
    return a / total, 1 / (a + 1) - 1 / (total + 1)


def assert_outcome(result, prob, loss, tolerance, scale=1.0):
    assert_allclose(result.prob_best, prob, rtol=0, atol=tolerance)
    assert_allclose(result.expected_loss, loss, rtol=tolerance, atol=tolerance * scale)
    assert np.all(result.expected_loss >= 0)


def spike_and_beta(value, weight, a, b):
    weight = np.asarray(weight, float)
    return jc.Mixture([jc.Point(value), jc.Beta(a, b)], np.stack([weight, 1 - weight], -1))


BETAS = [
    (30, 970, 41, 959),
    (3, 97, 3e6, 97e6),  # A million times the data.
    (1, 1, 500.5, 99_500.5),  # No data.
    (1, 2**-10, 2**-12, 2**-9),
    (2, 1e9, 0.5, 1e8),
    (200, 0.5, 1e4, 2),
    (90, 10, 10, 90),
]


@pytest.mark.parametrize("method", ["density", "tails"])
def test_two_betas(eps, method):
    table = np.array(BETAS)
    a, b = table[:, ::2], table[:, 1::2]
    arms = jc.Beta(a, b) if method == "density" else spike_and_beta(0.5, 0, a, b)
    prob, loss = np.transpose([two_betas(*case) for case in BETAS])
    result, spread = jc.compare(arms), stats.beta.std(a, b).sum(1)
    assert_allclose(result.prob_best, np.transpose([prob, 1 - prob]), rtol=0, atol=tolerance(eps))
    assert np.all(abs(result.expected_loss[:, 0] - loss) < tolerance(eps) * (spread + loss))
    assert np.all(result.expected_loss >= 0)


@pytest.mark.parametrize("method", ["density", "tails"])
def test_tiny_shapes_in_both_directions(eps, method):
    a = np.array([[1e-8, 2e-8, 5e-8], [1e-3, 0.02, 1e-4], [1e-5, 1, 300], [7, 7, 7]])
    for larger, shapes in ((True, (a, 1)), (False, (1, a))):
        arms = jc.Beta(*shapes) if method == "density" else spike_and_beta(0.5, 0, *shapes)
        assert_outcome(jc.compare(arms, larger_is_better=larger), *powers(a), tolerance(eps))


def test_completely_pooled_arms(eps):
    size = 2.0**70
    gap = 0 if eps > 1e-10 else 2.0**35
    result = jc.compare(jc.Beta([size + gap, size], [3 * size - gap, 3 * size]))
    spread = np.sqrt(2 * 3 / 16 / (4 * size))
    z = gap / (4 * size) / spread
    loss = spread * (stats.norm.pdf(z) + np.array([-z * stats.norm.sf(z), z * stats.norm.cdf(z)]))
    assert_outcome(result, stats.norm.cdf([z, -z]), loss, tolerance(eps), spread)
    same = jc.compare(spike_and_beta(0.5, 0, [size] * 3, 3 * size))
    assert_allclose(same.prob_best, 1 / 3, rtol=10 * tolerance(eps))


def test_the_least_of_exponentials(eps):
    rate = np.array([[1, 2, 3], [1e-6, 1, 1e6]])
    total = rate.sum(1, keepdims=True)
    result = jc.compare(jc.Gamma(1, rate), larger_is_better=False)
    assert_outcome(result, rate / total, 1 / rate - 1 / total, tolerance(eps), 1e-6)


def test_normals_far_from_zero(eps):
    scale = np.array([[3, 4], [1e-6, 5], [5, 1e-6]])
    loss = 5 * (stats.norm.pdf(0.4) - 0.4 * stats.norm.sf(0.4))
    result = jc.compare(jc.Normal([1e6 + 2, 1e6], scale))
    assert_outcome(
        result, [stats.norm.cdf([0.4, -0.4])] * 3, [[loss, loss + 2]] * 3, tolerance(eps)
    )


@pytest.mark.usefixtures("x64")
def test_ragged_tests_in_any_order():
    rng = np.random.default_rng(0)
    sizes = [1, 1000, 1, 200, *rng.integers(1, 8, 400)]
    tests = rng.permutation(np.repeat(2**40 * np.arange(len(sizes)) - 2**41, sizes))
    a = rng.lognormal(0, 2, len(tests))
    prob, loss = np.empty((2, len(tests)))
    for test in np.unique(tests):
        prob[tests == test], loss[tests == test] = powers(a[tests == test])
    assert_outcome(jc.compare(jc.Beta(a, 1), tests), prob, loss, 1e-10)


def test_one_arm_and_no_arms():
    assert_outcome(jc.compare(jc.Beta([[2], [3]], 5)), [[1], [1]], [[0], [0]], 0)
    assert jc.compare(jc.Beta(np.ones((0, 3)), 1)).prob_best.shape == (0, 3)
    assert jc.prob_greater(jc.Beta([], 1), jc.Beta(1, 1)).shape == (0,)
    assert jc.ratio_interval(jc.Beta([], 1), jc.Beta(1, 1))[0].shape == (0,)


def test_point_masses_share_ties(eps):
    arms = spike_and_beta(
        [[0.5, 0.5], [0, 0], [-1, 2], [0.25, 0.25]], [[0.5], [0.5], [0.5], [1]], 1, 1
    )
    prob = [[0.5, 0.5], [0.5, 0.5], [1 / 8, 7 / 8], [0.5, 0.5]]
    loss = [[5 / 48, 5 / 48], [1 / 6, 1 / 6], [37 / 24, 1 / 24], [0, 0]]
    assert_outcome(jc.compare(arms), prob, loss, tolerance(eps))


@pytest.mark.usefixtures("x64")
def test_heavy_tails():
    shape = np.array([[3, 3], [1.2, 3], [1e-3, 3], [1, 1]])
    result = jc.compare(jc.InverseGamma(shape, [1, 2]))
    assert_allclose(result.prob_best[:, 0], special.betainc(*shape.T, 1 / 3), rtol=0, atol=1e-10)
    for (first, second), loss in zip(shape[:3], result.expected_loss[:3, 0], strict=True):
        x, y = stats.invgamma(first), stats.invgamma(second, scale=2)
        exact = integrate.quad(lambda t, x=x, y=y: x.cdf(t) * y.sf(t), 0, np.inf, epsabs=1e-12)[0]
        assert_allclose(loss, exact, rtol=0, atol=1e-9)
    assert_array_equal(np.isinf(result.expected_loss[2:]), [[False, True], [True, True]])


@pytest.mark.usefixtures("x64")
def test_traced_ids_gradients_and_a_bad_arm():
    def objective(a, b, tests):
        result = jc.compare(jc.Beta(a, b), tests)
        return result.prob_best[0] + result.expected_loss[2], result.prob_best

    a, tests = np.array([2, -1, 0.5, 4, 3, 1]), np.array([7, 1, 7, 1, 7, 3])
    (slope, shared), prob = quick_jit(jax.grad(objective, (0, 1), has_aux=True))(a, 1.0, tests)
    assert_allclose(prob, [2 / 5.5, np.nan, 0.5 / 5.5, np.nan, 3 / 5.5, 1])
    exact = (tests == 7) * (1 / 6.5**2 - 2 / 5.5**2) + np.array([1 / 5.5, 0, -1 / 1.5**2, 0, 0, 0])
    assert_allclose(slope, exact, rtol=0, atol=1e-9)
    assert np.isfinite(shared)


@pytest.mark.usefixtures("x64")
def test_gradients_through_tails_under_vmap():
    def loss(loc):
        return jc.compare(jc.Mixture([jc.Normal(loc, np.array([3.0, 4.0]))])).expected_loss[0]

    loc = np.array([[0, 1.0], [2, -3]])
    wins = stats.norm.cdf(np.diff(loc) / 5)
    assert_allclose(quick_jit(jax.vmap(jax.grad(loss)))(loc), wins * [-1, 1], rtol=0, atol=1e-9)


def test_prob_greater_of_betas_in_float32():
    a, b, c, d = np.transpose(BETAS)
    exact = [two_betas(*case)[0] for case in BETAS]
    assert_allclose(jc.prob_greater(jc.Beta(a, b), jc.Beta(c, d)), exact, 0, 1e-5)
    x, y = spike_and_beta(0.5, 0, a, b), spike_and_beta(0.5, 0, c, d)
    assert_allclose(jc.prob_greater(x, y), exact, 0, 1e-5)
    pooled = spike_and_beta(0.5, 0, 1e20, 3e20)
    assert_allclose(jc.prob_greater(pooled, pooled), 0.5, 1e-4)


def test_margins_and_ties_in_float32():
    x = spike_and_beta(0.5, 0.5, 1, 1)
    margin = np.array([-2, -0.25, 0, 0.25, 0.75, 1])
    triangle = stats.triang.sf(margin, 0.5, -1, 2)
    exact = ((margin < 0) + 2 * np.clip(0.5 - margin, 0, 1) + triangle) / 4
    assert_allclose(jc.prob_greater(x, x, margin), exact, 0, 1e-5)
    assert_array_equal(jc.prob_greater(jc.Point([1, 2, 3]), jc.Point(2)), [0, 0, 1])


@pytest.mark.usefixtures("x64")
def test_different_families():
    margin = np.array([-3, 0, 1, 20])
    exact = stats.exponnorm.sf(margin, 1 / (2 * 0.5), -1, 0.5)
    assert_allclose(jc.prob_greater(jc.Gamma(1, 2), jc.Normal(1, 0.5), margin), exact, 0, 1e-10)


def test_ratio_of_gammas_in_float32():
    assert jc.Gamma(3, 1e8).cdf(1e30) == 1  # The search may stray this far.
    a, b = np.array([3, 0.5, 1e6, 40]), np.array([5, 20, 2, 0.5])
    ends = jc.ratio_interval(jc.Gamma(a, 2), jc.Gamma(b, 6), 0.9)
    assert_allclose(ends, 3 * stats.betaprime.ppf([[0.05], [0.95]], a, b), 1e-4)


@pytest.mark.usefixtures("x64")
def test_difference_intervals():
    weights = [[0, 1], [0.5, 0.5], [1, 0]]
    x, y = (jc.Mixture([jc.Point(v), jc.Normal(v, s)], weights) for v, s in ((0.5, 3), (0.25, 4)))
    lower, upper = jc.difference_interval(x, y, [0.99, 0.2, 0.9])
    assert_allclose([lower[0], upper[0]], stats.norm.interval(0.99, 0.25, 5), 1e-9)
    assert_array_equal([upper[1], lower[2], upper[2]], [0.25] * 3)
    ends = jc.difference_interval(jc.Normal(3, 3), jc.Normal(1, 4))
    assert_allclose(ends, stats.norm.interval(0.95, 2, 5))


@pytest.mark.usefixtures("x64")
def test_a_ratio_of_either_sign_and_its_gradient():
    def upper(scale):
        return jc.ratio_interval(jc.Normal(0, scale), jc.Normal(0, 4), 0.9)[1]

    cauchy = stats.cauchy.ppf(0.95)
    assert_allclose(quick_jit(jax.value_and_grad(upper))(2.0), [cauchy / 2, cauchy / 4], 1e-8)


def test_a_ratio_over_zero():
    lower, upper = jc.ratio_interval(jc.Point([1, 0, -3, 1]), jc.Point([0, 0, 0, -4]))
    assert_array_equal([lower, upper], [[np.inf, np.nan, -np.inf, -0.25]] * 2)


@pytest.mark.usefixtures("x64")
def test_upworthy(answers):
    entries = [entry for name, entry in answers.items() if name.startswith("upworthy_best_")]
    assert entries
    for entry in entries:
        given, expected = entry["inputs"], entry["expected"]
        data = jc.BinomialData(given["clicks"], given["impressions"])
        result = jc.compare(jc.update(jc.Beta(*given["prior_ab"]), data))
        assert_outcome(result, expected["prob_best"], expected["expected_loss"], 1e-10)
        assert np.all(result.prob_best > 0)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("family", "keys"), [(jc.Beta, "ab"), (jc.Normal, "ms")])
def test_rbest_pmixdiff(answers, family, keys):
    def mixture(mix):
        pairs = zip(*(np.atleast_1d(mix[key]) for key in keys), strict=True)
        return jc.Mixture([family(*pair) for pair in pairs], np.atleast_1d(mix["w"]))

    entry = answers[f"rbest_pmixdiff_{family.__name__.lower()}"]
    given = entry["inputs"]
    greater = jc.prob_greater(mixture(given["mix1"]), mixture(given["mix2"]), given["q"])
    assert_allclose(1 - greater, entry["expected"]["exact_prob"], rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: jc.compare(jc.Beta(1, 1)), "posterior must have its arms on a last axis"),
        (lambda x: jc.compare([x, x]), "posterior must be a distribution of one number.*list"),
        (lambda x: jc.compare(jc.Dirichlet([1, 2])), "of one number.*Dirichlet"),
        (lambda x: jc.compare(jc.Mixture([x, jc.Poisson(2)])), "Poisson distribution of counts"),
        (lambda x: jc.compare(jc.Beta(np.ones(1001), 1)), "1,001 arms, over the limit of 1,000"),
        (lambda x: jc.compare(jc.Beta(np.ones(1001), 1), [7] * 1001), "1,001 arms for the id 7"),
        (lambda x: jc.compare(x, [0, 1]), r"tests has shape \(2,\) and the posterior \(3,\)"),
        (lambda x: jc.compare(x, [0, 1.5, 1]), r"tests\[1\] is 1.5, but must be a whole number"),
        (lambda x: jc.compare(x, [0, 1, np.nan]), r"tests\[2\] is missing"),
        (lambda x: jc.compare(x, ["a", "a", "b"]), r"tests\[0\] is 'a'"),
        (lambda x: jax.jit(jc.compare)(x, jnp.zeros(3)), "tests must be integers"),
        (lambda x: jc.compare(x, larger_is_better="no"), "larger_is_better is 'no'"),
        (lambda x: jc.prob_greater(x, 0.5), "y must be a distribution"),
        (lambda x: jc.prob_greater(x, x, [0, np.nan, 0]), r"margin\[1\] is missing"),
        (lambda x: jc.prob_greater(x, jc.Beta([1, 2], 1)), r"x has shape \(3,\) and y has"),
        (lambda x: jc.ratio_interval(x, x, 95), "level is 95, but must be above 0 and below 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(jc.InputError, match=message):
        call(jc.Beta([1, 2, 3], 4))
