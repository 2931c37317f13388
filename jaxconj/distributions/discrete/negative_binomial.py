"""The negative binomial distribution."""

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Fields
from jaxconj.batch.supports import NON_NEGATIVE, POSITIVE
from jaxconj.distributions.discrete.base import Discrete
from jaxconj.special import beta_tail, count_draws, gamma_draws, gamma_poisson, noise
from jaxconj.special.elementwise import Flag


class NegativeBinomial(Discrete):
    """A Poisson count whose rate is Gamma(shape, 1 / scale), so of mean shape * scale.

    Equally, the failures before `shape` successes, each of probability 1 / (1 + scale).
    """

    shape: Array
    scale: Array

    def __init__(self, shape: Numbers, scale: Numbers) -> None:
        self._store(*Fields(shape=(shape, POSITIVE), scale=(scale, NON_NEGATIVE)).finish())

    def _mean(self) -> Array:
        return self.shape * self.scale

    def _variance(self) -> Array:
        return self.shape * self.scale * (1 + self.scale)

    def _log_mass_at(self, k: Array) -> Array:
        return gamma_poisson.log_mass(self.shape, jnp.ones_like(k), k, self.scale)

    def _log_tail_at(self, k: Array, upper: Flag) -> Array:
        success = 1 / (1 + self.scale)
        return beta_tail.log_tail(self.shape, k + 1, success, self.scale * success, upper)

    def _sample(self, seed: Array) -> Array:
        first, second = noise.split(seed)
        mean = gamma_draws.standard(first, self.shape).times(self.scale)
        return count_draws.poisson(second, mean)
