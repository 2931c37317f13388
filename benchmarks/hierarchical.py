"""Hierarchical fits against careful SciPy and NumPyro. Exits 1 if a target is missed."""

import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as npd
from numpyro.diagnostics import effective_sample_size
from peers import scipy_mixture, scipy_regression
from scipy import special
from timing import Table, peak_gigabytes, seconds

import jaxconj as jc

GROUPS = 10**6
RATS = Path(__file__).parents[2] / "shared/data/rat_tumours.csv"


def counts(rng, rates):
    trials = np.exp(rng.uniform(np.log(10), np.log(1e5), len(rates))).astype(np.int64)
    return rng.binomial(trials, rates), trials


def three_populations():
    rng = np.random.default_rng(0)
    which = rng.choice(3, GROUPS, p=[0.6, 0.3, 0.1])
    return counts(rng, rng.beta(np.array([20, 30, 12])[which], np.array([380, 170, 18])[which]))


def fits(table):
    def add(work, k, n, peer, **options):
        def ours():
            return jc.fit(jc.Beta, jc.BinomialData(k, n), **options)

        reached = []
        table.add(work, "float64", 10, ours, {"SciPy": lambda: reached.append(peer())}, 1)
        assert -0.01 < ours().log_marginal - reached[0] < 5

    k, n = three_populations()
    add("three components", k, n, lambda: scipy_mixture(k, n), components=3)
    rng = np.random.default_rng(1)
    x = np.column_stack(
        [rng.normal(size=GROUPS), rng.uniform(0, 50, GROUPS), rng.random(GROUPS) < 0.2]
    )
    means = special.expit(x @ [0.3, 0.01, -0.5] - 2.5)
    k, n = counts(rng, rng.beta(80 * means, 80 * (1 - means)))
    add("three covariates", k, n, lambda: scipy_regression(k, n, x), covariates=x)


def nuts(k, n, marginalised):
    """A compiled chain, warm-up included, just long enough for 1,000 effective draws."""

    def model():
        mean = numpyro.sample("mean", npd.Uniform(0, 1))
        size = numpyro.sample("log_size", npd.ImproperUniform(npd.constraints.real, (), ()))
        numpyro.factor("hyperprior", -size / 2)
        a, b = mean * jnp.exp(size), (1 - mean) * jnp.exp(size)
        with numpyro.plate("groups", len(k)):
            if marginalised:
                numpyro.sample("k", npd.BetaBinomial(a, b, n), obs=k)
            else:
                numpyro.sample("k", npd.Binomial(n, numpyro.sample("rate", npd.Beta(a, b))), obs=k)

    def chain(draws):
        def run(key):
            sampler = numpyro.infer.NUTS(model)
            mcmc = numpyro.infer.MCMC(
                sampler, num_warmup=300, num_samples=draws, progress_bar=False
            )
            mcmc.run(key)
            return mcmc.get_samples()

        compiled = jax.jit(run)
        return lambda: compiled(jax.random.key(0))

    pilot = chain(10_000)()
    effective = min(effective_sample_size(np.asarray(pilot[x])[None]) for x in ("mean", "log_size"))
    return chain(int(10_000 * 1000 / effective))


def hyperprior(prior):
    return -2.5 * jnp.log(prior.alpha + prior.beta)


def full_bayes(table):
    columns = np.genfromtxt(RATS, delimiter=",", names=True)
    k, n = columns["tumours"].astype(int), columns["rats"].astype(int)
    data = jc.BinomialData(k, n)

    def ours():
        return jc.hyperposterior(jc.Beta, data, hyperprior=hyperprior).posterior

    peers = {"NUTS": nuts(k, n, False), "NUTS, rates summed out": nuts(k, n, True)}
    table.add("rats, full Bayes", "float64", 100, ours, peers)


def grid():
    """In a process of its own, whose peak memory and first call are the fit's."""
    data = jc.BinomialData(*three_populations())
    first, again = (seconds(lambda: jc.fit(jc.Beta, data, grid=100)) for _ in range(2))
    peak = peak_gigabytes()
    print(
        f"100-component grid: {first:.1f} s at first, then {again:.1f} s; {peak:.2f} GB\n",
        flush=True,
    )
    sys.exit(first > 10 or peak > 1)


def main():
    jax.config.update("jax_enable_x64", True)
    if sys.argv[1:] == ["grid"]:
        grid()
    missed = subprocess.run([sys.executable, __file__, "grid"], check=False).returncode
    table = Table()
    table.missed += ["grid"] * missed
    fits(table)
    if RATS.exists():
        full_bayes(table)
    table.finish()


if __name__ == "__main__":
    main()
