"""The beta negative binomial distribution."""

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Fields
from jaxconj.batch.supports import POSITIVE, POSITIVE_COUNT
from jaxconj.distributions.discrete.base import Discrete
from jaxconj.special import beta_binomial, beta_greater, count_draws, gamma_draws, noise
from jaxconj.special.elementwise import Flag, swap


class BetaNegativeBinomial(Discrete):
    """The failures before so many `successes`, in trials that share one Beta(alpha, beta) rate."""

    successes: Array
    alpha: Array
    beta: Array

    def __init__(self, successes: Numbers, alpha: Numbers, beta: Numbers) -> None:
        self._store(
            *Fields(
                successes=(successes, POSITIVE_COUNT),
                alpha=(alpha, POSITIVE),
                beta=(beta, POSITIVE),
            ).finish()
        )

    def _mean(self) -> Array:
        return jnp.where(self.alpha <= 1, jnp.inf, self.successes * (self.beta / (self.alpha - 1)))

    def _variance(self) -> Array:
        excess = self.alpha - 1
        finite = (
            self._mean() * (1 + self.successes / excess) * ((excess + self.beta) / (excess - 1))
        )
        return jnp.where(excess <= 1, jnp.inf, finite)

    def _log_mass_at(self, k: Array) -> Array:
        counts = beta_binomial.log_mass(self.alpha, self.beta, self.successes, k)
        return counts - jnp.log1p(k / self.successes)

    def _log_tail_at(self, k: Array, upper: Flag) -> Array:
        (a, c), (b, d) = swap(upper, self.alpha, self.successes), swap(upper, self.beta, k + 1)
        return beta_greater.log_greater(a, b, c, d)

    def _sample(self, seed: Array) -> Array:
        first, second = noise.split(seed)
        wait, success, failure = gamma_draws.several(first, self.successes, self.alpha, self.beta)
        # A shape of at least 1 has no exponent.
        return count_draws.poisson(second, failure.over(success).times(wait.factor))
