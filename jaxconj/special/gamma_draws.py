"""Gamma draws of rate 1, and the beta and Dirichlet draws that are their shares.

With d = a - 1/3, a draw is d (1 + z / sqrt(9 d))**3 for a normal z that passes a test (Marsaglia
and Tsang 2000). Here that test is a deviance, which does not cancel at any shape. A shape under 1
is raised by 1, and its draw shrunk by U**(1 / a).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.special import gamma, noise
from jaxconj.special.elementwise import elementwise, inverse_root, once, partial_derivative, swap
from jaxconj.special.logarithms import deviance, log
from jaxconj.special.noise import Uniforms
from jaxconj.special.rejection import REJECTED, first_accepted

NORMAL_DF = 1e34  # From here a chi-square equals its mean to rounding.


@elementwise(fenced=False)
def _scaled(factor: Array, exponent: Array) -> Array:
    half = once(jnp.exp(exponent / 2))  # The whole may be out of range by itself.
    return factor * half * half


class Scaled(NamedTuple):
    """factor * exp(exponent), as most draws at a tiny shape are too small for a float."""

    factor: Array
    exponent: Array

    def times(self, x: Array) -> Array:
        """The product as a float. Any further axes of x come after this one's."""
        factor, exponent = (jnp.expand_dims(y, range(y.ndim, x.ndim)) for y in self)
        return _scaled(factor * x, exponent)

    def inverse(self) -> "Scaled":
        return Scaled(1 / self.factor, -self.exponent)

    def root(self) -> "Scaled":
        return Scaled(jnp.sqrt(self.factor), self.exponent / 2)

    def over(self, other: "Scaled") -> "Scaled":
        return Scaled(self.factor / other.factor, self.exponent - other.exponent)


def _propose(uniforms: Uniforms, a: Array) -> Array:
    d, z = a - 1 / 3, uniforms.normal()
    t = z * inverse_root(9 * d)
    excess = d * (t * (3 + t * (3 + t)))
    x = jnp.where(t > -0.125, d + excess, d * (1 + t) ** 3)
    rejected = (t <= -1) | (log(uniforms.w) > z * z / 2 - deviance(d, x, -excess))
    return jnp.where(rejected, REJECTED, x)


def _slope_in_shape(a: Array, x: Array) -> Array:
    x = _at_its_level(a, x)
    upper = x > a
    change = partial_derivative(gamma.log_tail, 0)(a, x, upper)
    spread = jnp.exp(gamma.log_tail(a, x, upper) - gamma.log_density(a, x))
    return jnp.where(upper, change, -change) * spread


@elementwise({0: _slope_in_shape, 1: lambda a, x: jnp.zeros_like(x)}, fenced=False)
def _at_its_level(a: Array, x: Array) -> Array:
    """The draw x, which moves with the shape so as to keep its tail."""
    return x


@elementwise({0: lambda a, x: jnp.minimum(-_log_root(a, x) / a, jnp.finfo(a.dtype).max)})
def _log_root(a: Array, log_x: Array) -> Array:
    """log(x**(1 / a)), whose slope stays finite so that a draw of 0 has a slope of 0."""
    return log_x / a


@jax.jit
def standard(seed: Array, a: Array) -> Scaled:
    first, second = noise.split(seed)
    small = a < 1
    raised = jnp.where(gamma.is_shape(a), jnp.where(small, a + 1, a), jnp.nan)
    x = first_accepted(_propose, first, lax.stop_gradient(raised))

    def shrinkage() -> Array:
        return _log_root(a, jnp.where(small, -noise.exponential(second, a), 0))

    exponent = lax.cond(small.any(), shrinkage, lambda: noise.like_draws(seed, jnp.zeros_like(a)))
    return Scaled(_at_its_level(raised, x), exponent)


def several(seed: Array, *shapes: Array) -> list[Scaled]:
    """Independent draws for each array of shapes, which share their compiled code."""
    return list(map(Scaled, *standard(seed, jnp.stack(shapes))))


def beta(seed: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """X ~ Beta(a, b), and 1 - X."""
    first, second = several(seed, a, b)
    gap = first.exponent - second.exponent
    kept, shrunk = swap(gap < 0, first.factor, second.factor)
    x, y = swap(gap < 0, kept, _scaled(shrunk, jnp.where(gap < 0, gap, -gap)))
    least = once(jnp.where(x > y, y, x) / (x + y))
    return swap(x > y, least, 1 - least)


def dirichlet(seed: Array, alpha: Array) -> Array:
    factors, exponents = standard(seed, alpha)
    parts = _scaled(factors, exponents - lax.stop_gradient(exponents.max(-1, keepdims=True)))
    return parts / parts.sum(-1, keepdims=True)


def t_spread(seed: Array, df: Array) -> Scaled:
    """sqrt(df / chi-square), which turns a normal into Student's t. `df` may be infinite."""
    half = jnp.where(df > NORMAL_DF, NORMAL_DF, df) / 2
    factor, exponent = standard(seed, half)
    # A tiny factor would round a tiny scale to 0 before it met an infinite power.
    small = half < 1
    shift = jnp.log(jnp.where(small, half, 1))
    return Scaled(jnp.where(small, 1, half) / factor, shift - exponent).root()
