"""The interface of a distribution. Public methods check their argument, then run compiled."""

from abc import abstractmethod
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import NUMBER, PROBABILITY, Complemented, Numbers
from jaxconj.batch.record import Batch


@partial(jax.jit, static_argnums=0)
def _compiled(method: str, distribution: "Distribution", *args: object) -> Array:
    return getattr(distribution, method)(*args)


class Distribution(Batch):
    """One distribution for each group of a batch."""

    @property
    def mean(self) -> Array:
        return _compiled("_mean", self)

    @property
    def variance(self) -> Array:
        return _compiled("_variance", self)

    def log_prob(self, x: Numbers) -> Array:
        """The log density at x, or the log mass where x has one."""
        return self._at("_log_prob", x)

    def cdf(self, x: Numbers) -> Array:
        """P(X <= x)."""
        return self._at("_tail", x, False)

    def sf(self, x: Numbers) -> Array:
        """P(X > x), accurate however small it is."""
        return self._at("_tail", x, True)

    def log_cdf(self, x: Numbers) -> Array:
        return self._at("_log_tail", x, False)

    def log_sf(self, x: Numbers) -> Array:
        return self._at("_log_tail", x, True)

    def quantile(self, p: Numbers) -> Array:
        """The least x with P(X <= x) >= p."""
        return _compiled("_quantile", self, Complemented.of("p", p, PROBABILITY, self))

    def interval(self, level: Numbers = 0.95) -> tuple[Array, Array]:
        """The lower and upper ends of the central interval that holds this much probability."""
        tail = Complemented.of("level", level, PROBABILITY, self)
        return _compiled("_interval", self, tail)

    def _at(self, method: str, x: Numbers, *args: bool) -> Array:
        return _compiled(method, self, Complemented.of("x", x, NUMBER, self), *args)

    def _tail(self, x: Complemented, upper: Array | bool) -> Array:
        return jnp.exp(self._log_tail(x, upper))

    def _interval(self, level: Complemented) -> tuple[Array, Array]:
        tail = level.complement / 2
        ends = jnp.stack([tail, 1 - tail])
        lower, upper = jax.lax.map(self._quantile, Complemented(ends, ends[::-1]))
        return lower, upper

    def _log_mass(self, x: Complemented) -> Array:
        """log P(X = x)."""
        return jnp.full(
            jnp.broadcast_shapes(self.batch_shape, x.batch_shape), -jnp.inf, x.value.dtype
        )

    @abstractmethod
    def _mean(self) -> Array: ...

    @abstractmethod
    def _variance(self) -> Array: ...

    @abstractmethod
    def _log_prob(self, x: Complemented) -> Array: ...

    @abstractmethod
    def _log_tail(self, x: Complemented, upper: Array | bool) -> Array:
        """log P(X > x) where `upper` holds, and log P(X <= x) elsewhere."""

    @abstractmethod
    def _quantile(self, p: Complemented) -> Array: ...
