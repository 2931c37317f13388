"""Statistics from raw rows."""

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import jaxconj as jc


def test_float32_sums_past_two_to_the_24():
    count = 2**24 + 2**22
    values = np.tile(np.float32([1000.1, 1000.3]), count // 2)
    groups = np.zeros(count, np.int32)
    groups[:2] = 1
    exact = values[:2].astype(float)
    for summarise in (
        jc.NormalData.from_rows,
        jax.jit(jc.NormalData.from_rows, static_argnames="num_groups"),
    ):
        data = summarise(values, groups, num_groups=2)
        assert_array_equal(data.count, [count - 2, 2])
        assert_allclose(data.mean, exact.mean(), rtol=2e-7)
        assert_allclose(data.sum_sq_dev, exact.var() * np.array([count - 2, 2]), rtol=1e-6)
    tally = jax.jit(lambda x: jc.BinomialData.from_rows(x))(groups == 0)
    assert (tally.successes, tally.failures) == (count - 2, 2)


def test_a_regression_far_from_zero_with_a_close_fit():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(50), 2000 + np.arange(50)])
    y = 3 * np.arange(50) + rng.normal(0, 0.05, 50)
    coefficients, (squares,), *_ = np.linalg.lstsq(x, y)
    for data in jc.RegressionData(x, y), jc.RegressionData.from_rows(x, y):
        posterior = jc.update(jc.Jeffreys(), data)
        assert_allclose([*posterior.loc, 2 * posterior.rate], [*coefficients, squares], rtol=1e-4)


def test_censored_waits_add_time_and_no_event():
    data = jc.WaitingTimeData.from_rows(
        [1, 2, 4, 8], [0, 0, 1, 1], censored=[False, True, True, True]
    )
    assert_allclose(jc.log_marginal(jc.Gamma(1, 1), data), np.log([1 / 16, 1 / 13]), rtol=1e-6)


def test_constructors_agree_with_rows(x64):
    x = np.random.default_rng(0).gamma(2, size=(9, 2))
    pairs = [
        (
            jc.WaitingTimeData(9, x[:, 0].sum(), 2.5, np.log(x[:, 0]).sum()),
            jc.WaitingTimeData.from_rows(x[:, 0], shape=2.5),
        ),
        (
            jc.MultivariateNormalData(9, x.mean(0), 8 * np.cov(x.T)),
            jc.MultivariateNormalData.from_rows(x),
        ),
        (jc.NormalMeanData(x[:, 0].mean(), 1), jc.NormalMeanData.from_rows(x[:, 0], sd=3)),
    ]
    for direct, summed in pairs:
        jax.tree.map(assert_allclose, jax.tree.leaves(direct), jax.tree.leaves(summed))


def test_a_traced_id_out_of_range_is_not_dropped_silently():
    data = jax.jit(lambda groups: jc.PoissonData.from_rows([1, 2], groups, num_groups=2))(
        jnp.array([0, 2])
    )
    assert np.isnan(data.count).all()
