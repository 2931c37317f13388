import dataclasses
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxconj as jc
from jaxconj import Beta, BinomialData, Mixture, Point


def data():
    return BinomialData([1, 2, 3], 9)


BAD = [
    (
        "event_rank=1",
        lambda: jc.update(Mixture([Point([0.5, 0.5])] * 2), jc.MultinomialData([1, 2])),
    ),
    ("df is 0.015625", lambda: jc.elicit(jc.StudentT, probs=[0.1, 0.9], values=[1, 2], df=2**-6)),
    ("exposure[1] is 0, but must be positive where", lambda: jc.PoissonData([0, 3], 0)),
    ("sum_sq_dev is 2, but must be 0 where count", lambda: jc.NormalData(1, 0, 2)),
    ("counts[1, 0] is -1", lambda: jc.MultinomialData([[1, 2], [-1, 2]])),
    ("alpha has shape (), but must hold vectors", lambda: jc.Dirichlet(1)),
    (
        "values have shape (2,), but the data need (3,)",
        lambda: jc.update(jc.Dirichlet([1, 1]), jc.MultinomialData([1, 2, 3])),
    ),
    (
        "the sum of shares is 0.5",
        lambda: jc.update(Point([0.25, 0.25]), jc.MultinomialData([1, 2])),
    ),
    (
        "scatter[1, 1] is 1, but must be part of a symmetric, positive definite",
        lambda: jc.NormalInverseWishart([0, 0], 1, 3, [[1, 2], [2, 1]]),
    ),
    ("there must be one length", lambda: jc.MultivariateNormalGamma([0, 0, 0], np.eye(2), 1, 1)),
    ("shape is 2, but must be 1 unless", lambda: jc.WaitingTimeData(3, 5, shape=2)),
    ("censored[1] is 1", lambda: jc.WaitingTimeData.from_rows([1, 2], censored=[0, 1], shape=2)),
    ("outcomes[2] is 2", lambda: BinomialData.from_rows([0, 1, 2])),
    (
        "groups[1] is 5, but must be under num_groups",
        lambda: BinomialData.from_rows([0, 1], [0, 5], num_groups=2),
    ),
    ("groups must be numbered from 0", lambda: BinomialData.from_rows([0, 1], [0, 10**12])),
    ("amounts[0] is 0", lambda: jc.LogNormalData.from_rows([0, 1])),
    ("the quantiles contradict", lambda: jc.elicit(Beta, probs=[0.5, 0.9], values=[0.5, 0.3])),
    ("sd is 0.6", lambda: jc.elicit(Beta, mean=0.5, sd=0.6)),
    ("lower is 2", lambda: jc.Truncated(Beta(1, 1), 2, 3)),
    ("shapes of at least 1", lambda: jc.effective_sample_size(Beta(0.5, 3))),
    ("trials is 2.5", lambda: jc.predictive(Beta(1, 1), BinomialData, trials=2.5)),
    ("successes is 11, but must be at most trials", lambda: BinomialData(11, 10)),
    ("successes is -1", lambda: BinomialData(-1, 10)),
    ("successes[1] is 11", lambda: BinomialData(np.uint8([1, 11, 12]), np.uint8(10))),
    ("successes[1] is 100000001", lambda: BinomialData([1, 10**8 + 1], 10**8)),
    ("successes[2] is 0.5", lambda: BinomialData(jnp.array([1, 2, 0.5]), 10)),
    ("trials[1, 0] is missing", lambda: BinomialData(1, [[3], [np.nan]])),
    ("trials[1] is missing", lambda: BinomialData(1, [3, None])),
    ("trials[1] is missing", lambda: BinomialData(1, np.ma.array([3, 4], mask=[0, 1]))),
    ("trials[1] is 'x'", lambda: BinomialData(1, [3, "x"])),
    ("trials is inf", lambda: BinomialData(1, np.inf)),
    ("trials must be a rectangular", lambda: BinomialData(1, [[1], [1, 2]])),
    ("successes has shape (2,) and trials has shape (3,)", lambda: BinomialData([1, 2], [3, 4, 5])),
    ("alpha[1] is 0", lambda: Beta([1, 0], 1)),
    ("beta is 1e-60", lambda: Beta(1, 1e-60)),
    ("value is inf", lambda: Point(np.inf)),
    ("value is 1e+60", lambda: Point(1e60)),
    ("p[1] is 1.5", lambda: Beta(1, 1).quantile([0.5, 1.5])),
    ("level is 95", lambda: Beta(1, 1).interval(95)),
    ("Beta has shape (2,) and x has shape (3,)", lambda: Beta([1, 2], 1).cdf([0.1, 0.2, 0.3])),
    ("weights[1] is -1", lambda: Mixture([Point(0), Point(1)], [2, -1])),
    ("the sum of weights is 0", lambda: Mixture([Point(0), Point(1)], [0, 0])),
    ("weights has shape (1,)", lambda: Mixture([Point(0), Point(1)], [1])),
    ("components must hold", lambda: Mixture([])),
    ("components[1] is 0.5", lambda: Mixture([Point(0), 0.5])),
    ("prior has shape (2,) and data has shape (3,)", lambda: jc.update(Beta([1, 2], 1), data())),
    ("Point.value is 1.5", lambda: jc.log_marginal(Point(1.5), data())),
    ("no group has any data", lambda: jc.fit(Beta, BinomialData([0, 0], 0))),
    ("no group has any data", lambda: jc.screen(BinomialData([], []), above=0.5)),
    ("components is 0", lambda: jc.fit(Beta, data(), components=0)),
    ("one of above and below", lambda: jc.screen(data())),
    ("one of above and below", lambda: jc.screen(data(), above=0.1, below=0.2)),
    ("components is 2.0", lambda: jc.fit(Beta, data(), components=2.0)),
    ("at most 64 categories", lambda: jc.fit(jc.Dirichlet, jc.MultinomialData(np.ones((2, 65))))),
    ("grid is 1", lambda: jc.fit(Beta, data(), grid=1)),
    ("weights[1] is -1", lambda: jc.fit(Beta, data(), weights=[1, -1, 1])),
    ("no group has any data", lambda: jc.fit(Beta, data(), weights=[0, 0, 0])),
    ("covariates has shape (2,)", lambda: jc.fit(Beta, data(), covariates=[1, 2])),
    ("covariates[2, 0] is missing", lambda: jc.fit(Beta, data(), covariates=[1, 2, np.nan])),
    ("column 0 is constant", lambda: jc.fit(Beta, data(), covariates=[4, 4, 4])),
    ("strata[1] is missing", lambda: jc.fit(Beta, data(), strata=["a", None, "b"])),
    ("truncation is True", lambda: jc.fit(Beta, data(), truncation=True)),
    ("components is set by the start", lambda: jc.fit(Beta(1, 1), data(), components=2)),
    (
        "strata applies to a learnt",
        lambda: jc.screen(data(), above=0.5, prior=Beta(1, 1), strata=0),
    ),
    ("probability to the null", lambda: jc.screen(data(), null=0.5, prior=Beta(1, 1))),
    ("null must be one number", lambda: jc.screen(data(), null=[0.1, 0.2, 0.3])),
    ("above is 5", lambda: jc.screen(data(), above=5)),
    ("fdr is 5", lambda: jc.screen(data(), above=0.5, fdr=5)),
    ("below has shape (2, 1)", lambda: jc.screen(data(), below=[[0.1], [0.2]])),
]


@pytest.mark.parametrize(("message", "call"), BAD, ids=[message for message, _ in BAD])
def test_bad_values_are_named(message, call):
    with pytest.raises(jc.InputError, match=re.escape(message)):
        call()


def test_wrong_types_are_named():
    with pytest.raises(TypeError, match="not the class Beta"):
        jc.update(Beta, data())
    with pytest.raises(TypeError, match="not Beta"):
        jc.update(data(), Beta(1, 1))


def test_bad_traced_values_are_nan_in_their_own_group():
    @jax.jit
    def results(alpha, k, n):
        prior, data = Beta(alpha, 1), BinomialData(k, n)
        posterior = jc.update(prior, data)
        return jc.log_marginal(prior, data), posterior.cdf(0.5), posterior.quantile(0.3)

    args = [1, 0, 1, 1, 1, 1], [2, 2, -1, 11, 2.5, 2], [10, 10, 10, 10, 10, np.inf]
    for result in results(*map(jnp.array, args)):
        assert_array_equal(np.isnan(result), [False] + [True] * 5)


def test_a_bad_value_under_grad_alone_is_named():
    with pytest.raises(jc.InputError, match="alpha is -1"):
        jax.grad(lambda alpha: Beta(alpha, 5).mean)(-1.0)


def test_records_are_frozen_and_own_their_values():
    counts = np.zeros(4096, np.float32)
    record = BinomialData(counts, 5)
    counts[:] = 3
    assert_array_equal(record.successes, 0)
    with pytest.raises(dataclasses.FrozenInstanceError):
        record.successes = counts


def test_classes_with_equally_many_fields_are_different_trees():
    assert jax.tree.structure(Beta(1, 2)) != jax.tree.structure(BinomialData(1, 2))


def test_precision_follows_the_caller(x64):
    single = np.float32([1, 2])
    assert Beta(1, 2).cdf(0.5).dtype == np.float64
    assert Beta(single, 2.0).cdf(0.5).dtype == np.float32
    assert jc.log_marginal(Beta(single, 2), BinomialData(single, 5)).dtype == np.float32
    assert jc.log_marginal(Beta(single, 2), BinomialData(1, 5)).dtype == np.float64
