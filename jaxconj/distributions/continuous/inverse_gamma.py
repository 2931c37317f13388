"""The inverse gamma distribution."""

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.supports import POSITIVE
from jaxconj.distributions.base import Domain
from jaxconj.distributions.smooth import Smooth
from jaxconj.special import gamma, gamma_draws
from jaxconj.special.elementwise import Flag


class InverseGamma(Smooth):
    """The distribution of 1 / X for X ~ Gamma(shape, rate=scale)."""

    shape: Array
    scale: Array

    def __init__(self, shape: Numbers, scale: Numbers) -> None:
        self._store(*Fields(shape=(shape, POSITIVE), scale=(scale, POSITIVE)).finish())

    @property
    def _domain(self) -> Domain:
        return Domain.POSITIVE

    def _mean(self) -> Array:
        return jnp.where(self.shape <= 1, jnp.inf, self.scale / (self.shape - 1))

    def _variance(self) -> Array:
        return jnp.where(self.shape <= 2, jnp.inf, self._mean() ** 2 / (self.shape - 2))

    def _log_prob(self, x: Complemented) -> Array:
        own, value = self._beside(x)
        outside = (value <= 0) | (value == jnp.inf)
        value = jnp.where(outside, 1, value)
        inside = (
            gamma.log_density(self.shape, own.scale / value)
            + jnp.log(own.scale)
            - 2 * jnp.log(value)
        )
        return jnp.where(outside, -jnp.inf, inside)

    def _log_tail(self, x: Complemented, upper: Flag) -> Array:
        own, value = self._beside(x)
        z = jnp.where(value <= 0, jnp.inf, own.scale / jnp.where(value <= 0, 1, value))
        return gamma.log_tail(self.shape, z, jnp.logical_not(upper))

    def _quantile(self, p: Complemented) -> Array:
        own, _ = self._beside(p)
        return own.scale / gamma.quantile(self.shape, p.complement, p.value)

    def _rough_quantile(self, p: Complemented) -> Array:
        return self.scale / gamma.rough_quantile(self.shape, p.complement, p.value)

    def _score(self, x: Complemented) -> Array:
        return self.scale / x.value - self.shape

    def _sample(self, seed: Array) -> Array:
        return gamma_draws.standard(seed, self.shape).inverse().times(self.scale)
