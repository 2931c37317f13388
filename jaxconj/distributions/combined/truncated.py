"""A distribution restricted to an interval."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxconj.batch.checks import Numbers, common_shape, float_type
from jaxconj.batch.devices import placed
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.record import leafwise, namespace, together
from jaxconj.batch.supports import NUMBER
from jaxconj.distributions.base import Domain, ScalarDistribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.distributions.integrated import Chart, Integrated
from jaxconj.distributions.point import Point
from jaxconj.distributions.searched import Searched
from jaxconj.special.elementwise import Flag
from jaxconj.special.log_sums import log_sum
from jaxconj.special.tails import with_ends

GAUSS = np.polynomial.legendre.leggauss(6)


def _log_tails(base: ScalarDistribution, low: Complemented, high: Complemented) -> Array:
    """A row for each end, with the tails below and above it."""
    shape = jnp.broadcast_shapes(base.batch_shape, low.batch_shape, high.batch_shape)
    ends = jax.tree.map(
        lambda *x: jnp.stack([jnp.broadcast_to(y, shape) for y in x])[:, None], low, high
    )
    sides = jnp.array([False, True]).reshape(1, 2, *[1] * len(shape))
    return base._broadcast((2, 2, *shape))._log_tail(ends, sides)


def log_between(base: ScalarDistribution, low: Complemented, high: Complemented) -> Array:
    """log P(low < X <= high), as a difference of the smaller tails unless those are close."""
    (below_low, above_low), (below_high, above_high) = _log_tails(base, low, high)
    shape = below_low.shape
    upper = above_low < below_high
    outer, inner = jnp.where(upper, above_low, below_high), jnp.where(upper, above_high, below_low)
    empty = inner >= outer
    difference = outer + jnp.log(-jnp.expm1(jnp.where(empty, -1, inner - outer)))
    close = outer - inner < 0.05
    direct, smooth = _log_across(
        base._broadcast(shape), low._broadcast(shape), high._broadcast(shape), close
    )
    return jnp.where(close & smooth, direct, jnp.where(empty, -jnp.inf, difference))


def _log_across(
    base: ScalarDistribution, low: Complemented, high: Complemented, wanted: Array
) -> tuple[Array, Array]:
    """The log mass of a short interval by Gauss's rule, and whether the density is smooth on it."""
    near_one = jnp.abs(low.complement) < jnp.abs(low.value)
    length = jnp.where(near_one, low.complement - high.complement, high.value - low.value)
    wanted &= (length > 0) & (length < jnp.inf)
    low, length = low._where(wanted, 0.5), jnp.where(wanted, length, 0.25)
    nodes, weights = (jnp.asarray(x, length.dtype).reshape(-1, *[1] * length.ndim) for x in GAUSS)
    offsets = (nodes + 1) / 2 * length[None]
    logs = base._log_prob(Complemented(low.value[None] + offsets, low.complement[None] - offsets))
    return log_sum(logs + jnp.log(weights / 2)) + jnp.log(length), wanted & (
        jnp.ptp(logs, axis=0) < 0.3
    )


class Truncated(Integrated, Searched):
    """A continuous `base` given that it lies from `lower` to `upper`: a composite hypothesis."""

    base: ScalarDistribution
    lower: Complemented
    upper: Complemented

    def __init__(
        self, base: ScalarDistribution, lower: Numbers = -math.inf, upper: Numbers = math.inf
    ) -> None:
        if (
            not isinstance(base, ScalarDistribution)
            or isinstance(base, Point | Mixture | Truncated)
            or base._is_discrete
        ):
            raise TypeError(
                f"Truncated takes one continuous family, such as Beta, not {type(base).__name__}"
            )
        fields = Fields(lower=(lower, NUMBER), upper=(upper, NUMBER))
        fields.dtype = float_type(lower, upper, *jax.tree.leaves(base))
        common_shape(base=base.batch_shape, lower=fields.shape)
        low, high = (namespace(x).clip(x, *base._domain.value) for x in fields.floats())
        fields.require(
            "lower", fields.values[0], low < high, "below upper, with some of the base between them"
        )
        ends = (Complemented(*fields.finish(x, 1 - x)) for x in (low, high))
        self._store(*placed(together, base, *ends))

    @property
    def _domain(self) -> Domain:
        return self.base._domain

    def _bounds(self) -> tuple[Array, Array]:
        return self.lower.value, self.upper.value

    def _log_share(self) -> Array:
        """How much of the base lies in the interval."""
        return log_between(self.base, self.lower, self.upper)

    def _log_kernel(self, x: Complemented) -> Array:
        return self.base._log_prob(x)

    def _log_kernel_beyond(self, x: Complemented, upper: Flag) -> Array:
        return self.base._log_tail(x, upper)

    def _landmarks(self) -> tuple[Chart, list[Complemented]]:
        first, third = self.base._interval(
            Complemented.at(jnp.asarray(0.5, self.lower.value.dtype))
        )
        centre = jnp.clip((first + third) / 2, *self._bounds())
        return Chart(self._domain, centre, third - first), [Complemented.at(centre)]

    def _unless_divergent(self, moment: Array, untruncated: Array) -> Array:
        unbounded = jnp.isinf(self.lower.value) | jnp.isinf(self.upper.value)
        return jnp.where(unbounded & ~jnp.isfinite(untruncated), jnp.inf, moment)

    def _mean(self) -> Array:
        mean = self._unless_divergent(
            leafwise(Integrated._integrated_mean, self), self.base._mean()
        )
        return jnp.where(jnp.isinf(mean), self.lower.value + self.upper.value, mean)

    def _variance(self) -> Array:
        return self._unless_divergent(
            leafwise(Integrated._integrated_variance, self), self.base._variance()
        )

    def _log_prob(self, x: Complemented) -> Array:
        own, value = self._beside(x)
        inside = self.base._log_prob(x) - jnp.broadcast_to(self._log_share(), value.shape)
        return jnp.where((value < own.lower.value) | (value > own.upper.value), -jnp.inf, inside)

    def _log_tail(self, x: Complemented, upper: Flag) -> Array:
        own, value = self._beside(x)
        x, upper = x._broadcast(value.shape), jnp.broadcast_to(upper, value.shape)
        low = jax.tree.map(partial(jnp.where, upper), x, own.lower)
        high = jax.tree.map(partial(jnp.where, upper), own.upper, x)
        tail = log_between(self.base, low, high) - jnp.broadcast_to(self._log_share(), value.shape)
        return with_ends(tail, value <= own.lower.value, value >= own.upper.value, upper)

    def _bracket(self, p: Complemented) -> tuple[Array, Array, Array]:
        own = self._beside(p)[0]
        low, high = own._bounds()
        inner = jnp.where(jnp.isinf(low), jnp.minimum(high, 0), low)
        plain = jnp.where(jnp.isinf(high - low), inner, low + (high - low) * p.value)
        # The base's own quantile is the answer, unless its level underflows or cancels.
        (below, above), (beneath, beyond) = jnp.exp(_log_tails(own.base, own.lower, own.upper))
        share = jnp.where(above < beneath, above - beyond, beneath - below)
        level = Complemented(below + p.value * share, beyond + p.complement * share)
        start = own.base._quantile(jax.lax.optimization_barrier(level))
        return low, high, jnp.where((low < start) & (start < high), start, plain)
