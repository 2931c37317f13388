"""The gamma distribution."""

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.supports import POSITIVE
from jaxconj.distributions.base import Domain
from jaxconj.distributions.smooth import Smooth
from jaxconj.special import gamma, gamma_draws
from jaxconj.special.elementwise import Flag


class Gamma(Smooth):
    """The density rate**shape x**(shape - 1) exp(-rate x) / Gamma(shape) for x >= 0."""

    shape: Array
    rate: Array

    def __init__(self, shape: Numbers, rate: Numbers) -> None:
        self._store(*Fields(shape=(shape, POSITIVE), rate=(rate, POSITIVE)).finish())

    @property
    def _domain(self) -> Domain:
        return Domain.POSITIVE

    def _mean(self) -> Array:
        return self.shape / self.rate

    def _variance(self) -> Array:
        return self.shape / self.rate / self.rate

    def _log_prob(self, x: Complemented) -> Array:
        own, value = self._beside(x)
        return gamma.log_density(self.shape, own.rate * value) + jnp.log(own.rate)

    def _log_tail(self, x: Complemented, upper: Flag) -> Array:
        own, value = self._beside(x)
        return gamma.log_tail(self.shape, own.rate * value, upper)

    def _quantile(self, p: Complemented) -> Array:
        own, _ = self._beside(p)
        return gamma.quantile(self.shape, p.value, p.complement) / own.rate

    def _rough_quantile(self, p: Complemented) -> Array:
        return gamma.rough_quantile(self.shape, p.value, p.complement) / self.rate

    def _score(self, x: Complemented) -> Array:
        return self.shape - self.rate * x.value

    def _sample(self, seed: Array) -> Array:
        return gamma_draws.standard(seed, self.shape).times(1 / self.rate)
