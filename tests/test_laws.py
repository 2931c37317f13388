"""Laws that every pair obeys, run over one table of cases."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxconj as jc


class Case(NamedTuple):
    family: type
    parameters: tuple
    data_type: type
    batches: tuple  # The arguments of two batches of three groups.
    empty: tuple
    values: list  # Of the parameter.
    outcomes: Callable  # Data, and the measure of each, that cover what one group could show.

    def prior(self):
        return self.family(*self.parameters)

    def data(self, index=0):
        return self.data_type(*map(np.array, self.batches[index]))


CASES = {
    "binomial": Case(
        jc.Beta,
        (2.5, 0.7),
        jc.BinomialData,
        (([0, 7, 400], [5, 10, 1000]), ([2, 0, 30], [2, 0, 90])),
        (0, 0),
        [0.02, 0.4, 0.9],
        lambda: (jc.BinomialData(np.arange(31), 30), 1),
    ),
}

pytestmark = [
    pytest.mark.parametrize("case", CASES.values(), ids=CASES),
    pytest.mark.usefixtures("x64"),
]


def assert_same(first, second, rtol=1e-11):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    for x, y in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        assert_allclose(x, y, rtol=rtol, atol=1e-13)


def priors(case):
    other = case.family(*(np.multiply(x, 2) for x in case.parameters))
    return case.prior(), jc.Mixture([case.prior(), other, jc.Point(case.values[1])], [2, 1, 1])


def test_bayes_rule(case):
    prior, data = case.prior(), case.data()
    for value in case.values:
        joint = jc.log_marginal(jc.Point(value), data) + prior.log_prob(value)
        assert_same(joint - jc.update(prior, data).log_prob(value), jc.log_marginal(prior, data))


def test_stepwise_equals_pooled_also_under_scan(case):
    steps = jax.tree.map(lambda *x: jnp.stack(x), case.data(0), case.data(1))
    for prior in priors(case):
        pooled = jc.update(prior, case.data(0) + case.data(1))
        assert_same(jc.update(jc.update(prior, case.data(1)), case.data(0)), pooled)
        start = jax.tree.map(lambda x: jnp.stack([x] * 3), prior)
        assert_same(jax.lax.scan(lambda p, d: (jc.update(p, d), None), start, steps)[0], pooled)


def test_no_data_changes_nothing(case):
    nothing = case.data_type(*case.empty)
    for prior in priors(case):
        assert_same(jc.update(prior, nothing), prior)
        value, slopes = jax.value_and_grad(jc.log_marginal)(prior, nothing)
        assert_array_equal(
            np.concatenate([np.ravel(x) for x in (value, *jax.tree.leaves(slopes))]), 0
        )


def test_marginals_sum_to_one(case):
    data, measure = case.outcomes()
    for prior in priors(case):
        assert_allclose(np.sum(np.exp(jc.log_marginal(prior, data)) * measure), 1, rtol=1e-9)


def test_a_mixture_of_one_is_its_part(case):
    prior, data = case.prior(), case.data()
    assert_same(jc.update(jc.Mixture([prior]), data).components[0], jc.update(prior, data))
    assert_allclose(jc.log_bayes_factor(jc.Mixture([prior]), prior, data), 0, atol=1e-13)


def test_eager_jit_and_vmap_agree(case):
    def both(prior, data):
        return jc.update(prior, data), jc.log_marginal(prior, data)

    data = case.data()
    for prior in priors(case):
        eager = both(prior, data)
        assert_same(jax.jit(lambda data, prior=prior: both(prior, data))(data), eager)
        assert_same(jax.vmap(both, (None, 0))(prior, data), eager)


def test_gradients_match_differences(case):
    def total(scales):
        prior = case.family(
            *(x * s for x, s in zip(map(np.array, case.parameters), scales, strict=True))
        )
        return jc.log_marginal(prior, case.data()).sum()

    ones, steps = np.ones(len(case.parameters)), 1e-5 * np.eye(len(case.parameters))
    for function, derivative in (
        (total, jax.grad(total)),
        (jax.jit(jax.grad(total)), jax.hessian(total)),
    ):
        differences = [(function(ones + h) - function(ones - h)) / 2e-5 for h in steps]
        assert_allclose(derivative(ones), differences, rtol=1e-6, atol=1e-7)


def test_one_bad_group_leaves_the_others_alone(case):
    args = [np.array(x, float) for x in case.batches[0]]
    args[0][1] = np.nan

    @jax.jit
    def both(prior, *args):
        data = case.data_type(*args)
        return jc.update(prior, data), jc.log_marginal(prior, data)

    for prior in priors(case):
        good = jc.update(prior, case.data()), jc.log_marginal(prior, case.data())
        got = both(prior, *args)
        assert np.isnan(got[1][1])
        assert all(np.isnan(x[1]).all() for x in jax.tree.leaves(got[0].mean))
        assert_same(*jax.tree.map(lambda x: x[::2], (got, good)))
        slopes = jax.grad(lambda prior: jnp.nansum(both(prior, *args)[1]))(prior)
        rest = jax.tree.map(lambda x: x[::2], case.data())
        assert_same(
            slopes, jax.grad(lambda prior, rest=rest: jc.log_marginal(prior, rest).sum())(prior)
        )
