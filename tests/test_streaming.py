"""Jobs on columns that are never whole in memory, against the same jobs on arrays."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jaxconj as jc
from jaxconj.batch.jobs.column import Column
from jaxconj.cli.scratch import Scratch
from jaxconj.decisions.q_values import q_values

COUNT = 140_001
RNG = np.random.default_rng(0)
N, X = RNG.integers(0, 900, COUNT), RNG.normal(5, 2, (COUNT, 2))
K = RNG.binomial(N, RNG.beta(10 + X[:, 0], 40))
MIXED = RNG.binomial(N, np.where(RNG.random(COUNT) < 0.1, RNG.beta(9, 9, COUNT), 0.1))

JOBS = {
    "default": lambda: (jc.BinomialData(K, N), {"above": 0.3}),
    "a mixture in doubt": lambda: (jc.BinomialData(MIXED, N), {"above": 0.3}),
    "no events": lambda: (jc.BinomialData(0 * N, N), {"above": 0.3}),
    "a given prior": lambda: (
        jc.BinomialData(MIXED, N),
        {"null": 0.1, "prior": jc.Mixture([jc.Point(0.1), jc.Beta(9, 9)])},
    ),
    "covariates and weights": lambda: (
        jc.PoissonData(K, N),
        {
            "below": 0.2,
            "components": 1,
            "covariates": np.where(N[:, None] > 0, X, np.nan),
            "weights": N % 3 / 2,
        },
    ),
}


def on_disk(tree, rows):
    def move(x):
        return Scratch(rows).joined([x], len(x)) if np.shape(x) > (2,) else x

    return jax.tree.map(move, tree)


@pytest.mark.parametrize("job", JOBS)
def test_streamed_screens_equal_those_in_memory(job, x64, monkeypatch):
    monkeypatch.delattr(Column, "__array__")
    monkeypatch.setattr(Column, "__iter__", None, raising=False)
    data, options = JOBS[job]()
    expected = jc.screen(data, **options)
    data, options = on_disk((data, options), 30_000)
    found = jc.screen(data, **options)
    assert isinstance(found.q_value, Column)
    for x, y in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert_allclose(x[:] if isinstance(x, Column) else x, y, rtol=1e-9, atol=1e-300)


CLOSE = [0.0, 1e-300, 0.3, np.nextafter(0.3, 1), 1 - 2e-16, 1 - 1e-16, 1.0, np.nan]


@given(
    st.lists(
        st.tuples(st.sampled_from(CLOSE) | st.floats(0, 1), st.booleans(), st.integers(0, 3)),
        min_size=3,
        max_size=60,
    ),
    st.integers(1, 20),
    st.booleans(),
)
def test_q_values_follow_their_definition(rows, run, weighted):
    errors, has_data, weights = map(np.array, zip(*rows, strict=True))
    counted = has_data * (weights if weighted else 1) * ~np.isnan(errors)
    expected = [
        np.average(errors[errors <= x], weights=counted[errors <= x]) if count else 0 * x + 1
        for x, count in zip(errors, counted, strict=True)
    ]
    arrays = errors, has_data, weights.astype(float) if weighted else None
    with np.errstate(invalid="ignore"):
        for given_as in arrays, on_disk(arrays, run):
            assert_allclose(q_values(*given_as)[:], expected, rtol=1e-12, atol=1e-300)


def test_a_column_reads_as_its_array():
    column, rows = on_disk(X, 1000), np.array([0, 5, 131_071, 131_072, COUNT - 1])
    assert_array_equal(column[rows], X[rows])
    assert_array_equal((2 * column[:, 1] + 1)[-7:], 2 * X[-7:, 1] + 1)
    assert_array_equal(np.sort(column.max(-1)), np.sort(X.max(-1)))
    assert_allclose(column.sum(0), X.sum(0))
    assert np.min(column) == X.min()
