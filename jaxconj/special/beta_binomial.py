"""The beta-binomial log mass and its derivatives, without cancellation.

The mass is likelihood * prior / posterior at any rate. At the posterior's anchor that leaves
four deviances which share one gap, Stirling remainders and one logarithm.
"""

import jax.numpy as jnp
from jax import Array

from jaxconj.special import binomial
from jaxconj.special.beta_density import are_shapes, at_anchor, drop_from_anchor
from jaxconj.special.elementwise import elementwise, once, swap
from jaxconj.special.logarithms import log_ratio
from jaxconj.special.stirling import digamma_step


def _anchor(a: Array, b: Array, k: Array, f: Array) -> tuple[Array, Array, Array]:
    """The posterior's anchor x, then 1 - x, and the surplus of successes k - (k + f) x."""
    scale = once(1 / (a + b + 2 + (k + f)))
    return (a + 1 + k) * scale, (b + 1 + f) * scale, k * ((b + 1) * scale) - f * ((a + 1) * scale)


def _size_step(s: Array, n: Array) -> Array:
    """digamma(s + 1 + n) - digamma(s + 1) - log((s + 2 + n) / (s + 2))."""
    return digamma_step(s + 2, n) + n / (s + 1 + n) / (s + 1)


def _slope_in_a(a: Array, b: Array, k: Array, f: Array) -> Array:
    s, n = a + b, k + f
    x, _, surplus = _anchor(a, b, k, f)
    # 1/a - 1/(a + k) - 1/s + 1/(s + n), arranged so that the poles cannot cancel.
    poles = jnp.where(k > 0, b / s / a - (b + f) / (s + n) / (a + k), -f / (s + n) / s)
    leading = log_ratio((s + 2) * x, a + 1, surplus)
    return jnp.where(n > 0, leading + poles + (digamma_step(a + 1, k) - _size_step(s, n)), 0)


def _slope_in_b(a: Array, b: Array, k: Array, f: Array) -> Array:
    return _slope_in_a(b, a, f, k)


def fitting_scores(a: Array, b: Array, k: Array, f: Array) -> tuple[Array, Array]:
    """The slopes of the log mass in log(a / b) and in log(a + b).

    The second is a slope_a + b slope_b, whose terms cancel as a + b grows. Here they are
    cancelled by hand, so that its sign is right even next to complete pooling.
    """
    s, n = a + b, k + f
    x, y, surplus = _anchor(a, b, k, f)
    poles = (k / (a + k) * (b + f) + f / (b + f) * (a + k)) / (s + n)
    steps = a * digamma_step(a + 1, k) + b * digamma_step(b + 1, f) - s * _size_step(s, n)
    in_size = jnp.where(n > 0, poles + steps - drop_from_anchor(a, b, x, y, -surplus), 0)
    # Of the two ways to get the first from the second, take the one that does not cancel.
    mirrored = a > b
    (a, b), (k, f) = swap(mirrored, a, b), swap(mirrored, k, f)
    in_odds = a * (_slope_in_a(a, b, k, f) - in_size / s)
    return jnp.where(mirrored, -in_odds, in_odds), in_size


@elementwise({0: _slope_in_a, 1: _slope_in_b})
def log_mass(a: Array, b: Array, k: Array, f: Array) -> Array:
    """The log probability of k successes and f failures under a Beta(a, b) rate."""
    n = k + f
    x, y, surplus = _anchor(a, b, k, f)
    factor, exponent = binomial.saddle_point(k, f, x, y, surplus)
    prior_factor, prior_exponent = at_anchor(a, b)
    posterior_factor, posterior_exponent = at_anchor(a + k, b + f)
    exponent += (prior_exponent - posterior_exponent) - drop_from_anchor(a, b, x, y, -surplus)
    value = log_ratio(prior_factor * factor, posterior_factor) + exponent
    valid = are_shapes(a, b) & (k >= 0) & (f >= 0)
    return jnp.where(valid, jnp.where(n > 0, value, 0), jnp.nan)
