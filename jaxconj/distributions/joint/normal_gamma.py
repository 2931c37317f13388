"""The normal-gamma distribution."""

import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.record import Shape
from jaxconj.batch.supports import FINITE, POSITIVE
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.continuous.gamma import Gamma
from jaxconj.distributions.continuous.normal import Normal
from jaxconj.distributions.continuous.student_t import StudentT
from jaxconj.special import gamma_draws, noise


class NormalGamma(Distribution):
    """precision ~ Gamma(shape, rate), and mean ~ Normal(loc, 1 / sqrt(strength * precision)).

    A value is (mean, precision), on the last axis.
    """

    loc: Array
    strength: Array
    shape: Array
    rate: Array

    def __init__(self, loc: Numbers, strength: Numbers, shape: Numbers, rate: Numbers) -> None:
        self._store(
            *Fields(
                loc=(loc, FINITE),
                strength=(strength, POSITIVE),
                shape=(shape, POSITIVE),
                rate=(rate, POSITIVE),
            ).finish()
        )

    @property
    def event_shape(self) -> Shape:
        return (2,)

    @property
    def mean_marginal(self) -> StudentT:
        scale = jnp.sqrt(self.rate / self.shape) / jnp.sqrt(self.strength)
        return StudentT._unchecked(2 * self.shape, self.loc, scale)

    @property
    def precision_marginal(self) -> Gamma:
        return Gamma._unchecked(self.shape, self.rate)

    def _is_proper(self) -> Array:
        return (self.strength > 0) & self.precision_marginal._is_proper()

    def _mean(self) -> Array:
        return jnp.stack([self.mean_marginal._mean(), self.precision_marginal._mean()], -1)

    def _variance(self) -> Array:
        return jnp.stack([self.mean_marginal._variance(), self.precision_marginal._variance()], -1)

    def _log_prob(self, x: Complemented) -> Array:
        own, value = self._beside(x)
        mean, outside = value[..., 0], value[..., 1] <= 0
        precision = jnp.where(outside, 1, value[..., 1])
        given = Normal._unchecked(own.loc, lax.rsqrt(own.strength) * lax.rsqrt(precision))
        inside = own.precision_marginal._log_prob(Complemented.at(precision))
        return jnp.where(outside, -jnp.inf, inside + given._log_prob(Complemented.at(mean)))

    def _sample(self, seed: Array) -> Array:
        first, second = noise.split(seed)
        draw = gamma_draws.standard(first, self.shape)
        z = noise.normal(second, self.loc) * (jnp.sqrt(self.rate) / jnp.sqrt(self.strength))
        mean = self.loc + draw.inverse().root().times(z)
        return jnp.stack([mean, draw.times(1 / self.rate)], -1)
