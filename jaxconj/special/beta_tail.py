"""The log of the regularised incomplete beta function, at fixed cost.

One tail is computed as the density of logit(X) times a ratio, and the other as its complement.

- Both shapes large and x near the mean: Temme's uniform expansion.
- Elsewhere: the continued fraction of DiDonato and Morris (1992).
- A shape under 1 and x near its pole, where the fraction is slow and a complement would
  cancel: the fraction at the edge of that region, carried inward by a power series.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxconj.special.beta_density import are_shapes, log_density, logit_density
from jaxconj.special.coefficients import TEMME
from jaxconj.special.elementwise import (
    Flag,
    carried,
    elementwise,
    once,
    polynomial,
    staged,
    swap,
    width,
)
from jaxconj.special.logarithms import atanh_tail, log_ratio
from jaxconj.special.normal import mills_ratio
from jaxconj.special.tails import tail_slope, with_ends

FRACTION_STEPS = {32: 12, 64: 29}
SERIES_TERMS = {32: 17, 64: 26}
LARGE_SHAPE = {32: 15, 64: 50}
NEAR_MEAN = 0.3  # In |a y - b x| / min(a, b).


class Tail(NamedTuple):
    log: Array
    hazard: Array  # The logit density over the tail.


@staged
def _fraction(a: Array, b: Array, x: Array, y: Array) -> Array:
    """The lower tail over the logit density, evaluated backward as a pair (top, bottom)."""
    gap = a * y - b * x + 1
    unit = once(1 / (jnp.abs(gap) + 8))  # Scales every step, so that the pair cannot overflow.
    gap, x, rise = gap * unit, x * unit, (1 + y) * unit
    bx, sx = b * x, (a + b) * x
    steps = FRACTION_STEPS[width(a)]
    top, bottom = jnp.ones_like(gap), jnp.zeros_like(gap)
    outer = 1 - (steps + 1) / (a + (2 * steps + 1))
    for n in range(steps, 0, -1):
        inverse = once(1 / (a + (2 * n - 1)))
        inner = 1 - n * inverse if n > 1 else a * inverse
        w = (bx - n * x) * inverse
        denominator = w + (unit + outer * (gap * (1 / n) + rise))
        numerator = inner * (sx * (1 / (n - 1)) + x if n > 1 else sx) * w
        top, bottom, outer = bottom + top * denominator, top * numerator, inner
    return top * unit / (bottom + top * (outer * gap))


@staged
def _temme(a: Array, b: Array, x: Array, y: Array) -> Array:
    """The lower tail over the logit density, for x at most the mean.

    With u**2 / 2 the deviance from the mean, the tail is the integral of exp(-u**2 / 2) f(u).
    The Taylor series of f is integrated by parts, which leaves Mills' ratio and a polynomial.
    """
    gap = a * y - b * x

    def deviance_over_gap_squared(shape: Array, gap: Array) -> Array:
        inverse = once(1 / (2 * shape - gap))
        v = gap * inverse
        return inverse * (1 + (1 + v) * v * atanh_tail(v))

    u = gap * jnp.sqrt(2 * (deviance_over_gap_squared(a, gap) + deviance_over_gap_squared(b, -gap)))
    inverse_size, variance = once(1 / (a + b)), 1 / a + 1 / b
    pq, skew = (a * inverse_size) * (b * inverse_size), (a - b) * inverse_size
    sd = once(jnp.sqrt(variance))
    rows = TEMME[width(a)]
    sums = [polynomial(row, pq) for row in rows]
    for n in reversed(range(len(rows) - 2)):
        sums[n] = sums[n + 2] * ((n + 1) * variance) + sums[n]
    square = (sd * u) ** 2
    rest = skew * polynomial(sums[1::2], square) + sd * u * polynomial(sums[2::2], square)
    return sd * (sums[0] * mills_ratio(u)) + variance * rest


@staged
def _series(a: Array, b: Array, x: Array, edge: Array) -> Array:
    """1 - G(x) / G(edge) where I(x) = x**a G(x), accurate relative to a however small that is.

    G is proportional to 1 + a S, where S sums (1 - b)_n x**n / (n! (a + n)) from n = 1.
    """
    share = once(x / edge)
    at_edge = slope = jnp.zeros_like(share)
    for n in range(SERIES_TERMS[width(a)], 0, -1):
        growth = edge - b * edge * (1 / n)
        at_edge = (at_edge + 1 / (a + n)) * growth
        slope = slope * (growth * share) + at_edge
    return a * (1 - share) * slope / (1 + a * at_edge)


def inner_tail(a: Array, b: Array, x: Array, y: Array, upper: Flag) -> Tail:
    """The tail for 0 < x < 1."""
    mirrored = a > b
    (a, b), (x, y) = swap(mirrored, a, b), swap(mirrored, x, y)
    edge = once(3 / (b + 14))
    at_pole = (a < 1) & (x < edge)
    above = at_pole | ((x >= edge) & (a * y < b * x))
    at, rest = jnp.where(at_pole, edge, x), jnp.where(at_pole, 1 - edge, y)

    oriented = *swap(above, a, b), *swap(above, at, rest)
    central = (a >= LARGE_SHAPE[width(a)]) & (jnp.abs(a * y - b * x) < NEAR_MEAN * a)
    height, exponent = logit_density(a, b, at, rest)
    ratio = jnp.where(central, _temme(*oriented), _fraction(*oriented))
    factor = height * ratio
    tail = factor * jnp.exp(exponent)

    # The other tail is (1 - missing) exp(power). Only near the pole is it not just 1 - tail.
    power = jnp.where(at_pole, -a * log_ratio(edge, x), 0)
    missing = tail + (1 - tail) * jnp.where(at_pole, _series(a, b, x, edge), 0)
    other = (1 - missing) * jnp.exp(power)
    factor = jnp.where(at_pole, missing - (1 - missing) * jnp.expm1(power), factor)

    # One logarithm serves every case, as their cost is mostly latency.
    direct = (above == mirrored) != upper
    offset = jnp.where(direct, jnp.where(at_pole, 0, exponent), power)
    scale = jnp.where(direct, factor, 1 - missing)
    gap = jnp.where(direct, jnp.where(at_pole, other, 1 - factor), missing)
    # The offset cancels before it is exponentiated, which keeps the hazard exact far out.
    moved = jnp.where(at_pole, b * log_ratio(y, rest, edge - x), 0)
    hazard = (
        height / scale * jnp.exp(moved + jnp.where(direct, exponent - offset + power, exponent))
    )
    return Tail(offset - log_ratio(jnp.ones_like(scale), scale, gap), hazard)


def _slope_in_x(a: Array, b: Array, x: Array, y: Array, upper: Array) -> Array:
    hazard = inner_tail(a, b, x, y, upper).hazard / (x * y)
    return tail_slope(
        log_density(a, b, x, y),
        log_tail(a, b, x, y, upper),
        jnp.where(x * y > 0, hazard, jnp.nan),
        upper,
    )


@elementwise({2: _slope_in_x, 3: carried})
def log_tail(a: Array, b: Array, x: Array, y: Array, upper: Array) -> Array:
    """log P(X > x) where `upper`, else log P(X <= x), under Beta(a, b), given y = 1 - x."""
    value = with_ends(inner_tail(a, b, x, y, upper).log, x <= 0, y <= 0, upper)
    return jnp.where(are_shapes(a, b) & ~jnp.isnan(x), value, jnp.nan)
