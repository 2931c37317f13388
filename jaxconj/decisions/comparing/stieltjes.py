"""Integrals of one tail against another, in adaptive panels along an axis.

A tail cannot hide a peak between two nodes, so nothing need be known of its shape. The rule obeys
integration by parts, so equal posteriors get equal shares however rough their tails are.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxconj.decisions.comparing.axis import Axis
from jaxconj.distributions.base import Domain
from jaxconj.special import panels
from jaxconj.special.elementwise import width

MAX_PANELS = 40**2
TOLERANCE = {32: 3e-6, 64: 1e-10}
NEGLIGIBLE = {32: 1e-8, 64: 1e-14}
BULK, BULK_STEP = 3.0, 1.2  # How far from position 0 most tails vary, and a step that suits them.
NOISE_GAIN = 100  # From rounding at the nodes to the roughness of a slope.


class Cursor(NamedTuple):
    position: Array
    step: Array
    live: Array

    @classmethod
    def start(cls, axis: Axis, live: Array) -> "Cursor":
        zero = jnp.zeros_like(axis.centre)
        return cls(zero - axis.far, zero + jnp.inf, live)

    def panel(self, axis: Axis, stop: Array) -> "Panel":
        """The next one to try, which ends by `stop` and moves with it in derivatives."""
        approach = jnp.minimum(self.position / 10, -BULK) - self.position
        room = jnp.where(approach > 0.01, approach, jnp.maximum(BULK_STEP, self.position))
        room = jnp.minimum(self.step, room)
        end = self.position + lax.stop_gradient(room)
        end = jnp.where(stop <= self.position, self.position, jnp.where(end < stop, end, stop))
        step = end - self.position
        t = axis.line(self.position + step * jnp.asarray(panels.NODES, end.dtype)[None])
        t = lax.optimization_barrier(t)
        size = jnp.abs(t[:, -1:]) + (0 if axis.domain is Domain.REAL else 1)
        grain = jnp.abs(end) / step + size / jnp.abs(t[:, -1:] - t[:, :1])
        return Panel(end, t, lax.stop_gradient(grain * jnp.finfo(t.dtype).eps))

    def after(self, panel: "Panel", error: Array, last: Array) -> tuple["Cursor", Array]:
        """The next cursor, and whether the panel is accepted."""
        error, step = error / TOLERANCE[width(error)], panel.end - self.position
        accepted = self.live & ~(error > 1)
        growth = jnp.where(error < 1e-4, 2.5 * step, 1.1 * step)
        step = lax.stop_gradient(jnp.where(accepted, jnp.maximum(self.step, growth), 0.4 * step))
        position = jnp.where(accepted, panel.end, self.position)
        return Cursor(position, step, self.live & ~(accepted & last)), accepted


class Panel(NamedTuple):
    end: Array
    t: Array  # The nodes, on the axis's line.
    blur: Array  # The share of its length by which rounding moves a node.

    @property
    def tied(self) -> Array:
        """Whether the floats are too coarse to order the values in it."""
        return ~(self.blur < 1 / 16)

    @property
    def ramp(self) -> Array:
        """From 0 to 1, slowly at first, as that is where the best of many tied arms is met."""
        return jnp.asarray(panels.NODES**3, self.t.dtype)[None]

    def even(self, tail: Array) -> Array:
        """In a tie all tails move in step, which shares the win evenly."""
        return jnp.where(self.tied, tail[:, :1] * (1 - self.ramp) + tail[:, -1:] * self.ramp, tail)

    def integral(self, weight: Array, rising: Array) -> tuple[Array, Array]:
        """The integral of weight d(rising), and the error that a shorter panel would remove."""
        density, extra = panels.slope(rising), weight - weight[:, -1:]
        change, rough, part, rougher = (
            x[:, None] for y in (density, density * extra) for x in panels.integral(y)
        )
        swing, level, size = (jnp.abs(x).max(1, keepdims=True) for x in (extra, weight, rising))
        error, eps = rough * swing + rougher, jnp.finfo(weight.dtype).eps
        noise = swing * eps * size + jnp.abs(change) * (swing * self.blur + eps * level)
        error = jnp.where(self.tied | (error < NOISE_GAIN * noise), 0, error)
        return change * weight[:, -1:] + part, lax.stop_gradient(error)
