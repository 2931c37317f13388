"""Every pair's log marginal, gamma and t tails and quantiles, and mixtures, at 1e6 groups.

A log marginal's peers are its textbook formula, in jitted JAX and in SciPy, and the library
functions that exist for it. Exits 1 if a target is missed.
"""

import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special
from timing import Table, header, row, seconds
from workloads import PAIRS, TUNING, Workload

import jaxconj as jc

GROUPS = 10**6


def log_marginal(table, work, name):
    pair, dtype = PAIRS[name](work), work.dtype
    host, jitted = pair.peers(dtype)
    peers, (prior, data) = host | jitted, pair.built()
    # Everyone is called as one jitted function of ready arguments.
    ours = partial(jax.jit(jc.log_marginal), prior, data)
    table.add(f"log marginal: {name}", dtype, 2, ours, peers, rounds=3)
    if dtype == "float64":
        np.testing.assert_allclose(ours(), peers["SciPy formula"](), rtol=1e-6, atol=1e-4)


def tails(table, dtype, rng):
    shape = np.exp(rng.uniform(0, np.log(1e7), GROUPS)).astype(dtype)
    x, t, p = (
        rng.gamma(shape).astype(dtype),
        rng.standard_t(shape).astype(dtype),
        np.asarray(0.975, dtype),
    )
    gamma, student = jc.Gamma(shape, 1), jc.StudentT(shape, 0, 1)
    cdf = jax.jit(lambda distribution, x: distribution.cdf(x))
    table.add(
        "gamma tail",
        dtype,
        3,
        partial(cdf, gamma, jnp.asarray(x)),
        {"SciPy": lambda: special.gammainc(shape, x)},
    )
    table.add(
        "t tail",
        dtype,
        3,
        partial(cdf, student, jnp.asarray(t)),
        {"SciPy": lambda: special.stdtr(shape, t)},
    )
    table.add(
        "gamma quantile",
        dtype,
        5,
        lambda: gamma.quantile(p),
        {"SciPy": lambda: special.gammaincinv(shape, p)},
        3,
    )
    table.add(
        "t quantile",
        dtype,
        5,
        lambda: student.quantile(p),
        {"SciPy": lambda: special.stdtrit(shape, p)},
        3,
    )


def mixtures(rng):
    print()
    header(
        "Components",
        "`log_marginal`, compiling, s",
        "Over K single ones",
        "`update`, compiling, s",
        "Over K single updates with marginals",
    )
    n = np.exp(rng.uniform(0, np.log(1e7), GROUPS)).astype(int)
    data = jc.BinomialData(rng.binomial(n, rng.beta(2.3, 30.7, GROUPS)), n)

    def cost(verbs, priors):
        return min(
            seconds(lambda: [verb(p, data) for p in priors for verb in verbs]) for _ in range(5)
        )

    for count in (2, 8, 32):
        parts = [jc.Beta(1.5 + index, 30.7) for index in range(count)]
        mixture, cells = jc.Mixture(parts), []
        for verbs in [jc.log_marginal], [jc.update, jc.log_marginal]:
            first = seconds(partial(verbs[0], mixture, data))
            best = cost(verbs[:1], [mixture])
            cells += [f"{first - best:.1f}", f"{best / cost(verbs, parts):.2f}"]
        row(count, *cells)


def main(only):
    table = Table()
    for dtype in ("float64", "float32"):
        with jax.enable_x64(dtype == "float64"):
            work = Workload(TUNING, GROUPS, dtype)
            for name in PAIRS:
                if only in name:
                    log_marginal(table, work, name)
            if only in "tails":
                tails(table, dtype, np.random.default_rng(1))
    if only in "mixtures":
        with jax.enable_x64(True):
            mixtures(np.random.default_rng(2))
    table.finish()


if __name__ == "__main__":
    main("".join(sys.argv[1:]))
