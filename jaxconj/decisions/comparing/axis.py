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
from jaxconj.distributions.base import Domain
from jaxconj.distributions.integrated import Chart
from jaxconj.special.elementwise import swap, width
from jaxconj.special.quadrature import REACH

FAR = {32: 76.0, 64: 230.0}  # The first and last position.
POWER_LAW = {32: 45.0, 64: 500.0}  # Past this log, tails are extended as pure powers.
BASELINE = 8.0  # The stretch of logs over which that power is measured.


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

    def tails(
        self,
        smooth: list[Stack],
        t: Array,
        move: Callable[[Complemented], Complemented] = lambda x: x,
    ) -> tuple[Array, Array]:
        """The mass of the components below and above move(the point at t)."""
        low, high = self._ends()
        extended, upper = self.domain is not Domain.REAL, t > self.centre
        probes, sides = t, upper
        if extended:
            probes = jnp.concatenate([t, low + BASELINE, high - BASELINE], axis=1)
            sides = jnp.concatenate([upper, low > high, low < high], axis=1)
        # A tail is a power only if the end of the domain stays where it is.
        kept = jnp.where(
            upper,
            (move(Complemented.at(jnp.ones_like(low))).complement == 0)
            | (self.domain is Domain.POSITIVE),
            move(Complemented.at(jnp.zeros_like(low))).value == 0,
        )
        beyond = jnp.where(kept, jnp.where(upper, t - high, low - t), 0)
        x, sides = lax.optimization_barrier((move(self.point(probes)), sides))

        def add(totals: tuple[Array, Array], stack: Stack) -> tuple[tuple[Array, Array], None]:
            log_weight, part = jax.tree.map(lambda x: x[:, None], stack)
            # On flat arrays the long kernels vectorise.
            flat = jax.tree.map(jnp.ravel, (part._broadcast(sides.shape), x, sides))
            part, *args = lax.optimization_barrier(flat)
            logs = part._log_tail(*args).reshape(sides.shape)
            if extended:
                logs, inner = logs[:, :-2], jnp.where(upper, logs[:, -1:], logs[:, -2:-1])
                fall = jnp.where((beyond > 0) & (logs > -1e3), inner - logs, 0)
                logs -= fall.clip(0) * (beyond / BASELINE)
            below, above = swap(upper, jnp.exp(logs), -jnp.expm1(logs))
            weight = jnp.exp(log_weight)
            return (totals[0] + weight * below, totals[1] + weight * above), None

        totals = jnp.zeros_like(t), jnp.zeros_like(t)
        for stack in smooth:
            totals = lax.scan(add, totals, stack)[0]
        return totals
