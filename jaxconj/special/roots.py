"""Roots of increasing functions, for a whole batch at once."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxconj.special.elementwise import width

NEWTON_STEPS, SECANT_STEPS = 16, 6


class _Search(NamedTuple):
    steps: Array
    low: Array
    high: Array
    x: Array
    done: Array


def _ordinal(bits: Array) -> Array:
    """Turns a float's bits into integers in the floats' order, and back."""
    return jnp.where(bits < 0, bits ^ jnp.iinfo(bits.dtype).max, bits)


def _halfway(low: Array, high: Array) -> Array:
    """The float with equally many floats to either end, so that bisection needs no scale."""
    integer = jnp.dtype(f"int{width(low)}")
    first, last = (_ordinal(lax.bitcast_convert_type(x, integer)) for x in (low, high))
    middle = lax.bitcast_convert_type(
        _ordinal((first >> 1) + (last >> 1) + (first & last & 1)), low.dtype
    )
    return jnp.where(jnp.abs(middle) < jnp.finfo(low.dtype).tiny, 0, middle)


def least_root(
    function: Callable[[Array], tuple[Array, Array]],
    low: Array,
    high: Array,
    start: Array,
    *,
    whole: bool = False,
    tolerance: float = 0,
) -> Array:
    """The least x in [low, high] at which an increasing function, perhaps with jumps, is >= 0.

    The function returns its value and a better x, such as Newton's; returning x itself declares
    a root. Bisection takes over when that leaves the bracket or is slow, and it cannot take more
    steps than a float has bits. `whole` keeps to whole numbers, and a step under `tolerance` is
    the last.
    """
    eps, tiny = float(jnp.finfo(start.dtype).eps), float(jnp.finfo(start.dtype).tiny)

    def step(search: _Search) -> _Search:
        value, better = function(search.x)
        low = jnp.where(value < 0, search.x, search.low)
        high = jnp.where(value < 0, search.high, search.x)
        middle = _halfway(low, high)
        enough = tolerance + 16 * eps * jnp.abs(search.x)
        if whole:
            middle, enough = jnp.maximum(jnp.floor(middle), low + 1), jnp.zeros_like(low)
        close = jnp.abs(better - search.x) <= enough
        exhausted = ~((low < middle) & (middle < high)) | jnp.isnan(value)
        trusted = (low < better) & (better < high) & (search.steps < NEWTON_STEPS)
        x = jnp.where(close | trusted, better, jnp.where(exhausted, high, middle))
        x = jnp.where(search.done, search.x, jnp.where(jnp.isnan(value), jnp.nan, x))
        return _Search(search.steps + 1, low, high, x, search.done | close | exhausted)

    def unfinished(search: _Search) -> Array:
        return ~jnp.all(search.done) & (search.steps < NEWTON_STEPS + width(start) + 2)

    below = low - (jnp.ceil(eps * low + eps) if whole else eps * jnp.abs(low) + tiny)
    return lax.while_loop(
        unfinished, step, _Search(jnp.int32(0), below, high, start, low == high)
    ).x


def secant_root(
    function: Callable[[Array], Array],
    start: Array,
    beside: Array,
    tolerance: Array,
    *,
    geometric: bool,
) -> Array:
    """An x at which an increasing function is within `tolerance` of 0, or jumps over it.

    For functions whose derivative is costly. The value should be about 1 higher at `beside` than
    at `start`. Secants are drawn against log x if `geometric`, or if the points are far apart.
    """
    eps = float(jnp.finfo(start.dtype).eps)

    def step(state: tuple[_Search, Array, Array]) -> tuple[_Search, Array, Array]:
        (steps, low, high, x, done), last, last_value = state
        value = function(x)
        last_value = jnp.where(steps == 0, value + 1, last_value)
        low, high = jnp.where(value < 0, x, low), jnp.where(value < 0, high, x)
        share, span = value / (value - last_value), jnp.log(last / x)
        in_logs = jnp.isfinite(span) & (geometric | (jnp.abs(span) > 5))
        move = jnp.where(in_logs, x * jnp.expm1(share * span), share * (last - x))
        better = x - jnp.sign(value) * jnp.maximum(jnp.abs(move), eps * jnp.abs(x))
        gaining = (steps < SECANT_STEPS) | (jnp.abs(value) < jnp.abs(last_value) / 2)
        trusted = (low < better) & (better < high) & gaining & (steps < width(x))
        middle = _halfway(low, high)
        exhausted, close = ~((low < middle) & (middle < high)), jnp.abs(value) < tolerance
        jump = jnp.where(low == -jnp.inf, low, high)
        following = jnp.where(exhausted, jump, jnp.where(trusted, better, middle))
        following = jnp.where(done | close, x, jnp.where(jnp.isnan(value), jnp.nan, following))
        done |= close | exhausted | jnp.isnan(value)
        return _Search(steps + 1, low, high, following, done), x, value

    end = jnp.full_like(start, jnp.inf)
    first = _Search(jnp.int32(0), -end, end, start, jnp.zeros_like(start, bool)), beside, end
    return lax.while_loop(lambda state: ~state[0].done.all(), step, first)[0].x
