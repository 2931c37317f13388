"""What the distributions of a count share."""

import math
from abc import abstractmethod

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.fields import Complemented
from jaxconj.distributions.searched import Searched
from jaxconj.special import normal
from jaxconj.special.elementwise import Flag
from jaxconj.special.tails import with_ends


class Discrete(Searched):
    """A distribution on the whole numbers from 0 to `_most`."""

    @property
    def _most(self) -> Array | float:
        return math.inf

    @property
    def _is_discrete(self) -> bool:
        return True

    @abstractmethod
    def _log_mass_at(self, k: Array) -> Array: ...

    @abstractmethod
    def _log_tail_at(self, k: Array, upper: Flag) -> Array:
        """For 0 <= k < `_most`."""

    def _log_prob(self, x: Complemented) -> Array:
        own, value = self._beside(x)
        k = jnp.floor(value)
        outside = (k < value) | (k < 0) | (k > own._most) | (k == jnp.inf)
        return jnp.where(outside, -jnp.inf, own._log_mass_at(jnp.where(outside, 0, k)))

    def _log_mass(self, x: Complemented) -> Array:
        return self._log_prob(x)

    def _log_tail(self, x: Complemented, upper: Flag) -> Array:
        own, value = self._beside(x)
        k, upper = jnp.floor(value), jnp.broadcast_to(upper, value.shape)
        before, after = k < 0, k >= own._most
        return with_ends(
            own._log_tail_at(jnp.where(before | after, 0, k), upper), before, after, upper
        )

    def _bracket(self, p: Complemented) -> tuple[Array, Array, Array]:
        own, _ = self._beside(p)
        guess = own._mean() + jnp.sqrt(own._variance()) * normal.quantile(p.value, p.complement)
        start = jnp.clip(jnp.where(jnp.isfinite(guess), jnp.round(guess), 1), 0, own._most)
        return jnp.zeros_like(start), jnp.full_like(start, own._most), start
