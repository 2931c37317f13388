"""The interface of a distribution. Public methods check their argument, then run compiled."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from enum import Enum
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import InputError, Numbers
from jaxconj.batch.devices import placed
from jaxconj.batch.draws import checked_key, checked_shape, in_blocks, sharded_like
from jaxconj.batch.fields import Complemented
from jaxconj.batch.record import Batch, Shape
from jaxconj.batch.supports import NUMBER, PROBABILITY
from jaxconj.special import noise
from jaxconj.special.elementwise import Flag
from jaxconj.special.log_sums import log_sum

# A search waits for its slowest draw, and an integral takes kilobytes for each.
SEARCH_BLOCK = 2048


class Domain(Enum):
    """The ends of a scalar's range, from the widest to the narrowest."""

    REAL = (-math.inf, math.inf)
    POSITIVE = (0.0, math.inf)
    UNIT = (0.0, 1.0)


@partial(jax.jit, static_argnums=0)
def _compiled(method: str, distribution: "Distribution", *args: Any) -> Any:
    args = tuple(x.completed() if isinstance(x, Complemented) else x for x in args)
    return getattr(distribution._shield(distribution._any(jnp.isnan)), method)(*args)


@partial(jax.jit, static_argnums=2)
def _draws(distribution: "Distribution", key: Array, shape: Shape) -> Array:
    def draw(flat: Distribution, seed: Array) -> Array:
        bad = flat._any(jnp.isnan)
        draws = flat._shield(bad)._sample(seed)
        return jnp.where(jnp.expand_dims(bad, range(1, draws.ndim)), jnp.nan, draws)

    seed = jax.random.bits(key, (2,), jnp.uint32)
    whole = partial(in_blocks, draw, shape=shape, event=distribution.event_shape)
    return sharded_like(distribution, shape, whole)(distribution, seed)


class Distribution(Batch):
    """One distribution for each group of a batch."""

    @property
    def event_shape(self) -> Shape:
        """The shape of one value, which follows the batch's in arguments and results."""
        return ()

    @property
    def mean(self) -> Array:
        return self._run("_mean")

    @property
    def variance(self) -> Array:
        """For several numbers, the variance of each."""
        return self._run("_variance")

    def log_prob(self, x: Numbers) -> Array:
        """The log density at x, or the log mass where x has one."""
        return self._run("_log_prob", self._argument(x))

    def sample(self, key: Array, shape: int | Sequence[int] = ()) -> Array:
        """Independent draws, as floats of shape + batch_shape + event_shape.

        Continuous draws are reparameterised, so their derivatives are unbiased for those of an
        expectation. Counts have a derivative of 0, as has a mixture's draw in its weights.
        """
        return _draws(self, checked_key(key), checked_shape(shape))

    def _run(self, method: str, *args: Any) -> Any:
        return placed(_compiled, self, *args, static=(method,))

    def _argument(self, x: Numbers) -> Complemented:
        event = self.event_shape
        point = Complemented.argument(
            "x", x, NUMBER._replace(rank=len(event)) if event else NUMBER, self
        )
        if event and point.value.shape[-len(event) :] != event:
            raise InputError(f"has shape {point.value.shape}, but must end in {event}", "x")
        return point

    def _shape_with(self, x: Complemented) -> Shape:
        rank = x.value.ndim - len(self.event_shape)
        return jnp.broadcast_shapes(self.batch_shape, x.value.shape[:rank])

    def _beside(self, x: Complemented) -> tuple[Self, Array]:
        """This distribution and x's value, in one batch shape."""
        shape = self._shape_with(x)
        value = jnp.broadcast_to(x.value, shape + self.event_shape)
        return self._astype(value.dtype)._broadcast(shape), value

    def _log_mass(self, x: Complemented) -> Array:
        """log P(X = x)."""
        return jnp.full(self._shape_with(x), -jnp.inf, x.value.dtype)

    def _is_proper(self) -> Array:
        """Whether parameters that came from an improper prior give a distribution."""
        return ~self._any(lambda x: x <= 0)

    @abstractmethod
    def _mean(self) -> Array: ...

    @abstractmethod
    def _variance(self) -> Array: ...

    @abstractmethod
    def _log_prob(self, x: Complemented) -> Array: ...

    @abstractmethod
    def _sample(self, seed: Array) -> Array:
        """One draw for each group of a flat batch."""


class ScalarDistribution(Distribution):
    """A distribution of one number, which has tails and quantiles."""

    def cdf(self, x: Numbers) -> Array:
        """P(X <= x)."""
        return self._scalar_call("_tail", self._argument(x), False)

    def sf(self, x: Numbers) -> Array:
        """P(X > x), accurate however small it is."""
        return self._scalar_call("_tail", self._argument(x), True)

    def log_cdf(self, x: Numbers) -> Array:
        return self._scalar_call("_log_tail", self._argument(x), False)

    def log_sf(self, x: Numbers) -> Array:
        return self._scalar_call("_log_tail", self._argument(x), True)

    def quantile(self, p: Numbers) -> Array:
        """The least x with P(X <= x) >= p."""
        return self._scalar_call("_quantile", Complemented.argument("p", p, PROBABILITY, self))

    def interval(self, level: Numbers = 0.95) -> tuple[Array, Array]:
        """The lower and upper ends of the central interval that holds this much probability."""
        return self._scalar_call(
            "_interval", Complemented.argument("level", level, PROBABILITY, self)
        )

    def _scalar_call(self, method: str, *args: Any) -> Any:
        if self.event_shape:  # Points and mixtures may hold either kind.
            raise TypeError(f"values of shape {self.event_shape} have no tails or quantiles")
        return self._run(method, *args)

    def _tail(self, x: Complemented, upper: Flag) -> Array:
        return jnp.exp(self._log_tail(x, upper))

    def _log_closed_tail(self, x: Complemented, upper: Flag) -> Array:
        """log P(X >= x) where `upper` holds, and log P(X <= x) elsewhere."""
        mass = jnp.where(upper, self._log_mass(x), -jnp.inf)
        return log_sum(jnp.stack([self._log_tail(x, upper), mass]))

    def _interval(self, level: Complemented) -> tuple[Array, Array]:
        tail = level.complement / 2
        ends = jnp.stack([tail, 1 - tail])
        lower, upper = jax.lax.map(self._quantile, Complemented(ends, ends[::-1]))
        return lower, upper

    def _sample(self, seed: Array) -> Array:
        def draw(flat: ScalarDistribution, seed: Array) -> Array:
            like = jnp.zeros(flat.batch_shape, jax.tree.leaves(flat)[0].dtype)
            level = jax.lax.optimization_barrier(noise.level(seed, like))
            return flat._quantile(Complemented(*level))

        return in_blocks(draw, self, seed, most=SEARCH_BLOCK)

    @property
    def _domain(self) -> Domain:
        return Domain.REAL

    @property
    def _is_discrete(self) -> bool:
        return False

    def _bounds(self) -> tuple[Any, Any]:
        return self._domain.value

    @abstractmethod
    def _log_tail(self, x: Complemented, upper: Flag) -> Array:
        """log P(X > x) where `upper` holds, and log P(X <= x) elsewhere."""

    @abstractmethod
    def _quantile(self, p: Complemented) -> Array: ...
