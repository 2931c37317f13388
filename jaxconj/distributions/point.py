"""The point mass."""

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import FINITE, Complemented, Fields, Numbers
from jaxconj.distributions.base import Distribution


class Point(Distribution):
    """All probability on one value: a point null, or the spike of a spike and slab."""

    value: Array

    def __init__(self, value: Numbers) -> None:
        self._store(*Fields(value=(value, FINITE)).finish())

    def _log_indicator(self, holds: Array, x: Complemented) -> Array:
        known = jnp.where(holds, 0, -jnp.inf).astype(self.value.dtype)
        return jnp.where(jnp.isnan(self.value) | jnp.isnan(x.value), jnp.nan, known)

    def _mean(self) -> Array:
        return self.value

    def _variance(self) -> Array:
        return self.value * 0

    def _log_mass(self, x: Complemented) -> Array:
        return self._log_indicator(x.value == self.value, x)

    def _log_prob(self, x: Complemented) -> Array:
        return self._log_mass(x)

    def _log_tail(self, x: Complemented, upper: Array | bool) -> Array:
        return self._log_indicator((x.value < self.value) == upper, x)

    def _quantile(self, p: Complemented) -> Array:
        return jnp.where(jnp.isnan(p.value), jnp.nan, self.value)
