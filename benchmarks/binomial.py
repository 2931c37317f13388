"""The binomial kernels and whole jobs against their peers. Exits 1 if a target is missed."""

import argparse
from functools import partial

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import numpyro.distributions as npd
from scipy import optimize, special, stats
from timing import Table

import jaxconj as jc


def simulate(groups, alpha, beta, most_trials=1e7, seed=0):
    rng = np.random.default_rng(seed)
    trials = np.exp(rng.uniform(0, np.log(most_trials), groups)).astype(np.int64)
    return rng.binomial(trials, rng.beta(alpha, beta, groups)), trials


def log_gamma_sum(gammaln, k, n, a, b):
    choose = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    prior = gammaln(a + b) - gammaln(a) - gammaln(b)
    return choose + prior + gammaln(a + k) + gammaln(b + n - k) - gammaln(a + b + n)


def moment_start(k, n):
    rates = (k / n)[n >= np.median(n)]
    size = rates.mean() * (1 - rates.mean()) / rates.var() - 1
    return size * rates.mean(), size * (1 - rates.mean())


def scipy_fit(k, n, start):
    """L-BFGS-B on the mean log marginal, with its gradient."""
    k, n = k.astype(float), n.astype(float)
    f = n - k

    def objective(logs):
        a, b = np.exp(logs)
        value = (
            special.gammaln(a + k) + special.gammaln(b + f) - special.gammaln(a + b + n)
        ).mean()
        shared = special.digamma(a + b) - special.digamma(a + b + n).mean()
        slope_a = special.digamma(a + k).mean() - special.digamma(a) + shared
        slope_b = special.digamma(b + f).mean() - special.digamma(b) + shared
        return special.betaln(a, b) - value - constant, -np.array([a * slope_a, b * slope_b])

    # Without its constant the objective is so large that the relative stopping rule ends early.
    constant = (special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(f + 1)).mean()
    return np.exp(optimize.minimize(objective, np.log(start), jac=True, method="L-BFGS-B").x)


def scipy_screen(k, n, threshold):
    a, b = scipy_fit(k, n, moment_start(k, n))
    a, b = a + k, b + (n - k)
    error = special.betainc(a, b, threshold)
    order = np.argsort(error)
    q_value = np.empty_like(error)
    q_value[order] = np.cumsum(error[order]) / np.arange(1, len(k) + 1)
    return a / (a + b), special.betaincinv(a, b, 0.025), special.betaincinv(a, b, 0.975), q_value


def kernels(table, dtype, k, n, alpha, beta, threshold):
    host = [np.asarray(x, dtype) for x in (k, n, alpha, beta)]
    device = [jnp.asarray(x) for x in host]
    data, prior = jc.BinomialData(k, n), jc.Beta(alpha, beta)
    jitted = {
        "sum of gammaln": partial(log_gamma_sum, jsp.special.gammaln),
        "jax.scipy": jsp.stats.betabinom.logpmf,
        "NumPyro": lambda k, n, a, b: npd.BetaBinomial(a, b, n, validate_args=False).log_prob(k),
    }
    peers = {name: partial(jax.jit(peer), *device) for name, peer in jitted.items()}
    peers["SciPy gammaln"] = partial(log_gamma_sum, special.gammaln, *host)
    peers["scipy.stats"] = partial(stats.betabinom.logpmf, *host)
    table.add("log marginal", dtype, 3, lambda: jc.log_marginal(prior, data), peers)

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
