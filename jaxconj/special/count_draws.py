"""Binomial, multinomial and Poisson draws, by the ratio of uniforms (Stadlober 1990).

A count is floor(mean + 1/2 + spread v / u), if u**2 is under its mass over the mode's. Masses are
in saddle-point form and take the count's distance from the mean, which survives where the count
itself is rounded. One regime serves every mean, in at most 2.7 attempts on average.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.special import binomial as binomial_mass
from jaxconj.special import gamma_poisson, noise
from jaxconj.special.elementwise import once, swap
from jaxconj.special.logarithms import count_deviance, log
from jaxconj.special.noise import Uniforms
from jaxconj.special.rejection import REJECTED, first_accepted

NEVER = 1e-30  # A mean so small that no uniform here could resolve a count of 1.
REACH = 64  # In spreads. The mass beyond is under 1e-50.

# From a count, its surplus over the mean and the parameters, to factor * exp(exponent).
Mass = Callable[..., tuple[Array, Array]]


def hat_spread(mean: Array, rate: Array) -> Array:
    """At least |x - mean - 1/2| sqrt(mass at floor(x) / mass at the mode), for a rate up to 1/2."""
    usual = jnp.sqrt(2 / math.e * (mean * (1 - rate) + 0.5)) + (1.5 - math.sqrt(3 / math.e))
    return jnp.minimum(usual, mean + 0.5)


def _counts(mass: Mass, seed: Array, mean: Array, rate: Array, most: Array, *given: Array) -> Array:
    def propose(uniforms: Uniforms, *parameters: Array) -> Array:
        mean, spread, most, log_peak, *given = parameters
        whole, ratio = jnp.floor(mean), once(uniforms.v / uniforms.u)
        offset = jnp.floor((mean - whole) + 0.5 + spread * ratio)
        k = whole + offset
        factor, exponent = mass(k, offset - (mean - whole), *given)
        rejected = (k < 0) | (k > most) | (jnp.abs(ratio) > REACH)
        rejected |= log(uniforms.u**2 / factor) > exponent - log_peak
        return jnp.where(rejected, REJECTED, k)

    # Where the spread is far under rounding, or there is none, the mean is the draw.
    varies = (mean > NEVER) & (mean < float(jnp.finfo(mean.dtype).eps) ** -3)
    whole = jnp.floor(mean)
    mode = jnp.floor((mean - whole) + rate)
    factor, exponent = mass(whole + mode, mode - (mean - whole), *given)
    parameters = mean, hat_spread(mean, rate), most, exponent + log(factor), *given
    draws = first_accepted(propose, seed, *(jnp.where(varies, x, jnp.nan) for x in parameters))
    return jnp.where(varies, draws, whole)


@jax.jit
def poisson(seed: Array, mean: Array) -> Array:
    def mass(k: Array, surplus: Array, mean: Array) -> tuple[Array, Array]:
        return gamma_poisson.poisson_saddle_point(k, count_deviance(k, mean, surplus))

    mean = lax.stop_gradient(mean)
    return _counts(mass, seed, mean, jnp.zeros_like(mean), jnp.full_like(mean, jnp.inf), mean)


@jax.jit
def binomial(seed: Array, trials: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """Successes and failures at odds of x to y. The rarer is drawn, so rounding cannot lose it."""

    def mass(k: Array, surplus: Array, trials: Array, rate: Array) -> tuple[Array, Array]:
        return binomial_mass.saddle_point(k, trials - k, rate, 1 - rate, surplus)

    trials, x, y = lax.stop_gradient((trials, x, y))
    rate = jnp.where(x + y == 0, 0, jnp.minimum(x, y) / (x + y))
    rarer = _counts(mass, seed, trials * rate, rate, trials, trials, rate)
    return swap(x > y, rarer, trials - rarer)


def multinomial(seed: Array, trials: Array, shares: Array) -> Array:
    """Each category takes a binomial part of the trials that those before it left."""

    def take(left: Array, category: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        seed, share, later = category
        return binomial(seed, left, share, later)[::-1]

    trials, shares = lax.stop_gradient((trials, jnp.moveaxis(shares, -1, 0)))
    later = lax.cumsum(shares[1:], reverse=True)
    trials = noise.like_draws(seed, trials, shares)
    last, counts = lax.scan(take, trials, (noise.split(seed, len(later)), shares[:-1], later))
    return jnp.moveaxis(jnp.concatenate([counts, last[None]]), 0, -1)
