"""The point mass."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.checks import InputError, Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.printing import show
from jaxconj.batch.record import Shape
from jaxconj.batch.supports import FINITE
from jaxconj.distributions.base import ScalarDistribution
from jaxconj.special.elementwise import Flag


class Point(ScalarDistribution):
    """All probability on one value: a point null, or the spike of a spike and slab.

    A value of several numbers takes the last `event_rank` axes. That rank is inferred from the
    data, or from the other components of a mixture, where it is left at 0.
    """

    value: Array
    complement: Array  # 1 - value, which rounding to float32 would lose.
    event_rank: int

    _static = ("event_rank",)

    def __init__(self, value: Numbers, event_rank: int = 0) -> None:
        fields = Fields(value=(value, FINITE._replace(rank=event_rank)))
        (value,) = fields.floats()
        self._store(*fields.finish(value, 1 - value, ranks=fields.ranks * 2), event_rank)

    def __repr__(self) -> str:
        return f"Point(value={show(self.value)})"

    @property
    def batch_shape(self) -> Shape:
        return self.value.shape[: self.value.ndim - self.event_rank]

    @property
    def event_shape(self) -> Shape:
        return self.value.shape[self.value.ndim - self.event_rank :]

    def _with_rank(self, rank: int) -> "Point":
        if self.value.ndim < rank:
            raise InputError(f"has shape {self.value.shape}, but needs {rank} axes", "Point.value")
        return Point._unchecked(self.value, self.complement, self.event_rank or rank)

    def _log_indicator(self, test: Callable[[Array, Array], Array], x: Complemented) -> Array:
        point, value = self._beside(x)
        known = jnp.where(test(value, point.value), jnp.zeros_like(value), -jnp.inf)
        known = jnp.where(jnp.isnan(point.value) | jnp.isnan(value), jnp.nan, known)
        return lax.stop_gradient(known.sum(range(-self.event_rank, 0)))

    def _mean(self) -> Array:
        return self.value

    def _variance(self) -> Array:
        return self.value * 0

    def _log_mass(self, x: Complemented) -> Array:
        return self._log_indicator(jnp.equal, x)

    def _log_prob(self, x: Complemented) -> Array:
        return self._log_mass(x)

    def _log_tail(self, x: Complemented, upper: Flag) -> Array:
        return self._log_indicator(lambda x, value: (x < value) == upper, x)

    def _quantile(self, p: Complemented) -> Array:
        point, level = self._beside(p)
        return jnp.where(jnp.isnan(level), jnp.nan, point.value)

    def _sample(self, seed: Array) -> Array:
        return self.value
