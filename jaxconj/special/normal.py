"""The standard normal distribution."""

import math

import jax.numpy as jnp
from jax import Array

from jaxconj.special.coefficients import MILLS, MILLS_OFFSET
from jaxconj.special.elementwise import elementwise, inverse_root, once, polynomial, width
from jaxconj.special.logarithms import log, log1p, log_ratio
from jaxconj.special.roots import householder_gain
from jaxconj.special.tails import quantile_slopes, tail_slope, with_ends

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def mills_ratio(z: Array) -> Array:
    """The upper tail over the density, for z >= 0."""
    u = once(1 / (z + MILLS_OFFSET))
    return u * polynomial(MILLS[width(z)], u)


def rough_deviate(log_p: Array) -> Array:
    """The upper quantile to 5e-4, for p <= 1/2 (Abramowitz and Stegun 26.2.23)."""
    t = once(jnp.sqrt(-2 * log_p))
    top = 2.515517 + t * (0.802853 + t * 0.010328)
    return t - top / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)))


def log_density(z: Array) -> Array:
    return -z * z / 2 - LOG_ROOT_TWO_PI


def _slope_in_z(z: Array, upper: Array) -> Array:
    hazard = jnp.where((z < 0) != upper, 1 / mills_ratio(jnp.where(z < 0, -z, z)), jnp.nan)
    return tail_slope(log_density(z), log_tail(z, upper), hazard, upper)


@elementwise({0: _slope_in_z})
def log_tail(z: Array, upper: Array) -> Array:
    far = log_density(z) + log(mills_ratio(jnp.where(z < 0, -z, z)))
    value = jnp.where((z < 0) != upper, far, log1p(-jnp.exp(far)))
    return with_ends(value, z == -jnp.inf, z == jnp.inf, upper)


def _slope_of_tail(z: Array, upper: Array) -> Array:
    density = jnp.exp(log_density(z))
    return jnp.where(upper, -density, density)


@elementwise({0: _slope_of_tail})
def tail(z: Array, upper: Array) -> Array:
    """exp(log_tail), with no logarithm."""
    far = once(jnp.exp(log_density(z)) * mills_ratio(jnp.abs(z)))
    return jnp.where((z < 0) != upper, far, 1 - far)


@elementwise(quantile_slopes(0, lambda p, q: (quantile(p, q),), log_density, log_tail))
def quantile(p: Array, q: Array) -> Array:
    """The z with P(Z <= z) = p, given q = 1 - p, by one step of order five on the log tail."""
    smaller = jnp.where(p > q, q, p)
    z = rough_deviate(log(smaller))
    ratio = mills_ratio(z)
    excess = log_density(z) + log_ratio(ratio, smaller)
    newton = excess * ratio
    z += newton * householder_gain(-excess, -z * newton, -newton * newton, jnp.zeros_like(z))
    ends = jnp.where(smaller == 0, jnp.inf, jnp.nan).astype(z.dtype)
    z = jnp.where(smaller > 0, jnp.where(p == q, 0, z), ends)
    return jnp.where(p < q, -z, z)


@elementwise()
def log_noisy_density(gap: Array, scale: Array, inverse_se: Array) -> Array:
    """The log density of a gap of variance scale**2 + se**2, or 0 if se is infinite."""
    ratio = scale * inverse_se
    inverse = jnp.where(ratio > 1e9, 1 / scale, inverse_se * inverse_root(1 + ratio * ratio))
    return jnp.where(inverse_se == 0, 0, log_density(gap * inverse) + log(inverse))
