"""Seeded draws against SciPy and closed forms, from the least parameters to the greatest."""

import inspect
import runpy
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from exact import single
from jax.extend.random import threefry_2x32
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import jaxconj as jc
from jaxconj.special import count_draws, noise, rejection

FALSE_ALARM = 1e-7  # For each of about 20,000 bounds.
# The regimes of the exact tables, both sides of 1, and the limits.
SHAPES = single([2e-30, 1e-4, 1e-3, 0.02, 0.3, 0.99, 1, 1.4, 7, 300, 1e4, 3e6, 1e9, 9e29])
FEW = single([1e-4, 0.02, 0.5, 3, 1e4, 1e9])
A, B = (x.ravel() for x in np.meshgrid(FEW, FEW))
MATRIX = np.array([[2, 1, 0], [1, 1, -0.5], [0, -0.5, 3]])
LOC, DIRECTION = np.array([0.0, 1, -2]), np.array([1.0, -2, 1])

# Compiling is nearly all of the time, and these halve it.
HASTE = {"xla_backend_optimization_level": 0}
HASTE |= {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
quickly = partial(jax.jit, compiler_options=HASTE)


def keys(count):
    return np.random.default_rng(0).integers(2**32, size=(count, 2), dtype=np.uint32)


def assert_follows(draws, cdf):
    """The level of each order statistic is beta. A draw may be rounded, or out of range."""
    info, count = np.finfo(draws.dtype), len(draws)
    ranks = np.array([1, 10, *(count * np.r_[0.01, 0.05, 0.1:0.55:0.1])], int)
    ranks = np.r_[ranks, count + 1 - ranks][:, None]
    assert not np.isnan(draws).any()
    x = np.sort(np.asarray(draws, float), axis=0)[ranks.ravel() - 1]
    with np.errstate(all="ignore"):
        slack = 2 * float(info.eps) * np.abs(x).clip(max=info.max) + 2 * float(info.tiny)
        below, above = cdf(x.clip(max=info.max) - slack), cdf(x.clip(min=info.min) + slack)
    least, most = stats.beta(ranks, count + 1 - ranks).interval(1 - 2 * FALSE_ALARM)
    right = (below <= most) & ((above >= least) | (x == np.inf))
    assert right.all(), f"wrong at (rank, group) {np.argwhere(~right).tolist()}"


def gamma_cdf(a, rate, x):
    """A power where rate x may underflow, and normal at shapes where SciPy is not safe."""
    power = np.exp(a * (np.log(x.clip(min=0)) + np.log(rate)) - special.gammaln(a + 1))
    usual = np.where(rate * x < 1e-30, power, special.gammainc(np.minimum(a, 1e8), rate * x))
    return np.where(a > 1e8, special.ndtr((rate * x - a) / np.sqrt(a)), usual)


def poisson_cdf(rate, x):
    return np.where(x < 0, 0, 1 - gamma_cdf(np.floor(x) + 1, 1, rate))


def gamma():
    rate = np.where(SHAPES < 0.01, 2.0**-90, 2)  # Brings back draws that would underflow.
    return jc.Gamma(SHAPES, rate), partial(gamma_cdf, SHAPES, rate)


def poisson():
    rate = single([0, 1e-20, 1e-4, 0.3, 0.99, 1, 2.5, 10, 300, 1e4, 3e7, 1e9, 1e13, 9e29])
    return jc.Poisson(rate), partial(poisson_cdf, rate)


def binomial():
    n = single([0, 1, 1, 2, 10, 10, 10, 40, 1e4, 1e4, 1e9, 1e9, 1e9, 9e29])
    p = single([0.5, 0.5, 0.03, 0.4, 0, 1, 0.91, 0.2, 1e-4, 0.7, 3e-9, 0.5, 0.99, 1e-29])
    usual = stats.binom(n.clip(max=1e9), p).cdf
    return jc.Binomial(n, p), lambda x: np.where(n > 1e9, poisson_cdf(n * p, x), usual(x))


def beta_binomial_cdf(n, a, b, x):
    """With a billion trials, the count is its rate's share of them."""
    masses = stats.betabinom.pmf(np.arange(31)[:, None, None], 30, a, b)
    few = (masses * (np.arange(31)[:, None, None] <= x)).sum(0)
    return np.where(n == 30, few, stats.beta.cdf((np.floor(x) + 1) / (n + 1), a, b))


def beta_binomial():
    n, a, b = single([[30, 30, 30, 1e9, 1e9], [1e-4, 0.3, 1e6, 2, 300], [1e-3, 2, 3e6, 0.7, 1e4]])
    return jc.BetaBinomial(n, a, b), partial(beta_binomial_cdf, n, a, b)


def beta_negative_binomial():
    # With a beta of 1, the failures exceed k with chance B(r + a, k + 1) / B(r, k + 1).
    r, a = single([[1, 3, 3, 1e6, 40], [1e-3, 0.5, 4.5, 3, 1e3]])

    def cdf(x):
        k = np.floor(x).clip(min=0)
        return (x >= 0) * -np.expm1(special.betaln(r + a, k + 1) - special.betaln(r, k + 1))

    return jc.BetaNegativeBinomial(r, a, 1), cdf


def negative_binomial():
    shape, scale = single([[1e-4, 0.3, 2.5, 2.5, 1e7, 300], [1e9, 40, 0, 3, 1e-6, 1e7]])
    return jc.NegativeBinomial(shape, scale), stats.nbinom(shape, 1 / (1 + scale)).cdf


def multinomial():
    n = np.array([0, 9, 1e4, 1e9])
    p = np.array([[0.5, 0.25, 0.25], [0, 1, 0], [0.125, 0.5, 0.375], [1 - 5e-9, 3e-9, 2e-9]])
    counts = [(lambda x, i=i: x[..., i], stats.binom(n, p[:, i]).cdf) for i in range(3)]
    return jc.Multinomial(n, p), *counts, (lambda x: x.sum(-1), lambda x: x >= n)


def dirichlet_multinomial():
    n, alpha = np.array([30, 30, 1e9]), single([[1e-4, 1e-3, 2e-4], [2, 0.5, 4], [3, 1, 40]])
    counts = [
        (lambda x, i=i: x[..., i], partial(beta_binomial_cdf, n, a, alpha.sum(-1) - a))
        for i, a in enumerate(alpha.T)
    ]
    return jc.DirichletMultinomial(n, alpha), *counts, (lambda x: x.sum(-1), lambda x: x >= n)


def dirichlet():
    alpha = single([[1e-4, 1e-3, 2e-4], [2, 0.5, 4], [1e9, 1e-2, 3], [1e7, 3e7, 2e6]])
    shares = [
        (lambda x, i=i: x[..., i], stats.beta(a, np.delete(alpha, i, 1).sum(-1)).cdf)
        for i, a in enumerate(alpha.T)
    ]
    return jc.Dirichlet(alpha), *shares


def t_cdf(df, x):
    """SciPy's, with a pure power where the square would overflow."""
    finite = np.minimum(df, 1e9)
    far = (np.sqrt(finite) / abs(x)) ** finite / finite / special.beta(finite / 2, 0.5)
    return np.where(abs(x) > 1e100, np.where(x < 0, far, 1 - far), stats.t.cdf(x, df))


def student_t():
    df = np.r_[FEW, np.inf]
    return jc.StudentT(df, 1, 4), lambda x: t_cdf(df, (x - 1) / 4)


def normal_gamma():
    def z(x):  # Only where the precision cannot underflow.
        return ((x[..., 0] - 1) * np.sqrt(2 * x[..., 1]))[:, 2:]

    return (
        jc.NormalGamma(1, 2, FEW, 8 * FEW),
        (lambda x: x[..., 0], lambda x: t_cdf(2 * FEW, (x - 1) / 2)),
        (lambda x: x[..., 1], partial(gamma_cdf, FEW, 8 * FEW)),
        (z, special.ndtr),
    )


def squared_length(x, matrix):
    return np.einsum("...i,...ij,...j", x, matrix, x)


def regression():
    shape, scale = FEW[2:], np.sqrt(4 * squared_length(DIRECTION, np.linalg.inv(MATRIX)))
    return (
        jc.MultivariateNormalGamma(LOC, MATRIX, shape, 4 * shape),
        (lambda x: (x[..., :3] - LOC) @ DIRECTION, stats.t(2 * shape, 0, scale).cdf),
        (lambda x: x[..., 3], partial(gamma_cdf, shape, 4 * shape)),
        (lambda x: squared_length(x[..., :3] - LOC, MATRIX) * x[..., 3], stats.chi2(3).cdf),
    )


def multivariate_t():
    df, scale = np.array([0.5, 4, np.inf]), np.sqrt(squared_length(DIRECTION, MATRIX))
    ratio = stats.f(3, df.clip(max=1e9))
    return (
        jc.MultivariateStudentT(df, LOC, MATRIX),
        (lambda x: (x - LOC) @ DIRECTION, stats.t(df, 0, scale).cdf),
        (lambda x: squared_length(x - LOC, np.linalg.inv(MATRIX)) / 3, ratio.cdf),
    )


def normal_inverse_wishart():
    df, inverse = np.array([5, 9, 1e4]), np.linalg.inv
    along, across = (squared_length(DIRECTION, x) for x in (MATRIX, inverse(MATRIX)))
    return (
        jc.NormalInverseWishart(LOC, 2, df, MATRIX),
        (lambda x: along / squared_length(DIRECTION, x[..., 1:, :]), stats.chi2(df - 2).cdf),
        (lambda x: squared_length(DIRECTION, inverse(x[..., 1:, :])) / across, stats.chi2(df).cdf),
        (
            lambda x: 2 * squared_length(x[..., 0, :] - LOC, inverse(x[..., 1:, :])),
            stats.chi2(3).cdf,
        ),
    )


def mixture():
    weights = np.array([[0.125, 0.375, 0.25, 0.25], [0, 1, 0, 0], [0.001, 0, 0.009, 0.99]])
    inner = jc.Mixture([jc.Point(1), jc.Point(2)])
    parts = [jc.Normal(-5, 1), jc.Normal([3, 4, 5], 2), inner, jc.Point(0)]

    def cdf(x):
        each = special.ndtr(x + 5), special.ndtr((x - [3, 4, 5]) / 2), (x >= 1) / 2 + (x >= 2) / 2
        return (np.stack([*each, x >= 0], -1) * weights).sum(-1)

    return jc.Mixture(parts, weights), cdf


def truncated():
    low, high = np.array([[-0.5, 15, -np.inf], [1.5, np.inf, 1]])
    return jc.Truncated(jc.Normal(0, 1), low, high), stats.truncnorm(low, high).cdf


def numerical_posterior():
    posterior = jc.NumericalPosterior(jc.Normal([0], 3), jc.NormalMeanData([25], 4))
    return posterior, stats.norm(9, 2.4).cdf


# A batch, then the cdf of its draws or pairs of a statistic and that statistic's cdf.
CASES = {
    jc.Gamma: gamma,
    jc.Beta: lambda: (jc.Beta(A, B), stats.beta(A, B).cdf),
    jc.Poisson: poisson,
    jc.Binomial: binomial,
    jc.Normal: lambda: (jc.Normal([0, -1e6], [1, 30]), stats.norm([0, -1e6], [1, 30]).cdf),
    jc.StudentT: student_t,
    jc.InverseGamma: lambda: (
        jc.InverseGamma(FEW, 2.0**-90),
        lambda x: 1 - gamma_cdf(FEW, 2.0**-90, 1 / x.clip(min=1e-300)),
    ),
    jc.BetaPrime: lambda: (jc.BetaPrime(A, B, 4), stats.betaprime(A, B, scale=4).cdf),
    jc.BetaBinomial: beta_binomial,
    jc.BetaNegativeBinomial: beta_negative_binomial,
    jc.NegativeBinomial: negative_binomial,
    jc.Multinomial: multinomial,
    jc.DirichletMultinomial: dirichlet_multinomial,
    jc.Dirichlet: dirichlet,
    jc.NormalGamma: normal_gamma,
    jc.MultivariateNormalGamma: regression,
    jc.MultivariateStudentT: multivariate_t,
    jc.NormalInverseWishart: normal_inverse_wishart,
    jc.Point: lambda: (jc.Point([[1, 2], [3, 4]], 1), (lambda x: x[..., 1], lambda x: x >= [2, 4])),
    jc.LogScale: lambda: (jc.LogScale(jc.Normal([1], 2)), stats.lognorm(2, scale=np.e).cdf),
    jc.LogitScale: lambda: (
        jc.LogitScale(jc.Normal([1], 2)),
        lambda x: stats.norm.cdf(special.logit(x.clip(0, 1)), 1, 2),
    ),
    jc.Mixture: mixture,
    jc.Truncated: truncated,
    jc.NumericalPosterior: numerical_posterior,
}


def test_every_family_has_a_case():
    def leaves(cls):
        below = {leaf for child in cls.__subclasses__() for leaf in leaves(child)}
        return below if inspect.isabstract(cls) else below | {cls}

    assert {cls for cls in leaves(jc.Distribution) if cls.__name__ in jc.__all__} == set(CASES)


def with_a_bad_group(distribution):
    """One more group: the last again, with a NaN in its first field."""
    leaves, structure = jax.tree.flatten(distribution)
    leaves = [np.concatenate([x, x[-1:]]) for x in map(np.asarray, leaves)]
    leaves[0].flat[-1] = np.nan
    return jax.tree.unflatten(structure, leaves)


def in_small_calls(count, distribution):
    """So small, at up to 3 gammas a draw, that the queues need no compiling."""
    rows = min(count, rejection.SMALL // (3 * distribution.batch_shape[0]))
    sample = quickly(lambda distribution, key: distribution.sample(key, rows))
    return np.concatenate([sample(distribution, key) for key in keys(count // rows)])


def check(family, sample):
    distribution, *laws = CASES[family]()
    spoilt, dtype = with_a_bad_group(distribution), jax.dtypes.canonicalize_dtype(float)
    draws = np.asarray(sample(spoilt))
    assert type(distribution) is family
    assert draws.shape[1:] == spoilt.batch_shape + spoilt.event_shape
    assert draws.dtype == dtype
    assert np.isnan(draws[:, -1]).all()
    for law in laws:
        statistic, cdf = law if isinstance(law, tuple) else (np.asarray, law)
        with np.errstate(all="ignore"):
            values = statistic(draws[:, :-1].astype(float)).astype(dtype)
        assert_follows(values, cdf)
    if getattr(distribution, "_is_discrete", False):
        assert_array_equal(draws, np.floor(draws))
    return draws[:, :-1]


@pytest.mark.parametrize("family", list(CASES)[:4])
def test_the_primitives(family, eps):
    sample = partial(family.sample, key=keys(1)[0], shape=30_001)
    # Optimising changes only the rounding, which float32 would show first.
    draws = check(family, sample if eps > 1e-10 else quickly(sample))
    assert len(draws) == 30_001
    # No group, row or block repeats the luck of another.
    luck = stats.zscore(stats.rankdata(draws[:, 7:10], axis=0)).ravel()
    echoes = np.fft.irfft(abs(np.fft.rfft(luck, 2**18)) ** 2)[1:] / np.sqrt(luck.size)
    assert abs(echoes).max() < 6


@pytest.mark.parametrize("family", list(CASES)[4:])
def test_the_families_built_from_them(family):
    count = 150 if family is jc.NumericalPosterior else 6000
    with jax.numpy_rank_promotion("raise"):
        check(family, partial(in_small_calls, count))


def test_the_hat_covers_every_count():
    k, rate = np.arange(150)[:, None, None], np.r_[np.geomspace(1e-9, 0.02, 99), 0.02:0.5:241j]
    trials = np.r_[1:30, 50, 150, 10**9][:, None]
    rate = np.where(trials > 150, rate * 1e-7, rate)  # The Poisson limit.
    masses, mean = stats.binom.pmf(k, trials, rate), trials * rate
    reach = np.maximum(abs(k - mean - 0.5), abs(k + 1 - mean - 0.5))
    with jax.enable_x64(True):
        spread = np.asarray(jax.jit(count_draws.hat_spread)(mean, rate))
    assert (reach * np.sqrt(masses / masses.max(0)) <= spread * (1 + 1e-12)).all()
    assert (4 * spread * masses.max(0)).max() < 2.7


def test_the_generator_is_threefry():
    seed, counters = keys(1)[0], keys(8).T
    ours = quickly(noise.threefry)(seed, *counters)
    assert_array_equal(ours, quickly(threefry_2x32)(seed, counters))


def test_queues_give_the_draws_of_rounds_under_vmap(monkeypatch):
    def draw(seed):
        def propose(uniforms, chance):
            return jnp.where(uniforms.w < chance, uniforms.u, rejection.REJECTED)

        return rejection.first_accepted(propose, seed, jnp.asarray(chance))

    chance = np.r_[0, np.linspace(0.1, 1, 5000)].astype(np.float32)
    queued = np.asarray(quickly(jax.vmap(draw))(keys(2)))
    monkeypatch.setattr(rejection, "SMALL", chance.size)
    assert_array_equal(queued, list(map(quickly(draw), keys(2))))
    assert np.isnan(queued[:, 0]).all()  # What is never accepted ends all the same.
    assert (queued[:, 1:] > 0).all()


def test_gradients_are_unbiased_and_pass_a_bad_group():
    @quickly
    @jax.grad
    def slopes(shape, key):
        return jc.Gamma(shape, 2).sample(key)[:-1].sum()

    shapes = np.array([2e-30, 0.01, 0.3, 1, 7, 1e4, 1e9])
    given = np.r_[np.tile(shapes, 100), np.nan].astype(np.float32)
    got = np.array([slopes(given, key) for key in keys(200)], float)
    assert_array_equal(got[:, -1], 0)
    got = got[:, :-1].reshape(-1, len(shapes))
    assert_array_equal(got[:, 0], 0)
    assert_allclose((got.mean(0) - 0.5)[1:] / (stats.sem(got) + 1e-5)[1:], 0, atol=4)


@pytest.mark.parametrize("count", [2, 5000])
def test_each_device_of_a_shard_map_may_have_its_own_key(count):
    counts, axis = jc.DirichletMultinomial(9, [1, 2]), jax.P("devices")
    sharded = jax.shard_map(
        lambda keys: counts.sample(keys[0], count),
        mesh=jax.sharding.Mesh(jax.devices()[:1], "devices"),
        in_specs=axis,
        out_specs=axis,
    )
    assert jax.eval_shape(sharded, keys(1)).shape == (count, 2)


@pytest.mark.parametrize("count", [2, 5000])
def test_draws_keep_the_explicit_axes_of_their_groups(count):
    mesh = jax.make_mesh((1,), ("groups",), (jax.sharding.AxisType.Explicit,))
    alpha = jax.device_put(np.ones((4, 3)), jax.NamedSharding(mesh, jax.P("groups")))
    draw = jax.jit(lambda alpha: jc.Dirichlet(alpha).sample(keys(1)[0], count))
    assert draw.trace(alpha).out_info.sharding.spec == jax.P(None, "groups", None)


@pytest.mark.parametrize(
    ("groups", "count"), [(1, 5000), (7, 30_001), (5000, 1), (70_001, 1), (70_001, 3)]
)
def test_blocks_keep_each_draw_with_its_group(groups, count):
    values = np.arange(2.0 * groups).reshape(groups, 2)
    draws = quickly(lambda point, key: point.sample(key, count))(jc.Point(values, 1), keys(1)[0])
    assert_array_equal(draws, np.broadcast_to(values, (count, groups, 2)))


def test_both_tails_of_an_exponential_outlast_float32(monkeypatch):
    """They are a mixture's rare components, and the far tails of gammas of small shape."""
    low, high = jnp.array([[0, 2**32 - 1], [5, 2**32 - 6]], jnp.uint32)
    monkeypatch.setattr(noise, "threefry", lambda *_: (low, high))
    p = 5 * 2.0**-32
    assert_allclose(noise.exponential(keys(1)[0], jnp.zeros(2)), [p, -np.log(p)], rtol=1e-6)


def test_a_t_too_wide_for_the_floats_is_infinite_at_any_scale():
    draws = in_small_calls(100, jc.StudentT([2e-30, 1e-12], 0, 2e-30))
    assert set(draws.ravel()) == {-np.inf, np.inf}


def test_only_the_chosen_component_has_a_gradient():
    def draw(x, key):
        return jc.Mixture([jc.Point(x), jc.LogScale(jc.Normal(1e3, x))], [1, 0]).sample(key)

    assert quickly(jax.grad(draw))(2.0, keys(1)[0]) == 1


def test_a_mixture_survives_an_inner_one_that_the_data_rule_out():
    prior = jc.Mixture([jc.Mixture([jc.Point(0), jc.Point(1)]), jc.Point(0.5)])
    posterior = quickly(jc.update)(prior, jc.BinomialData([3], 10))
    assert_array_equal(in_small_calls(100, posterior), 0.5)


def test_shapes_and_kinds_of_key():
    normal, key = jc.Normal(np.zeros((2, 3)), 1), jax.random.key(7)
    assert_array_equal(normal.sample(key), normal.sample(jax.random.PRNGKey(7), []))
    assert normal.sample(key, (np.int64(4), 0)).shape == (4, 0, 2, 3)
    traced = jax.eval_shape(jc.Dirichlet(np.ones((2, 3))).sample, jax.random.key(0, impl="rbg"))
    assert traced.shape == (2, 3)


@pytest.mark.parametrize(
    ("key", "shape", "message"),
    [
        (0, (), "key is 0, but must come from jax.random.key"),
        (np.zeros(2), (), "key is .* must come from"),
        (keys(3), (), r"key has shape \(3,\), but must be one key"),
        (keys(1)[0], 2.5, "shape is 2.5, but must hold integers"),
        (keys(1)[0], None, "shape is None"),
        (keys(1)[0], (2, -1), "shape is .* must not be negative"),
    ],
)
def test_bad_arguments(key, shape, message):
    with pytest.raises(jc.InputError, match=message):
        jc.Beta(1, 2).sample(key, shape)


def test_thompson_sampling_finds_the_best_arms(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["thompson.py", "100", "300"])
    runpy.run_path(str(Path(__file__).parents[1] / "examples/thompson.py"), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    at_random, last, found = (float(line.split()[-1]) for line in lines)
    assert last < at_random / 10
    assert found > 0.8
