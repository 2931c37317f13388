"""Roots of increasing functions, for a whole batch at once."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.special.elementwise import once, width

NEWTON_STEPS, SECANT_STEPS = 16, 6
MANY_LANES, STRAGGLERS = 2**13, 16  # One lane in so many is a straggler.

Improver = Callable[[Array], tuple[Array, Array, Array]]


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


def householder_gain(rise: Array, first: Array, second: Array, third: Array) -> Array:
    """The factor that makes Newton's step on a log tail one of order five, or 1 if far off.

    The step changes the log tail by `rise`. The rest are the derivatives of the log density,
    each times that power of the step.
    """
    # From here on they are those of the log hazard.
    first -= rise
    second -= rise * first
    third -= rise * (first * first + second)
    c2, c3 = first / 2, (first * first + second) / 6
    c4 = (first * (first * first + 3 * second) + third) / 24
    gain = once((1 + 2 * c2 + c3) / (1 + 3 * c2 + 2 * c3 + c2 * c2 + c4))
    return jnp.where((jnp.abs(first) < 1.5) & (gain > 0.3) & (gain < 4), gain, 1)


def has_stragglers(x: Array) -> bool:
    """Whether a batch is so large that its slowest lanes are worth a second, smaller loop.

    Across devices they are not, as gathering them would take communication.
    """
    on_one_device = jax.typeof(x).sharding.mesh.are_all_axes_manual or (
        jax.typeof(x).sharding.mesh.size <= 1
    )
    return isinstance(x.size, int) and x.size >= MANY_LANES and on_one_device


def _step(function: Improver, whole: bool, search: _Search) -> _Search:
    value, better, last = function(search.x)
    low = jnp.where(value < 0, search.x, search.low)
    high = jnp.where(value < 0, search.high, search.x)
    middle = _halfway(low, high)
    if whole:
        middle = jnp.maximum(jnp.floor(middle), low + 1)
    exhausted = ~((low < middle) & (middle < high)) | jnp.isnan(value)
    trusted = (low < better) & (better < high) & (search.steps < NEWTON_STEPS)
    x = jnp.where(last | trusted, better, jnp.where(exhausted, high, middle))
    x = jnp.where(search.done, search.x, jnp.where(jnp.isnan(value), jnp.nan, x))
    return _Search(search.steps + 1, low, high, x, search.done | last | exhausted)


def _advance(function: Improver, whole: bool, search: _Search, left: int) -> _Search:
    """Steps until at most so many lanes are left."""

    def unfinished(search: _Search) -> Array:
        waiting = (~search.done).sum(dtype=jnp.int32) > left if left else ~search.done.all()
        return waiting & (search.steps < NEWTON_STEPS + width(search.x) + 2)

    return lax.while_loop(unfinished, partial(_step, function, whole), search)


def least_root(
    function: Callable[[Any, Array], tuple[Array, Array, Array]],
    lanes: Any,
    low: Array,
    high: Array,
    start: Array,
    *,
    whole: bool = False,
    rough: bool = False,
) -> Array:
    """The least x in [low, high] at which an increasing function, perhaps with jumps, is >= 0.

    function(lanes, x) returns its value, a better x such as Newton's, and whether that is the
    root. Bisection takes over when it leaves the bracket or is slow, and cannot take more steps
    than a float has bits. `whole` keeps to whole numbers.

    The arrays in `lanes` begin with the axes of x, so that the slowest few can finish in a batch
    of their own; `rough` leaves them unfinished. With None, all wait for the slowest.
    """
    eps, tiny = float(jnp.finfo(start.dtype).eps), float(jnp.finfo(start.dtype).tiny)
    below = low - (jnp.ceil(eps * low + eps) if whole else eps * jnp.abs(low) + tiny)
    few = start.size // STRAGGLERS if lanes is not None and has_stragglers(start) else 0
    search = _Search(jnp.int32(0), below, high, start, low == high)
    search = _advance(partial(function, lanes), whole, search, few)
    if rough or not few:
        return search.x

    waiting = jnp.cumsum(~search.done.ravel(), dtype=jnp.int32)
    rows = jnp.searchsorted(waiting, jnp.arange(1, few + 1, dtype=jnp.int32))

    def taken(x: Array) -> Array:
        return x.reshape(start.size, *x.shape[start.ndim :]).at[rows].get(mode="clip")

    lanes, state = lax.optimization_barrier(jax.tree.map(taken, (lanes, search[1:])))
    x = _advance(partial(function, lanes), whole, _Search(search.steps, *state), 0).x
    return search.x.ravel().at[rows].set(x, mode="drop").reshape(start.shape)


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
