"""Calculus on a panel, from values at its Gauss-Lobatto nodes on the last axis."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap
from numpy.polynomial import legendre

T = TypeVar("T")

COUNT = 24

_ROOTS = np.r_[-1, legendre.Legendre.basis(COUNT - 1).deriv().roots().real, 1]
_COEFFICIENTS = np.linalg.inv(legendre.legvander(_ROOTS, COUNT - 1))

NODES = (_ROOTS + 1) / 2  # On [0, 1].
_RUNNING = legendre.legval(_ROOTS, legendre.legint(_COEFFICIENTS, lbnd=-1)) / 2
_SLOPE = legendre.legval(_ROOTS, legendre.legder(_COEFFICIENTS)) * 2
# The very last coefficient is left out, as a derivative has none.
_SUMMARY = _COEFFICIENTS[[0, -3, -2]].T


def _apply(matrix: np.ndarray, values: Array) -> Array:
    return jnp.matmul(values, jnp.asarray(matrix, values.dtype), precision="highest")


def running_integral(values: Array) -> Array:
    """The integral from the first node to each."""
    return _apply(_RUNNING, values)


def slope(values: Array) -> Array:
    return _apply(_SLOPE, values - values[..., :1])


def integral(values: Array) -> tuple[Array, Array]:
    """The integral, and the size of the last Legendre coefficients, which says how rough it is."""
    summary = _apply(_SUMMARY, values)
    return summary[..., 0], lax.stop_gradient(jnp.abs(summary[..., 1]) + jnp.abs(summary[..., 2]))


@custom_vmap
def _any(flags: Array) -> Array:
    """One answer for a whole vmap, under which a cond would otherwise run both its branches."""
    return flags.any()


@_any.def_vmap
def _any_in_batch(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return _any(flags), False


def march(
    unfinished: Callable[[T], Array],
    advance: Callable[[T], T],
    state: T,
    limit: int,
    reversible: bool,
) -> T:
    """Advance up to `limit` times while any lane is unfinished. Finished lanes must not move."""
    if not reversible:
        return lax.while_loop(
            lambda s: (s[0] < limit) & _any(unfinished(s[1])),
            lambda s: (s[0] + 1, advance(s[1])),
            (jnp.int32(0), state),
        )[1]

    # Reverse mode needs a fixed length. Two levels store and skip only its square root.
    def repeat(step: Callable[[T], T], state: T) -> T:
        def turn(state: T, _: None) -> tuple[T, None]:
            return lax.cond(_any(unfinished(state)), step, lambda state: state, state), None

        return lax.scan(jax.checkpoint(turn, prevent_cse=False), state, length=math.isqrt(limit))[0]

    return repeat(partial(repeat, advance), state)


def marching(function: Callable[..., Array]) -> Callable[..., Array]:
    """Compile function(*args, reversible), taking the slower march only for derivatives."""
    fast = jax.custom_jvp(lambda *args: function(*args, reversible=False))
    fast.defjvp(lambda *duals: jax.jvp(partial(function, reversible=True), *duals))
    return jax.jit(fast)
