"""The Poisson distribution."""

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Fields
from jaxconj.batch.supports import NON_NEGATIVE
from jaxconj.distributions.discrete.base import Discrete
from jaxconj.special import count_draws, gamma, gamma_poisson
from jaxconj.special.elementwise import Flag


class Poisson(Discrete):
    """The mass rate**k exp(-rate) / k!."""

    rate: Array

    def __init__(self, rate: Numbers) -> None:
        self._store(*Fields(rate=(rate, NON_NEGATIVE)).finish())

    def _mean(self) -> Array:
        return self.rate

    def _variance(self) -> Array:
        return self.rate

    def _log_mass_at(self, k: Array) -> Array:
        return gamma_poisson.log_poisson_mass(k, self.rate)

    def _log_tail_at(self, k: Array, upper: Flag) -> Array:
        return gamma.log_tail(k + 1, self.rate, jnp.logical_not(upper))

    def _sample(self, seed: Array) -> Array:
        return count_draws.poisson(seed, self.rate)
