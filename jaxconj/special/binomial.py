"""The binomial log mass in saddle-point form (Loader 2000)."""

import math

import jax.numpy as jnp
from jax import Array

from jaxconj.special.elementwise import carried, elementwise
from jaxconj.special.logarithms import count_deviance, log
from jaxconj.special.stirling import log_gamma_remainder


def saddle_point(k: Array, f: Array, x: Array, y: Array, surplus: Array) -> tuple[Array, Array]:
    """The mass as factor * exp(exponent), given y = 1 - x and surplus = k - (k + f) x."""
    n, mixed = k + f, (k > 0) & (f > 0)
    drop = count_deviance(k, n * x, surplus) + count_deviance(f, n * y, -surplus)
    remainder = log_gamma_remainder(n) - log_gamma_remainder(k) - log_gamma_remainder(f)
    factor = jnp.where(mixed, jnp.sqrt(n / k / (2 * math.pi * f)), 1)
    return factor, jnp.where(mixed, remainder, 0) - drop


def _slope_in_rate(k: Array, f: Array, x: Array, y: Array) -> Array:
    return jnp.where(k > 0, k / x, 0) - jnp.where(f > 0, f / y, 0)


@elementwise({2: _slope_in_rate, 3: carried})
def log_mass(k: Array, f: Array, x: Array, y: Array) -> Array:
    """The log probability of k successes and f failures at the rate x = 1 - y."""
    factor, exponent = saddle_point(k, f, x, y, k * y - f * x)
    impossible = ((k > 0) & (x == 0)) | ((f > 0) & (y == 0))
    value = jnp.where(impossible, -jnp.inf, exponent + log(factor))
    return jnp.where((k >= 0) & (f >= 0) & (x >= 0) & (y >= 0), value, jnp.nan)
