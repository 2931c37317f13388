"""A million draws against NumPy's Generator. Exits 1 if a target is missed."""

from functools import partial

import jax
import numpy as np
from timing import Table

import jaxconj as jc

DRAWS = 10**6
SHAPES = {"1e-3 to 1": (1e-3, 1), "1 to 10": (1, 10), "10 to 1e9": (10, 1e9)}


def races(rng, dtype):
    """The work, its target, our distribution and NumPy's draws, with parameters for each group."""

    def spread(low, high):
        return np.exp(rng.uniform(np.log(low), np.log(high), DRAWS))

    gamma = partial(rng.standard_gamma, dtype=dtype)  # Its other samplers have only float64.
    yield "gamma, one shape", 1, jc.Gamma(2.3, 1), partial(gamma, 2.3, DRAWS)
    yield "beta, one pair of shapes", 1, jc.Beta(2.3, 30.7), partial(rng.beta, 2.3, 30.7, DRAWS)
    for name, ends in SHAPES.items():
        a, b = spread(*ends), spread(*ends)
        yield f"gamma, shapes {name}", 1, jc.Gamma(a, 1), partial(gamma, a.astype(dtype))
        yield f"beta, shapes {name}", 1, jc.Beta(a, b), partial(rng.beta, a, b)
    sizes, rates = spread(1, 1e7), rng.uniform(size=DRAWS)
    trials = sizes.astype(int)
    yield "Poisson, means 1 to 1e7", 0, jc.Poisson(sizes), partial(rng.poisson, sizes)
    ours = jc.Binomial(trials, rates)
    yield "binomial, trials 1 to 1e7", 0, ours, partial(rng.binomial, trials, rates)


def main():
    table, key = Table(), jax.random.key(0)
    for dtype in ("float64", "float32"):
        with jax.enable_x64(dtype == "float64"):
            for work, target, ours, theirs in races(np.random.default_rng(0), dtype):
                jax.clear_caches()  # So that every first call compiles.
                draw = partial(ours.sample, key, () if ours.batch_shape else DRAWS)
                table.add(work, dtype, target, draw, {"NumPy": theirs})
    table.finish()


if __name__ == "__main__":
    main()
