"""Student's t distribution, through df / (df + t**2) ~ Beta(df / 2, 1 / 2)."""

import math

import jax.numpy as jnp
from jax import Array

from jaxconj.special import beta_quantile, beta_tail
from jaxconj.special.elementwise import elementwise, once, width
from jaxconj.special.logarithms import log, log1p, log_ratio
from jaxconj.special.normal import LOG_ROOT_TWO_PI
from jaxconj.special.stirling import log_gamma_remainder
from jaxconj.special.tails import quantile_slopes, tail_slope, with_ends

# Past this many degrees of freedom per unit of 1 + t**2, the normal is reached to rounding.
NORMAL_DF = {32: 1e9, 64: 1e18}
# Past this t / sqrt(df) the tails are pure powers, and the square would soon overflow.
POWER_LAW = {32: 1e9, 64: 1e100}


def _finite_df(df: Array, t: Array) -> Array:
    enough = jnp.minimum(NORMAL_DF[width(df)] * (1 + t * t), jnp.finfo(df.dtype).max / 64)
    return jnp.where(df > enough, enough, df)


def _squared_ratio(df: Array, t: Array) -> tuple[Array, Array]:
    """t**2 / df, as a number that cannot overflow and the log of what is left."""
    size, limit = jnp.where(t < 0, -t, t), POWER_LAW[width(t)] * once(jnp.sqrt(df))
    far = size > limit
    size = jnp.where(far, limit, size)
    return once(size * size / df), jnp.where(far, -2 * log_ratio(limit, jnp.abs(t)), 0)


def log_normaliser(df: Array) -> Array:
    """The log density at 0, from Stirling's formula at df / 2 + 1 and df / 2 + 3 / 2."""
    a = df / 2
    remainder = log_gamma_remainder(a + 1.5) - log_gamma_remainder(a + 1)
    factor = jnp.sqrt(a / (a + 0.5) * ((a + 1) / (a + 0.5)))
    return ((a + 1) * log1p(0.5 / (a + 1)) - 0.5) + remainder + log(factor) - LOG_ROOT_TWO_PI


@elementwise()
def log_density(df: Array, t: Array) -> Array:
    df = _finite_df(df, t)
    ratio, rest = _squared_ratio(df, t)
    value = jnp.where(
        jnp.isinf(t), -jnp.inf, log_normaliser(df) - (df + 1) / 2 * (log1p(ratio) + rest)
    )
    return jnp.where(df > 0, value, jnp.nan)


def _outer_tail(df: Array, t: Array) -> beta_tail.Tail:
    """The tail away from 0, with the hazard in t."""
    df = _finite_df(df, t)
    ratio, rest = _squared_ratio(df, t)
    x = once(1 / (1 + ratio))
    both = beta_tail.inner_tail(df / 2, jnp.full_like(df, 0.5), x, ratio * x, False)
    far = jnp.where(ratio == 0, 0, both.log) - df / 2 * rest - math.log(2)
    return beta_tail.Tail(far, both.hazard * 2 / jnp.abs(t))


def _slope_in_t(df: Array, t: Array, upper: Array) -> Array:
    hazard = jnp.where(((t < 0) != upper) & (t * t > 1), _outer_tail(df, t).hazard, jnp.nan)
    return tail_slope(log_density(df, t), log_tail(df, t, upper), hazard, upper)


@elementwise({1: _slope_in_t})
def log_tail(df: Array, t: Array, upper: Array) -> Array:
    far = _outer_tail(df, t).log
    value = jnp.where((t < 0) != upper, far, log1p(-jnp.exp(far)))
    value = with_ends(value, t == -jnp.inf, t == jnp.inf, upper)
    return jnp.where((df > 0) & ~jnp.isnan(t), value, jnp.nan)


@elementwise(quantile_slopes(1, lambda *args: (quantile(*args),), log_density, log_tail))
def quantile(df: Array, p: Array, q: Array) -> Array:
    df = _finite_df(df, jnp.ones_like(df))
    outside = 2 * jnp.where(p > q, q, p)
    odds, beyond = beta_quantile.odds_at(jnp.full_like(df, 0.5), df / 2, jnp.abs(p - q), outside)
    size = jnp.sqrt(df) * jnp.sqrt(odds) * jnp.exp(beyond / 2)
    return jnp.where(p < q, -size, size)
