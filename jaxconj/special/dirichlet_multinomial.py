"""Counts in categories, on the last axis, as independent Poisson counts given their total."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.special import gamma_poisson
from jaxconj.special.elementwise import elementwise
from jaxconj.special.logarithms import log_ratio


def _saddle_point(a: Array, s: Array, k: Array, n: Array) -> tuple[Array, Array]:
    top, bottom, exponent = gamma_poisson.saddle_point(a, s, k, n)
    return top / bottom, exponent


@elementwise()
def _log_share(a: Array, k: Array, s: Array, n: Array, divisor: Array) -> Array:
    factor, exponent = _saddle_point(a, s, k, n)
    return jnp.where((a > 0) & (k >= 0), log_ratio(factor, divisor) + exponent, jnp.nan)


def _by_slopes(alpha: Array, counts: Array) -> Array:
    """The same function by a plainer route, whose slopes are exact but whose value may cancel."""
    size, total = alpha.sum(-1), counts.sum(-1)
    rate = lax.stop_gradient(size)  # Any rate gives the same conditional distribution.
    parts = gamma_poisson.log_mass(alpha, rate[..., None], counts, total[..., None])
    return parts.sum(-1) - gamma_poisson.log_mass(size, rate, total, total)


@jax.custom_jvp
def log_mass(alpha: Array, counts: Array) -> Array:
    """The log probability of the counts under Dirichlet(alpha) probabilities."""
    size, total = alpha.sum(-1), counts.sum(-1)
    factor, exponent = lax.optimization_barrier(_saddle_point(size, size, total, total))
    # A category with nearly all the counts has nearly the total's factor: divide before the log.
    dominant = 2 * counts > total[..., None]
    divisor = jnp.where(dominant, factor[..., None], 1)
    parts = _log_share(alpha, counts, size[..., None], total[..., None], divisor).sum(-1)
    rest = jnp.where(dominant.any(-1), 0, log_ratio(jnp.ones_like(factor), factor))
    return jnp.where((total == 0) & (size > 0), 0, parts + rest - exponent)


@log_mass.defjvp
def _log_mass_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    alpha, counts = primals
    return log_mass(alpha, counts), jax.jvp(
        lambda a: _by_slopes(a, counts), (alpha,), tangents[:1]
    )[1]


def fitting_scores(alpha: Array, counts: Array) -> tuple[Array, Array]:
    """The slopes of the log mass in each category's log odds, and in the log of alpha's sum."""
    size, total = alpha.sum(-1, keepdims=True), counts.sum(-1, keepdims=True)
    in_mean, in_shape = gamma_poisson.fitting_scores(alpha, size, counts, total)
    in_alpha = in_mean + in_shape
    in_size = in_shape.sum(-1) - gamma_poisson.fitting_scores(size, size, total, total)[1][..., 0]
    return in_alpha - alpha / size * in_alpha.sum(-1, keepdims=True), in_size


def log_multinomial_mass(probabilities: Array, counts: Array) -> Array:
    total = counts.sum(-1)
    parts = gamma_poisson.log_poisson_mass(counts, total[..., None] * probabilities)
    return parts.sum(-1) - gamma_poisson.log_poisson_mass(total, total * probabilities.sum(-1))
