"""The normal distribution."""

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.supports import FINITE, POSITIVE
from jaxconj.distributions.smooth import Smooth
from jaxconj.special import noise, normal
from jaxconj.special.elementwise import Flag


class Normal(Smooth):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    loc: Array
    scale: Array

    def __init__(self, loc: Numbers, scale: Numbers) -> None:
        self._store(*Fields(loc=(loc, FINITE), scale=(scale, POSITIVE)).finish())

    def _is_proper(self) -> Array:
        return self.scale < jnp.inf

    def _mean(self) -> Array:
        return self.loc

    def _variance(self) -> Array:
        return self.scale**2

    def _log_prob(self, x: Complemented) -> Array:
        own, value = self._beside(x)
        return normal.log_density((value - own.loc) / own.scale) - jnp.log(own.scale)

    def _log_tail(self, x: Complemented, upper: Flag) -> Array:
        own, value = self._beside(x)
        return normal.log_tail((value - own.loc) / own.scale, upper)

    def _tail(self, x: Complemented, upper: Flag) -> Array:
        own, value = self._beside(x)
        return normal.tail((value - own.loc) / own.scale, upper)

    def _quantile(self, p: Complemented) -> Array:
        own, _ = self._beside(p)
        return own.loc + own.scale * jnp.broadcast_to(
            normal.quantile(p.value, p.complement), own.batch_shape
        )

    def _score(self, x: Complemented) -> Array:
        return (self.loc - x.value) / self.scale / self.scale

    def _sample(self, seed: Array) -> Array:
        return self.loc + self.scale * noise.normal(seed, self.loc)
