"""Jobs for test_devices.py, which need a process of their own to have four devices.

`python devices.py FOLDER` has all four, and `python devices.py FOLDER PORT INDEX` is one of two
processes with two each. What the jobs give is left in the folder.
"""

import pickle
import sys
from contextlib import nullcontext
from functools import partial
from itertools import product
from pathlib import Path

import jax
import numpy as np
from jax.sharding import AxisType

import jaxconj as jc

FEW, MANY, CUT = 2999, 70_001, 1203  # The first of two processes holds the rows before the cut.
TYPES = {"auto": AxisType.Auto, "explicit": AxisType.Explicit}
MODES = list(product(TYPES, ["no mesh set", "mesh set"], ["direct", "jit"]))


def table(count):
    """Two populations, with ties and groups without data. The covariate is far from its padding."""
    rng = np.random.default_rng(0)
    trials, x = rng.integers(0, 200, count), rng.normal(size=count)
    means = np.where(rng.random(count) < 0.3, 0.3, 0.05) * np.exp(0.1 * x)
    successes = rng.binomial(trials, rng.beta(80 * means, 80 * (1 - means)))
    return successes, trials, 1e6 + x, rng.integers(0, 3, count), rng.integers(0, 900, count)


def summarised(data, prior):
    posterior = jc.update(prior, data)
    rebuilt = jc.Mixture([jc.Point(0.5), posterior.components[1]])
    return posterior, posterior.mean, rebuilt.mean, jc.log_marginal(prior, data)


def fitted(data, covariates, weights):
    return jc.fit(jc.Beta, data, components=2, covariates=covariates, weights=weights)


def screened(data, weights):
    return jc.screen(data, above=0.1, components=1, weights=weights)


def compared(data, tests=None):
    return jc.compare(jc.update(jc.Beta(1, 9), data), tests)


def spike_and_slab():
    return jc.Mixture([jc.Point(0.05), jc.Beta(2, 20), jc.Beta(20, 50)])


def in_threes(successes, trials, *_):
    return jc.BinomialData(successes.reshape(-1, 3), trials.reshape(-1, 3))


def refusal(function, *args, **options):
    with np.testing.assert_raises(jc.InputError) as caught:
        function(*args, **options)
    return str(caught.exception)


def refusals(put):
    counts, x = put(np.arange(1004)), np.sin(np.arange(1004.0))
    data = jc.BinomialData(counts, 2000)
    return [
        refusal(jc.BinomialData, counts, 700),
        refusal(jc.Dirichlet, put(np.stack([x + 2, np.where(x < -0.99, np.nan, 1)], 1))),
        refusal(jc.fit, jc.Beta, data, weights=0 * counts),
        refusal(jc.fit, jc.Beta, data, covariates=put(np.stack([x, 1 - 3 * x], 1))),
        refusal(jc.fit, jc.Beta, data, covariates=put(x), grid=5),
        refusal(jc.update, jc.Flat(), jc.PoissonData(0, counts % 900)),
    ]


def read(result, count, like):
    """This process's rows, once each array as long as `like` is seen to be sharded as it is."""

    def own(x):
        if np.shape(x)[:1] != like.shape[:1]:
            return np.asarray(x)
        assert x.sharding.is_equivalent_to(like.sharding, x.ndim), x.sharding
        assert jax.typeof(x).sharding.spec[0] == jax.typeof(like).sharding.spec[0]
        return jc.unshard(x, count)

    return jax.tree.map(own, result)


def on_mesh(kind, rows):
    """Data, covariates, weights and tests, then what reads results. The mesh has all devices."""
    successes, trials, x, weights, tests = rows
    shard = partial(jc.shard, mesh=jax.make_mesh((4,), ("groups",), (TYPES[kind],)))
    data = jc.BinomialData(shard(successes, fill=0), shard(trials, fill=0))
    columns = shard(x, fill=0), shard(weights, fill=0), shard(tests, fill="ids")
    return data, *columns, partial(read, count=len(trials), like=data.successes)


def mesh_of(data):
    return data.successes.sharding.mesh


def in_one_process():
    for mode in MODES:
        data, *_, own = on_mesh(mode[0], table(FEW))
        with jax.set_mesh(mesh_of(data)) if mode[1] == "mesh set" else nullcontext():
            function = jax.jit(summarised) if mode[2] == "jit" else summarised
            yield mode, own(function(data, spike_and_slab()))

    data, x, weights, _, own = on_mesh("explicit", table(MANY))
    with jax.set_mesh(mesh_of(data)):
        program = jax.jit(fitted).lower(data, x, weights).compile()
        yield "fit", own(program(data, x, weights))
    yield "fit's program", program.as_text()

    data, _, weights, _, own = on_mesh("auto", table(FEW))
    program = jax.jit(screened).lower(data, weights).compile()
    yield "screen", own(program(data, weights))
    yield "screen's program", program.as_text()

    data = jc.shard(in_threes(*table(3 * FEW)))
    program = jax.jit(compared).lower(data).compile()
    yield "compare", read(program(data), FEW, data.successes)
    yield "compare's program", program.as_text()


def in_two_processes(index):
    data, _, weights, tests, own = on_mesh(
        "explicit", [np.split(x, [CUT])[index] for x in table(FEW)]
    )
    yield "summaries", own(summarised(data, spike_and_slab()))
    yield "screen", own(screened(data, weights))
    with jax.set_mesh(mesh_of(data)):
        yield "compare", own(compared(data, tests))
        yield "refusals", refusals(lambda x: jc.shard(np.split(x, 2)[index], fill=0))


def join(port, index):
    from jaxlib import _jax

    # JAX has no option for where its CPU collectives listen, and would take the host's name.
    _jax.make_gloo_tcp_collectives = partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    jax.distributed.initialize(
        f"127.0.0.1:{port}",
        num_processes=2,
        process_id=index,
        cluster_detection_method="deactivate",
        initialization_timeout=120,
        coordinator_bind_address=f"127.0.0.1:{port}",
    )


if __name__ == "__main__":
    folder, *peer = sys.argv[1:]
    index = int(peer[1]) if peer else 0
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2 if peer else 4)
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_disable_most_optimizations", True)
    if peer:
        join(peer[0], index)
    results = dict(in_two_processes(index) if peer else in_one_process())
    (Path(folder) / f"{index}.pickle").write_bytes(pickle.dumps(results))
