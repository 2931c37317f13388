"""Laws that every pair obeys, run over the table in pairs.py."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from exact import single
from numpy.testing import assert_allclose, assert_array_equal
from pairs import CASES

import jaxconj as jc

GROUPS = np.repeat(np.arange(3), [7, 20, 33])


@pytest.fixture(params=CASES)
def case(request, x64):
    with jax.numpy_rank_promotion("raise"):
        yield CASES[request.param]


def test_every_pair_has_a_case():
    def leaves(cls):
        below = {leaf for child in cls.__subclasses__() for leaf in leaves(child)}
        return below if inspect.isabstract(cls) else below | {cls}

    assert leaves(jc.Data) == {case.data_type for case in CASES.values()}


def rows(case):
    return case.draw(np.random.default_rng(0), len(GROUPS))


def data(case, keep=slice(None)):
    return case.summarise([column[keep] for column in rows(case)], GROUPS[keep], 3)


def mixture(case):
    return jc.Mixture([case.prior(), case.prior(2), jc.Point(case.values[1])], [2, 1, 1])


def each(batch, count=3):
    return jax.tree.map(lambda x: np.stack([x] * count), batch)


def assert_same(first, second, rtol=1e-10):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    for x, y in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        assert_allclose(x, y, rtol=rtol, atol=1e-11, equal_nan=False)


@jax.jit
def both(prior, data):
    return jc.update(prior, data), jc.log_marginal(prior, data)


@pytest.mark.parametrize("name", CASES)
def test_log_marginal_is_exact(name, eps):
    case = CASES[name]
    for count, scale in (5, 1), (5, 2.0**24), (20_000, 1), (20_000, 2.0**20):
        columns = case.draw(np.random.default_rng(1), count)
        columns = [single(x) if x.dtype == float else x for x in columns]
        # Locations stay as they are, and what measures a prior's confidence grows.
        located = case.family not in (jc.Beta, jc.Gamma, jc.Dirichlet)
        parameters = [
            np.multiply(x, 1 if located and i == 0 else scale)
            for i, x in enumerate(case.parameters)
        ]
        got = jc.log_marginal(case.family(*parameters), case.summarise(columns))
        expected = float(case.exact([x.tolist() for x in parameters], *columns))
        assert_allclose(got, expected, rtol=32 * eps, atol=32 * eps * np.sqrt(count))


def test_bayes_rule(case):
    posterior, evidence = both(case.prior(), data(case))
    for value in case.values:
        joint = jc.log_marginal(jc.Point(value), data(case)) + float(case.prior().log_prob(value))
        assert_same(joint - posterior.log_prob(value), evidence)


def test_stepwise_equals_pooled_in_any_split(case):
    parts = np.random.default_rng(2).choice(4, len(GROUPS), p=[0.6, 0.35, 0.05, 0])
    steps = [data(case, parts == part) for part in range(4)]
    assert_same(steps[3] + steps[2] + steps[0] + steps[1], data(case))
    stacked = jax.tree.map(lambda *x: np.stack(x), *steps)
    stepwise, _ = jax.lax.scan(lambda p, d: (jc.update(p, d), None), each(mixture(case)), stacked)
    assert_same(stepwise, both(mixture(case), data(case))[0])


def test_no_data_changes_nothing(case):
    nothing = data(case, slice(0))
    for prior in case.prior(), mixture(case):
        posterior, evidence = both(prior, nothing)
        assert_same(posterior, each(prior))
        assert_array_equal(evidence, 0)
    slopes = jax.jit(jax.grad(lambda prior: jc.log_marginal(prior, nothing).sum()))(case.prior())
    assert not any(np.any(x) for x in jax.tree.leaves(slopes))


def test_marginals_sum_to_one_and_are_the_predictive(case):
    columns, measure = case.outcomes()
    singles = case.summarise(columns, np.arange(len(columns[0])))
    evidence = jc.log_marginal(mixture(case), singles)
    assert_allclose(np.sum(np.exp(evidence) * measure), 1, rtol=1e-9)
    future = jc.predictive(mixture(case), case.data_type, **case.design)
    outcomes = getattr(singles, "counts", columns[-1])
    assert_same(future.log_prob(outcomes), evidence)
    mass = (np.exp(evidence) * measure).reshape(-1, *[1] * (outcomes.ndim - 1))
    if case.data_type is not jc.LogNormalData:  # Whose mean is infinite.
        assert_allclose(future.mean, np.sum(mass * np.asarray(outcomes), 0), rtol=1e-5)


def test_a_mixture_of_one_is_its_part(case):
    posterior, evidence = both(jc.Mixture([case.prior()]), data(case))
    assert_same((posterior.components[0], evidence), both(case.prior(), data(case)))


@pytest.mark.parametrize("case", ["regression", "multivariate normal"], indirect=True)
def test_gradients_match_differences(case):
    """test_transforms.py checks those of the other pairs."""
    observed = data(case)

    def total(scales):
        prior = case.family(
            *(np.array(x, float) * s for x, s in zip(case.parameters, scales, strict=True))
        )
        return jc.log_marginal(prior, observed).sum()

    both_orders = jax.jit(jax.value_and_grad(total))
    ones, direction = np.ones(len(case.parameters)), np.sqrt(np.arange(len(case.parameters)) + 2)
    ahead, behind = both_orders(ones + 1e-5 * direction), both_orders(ones - 1e-5 * direction)
    _, derivatives = jax.jit(lambda x: jax.jvp(jax.value_and_grad(total), (x,), (direction,)))(ones)
    assert_same(derivatives, jax.tree.map(lambda x, y: (x - y) / 2e-5, ahead, behind), rtol=1e-5)


def test_one_bad_row_leaves_the_other_groups_alone(case):
    columns = [np.array(column, float) for column in rows(case)]
    columns[0][10] = np.nan
    spoilt = jax.jit(lambda columns: case.summarise(columns, GROUPS, 3))(columns)
    got, good = both(mixture(case), spoilt), both(mixture(case), data(case))
    assert np.isnan(got[1][1])
    assert np.isnan(got[0].mean[1]).all()
    assert_same(*jax.tree.map(lambda x: np.asarray(x)[::2], (got, good)))

    @jax.jit
    @jax.grad
    def slopes(prior, data):
        posterior, evidence = both(prior, data)
        return jnp.sum(evidence[::2]) + jnp.sum(posterior.mean[::2])

    assert_same(slopes(case.prior(), spoilt), slopes(case.prior(), data(case)))


def test_a_flat_prior_gives_the_normalised_likelihood(case):
    posterior = jc.update(jc.Flat(), data(case))
    ratios = [posterior.log_prob(x) - jc.log_marginal(jc.Point(x), data(case)) for x in case.values]
    assert_same(ratios[1:], [ratios[0]] * (len(ratios) - 1))
