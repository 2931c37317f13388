"""Families whose density is log-concave on some line, as functions of the distance from its peak.

The peak is at the mean. Measuring from it keeps full precision at any concentration, and reaches
the mass that a tiny shape puts beyond the floats' range.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.distributions.continuous.beta import Beta
from jaxconj.distributions.continuous.gamma import Gamma
from jaxconj.distributions.continuous.normal import Normal
from jaxconj.special import beta_density, gamma
from jaxconj.special.elementwise import once, polynomial, swap, width
from jaxconj.special.logarithms import deviance, log_ratio
from jaxconj.special.quadrature import REACH

_EXPM1 = {bits: [1 / math.factorial(n + 1) for n in range(k)] for bits, k in ((32, 7), (64, 13))}


def _exponentials(x: Array) -> tuple[Array, Array]:
    """exp(x) and expm1(x), for the price of one."""
    power, near = once(jnp.exp(x)), jnp.abs(x) < 0.35
    x = jnp.where(near, x, 0)
    return power, jnp.where(near, x * polynomial(_EXPM1[width(x)], x), power - 1)


def _bend(ratio: Array, excess: Array) -> Array:
    """ratio - 1 - log(ratio), given excess = ratio - 1."""
    return deviance(jnp.ones_like(ratio), ratio, -excess)


def _gamma_span(shape: Array, depth: float) -> tuple[Array, Array]:
    """At least how far below and above its peak a log-gamma density has dropped by `depth`."""
    distance = depth / shape + jnp.sqrt(2 * depth / shape)
    return distance, jnp.log1p(distance)


class Line(ABC):
    def __init__(self, family: Any) -> None:
        self.family = family

    @abstractmethod
    def peak(self, origin: Any) -> Array:
        """Where the peak lies, as seen from that of another member of the family."""

    @abstractmethod
    def height(self) -> Array:
        """The density at the peak."""

    @abstractmethod
    def at(self, distance: Array) -> tuple[Array, Array]:
        """How far the log density has dropped, and how far the value is above the mean."""

    @abstractmethod
    def span(self, depth: float) -> tuple[Array, Array]:
        """Distances below and above the peak with at most exp(-depth) of the mass beyond each."""

    def knee(self) -> Array | None:
        """Where the log density bends within a distance of about 1, however wide the span."""
        return None


class NormalLine(Line):
    def peak(self, origin: Normal) -> Array:
        return self.family.loc - origin.loc

    def height(self) -> Array:
        return 1 / (math.sqrt(2 * math.pi) * self.family.scale)

    def at(self, distance: Array) -> tuple[Array, Array]:
        return jnp.clip(distance / self.family.scale, -100, 100) ** 2 / 2, distance

    def span(self, depth: float) -> tuple[Array, Array]:
        return (math.sqrt(2 * depth) * self.family.scale,) * 2


class GammaLine(Line):
    """The line of log X."""

    def peak(self, origin: Gamma) -> Array:
        own = self.family
        return log_ratio(own.shape, origin.shape) - log_ratio(own.rate, origin.rate)

    def height(self) -> Array:
        shape = self.family.shape
        factor, exponent = gamma.at_anchor(shape)
        return factor * jnp.exp(exponent - deviance(shape, shape, jnp.ones_like(shape), shift=1))

    def at(self, distance: Array) -> tuple[Array, Array]:
        inside = jnp.clip(distance, -REACH[width(distance)], REACH[width(distance)])
        ratio, excess = _exponentials(inside)
        drop = self.family.shape * (_bend(ratio, excess) + (inside - distance).clip(0))
        return drop, self.family._mean() * excess

    def span(self, depth: float) -> tuple[Array, Array]:
        return _gamma_span(self.family.shape, depth)

    def knee(self) -> Array:
        return jnp.log1p(1 / self.family.shape)


class BetaLine(Line):
    """The line of logit X."""

    def _shares(self) -> tuple[Array, Array, Array, Array]:
        a, b = self.family.alpha, self.family.beta
        return a, b, *lax.optimization_barrier((a / (a + b), b / (a + b)))

    def peak(self, origin: Beta) -> Array:
        own = self.family
        return log_ratio(own.alpha, origin.alpha) - log_ratio(own.beta, origin.beta)

    def height(self) -> Array:
        a, b, p, q = self._shares()
        factor, exponent = beta_density.at_anchor(a, b)
        return factor * jnp.exp(exponent - beta_density.drop_from_anchor(a, b, p, q, q - p))

    def at(self, distance: Array) -> tuple[Array, Array]:
        a, b, p, q = self._shares()
        above = distance > 0
        (a, b), (p, q) = swap(above, a, b), swap(above, p, q)
        below = jnp.where(above, -distance, distance)
        inside = jnp.maximum(below, -REACH[width(below)])
        odds, change = _exponentials(inside)
        rise = once(1 / (q + p * odds))  # (1 - x) / q, while x / p is odds times that.
        change *= rise
        drop = a * (_bend(odds * rise, q * change) + (inside - below))
        return drop + b * _bend(rise, -p * change), jnp.where(above, -change, change) * (p * q)

    def span(self, depth: float) -> tuple[Array, Array]:
        """Newton's steps on a convex drop stay outside, and Chernoff's bound is exp(-drop)."""
        a, b = self.family.alpha, self.family.beta
        (a_below, a_above), (b_below, b_above) = _gamma_span(a, depth), _gamma_span(b, depth)
        line = BetaLine(jax.tree.map(lambda x: x[None], self.family))

        def tighten(_: int, ends: Array) -> Array:
            drop, excess = line.at(ends)
            return ends - (drop - depth) / (excess * (a + b)[None])

        below, above = lax.fori_loop(
            0, 3, tighten, jnp.stack([-(a_below + b_above), a_above + b_below])
        )
        return -below, above

    def knee(self) -> Array:
        return jnp.log1p(1 / self.family.alpha) - jnp.log1p(1 / self.family.beta)


LINES: dict[type, type[Line]] = {Beta: BetaLine, Gamma: GammaLine, Normal: NormalLine}
