"""Columns of pandas and polars going in, and results coming out as frames and as text."""

from decimal import Decimal

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jaxconj as jc
from jaxconj.batch.labels import numbered

K, N = [0, 1, 9, 2, 14, 1], [20, 10, 30, 12, 20, 40]
PANDAS = ["int64", "Int64", "Float64", "UInt8", "int64[pyarrow]", "category", object]
POLARS = [pl.Int64, pl.Float32, pl.Int128, pl.Decimal(9, 1)]
MAKERS = {
    **{f"pandas {x}": lambda v, x=x: pd.Series(v, range(len(v), 0, -1), x) for x in PANDAS},
    **{f"polars {x}": lambda v, x=x: pl.Series(v).cast(x) for x in POLARS},
    "pandas decimal": lambda v: pd.Series(
        [x if x is None else Decimal(x) for x in v], dtype=pd.ArrowDtype(pa.decimal128(9, 1))
    ),
}
FRAMES = [lambda table: pd.DataFrame(table).convert_dtypes(), pl.DataFrame]


def assert_same(found, expected):
    for x, y in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_array_equal(x, y, strict=True)


@pytest.mark.parametrize("kind", MAKERS)
def test_a_column_is_as_good_as_a_list(kind):
    def results(column):
        k, n, groups = column(K), column(N), column([0, 0, 2, 1, 1, 2])
        return [
            jc.BinomialData(k, n),
            jc.NormalMeanData(k, n),
            jc.Truncated(jc.Gamma(n, 1), upper=n),
            jc.Mixture([jc.Point(x) for x in K], n),
            jc.Normal(0, 9).cdf(k),
            jc.PoissonData.from_rows(k, groups, exposure=n),
            jc.MultinomialData.from_rows(groups, k),
        ]

    assert_same(results(MAKERS[kind]), results(list))
    if kind != "pandas int64":
        with pytest.raises(jc.InputError, match=r"successes\[1\] is missing"):
            jc.BinomialData(MAKERS[kind]([1, None]), 5)


@pytest.mark.parametrize("frame", FRAMES, ids=["pandas", "polars"])
def test_frames_of_mixed_columns(frame):
    table = frame({"a": [1, 2], "b": [True, False], "c": [True, None], "d": ["x", "y"]})
    assert jc.MultinomialData(table[["a", "b"]]).counts.tolist() == [[1, 1], [2, 0]]
    assert jc.BinomialData.from_rows(table["b"]).successes == 1
    with pytest.raises(jc.InputError, match=r"counts\[1, 1\] is missing"):
        jc.MultinomialData(table[["a", "c"]])
    with pytest.raises(jc.InputError, match=r"counts\['d'\]\[0\] is 'x', but must be a number"):
        jc.MultinomialData(table)
    with pytest.raises(jc.InputError, match="successes is a frame, so each row would meet all"):
        jc.BinomialData(table[["a"]], table["a"])


@pytest.mark.parametrize("frame", FRAMES, ids=["pandas", "polars"])
def test_covariates_may_lack_values_without_data_and_are_found_by_name(frame):
    data = jc.PoissonData(K, [0, *N[1:]])
    table = {"dose": [None, 1, 3, 2, 7, 0], "new": [True, False, True, True, False, False]}
    found = jc.fit(jc.Gamma, data, covariates=frame(table))
    plain = np.array(list(table.values()), float).T
    assert_same(found, jc.fit(jc.Gamma, data, covariates=plain))
    tomorrow = frame({"id": ["a"], "new": [True], "dose": [3]})
    np.testing.assert_allclose(found.model.priors(tomorrow).mean, found.prior.mean[2], rtol=1e-5)
    with pytest.raises(jc.InputError, match="has no column 'dose'"):
        found.model.priors(tomorrow[["id", "new"]])


@pytest.mark.parametrize(
    "labels",
    [
        *(pd.Series(["b", "a", "b", None], dtype=x) for x in ("str", "string", "category", object)),
        pd.Series([True, False, True, None], dtype="boolean"),
        pl.Series(["b", "a", "b", None], dtype=pl.Categorical),
    ],
)
def test_labels(labels):
    assert numbered("strata", labels[:3]).tolist() == [1, 0, 1]
    with pytest.raises(jc.InputError, match=r"strata\[3\] is missing"):
        jc.fit(jc.Beta, jc.BinomialData(K[:4], N[:4]), strata=labels)


def test_a_column_has_its_own_precision(x64):
    single = np.ones(1, np.float32)
    for column in (
        pl.Series([0.1]),
        *(pd.Series([0.1], dtype=x) for x in ("Float64", "double[pyarrow]")),
    ):
        assert jc.Beta(column, single).alpha.item() == 0.1
    for column in (pl.Series(single), pd.Series(single, dtype="Float32"), pd.DataFrame(single)):
        assert jc.Beta(column, 1).alpha.dtype == np.float32


def test_what_would_mislead_is_refused():
    k, n = pd.Series(K), pd.Series(N)
    with pytest.raises(jc.InputError, match="trials has the index of successes in another order"):
        jc.BinomialData(k, n.sort_values())
    assert_same(jc.BinomialData(k.set_axis(range(1, 7)), n), jc.BinomialData(K, N))
    for waits in (np.ones(6, "m8[ns]"), pd.to_timedelta(n, "s"), pl.Series(N).cast(pl.Duration)):
        with pytest.raises(jc.InputError, match="exposure holds dates or durations"):
            jc.PoissonData(K, waits)


def tabled(result):
    first, second = pd.DataFrame(jc.columns(result)), pl.DataFrame(jc.columns(result))
    pd.testing.assert_frame_equal(first, second.to_pandas())
    return first.to_dict("list")


def test_results_by_group_become_frames():
    data, prior = jc.BinomialData(K, N), jc.Beta(1, 1)
    result = jc.screen(data, above=pl.Series([0.3] * 6), prior=prior)
    table = tabled(result)
    assert list(table) == ["mean", "lower", "upper", "error_prob", "q_value", "selected"]
    np.testing.assert_allclose(table["mean"], np.add(K, 1) / np.add(N, 2), rtol=1e-6)
    assert table["selected"] == [False] * 4 + [True, False]
    diagnosis = jc.Diagnosis(result, np.ones(10), 0, None, {}, np.arange(6) < 1, [])
    assert tabled(diagnosis) == table | {"robust": [True] + [False] * 5}
    assert repr(diagnosis).startswith("Ranks:")
    x = np.arange(4.0).reshape(2, 2)
    assert tabled(jc.Comparison(x, -x)) == {
        "axis_0": [0, 0, 1, 1],
        "axis_1": [0, 1, 0, 1],
        "prob_best": [0, 1, 2, 3],
        "expected_loss": [0, -1, -2, -3],
    }
    assert list(tabled(jc.Experiments(*x, x[0], None))) == ["mean", "prob_best", "expected_loss"]
    assert tabled(jc.ModelChoice(x, x, x))["prob_1"] == [1, 3]
    assert tabled(jc.Sensitivity(*x, None)) == {"low": [0, 1], "high": [2, 3]}


def test_parameters_and_estimates_become_frames():
    mixture = jc.Mixture([jc.Point(0.5), jc.Truncated(jc.Beta([1, 2], 3), 0.25)], [0, 1])
    assert tabled(mixture) == {
        "component_0_weight": [0, 0],
        "component_0_value": [0.5, 0.5],
        "component_1_weight": [1, 1],
        "component_1_base_alpha": [1, 2],
        "component_1_base_beta": [3, 3],
        "component_1_lower": [0.25, 0.25],
        "component_1_upper": [1, 1],
    }
    assert tabled(jc.Dirichlet([1, 2])) == {"alpha_0": [1], "alpha_1": [2]}
    assert tabled(jc.PoissonData([], [])) == {"count": [], "exposure": []}
    values = {"coefficients": np.array([1.0, 2]), "concentration": np.array(3.0)}
    assert tabled(jc.Fit(None, 0, 0, 1, values, jax.tree.map(lambda x: x / 2, values))) == {
        "parameter": ["coefficients_0", "coefficients_1", "concentration"],
        "estimate": [1, 2, 3],
        "standard_error": [0.5, 1, 1.5],
    }
    assert np.isnan(tabled(jc.Fit(None, 0, 0, 1, values, {}))["standard_error"]).all()


@pytest.mark.parametrize("groups", [5, 10**7])
def test_results_print_briefly(groups):
    x = np.broadcast_to(np.float32(1 / 3), groups)
    beta = jax.tree.map(lambda _: x, jc.Beta(1, 1))
    grid = jc.Mixture([jc.Beta(1, 1)] * 9)
    grid = jax.tree.map(lambda y: np.broadcast_to(np.asarray(y), (groups, 9)), grid)
    estimates = {"concentration": jax.numpy.ones(())}
    fit = jc.Fit(jc.Beta(1, 2), x[0, ...], jc.FitStatus.CONVERGED, 1, estimates, estimates)
    for posterior in (beta, grid):
        text = repr(jc.Screening(posterior, x, x, x, x, x, x[:5] > 0, x[0, ...] > 0, fit, None))
        lines = text.splitlines()
        assert len(lines) < 30
        assert max(map(len, lines)) < 110
        assert "    estimates={'concentration': 1.}," in lines
        assert ("of shape (10000000,)" in text) == (groups > 5)
    assert "[9 components: Beta]" in text
