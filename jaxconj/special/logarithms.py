"""Logarithms of ratios, and deviances, without cancellation.

All rest on log(x / m) = e log 2 + 2 atanh(v), where 2**e is the power of two nearest x / m.
That takes one division, vectorises on every supported jax, and lets a caller who knows
x - m better than a subtraction would keep that accuracy. Arguments are positive, finite
and normal, and only m may be near underflow; callers select their own values elsewhere.
"""

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxconj.special.coefficients import ATANH
from jaxconj.special.elementwise import once, polynomial, width


def atanh_tail(v: Array) -> Array:
    """(atanh(v) - v) / v**3, for |v| <= 0.21."""
    return polynomial(ATANH[width(v)], v * v)


def nearest_power_of_two(x: Array, m: Array) -> tuple[Array, Array]:
    """e and 2**e, within a factor 1.5 of x / m: a float's bits are nearly its logarithm."""
    info = jnp.finfo(x.dtype)
    integer = jnp.dtype(f"uint{info.bits}")
    bias = info.maxexp - 1
    distance = lax.bitcast_convert_type(x, integer) - lax.bitcast_convert_type(m, integer)
    biased = (distance + ((2 * bias + 1) << (info.nmant - 1))) >> info.nmant
    exponent = (biased.astype(jnp.int32) - bias).astype(x.dtype)
    return exponent, lax.bitcast_convert_type(biased << info.nmant, x.dtype)


def _reduce(x: Array, m: Array, gap: Array) -> tuple[Array, Array, Array]:
    """Whether e is 0, then v, and log(x / m) - 2 v."""
    exponent, power = nearest_power_of_two(x, m)
    near, m = exponent == 0, m * power
    v = once(jnp.where(near, gap, x - m) / (x + m))
    return near, v, exponent * math.log(2) + 2 * v * (v * v) * atanh_tail(v)


def log_ratio(x: Array, m: Array, gap: Array | None = None) -> Array:
    """log(x / m), given gap = x - m if the caller has it more accurately."""
    _, v, rest = _reduce(x, m, x - m if gap is None else gap)
    return 2 * v + rest


def log(x: Array) -> Array:
    return -log_ratio(jnp.ones_like(x), x)


def log1p(x: Array) -> Array:
    return log_ratio(1 + once(x), jnp.ones_like(x), once(x))


def deviance(count: Array, m: Array, gap: Array, shift: int = 0) -> Array:
    """count log(x / m) - gap, where x = count + shift and gap = x - m."""
    near, v, rest = _reduce(count + shift, m, gap)
    return count * rest + jnp.where(near, (gap - 2 * shift) * v, 2 * count * v - gap)


def count_deviance(count: Array, m: Array, gap: Array) -> Array:
    """The deviance of a count that may be 0."""
    return jnp.where(count > 0, deviance(count, m, gap), -gap)


def wide_deviance(count: Array, m: Array, gap: Array, shift: int = 0) -> Array:
    """`deviance` for any m, even where x / m is beyond the floats."""
    x = count + shift
    plain = count * (jnp.log(x) - jnp.log(m)) - gap
    beyond = (m < 1e-30 * x) | (x < 1e-30 * m)
    return jnp.where(beyond, jnp.where(m == jnp.inf, m, plain), deviance(count, m, gap, shift))
