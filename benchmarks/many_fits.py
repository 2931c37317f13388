"""Thousands of small fits under one vmap, beside the same fits called one by one."""

import time

import jax
import numpy as np

import jaxconj as jc

FITS, GROUPS, CHECKED = 5000, 50, 500


def fit(successes, trials):
    return jc.fit(jc.Beta, jc.BinomialData(successes, trials))


def timed(function, *args):
    start = time.process_time()
    return jax.block_until_ready(function(*args)), time.process_time() - start


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    trials, alpha = rng.integers(20, 200, (FITS, GROUPS)), np.exp(rng.uniform(0, 6, (FITS, 1)))
    successes = rng.binomial(trials, rng.beta(alpha, 4 * alpha, trials.shape))
    at_once = jax.jit(jax.vmap(fit))
    (_, first), (together, later) = (timed(at_once, successes, trials) for _ in range(2))
    print(f"{FITS:,} fits of {GROUPS} groups: {later:.2f} CPU s, and {first:.1f} the first time")
    print(f"converged, at a boundary, failed: {np.bincount(together.status, minlength=3)}")

    with jax.enable_x64(True):
        fit(successes[0], trials[0])
        apart, seconds = timed(lambda: list(map(fit, successes[:CHECKED], trials[:CHECKED])))
    gap = abs(np.array([x.log_marginal for x in apart]) - together.log_marginal[:CHECKED]).max()
    print(f"one by one in float64: {seconds / CHECKED * 1e3:.1f} ms each, within {gap:.0e} nats")
    assert [x.status for x in apart] == together.status[:CHECKED].tolist()
