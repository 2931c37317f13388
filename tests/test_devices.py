"""Several devices and processes give one device's answers, and the kernels lower for CUDA."""

import math
import os
import pickle
import re
import socket
import subprocess
import sys
from contextlib import ExitStack

import devices
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from devices import CUT, FEW, MANY, MODES, table
from numpy.testing import assert_allclose, assert_array_equal

import jaxconj as jc
from jaxconj.batch.jobs.compiled import CompiledGroups
from jaxconj.batch.jobs.groups import CHUNK
from jaxconj.special.median import bisected_median

pytestmark = pytest.mark.usefixtures("x64")

COLLECTIVE = re.compile(r"= (.*?) (all-\w+|all-to-all|collective-\w+|reduce-scatter)(?:-start)?\(")


def launch(folder, *arguments):
    """The results of a process for each list of arguments."""
    environment = {key: x for key, x in os.environ.items() if not key.lower().endswith("_proxy")}
    with ExitStack() as stack:
        processes = []
        for own in arguments:
            command = [sys.executable, devices.__file__, folder, *map(str, own)]
            processes.append(stack.enter_context(subprocess.Popen(command, env=environment)))
            stack.callback(processes[-1].kill)
        for process in processes:
            assert process.wait(timeout=600) == 0
    return [pickle.loads(path.read_bytes()) for path in sorted(folder.glob("*.pickle"))]


def assert_same(found, wanted, rows=slice(None), rtol=1e-7):
    def check(path, x, y):
        y = np.asarray(y)
        y = y[rows] if y.shape[:1] == (FEW,) else y
        assert_allclose(x, y, rtol=rtol, atol=1e-12, err_msg=jax.tree_util.keystr(path))

    jax.tree.map_with_path(check, found, wanted)


def traffic(program):
    """How many numbers each collective moves. All must be all-reduces."""
    found = COLLECTIVE.findall(program)
    assert {kind for _, kind in found} <= {"all-reduce"}
    shapes = (re.findall(r"\[([\d,]*)\]", result) for result, _ in found)
    return [sum(math.prod(map(int, re.findall(r"\d+", x))) for x in own) for own in shapes]


# Each launch is one test, as pytest's workers would otherwise repeat it.
def test_four_devices_give_the_answers_of_one(tmp_path):
    (found,) = launch(tmp_path, [])
    successes, trials, _, weights, _ = table(FEW)
    data = jc.BinomialData(successes, trials)
    for mode in MODES:
        assert_same(found[mode], devices.summarised(data, devices.spike_and_slab()))
    assert_same(found["screen"], devices.screened(data, weights))
    assert_same(found["compare"], devices.compared(devices.in_threes(*table(3 * FEW))))

    successes, trials, x, weights, _ = table(MANY)
    wanted = devices.fitted(jc.BinomialData(successes, trials), x, weights)
    assert found["fit"].status == jc.FitStatus.CONVERGED
    assert_same(found["fit"].log_marginal, wanted.log_marginal, rtol=1e-10)
    # Padding changes the sample that the search starts from, so they agree to its tolerance.
    assert_same(found["fit"].prior, wanted.prior, rtol=1e-4)

    assert traffic(found["compare's program"]) == []
    # Each device's sorted error probabilities, with two running sums, go to the others.
    *small, shown = sorted(traffic(found["screen's program"]))
    assert small[-1] < 200
    assert shown == 3 * math.ceil(FEW / 4)
    # A fit shares its samples, of four columns, and otherwise a few sums.
    sizes = traffic(found["fit's program"])
    assert all(size < 200 or size % 4096 < 200 for size in sizes)
    assert sum(sizes) < 12 * CHUNK


def test_two_processes_give_the_answers_of_one_device(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    results = launch(tmp_path, [port, 0], [port, 1])
    successes, trials, _, weights, tests = table(FEW)
    data = jc.BinomialData(successes, trials)
    for found, rows in zip(results, [slice(CUT), slice(CUT, None)], strict=True):
        assert_same(found["summaries"], devices.summarised(data, devices.spike_and_slab()), rows)
        assert_same(found["screen"], devices.screened(data, weights), rows)
        assert_same(found["compare"], devices.compared(data, tests), rows)
        assert found["refusals"] == devices.refusals(np.asarray)


def test_padding_takes_no_part_in_a_covariates_scale():
    successes, trials, x, *_ = table(FEW)
    padded = (np.pad(column, (0, 1000)) for column in (successes, trials, x))
    first, second = (
        jc.fit(jc.Beta, jc.BinomialData(k, n), covariates=x)
        for k, n, x in [(successes, trials, x), padded]
    )
    assert_same(first.model, second.model)


def test_blocks_keep_each_result_with_its_group():
    successes, trials, *_ = table(MANY)
    groups, prior = CompiledGroups(jc.BinomialData(successes, trials)), jc.Beta(2, 3)
    found = groups.map_in_blocks(lambda data, prior: jc.update(prior, data), prior)
    assert_array_equal(found.alpha, 2 + successes)


def test_a_median_by_bisection(eps):
    values = jnp.array([3, -1e30, 0, 7e-20, -2, 3, 1e30, np.nan])
    known = np.random.default_rng(0).random((40, 8)) < np.r_[[0.6] * 7, 0]
    found = jax.vmap(bisected_median, (None, 0))(values, known)
    wanted = [np.quantile(np.asarray(values)[row], 0.5, method="lower") for row in known]
    assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jc.shard([1, 2]), "fill must be a number"),
        (lambda: jc.shard(jc.PoissonData([1, 2]), fill=0), "fill is for arrays"),
        (lambda: jc.shard(jc.Beta(1, 2)), "has no axis"),
        (lambda: jc.shard([1, 2.5], fill="ids"), r"rows\[1\] is 2.5"),
        (lambda: jc.shard([1, 2**32 + 5], fill=0), r"rows\[1\] .* within int32"),
        (lambda: jc.shard([1, 2**31 - 1], fill="ids"), "ids too large"),
        (lambda: jax.jit(jc.shard)(jc.PoissonData([1, 2])), "cannot be traced"),
        (lambda: jc.unshard(jnp.ones(3), 4), "this process has 3 rows"),
    ],
)
def test_sharding_refuses(call, message):
    with jax.enable_x64(False), pytest.raises(jc.InputError, match=message):
        call()


def kernels(data, x, tests):
    key, results = jax.random.key(0), []
    pairs = {
        jc.Beta(2, 3): data,
        jc.Gamma(2, 3): jc.PoissonData(tests),
        jc.Normal(0, 1): jc.NormalMeanData(x, 1),
        jc.NormalGamma(0, 1, 2, 3): jc.NormalData(5, x, 2),
        jc.Dirichlet([1, 2]): jc.MultinomialData(jnp.stack([tests, tests], 1)),
    }
    for prior, observed in pairs.items():
        results += [jc.log_marginal(prior, observed), jc.update(prior, observed).sample(key)]
    for scalar in jc.Gamma(x, 1), jc.Normal(x, 1), jc.StudentT(x, 0, 1):
        results += [scalar.cdf(1), scalar.quantile(0.1)]
    return results


def test_groups_past_int32_need_x64():
    data = jax.tree.map(lambda _: jax.ShapeDtypeStruct((2**31,), np.float32), jc.PoissonData([1]))
    with jax.enable_x64(False), pytest.raises(jc.InputError, match="need jax_enable_x64"):
        jax.eval_shape(lambda data: jc.screen(data, above=1, prior=jc.Gamma(1, 1)), data)


JOBS = {
    "kernels": kernels,
    "fit and screen": lambda data, x, tests: jc.screen(data, above=0.1),
    "compare": lambda data, x, tests: devices.compared(data, tests),
}


@pytest.mark.parametrize("job", JOBS)
def test_lowers_for_cuda_with_no_call_to_the_host(job):
    """On 256 devices, and for the screen with more groups than int32 can number."""
    mesh = jax.sharding.AbstractMesh((256,), ("groups",), (jax.sharding.AxisType.Explicit,))
    count = 10**10 if job == "fit and screen" else 2**20
    sharding = jax.NamedSharding(mesh, jax.P("groups"))
    column = jax.ShapeDtypeStruct((count,), np.float32, sharding=sharding)

    def whole(successes, trials, x):
        return JOBS[job](jc.BinomialData(successes, trials), x, trials.astype(np.int32))

    with jax.enable_x64(count > 2**31):
        export = jax.export.export(jax.jit(whole), platforms=["cuda"])
        text = export(column, column, column).mlir_module()
    targets = set(re.findall(r"custom_call @([\w.]+)", text))
    assert all(name.startswith(("cu", "Sharding")) for name in targets), targets
    assert not re.search(r"callback|stablehlo\.(send|recv|infeed|outfeed)", text)
