"""Every public function under every transform, from the table in public.py."""

import inspect
import os
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from public import ROWS, SLOW, K, X

import jaxconj as jc

EVERY_ROW = bool(os.environ.get("COMPILE_EVERY_ROW"))
TRACED = [name for name, row in ROWS.items() if row.refuses != "jit"]
(GROUPS,) = jax.export.symbolic_shape("groups")
# One step of a scan, over the two lanes of a vmap.
XS, KS = np.array([[X, X[::-1]]]), np.array([[K, K]])
STEP, DIRECTIONS = 1e-5, np.random.default_rng(0).normal(size=(3, len(X)))
REFUSALS = {
    "grad": ([jax.grad, jax.jacfwd], "refuses `grad`"),
    "jit": ([jax.jit], "cannot be traced|runs on the host"),
}


@pytest.fixture(autouse=True)
def strictly(x64):
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        jax.config.update("jax_disable_most_optimizations", True)
        yield
        jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def compilations():
    """The functions that are lowered, which follows each new trace whatever a cache holds."""
    names = []

    def note(event, seconds, **about):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            names.append(about.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(note)
    yield names
    jax.monitoring.unregister_event_duration_listener(note)


def total(results, xp=jnp):
    """One number to which every result adds about as much, whatever its size."""
    parts = []
    for index, (path, x) in enumerate(jax.tree.leaves_with_path(results)):
        if (x := xp.asarray(x)).dtype.kind == "f":
            # A draw's derivative is right in expectation only; here it must just be finite.
            weight = 1e-14 if "'sample'" in jax.tree_util.keystr(path) else 2 + np.sin(index)
            parts.append(float(weight) * xp.arcsinh(xp.where(xp.isfinite(x), x, 0)).sum())
    return sum(parts)


def stepped(lane):
    return jax.jit(lambda *xs: jax.lax.scan(lambda _, x: (None, jax.vmap(lane)(*x)), None, xs)[1])


def test_every_public_name_has_a_row():
    def has_nothing_to_run(x):
        return inspect.isabstract(x) or x in (jc.InputError, jc.FitStatus)

    wanted = {name for name in jc.__all__ if not has_nothing_to_run(getattr(jc, name))}
    given = {row.gives.__name__ for row in ROWS.values() if row.gives}
    assert {name.split()[0] for name in ROWS} | given == wanted
    for row in ROWS.values():
        members = vars(row.gives).items() if row.gives else []
        methods = {name for name, x in members if name[0] != "_" and hasattr(x, "__get__")}
        assert methods <= set(row.call.__code__.co_names)


@pytest.mark.parametrize("name", TRACED)
def test_every_transform_traces_in_float32(name):
    row, column = ROWS[name], jax.ShapeDtypeStruct(X.shape, np.float32)
    call = jax.jit(row.call)
    results = jax.tree.leaves(call.eval_shape(column, column))
    assert {x.dtype.name for x in results if x.dtype.kind == "f"} == {"float32"}

    table = jax.ShapeDtypeStruct(XS.shape, np.float32)
    stacked = jax.tree.leaves(stepped(call).eval_shape(table, table))
    assert [x.shape for x in stacked] == [(1, 2, *x.shape) for x in results]
    for transform in () if row.refuses else (jax.grad, jax.jacfwd):
        scored = transform(lambda scale, x, k: total(call(scale * x, k)))
        jax.eval_shape(scored, np.float32(1), column, column)
    with jax.transfer_guard("disallow"):
        jax.export.export(call)(*[jax.ShapeDtypeStruct((GROUPS,), np.float32)] * 2)


@pytest.mark.parametrize("name", [name for name in TRACED if EVERY_ROW or name not in SLOW])
def test_all_at_once_give_the_direct_results_and_their_slopes(name, compilations):
    row = ROWS[name]

    def scored(x, k):
        results = row.call(x, k)
        return total(results), results

    pipeline = stepped(scored if row.refuses else jax.grad(scored, has_aux=True))
    specs = (jax.ShapeDtypeStruct((1, 2, GROUPS), x.dtype) for x in (XS, KS))
    inputs = jax.device_put((XS, KS))
    with jax.transfer_guard("disallow"):
        slopes, results = jax.device_get(jax.export.export(pipeline)(*specs).call(*inputs))
    for lane, x in enumerate(XS[0]):
        direct = jax.tree.leaves(row.call(x, K))
        for got, expected in zip(jax.tree.leaves(results), direct, strict=True):
            assert_allclose(got[0, lane], expected, row.tolerance, 1e-12, equal_nan=False)

    assert compilations
    compilations.clear()
    ahead, behind = (
        np.array([total(row.call(X + step * x, K), np) for x in DIRECTIONS])
        for step in (STEP, -STEP)
    )
    assert not compilations
    if not row.refuses:
        expected = (ahead - behind) / (2 * STEP)
        assert_allclose(DIRECTIONS @ slopes[0, 0], expected, 0, row.tolerance * abs(expected).max())


@pytest.mark.parametrize("name", [name for name, row in ROWS.items() if row.refuses])
def test_a_refusal_is_an_error_and_is_in_the_docstring(name):
    row = ROWS[name]
    transforms, in_docstring = REFUSALS[row.refuses]
    assert re.search(in_docstring, " ".join(getattr(jc, name.split()[0]).__doc__.split()))
    for transform in transforms:
        with pytest.raises(
            (jc.InputError, jax.errors.TracerArrayConversionError),
            match=r"no derivative|host|traced",
        ):
            jax.eval_shape(transform(lambda x: total(row.call(x, K))), X)


def test_records_are_serialised_with_an_exported_function():
    """With each kind of field that is not an array: a number, a type and names."""

    def posterior(model, covariates, data):
        return jc.update(jc.Mixture([model.priors(covariates), jc.Point(0)]), data)

    slopes, centre = np.array([[2.0]]), np.zeros(1)
    model = jc.CovariateModel(jc.Normal(0, 1), slopes, centre, centre, jc.NormalMeanData, ("age",))
    args = model, X, jc.NormalMeanData(K, 2)
    function = jax.jit(posterior)
    restored = jax.export.deserialize(jax.export.export(function)(*args).serialize())
    spread, spike = restored.call(*args).components
    assert isinstance(spike, jc.Point)
    assert_allclose(spread.loc, (4 * 2 * X + K) / 5)


def test_importing_changes_nothing_and_needs_no_device():
    script = """
import os, sys, warnings, jax, numpy
def state():
    return dict(jax.config.values), dict(os.environ), numpy.geterr(), list(warnings.filters)
before, loaded = state(), set(sys.modules)
import jaxconj
assert state() == before
added = {name.split(".")[0] for name in set(sys.modules) - loaded}
assert added <= {"jax", "jaxlib", "jaxconj", "numpy", *sys.stdlib_module_names}, added
"""
    without_devices = os.environ | {"JAX_PLATFORMS": "absent"}
    subprocess.run([sys.executable, "-c", script], env=without_devices, check=True)
