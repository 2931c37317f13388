"""The beta density in saddle-point form (Loader 2000).

x**a y**b / B(a, b), with y = 1 - x, is its value at an anchor times exp(-two deviances).
The anchor is (a + 1) / (a + b + 2) rather than the mean: Stirling's formula then sees only
arguments of at least 1, so one branch serves shapes from tiny to huge.
"""

import math

import jax.numpy as jnp
from jax import Array

from jaxconj.special.elementwise import elementwise, once, swap
from jaxconj.special.logarithms import deviance, log
from jaxconj.special.stirling import log_gamma_remainder


def at_anchor(a: Array, b: Array) -> tuple[Array, Array]:
    """x**a y**b / B(a, b) at the anchor, as factor * exp(exponent)."""
    s = a + b
    low, high = swap(a > b, a, b)
    # Unless kept apart, the two divisors may be multiplied, which overflows.
    spread = once((s + 2) / (high + 1)) / (2 * math.pi * (low + 1))
    factor = low * (high / s) * ((s + 2) / (s + 1)) * jnp.sqrt(spread)
    exponent = log_gamma_remainder(s + 2) - log_gamma_remainder(a + 1) - log_gamma_remainder(b + 1)
    return factor, exponent


def drop_from_anchor(a: Array, b: Array, x: Array, y: Array, gap: Array) -> Array:
    """How far log(x**a y**b) is below its value at the anchor; gap = (a + 1) y - (b + 1) x."""
    size = a + b + 2
    return deviance(a, size * x, gap, shift=1) + deviance(b, size * y, -gap, shift=1)


def logit_density(a: Array, b: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """x**a y**b / B(a, b), the density of logit(X), as factor * exp(exponent)."""
    factor, exponent = at_anchor(a, b)
    return factor, exponent - drop_from_anchor(a, b, x, y, (a * y - b * x) + (y - x))


def are_shapes(a: Array, b: Array) -> Array:
    return (a > 0) & (b > 0) & (a + b < jnp.inf)


@elementwise()
def log_density(a: Array, b: Array, x: Array, y: Array) -> Array:
    """The log density of Beta(a, b) at x, given y = 1 - x."""
    factor, exponent = logit_density(a, b, x, y)
    inside = exponent + log(factor) - log(x * y)
    near, far = swap(x > y, a, b)
    edge = jnp.where(near == 1, log(far), jnp.where(near < 1, jnp.inf, -jnp.inf))
    value = jnp.where(x * y > 0, inside, jnp.where(x * y == 0, edge, -jnp.inf))
    return jnp.where(are_shapes(a, b) & ~jnp.isnan(x), value, jnp.nan)
