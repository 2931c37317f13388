"""The gamma distribution of rate 1.

The density is in saddle-point form, anchored at a + 1 like the beta's. Tails and quantiles are
those of b X for X ~ Beta(a, b), with b so large that the difference is below rounding.
"""

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxconj.special import beta_quantile, beta_tail
from jaxconj.special.elementwise import elementwise, inverse_root, width
from jaxconj.special.logarithms import log, nearest_power_of_two, wide_deviance
from jaxconj.special.stirling import log_gamma_remainder
from jaxconj.special.tails import quantile_slopes, shrunk, tail_slope, with_ends

HEADROOM = {32: 2.0**26, 64: 2.0**56}
MINUTE, LIFT = {32: 2.0**-62, 64: 2.0**-500}, {32: 2.0**35, 64: 2.0**100}


def is_shape(a: Array) -> Array:
    return (a > 0) & (a < jnp.inf)


def at_anchor(a: Array) -> tuple[Array, Array]:
    """z**a exp(-z) / Gamma(a) at z = a + 1, as factor * exp(exponent)."""
    return a * inverse_root(2 * math.pi * (a + 1)), -log_gamma_remainder(a + 1)


@elementwise()
def log_density(a: Array, z: Array) -> Array:
    factor, exponent = at_anchor(a)
    inside = exponent - wide_deviance(a, z, (a - z) + 1, shift=1) + log(factor) - jnp.log(z)
    edge = jnp.where(a == 1, jnp.zeros_like(a), jnp.where(a < 1, jnp.inf, -jnp.inf))
    value = jnp.where((z > 0) & (z < jnp.inf), inside, jnp.where(z == 0, edge, -jnp.inf))
    return jnp.where(is_shape(a) & ~jnp.isnan(z), value, jnp.nan)


def _second_shape(scale: Array) -> Array:
    """A power of two, so that dividing by it is exact."""
    large = lax.stop_gradient(
        jnp.minimum(HEADROOM[width(scale)] * scale, jnp.finfo(scale.dtype).max / 16)
    )
    return nearest_power_of_two(large, jnp.ones_like(large))[1]


def _inner_tail(a: Array, z: Array, upper: Array) -> beta_tail.Tail:
    # Near 0 the lower tail is a pure power, so z can move to where z / b does not underflow.
    minute, lift = z < MINUTE[width(z)], LIFT[width(z)]
    b = _second_shape(1 + a + z)
    x = jnp.where(minute, z * lift, z) * (1 / b)
    tail = beta_tail.inner_tail(a, b, x, jnp.ones_like(x), upper)
    return tail._replace(log=shrunk(tail.log, jnp.where(minute, a * math.log(lift), 0), upper))


def _slope_in_z(a: Array, z: Array, upper: Array) -> Array:
    inside = (z >= MINUTE[width(z)]) & (z < jnp.inf)
    hazard = jnp.where(inside, _inner_tail(a, z, upper).hazard / z, jnp.nan)
    return tail_slope(log_density(a, z), log_tail(a, z, upper), hazard, upper)


@elementwise({1: _slope_in_z})
def log_tail(a: Array, z: Array, upper: Array) -> Array:
    overflows = z > jnp.finfo(z.dtype).max / 4
    value = with_ends(_inner_tail(a, z, upper).log, z <= 0, overflows, upper)
    return jnp.where(is_shape(a) & ~jnp.isnan(z), value, jnp.nan)


def rough_quantile(a: Array, p: Array, q: Array) -> Array:
    b = _second_shape(a + 16)
    return b * beta_quantile.rough_odds(a, b, p, q)


@elementwise(quantile_slopes(1, lambda *args: (quantile(*args),), log_density, log_tail))
def quantile(a: Array, p: Array, q: Array) -> Array:
    b = _second_shape(a + 16)
    odds, beyond = beta_quantile.odds_at(a, b, p, q)
    return b * odds * jnp.exp(beyond)
