"""Evidence under a Gamma(a, b) rate, for likelihoods proportional to rate**k exp(-rate t).

As for the beta-binomial, it is likelihood * prior / posterior at the posterior's anchor.
"""

import math

import jax.numpy as jnp
from jax import Array

from jaxconj.special.elementwise import elementwise, inverse_root, once, width
from jaxconj.special.gamma import is_shape
from jaxconj.special.logarithms import count_deviance, deviance, log, log_ratio, wide_deviance
from jaxconj.special.normal import LOG_ROOT_TWO_PI
from jaxconj.special.stirling import digamma_step, log_gamma_remainder


def _anchor(a: Array, b: Array, k: Array, t: Array) -> tuple[Array, Array, Array]:
    """At the rate (a + k + 1) / (b + t): b rate, t rate and the surplus k - t rate."""
    scale = once(1 / (b + t))
    prior_share, data_share = b * scale, t * scale
    return (
        (a + k + 1) * prior_share,
        (a + k + 1) * data_share,
        k * prior_share - (a + 1) * data_share,
    )


def poisson_saddle_point(k: Array, drop: Array) -> tuple[Array, Array]:
    """The Poisson mass as factor * exp(exponent), given the deviance of k from the mean."""
    exponent = -drop - jnp.where(k > 0, log_gamma_remainder(k), 0)
    return jnp.where(k > 0, inverse_root(2 * math.pi * k), 1), exponent


def saddle_point(a: Array, b: Array, k: Array, t: Array) -> tuple[Array, Array, Array]:
    """The probability of the count k in the exposure t, as top / bottom * exp(exponent)."""
    z, mean, surplus = _anchor(a, b, k, t)
    remainders = log_gamma_remainder(a + k + 1) - log_gamma_remainder(a + 1)
    top = a * jnp.sqrt((a + k + 1) * (1 / (a + 1)))
    factor, likelihood = poisson_saddle_point(k, count_deviance(k, mean, surplus))
    return top * factor, a + k, remainders - deviance(a, z, -surplus, shift=1) + likelihood


def _slope_in_a(a: Array, b: Array, k: Array, t: Array) -> Array:
    z, _, surplus = _anchor(a, b, k, t)
    slope = k / (a + k) / a + digamma_step(a + 1, k) - log_ratio(a + 1, z, -surplus)
    return jnp.where(k + t > 0, slope, 0)


def _slope_in_b(a: Array, b: Array, k: Array, t: Array) -> Array:
    return (a * (t / (b + t)) - k * (b / (b + t))) / b


def fitting_scores(a: Array, b: Array, k: Array, t: Array) -> tuple[Array, Array]:
    """The slopes of the log evidence in log(a / b), and in log a at a fixed a / b.

    The second is a slope_a + b slope_b, whose terms are cancelled by hand for large shapes.
    """
    z, _, surplus = _anchor(a, b, k, t)
    poles = k / (a + k) - t / (b + t)
    in_shape = poles + a * digamma_step(a + 1, k) - deviance(a, z, -surplus, shift=1)
    return k * (b / (b + t)) - a * (t / (b + t)), jnp.where(k + t > 0, in_shape, 0)


def _checked(value: Array, a: Array, b: Array, k: Array, t: Array) -> Array:
    valid = is_shape(a) & is_shape(b) & (k >= 0) & (t >= 0)
    return jnp.where(valid, jnp.where(k + t > 0, value, 0), jnp.nan)


@elementwise({0: _slope_in_a, 1: _slope_in_b})
def log_mass(a: Array, b: Array, k: Array, t: Array) -> Array:
    """The log probability of the count k in the exposure t."""
    top, bottom, exponent = saddle_point(a, b, k, t)
    value = log_ratio(top, bottom) + exponent
    return _checked(jnp.where((k > 0) & (t == 0), -jnp.inf, value), a, b, k, t)


@elementwise({0: _slope_in_a, 1: _slope_in_b}, fenced=False)
def log_evidence(a: Array, b: Array, k: Array, t: Array) -> Array:
    """The log mean of rate**k exp(-rate t), for any real k >= 0."""
    after, before = a + k + 1, a + 1
    # Stirling's formula at both. Float64 has the range to skip a division and a square root.
    if width(a) == 64:
        prior, data, shapes = b, t, log_ratio(a * a * after, (a + k) ** 2 * before) / 2
    else:
        prior, data = once(b / (b + t)), once(t / (b + t))
        shapes = log_ratio(a * jnp.sqrt(after / before), a + k)
    moved = log_ratio(before * (prior + data), after * prior, before * data - k * prior)
    remainders = log_gamma_remainder(after) - log_gamma_remainder(before)
    value = k * (log_ratio(after, b + t) - 1) - a * moved + (shapes + remainders)
    return _checked(value, a, b, k, t)


@elementwise({1: lambda k, mean: jnp.where(k > 0, k / mean, 0) - 1})
def log_poisson_mass(k: Array, mean: Array) -> Array:
    factor, exponent = poisson_saddle_point(
        k, jnp.where(k > 0, wide_deviance(k, mean, k - mean), mean)
    )
    return jnp.where((k >= 0) & (mean >= 0), exponent + log(factor), jnp.nan)


def log_normal_evidence(a: Array, b: Array, count: Array, squares: Array) -> Array:
    """The log density of normal deviations with this sum of squares and Gamma(a, b) precision."""
    return log_evidence(a, b, count / 2, squares / 2) - count * LOG_ROOT_TWO_PI
