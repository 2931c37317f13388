"""A small network that gives each group its prior: optax_prior.py [GROUPS [STEPS]]."""

import sys
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxconj as jc

WIDTHS = (3, 32, 32, 2)
BATCH = 512


def beta(logit_mean, log_concentration):
    concentration = jnp.exp(log_concentration)
    return jc.Beta(*(concentration * jax.nn.sigmoid(x) for x in (logit_mean, -logit_mean)))


def simulate(rng, groups):
    """Features, data, true rates and true priors, whose mean and spread follow the features."""
    features = rng.normal(size=(groups, WIDTHS[0]))
    x, y, z = features.T
    truth = beta(-3 + np.sin(2 * x) + 0.4 * y * z, 4.5 + np.tanh(y))
    rates, trials = rng.beta(truth.alpha, truth.beta), rng.integers(5, 200, groups)
    return features, jc.BinomialData(rng.binomial(trials, rates), trials), rates, truth


def initial_layers(rng, shared):
    """A network that starts at the shared prior."""
    *hidden, (last, _) = [
        (rng.normal(size=(m, n)) / m**0.5, np.zeros(n)) for m, n in pairwise(WIDTHS)
    ]
    return [*hidden, (0 * last, np.log([shared.alpha / shared.beta, shared.alpha + shared.beta]))]


def priors(layers, features):
    *hidden, (weights, bias) = layers
    for inner, offset in hidden:
        features = jax.nn.gelu(features @ inner + offset)
    return beta(*(features @ weights + bias).T)


def loss(layers, features, data):
    return -jc.log_marginal(priors(layers, features), data).mean()


@jax.jit(static_argnames="steps")
def train(key, layers, features, data, steps):
    optimiser = optax.adam(optax.cosine_decay_schedule(0.01, steps))

    def step(carry, key):
        layers, state = carry
        rows = jax.random.randint(key, BATCH, 0, len(features))
        batch = jax.tree.map(lambda x: x[rows], (features, data))  # Data are a pytree.
        updates, state = optimiser.update(jax.grad(loss)(layers, *batch), state)
        return (optax.apply_updates(layers, updates), state), None

    return jax.lax.scan(step, (layers, optimiser.init(layers)), jax.random.split(key, steps))[0][0]


@jax.jit
def scores(prior, data, rates):
    posterior = jc.update(prior, data)
    place = posterior.cdf(rates)
    error = jnp.sqrt(jnp.mean((posterior.mean - rates) ** 2))
    return jc.log_marginal(prior, data).mean(), error, jnp.mean(abs(place - 0.5) < 0.475)


def main(groups=100_000, steps=3000):
    rng = np.random.default_rng(0)
    features, data, _, _ = simulate(rng, groups)
    shared = jc.fit(jc.Beta, data).prior
    layers = train(jax.random.key(0), initial_layers(rng, shared), features, data, steps)

    features, data, rates, truth = simulate(rng, groups)  # Held out.
    print("| Prior | Log marginal a group | Error of the rates | Coverage of 95% intervals |")
    print("| --- " * 4 + "|")
    candidates = {"shared": shared, "network": jax.jit(priors)(layers, features), "true": truth}
    for name, prior in candidates.items():
        print("| {} | {:.4f} | {:.5f} | {:.1%} |".format(name, *scores(prior, data, rates)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
