"""The binomial kernels and whole jobs against their peers. Exits 1 if a target is missed."""

import argparse
from functools import partial

import jax
import jax.scipy as jsp
import numpy as np
from formulas import binomial, marginal_peers
from peers import moment_start, scipy_fit, scipy_screen
from scipy import special, stats
from timing import Table

import jaxconj as jc


def simulate(groups, alpha, beta, most_trials=1e7, seed=0):
    rng = np.random.default_rng(seed)
    trials = np.exp(rng.uniform(0, np.log(most_trials), groups)).astype(np.int64)
    return rng.binomial(trials, rng.beta(alpha, beta, groups)), trials


def kernels(table, dtype, k, n, alpha, beta, threshold):
    data, prior = jc.BinomialData(k, n), jc.Beta(alpha, beta)
    host, jitted = marginal_peers(binomial, (k, n, alpha, beta), dtype)
    table.add("log marginal", dtype, 3, lambda: jc.log_marginal(prior, data), host | jitted)

    posterior = jc.update(prior, data)
    a, b, x = np.asarray(posterior.alpha), np.asarray(posterior.beta), np.asarray(threshold, dtype)
    peers = {
        "SciPy": lambda: special.betainc(a, b, x),
        "JAX": partial(jax.jit(jsp.special.betainc), posterior.alpha, posterior.beta, x),
    }
    table.add("tail probability", dtype, 4, lambda: posterior.cdf(threshold), peers, rounds=3)
    peers = {"SciPy": lambda: special.betaincinv(a, b, np.asarray(0.975, dtype))}
    table.add("quantile", dtype, 8, lambda: posterior.quantile(0.975), peers, rounds=2)


def jobs(table, k, n, threshold):
    def fit():
        return jc.fit(jc.Beta, jc.BinomialData(k, n)).prior

    def screen():
        return jc.screen(jc.BinomialData(k, n), above=threshold)

    table.add(
        "whole screen", "float64", 10, screen, {"SciPy": lambda: scipy_screen(k, n, threshold)}, 2
    )
    table.add("fit", "float64", 20, fit, {"SciPy from Beta(1, 1)": lambda: scipy_fit(k, n, (1, 1))})
    peers = {"SciPy from moments": lambda: scipy_fit(k, n, moment_start(k, n))}
    table.add("fit", "float64", 3, fit, peers)
    np.testing.assert_allclose([fit().alpha, fit().beta], scipy_fit(k, n, (1, 1)), rtol=1e-3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", type=int, default=10**6)
    parser.add_argument("--prior", type=float, nargs=2, default=(2.3, 30.7))
    parser.add_argument("--most-trials", type=float, default=1e7)
    args = parser.parse_args()
    k, n = simulate(args.groups, *args.prior, args.most_trials)
    threshold = float(stats.beta.ppf(0.8, *args.prior))
    table = Table()
    with jax.enable_x64(True):
        jobs(table, k, n, threshold)
    for dtype in ("float64", "float32"):
        with jax.enable_x64(dtype == "float64"):
            kernels(table, dtype, k, n, *args.prior, threshold)
    table.finish()


if __name__ == "__main__":
    main()
