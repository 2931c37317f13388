"""Thompson sampling for many Bernoulli bandits at once: thompson.py [BANDITS [ROUNDS]]."""

import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import jaxconj as jc

ARMS = 5


@partial(jax.jit, static_argnames="rounds")
def play(key, rates, rounds):
    """The last posterior and each round's mean regret, given true rates of (bandits, arms)."""

    def one_round(posterior, key):
        choosing, paying = jax.random.split(key)
        pulls = jax.nn.one_hot(posterior.sample(choosing).argmax(-1), rates.shape[-1])
        rewards = pulls * jax.random.bernoulli(paying, rates)
        regret = rates.max(-1) - (pulls * rates).sum(-1)
        # An arm that was not pulled has no trials, which leaves its posterior alone.
        return jc.update(posterior, jc.BinomialData(rewards, pulls)), regret.mean()

    prior = jc.Beta(jnp.ones_like(rates), 1)  # The carry must start with the batch's shape.
    return jax.lax.scan(one_round, prior, jax.random.split(key, rounds))


def main(bandits=1000, rounds=1000):
    rates = np.random.default_rng(0).uniform(size=(bandits, ARMS))
    posterior, regret = play(jax.random.key(0), rates, rounds)
    print(f"Regret a round, at random: {np.mean(rates.max(-1) - rates.mean(-1)):.3f}")
    print(f"Regret in the last round: {np.asarray(regret)[-1]:.3f}")
    found = np.asarray(posterior.mean).argmax(-1) == rates.argmax(-1)
    print(f"Share of bandits whose best arm leads: {found.mean():.3f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
