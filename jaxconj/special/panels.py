"""Calculus on a panel, from values at its Gauss-Lobatto nodes on the last axis."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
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


def march(
    unfinished: Callable[[T], Array],
    advance: Callable[[T], T],
    state: T,
    limit: int,
    differentiable: bool,
) -> T:
    """Advance while any lane is unfinished. Reverse mode needs the slower loop of fixed length."""
    if not differentiable:
        return lax.while_loop(
            lambda s: (s[0] < limit) & unfinished(s[1]).any(),
            lambda s: (s[0] + 1, advance(s[1])),
            (jnp.int32(0), state),
        )[1]

    def turn(state: T, _: None) -> tuple[T, None]:
        return lax.cond(unfinished(state).any(), advance, lambda state: state, state), None

    return lax.scan(jax.checkpoint(turn, prevent_cse=False), state, length=limit)[0]
