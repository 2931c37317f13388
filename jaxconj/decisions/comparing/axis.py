"""An axis that covers a whole domain, and the tails of posteriors along it.

A position is the arcsinh of a standardised value, log or logit. That reaches the mass which a tiny
shape puts beyond the floats' range. Arrays have a row a posterior, and one column or one a node.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.fields import Complemented
from jaxconj.decisions.comparing.pieces import Stack
from jaxconj.distributions.base import Domain, ScalarDistribution
from jaxconj.distributions.integrated import Chart
from jaxconj.special.elementwise import swap, width
from jaxconj.special.quadrature import REACH

FAR = {32: 76.0, 64: 230.0}  # The first and last position.
POWER_LAW = {32: 45.0, 64: 500.0}  # Past this log, tails are extended as pure powers.

Move = Callable[[Complemented], Complemented]


def typical(bulk: Chart) -> tuple[Array, Array]:
    """A central value, and the spread of values about it."""
    if bulk.domain is Domain.REAL:
        return bulk.centre, bulk.scale
    x, log_slope = bulk.point(bulk.centre)
    return x.value, bulk.scale * jnp.exp(log_slope)


class Axis(NamedTuple):
    domain: Domain
    centre: Array
    stride: Array  # Negative if values fall along the axis.

    @property
    def far(self) -> float:
        return FAR[width(self.centre)]

    def line(self, position: Array) -> Array:
        most = float(jnp.finfo(position.dtype).max) / 2**16
        return self.centre + jnp.clip(self.stride * jnp.sinh(position), -most, most)

    def point(self, t: Array) -> Complemented:
        if self.domain is Domain.REAL:
            return Complemented.at(t)
        return Chart(self.domain, t, t).point(jnp.clip(t, *self._ends()))[0]

    def position(self, value: Array) -> Array:
        low, high = self.domain.value
        inside = (low < value) & (value < high)
        t = jnp.where(inside, value, 0.5)
        if self.domain is not Domain.REAL:
            t = jnp.log(t / (1 - t) if self.domain is Domain.UNIT else t)
        outside = lax.stop_gradient(self.far * jnp.sign(self.stride) * jnp.sign(value - 0.5))
        inner = jnp.arcsinh((t - self.centre) / self.stride).clip(-self.far, self.far)
        return jnp.where(inside, inner, outside)

    def _ends(self) -> tuple[Array, Array]:
        """Of the logs at which tails are evaluated."""
        bits = width(self.centre)
        low, high = self.centre.clip(max=0) - POWER_LAW[bits], self.centre.clip(0) + POWER_LAW[bits]
        return low.clip(-REACH[bits]), high.clip(max=REACH[bits])

    def tails(self, smooth: list[Stack], t: Array, move: Move = lambda x: x) -> tuple[Array, Array]:
        """The mass of the components below and above move(the point at t)."""
        upper = t > self.centre
        x, upper = lax.optimization_barrier((move(self.point(t)), upper))

        def add(totals: tuple[Array, Array], stack: Stack) -> tuple[tuple[Array, Array], None]:
            log_weight, part = jax.tree.map(lambda x: x[:, None], stack)
            # On flat arrays the long kernels vectorise.
            flat = jax.tree.map(jnp.ravel, (part._broadcast(t.shape), x, upper))
            own, *args = lax.optimization_barrier(flat)
            logs = own._log_tail(*args).reshape(t.shape)
            if Domain.REAL not in (self.domain, part._domain):
                logs = self._extended(part, t, logs, move)
            below, above = swap(upper, jnp.exp(logs), -jnp.expm1(logs))
            weight = jnp.exp(log_weight)
            return (totals[0] + weight * below, totals[1] + weight * above), None

        totals = jnp.zeros_like(t), jnp.zeros_like(t)
        for stack in smooth:
            totals = lax.scan(add, totals, stack)[0]
        return totals

    def _extended(self, part: ScalarDistribution, t: Array, logs: Array, move: Move) -> Array:
        """Log tails that go on falling past the ends, at the rate that they have there."""
        (low, high), upper = self._ends(), t > self.centre
        x = move(self.point(jnp.concatenate([low, high], axis=1)))
        distance = jnp.abs(x.value)
        if self.domain is Domain.UNIT:
            distance = jnp.minimum(distance, jnp.abs(x.complement))
        usable = (distance > 0) & (distance < jnp.inf)
        heights = part._log_prob(x) + jnp.log(jnp.where(usable, distance, 1))
        height = jnp.where(upper, heights[:, 1:], heights[:, :1])

        # A tail is a power only if the move leaves that end of the domain where it is.
        zero, one = (move(Complemented.at(jnp.full_like(low, end))) for end in (0, 1))
        kept = jnp.where(
            upper, (one.complement == 0) | (self.domain is Domain.POSITIVE), zero.value == 0
        )
        beyond = jnp.where(upper, t - high, low - t)
        falls = kept & (beyond > 0) & (logs > -1e3) & jnp.isfinite(height)
        return logs - jnp.exp(jnp.where(falls, height - logs, -jnp.inf)) * beyond
