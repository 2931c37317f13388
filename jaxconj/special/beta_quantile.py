"""The beta quantile, by fifth-order steps on the log tail as a function of the log odds.

That function is concave for all shapes, so Newton's method converges from any start; the
higher terms are free, as every derivative follows from the tail and the density. Two steps
serve shapes of 1 or more at ordinary levels.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxconj.special import beta_density, beta_tail
from jaxconj.special.beta_density import are_shapes, at_anchor
from jaxconj.special.elementwise import elementwise, once, swap, width
from jaxconj.special.logarithms import log, log1p, log_ratio
from jaxconj.special.normal import rough_deviate
from jaxconj.special.roots import householder_gain
from jaxconj.special.tails import quantile_slopes

MAX_STEPS = 24
REACH = {32: 83, 64: 700}  # In log odds.
LAST_STEP = {32: 0.04, 64: 1e-3}  # A step this short leaves an error of its fifth power.


def _near_centre(a: Array, b: Array, log_p: Array) -> Array:
    """The log odds by Fisher's z approximation (Abramowitz and Stegun 26.5.22)."""
    a, b = jnp.maximum(a, 1), jnp.maximum(b, 1)
    z = rough_deviate(log_p)
    u, v = once(1 / (2 * a - 1)), once(1 / (2 * b - 1))
    bend, mean = (z * z - 3) / 6, (u + v) / 2
    w = z * jnp.sqrt(mean + bend * mean * mean) - (v - u) * (bend + 5 / 6 - 2 / 3 * mean)
    return log_ratio(a, b) - 2 * w


def _near_zero(a: Array, b: Array, log_scaled_p: Array) -> tuple[Array, Array]:
    """Whether the tail is nearly odds**a / (a B(a, b)), and the log odds if so."""
    leading = once(log_scaled_p / a)
    excess = jnp.exp(leading) * ((a + b) / (a + 1))
    return excess < 0.3, leading + excess * (1 + 1.5 * excess)


def _first_odds(a: Array, b: Array, p: Array) -> Array:
    """The log of the odds to start from."""
    # A tiny b would magnify rounding below, and the tail is then proportional to it.
    lift = jnp.where((b < 1e-4) & (p < 1e3 * b), 1e-4 / b, 1)
    b, p = b * lift, p * lift
    factor, exponent = at_anchor(a, b)
    log_beta = -a * log1p((b + 1) / (a + 1)) - b * log1p((a + 1) / (b + 1)) - exponent - log(factor)
    log_p = log(p)
    is_low, low = _near_zero(a, b, log_p + log_beta + log(a))
    is_high, high = _near_zero(b, a, log1p(-p) + log_beta + log(b))

    # For b much less than a, -(a + b / 2) log X is nearly Gamma(b): solve for its far tail.
    rate = a + b / 2
    depth = -(log_p + log_beta + b * log(rate))
    guess = jnp.maximum(depth, 0) + 0.7
    z = jnp.maximum(depth + (b - 1) * log(guess) / (1 + (1 - b) / (guess + 1)), 0.3)
    is_far = (b < a) & ((b < 1) | (depth > 4 * b))

    log_x = once(-z / rate)
    inner = jnp.where(is_far, log_x - log(-jnp.expm1(log_x)), _near_centre(a, b, log_p))
    return jnp.where(is_low, low, jnp.where(is_high, -high, inner))


def within_range(odds: Array) -> Array:
    tiny = float(jnp.finfo(odds.dtype).tiny)
    return jnp.clip(odds, 4 * tiny, 0.25 / tiny)


def rough_odds(a: Array, b: Array, p: Array, q: Array) -> Array:
    """The odds at the quantile to about a tenth of a deviation, with no tail computed."""
    upper = p > q
    log_odds = _first_odds(*swap(upper, a, b), jnp.where(upper, q, p))
    return lax.optimization_barrier(jnp.exp(jnp.where(upper, -log_odds, log_odds)))


def _better_odds(a: Array, b: Array, p: Array, odds: Array) -> Array:
    y = once(1 / (1 + odds))
    x = odds * y
    log_tail, slope = beta_tail.inner_tail(a, b, x, y, False)
    newton = once((log(p) - log_tail) / slope)

    curve = -(a + b) * x * y * newton * newton
    step = newton * householder_gain(
        slope * newton, (a * y - b * x) * newton, curve, curve * (y - x) * newton
    )
    # A distribution too narrow for the floats to resolve is where it started.
    resolved = jnp.minimum(a, b) * float(jnp.finfo(a.dtype).eps) ** 2 < 1e-4
    return within_range(odds * jnp.exp(jnp.where(resolved, step, 0)))


def _start(a: Array, b: Array, p: Array) -> tuple[Array, Array, Array]:
    """The odds to start from, the level to solve for, and how far beyond the true log odds lie."""
    reach = REACH[width(p)]
    # Near the end of the floats' range the tail is a pure power, so the level can move inward.
    # The oldest XLA fuses across a barrier, but not across a division that has several users.
    estimate = lax.optimization_barrier(_first_odds(a, b, p) / jnp.where(p > 0, 1, p))
    inside = jnp.clip(estimate, -reach, reach)
    beyond = jnp.clip(estimate - inside, -2 * reach, 2 * reach)
    p += jnp.where(beyond < 0, p, p - 1) * jnp.expm1(jnp.where(beyond < 0, -a, b) * beyond)
    return jnp.exp(inside), p, beyond


def _start_in_float32(a: Array, b: Array, p: Array) -> tuple[Array, Array, Array]:
    """`_start` and one step at a third of the cost, which leaves one step in float64."""
    a32, b32, p32 = lax.optimization_barrier([x.astype(jnp.float32) for x in (a, b, p)])
    rough = lax.optimization_barrier(jnp.exp(_first_odds(a32, b32, p32)))
    odds = lax.optimization_barrier(_better_odds(a32, b32, p32, rough))
    low, high = swap(a > b, a, b)
    unfit = (
        (low < 0.01) | (low > 1e9) | (high > 1e30) | (p < 1e-30) | ~(jnp.abs(odds - rough) < rough)
    )
    unfit |= (odds < 1e-35) | (odds > 1e35)
    return lax.cond(
        (unfit & ~jnp.isnan(p)).any(),
        lambda: _start(a, b, p),
        lambda: (odds.astype(p.dtype), p, jnp.zeros_like(p)),
    )


def _solve(a: Array, b: Array, p: Array) -> tuple[Array, Array]:
    """`odds_at` for 0 < p <= 1/2."""
    eps = float(jnp.finfo(p.dtype).eps)
    start, p, beyond = (_start_in_float32 if width(p) == 64 else _start)(a, b, p)

    def improve(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        steps, _, odds = state
        # The barrier keeps XLA from hoisting dozens of arrays out of the loop.
        first, second, level, odds = lax.optimization_barrier((a, b, p, odds))
        better = lax.optimization_barrier(_better_odds(first, second, level, odds))
        size = 1 + jnp.minimum(first, second).astype(jnp.float32)
        enough = LAST_STEP[width(p)] * jnp.exp(-0.4 * jnp.log(size)).astype(p.dtype) + 4 * eps
        return steps + 1, jnp.any(jnp.abs(better - odds) > enough * odds), better

    state = jnp.int32(0), jnp.bool_(True), start
    return lax.while_loop(lambda state: (state[0] < MAX_STEPS) & state[1], improve, state)[
        2
    ], beyond


def odds_at(a: Array, b: Array, p: Array, q: Array) -> tuple[Array, Array]:
    """x / (1 - x) at the quantile, as odds * exp(beyond), where `beyond` is mostly 0."""
    upper = p > q
    tail = jnp.where(upper, q, p)
    valid = are_shapes(a, b) & (tail >= 0)
    odds, beyond = _solve(*swap(upper, a, b), jnp.where(valid & (tail > 0), tail, jnp.nan))
    odds = jnp.where(valid, jnp.where(tail > 0, odds, 0), jnp.nan)
    beyond = jnp.where(tail > 0, beyond, 0)
    return jnp.where(upper, 1 / odds, odds), jnp.where(upper, -beyond, beyond)


def _locate(a: Array, b: Array, p: Array, q: Array) -> tuple[Array, Array]:
    """Each of x and 1 - x is solved for, since either may round to 1."""
    return quantile(a, b, p, q), quantile(b, a, q, p)


@elementwise(quantile_slopes(2, _locate, beta_density.log_density, beta_tail.log_tail))
def quantile(a: Array, b: Array, p: Array, q: Array) -> Array:
    """The x at which Beta(a, b) has P(X <= x) = p, given q = 1 - p."""
    odds, beyond = odds_at(a, b, p, q)
    return jnp.where((odds == jnp.inf) | (beyond > 0), 1, odds / (1 + odds) * jnp.exp(beyond))
