"""Adaptive integration in log space, for a whole batch at once.

The range is cut into segments. In each, a grid zooms in on the highest point, and Gauss-Lobatto
panels march outward from there with their own step control, as an ODE solver's would. A narrow
peak is found wherever it lies, the accuracy is relative, and memory does not grow with the
number of panels.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import legendre

from jaxconj.special.elementwise import width

NODES = 17
MAX_ZOOMS, MAX_PANELS = 40, 400
TOLERANCE = {32: 1e-7, 64: 1e-14}
REACH = {32: 80.0, 64: 690.0}  # Of a logarithmic variable, before its exponential underflows.

Integrand = Callable[[Array], Array]  # Its argument has two more axes in front of the batch.


def _lobatto() -> tuple[np.ndarray, np.ndarray]:
    """Nodes on [0, 1], and rows that give the mean and the two last Legendre coefficients."""
    nodes = np.r_[-1, legendre.Legendre.basis(NODES - 1).deriv().roots().real, 1]
    return (nodes + 1) / 2, np.linalg.inv(legendre.legvander(nodes, NODES - 1))[[0, -2, -1]]


_NODES, _RULES = _lobatto()


def _leading(values: np.ndarray, like: Array) -> Array:
    return jnp.asarray(values, like.dtype).reshape(-1, *[1] * like.ndim)


def _peaks(log_f: Integrand, low: Array, high: Array) -> tuple[Array, Array, Array]:
    """Each segment's highest point, the log height there and the width over which it holds."""
    eps = float(jnp.finfo(low.dtype).eps)

    def zoom(state: Any) -> Any:
        zooms, low, high, _, _, done = state
        grid = low[None] + (high - low)[None] * _leading(np.linspace(0, 1, NODES), low)
        values = jnp.where((high > low)[None], log_f(grid), -jnp.inf)
        best = jnp.argmax(values, axis=0)
        near = jnp.clip(jnp.stack([best - 1, best, best + 1]), 0, NODES - 1)
        (left, peak, right), heights = (
            jnp.take_along_axis(x, near, axis=0) for x in (grid, values)
        )
        steep = heights[1] - heights.min(axis=0) > 2 + 8 * eps * jnp.abs(heights[1])
        sharp = ~done & steep & (right - left > 8 * eps * jnp.abs(peak))
        return (
            zooms + 1,
            jnp.where(sharp, left, low),
            jnp.where(sharp, right, high),
            peak,
            heights[1],
            ~sharp,
        )

    start = jnp.int32(0), low, high, low, low, jnp.zeros_like(low, bool)
    _, low, high, peak, height, _ = lax.while_loop(
        lambda s: (s[0] < MAX_ZOOMS) & ~s[-1].all(), zoom, start
    )
    return peak, height, (high - low) / (NODES - 1)


class _March(NamedTuple):
    panels: Array
    position: Array
    step: Array
    total: Array


def log_integral(log_f: Integrand, cuts: Sequence[Array], grain: Array | float = 1.0) -> Array:
    """The log of the integral of exp(log_f) from the first to the last of ascending cuts.

    Cuts should separate peaks. The integrand may be rough on a scale of eps (grain + |t|).
    Differentiate it in forward mode, as `elementwise` does.
    """
    moving = jnp.stack(jnp.broadcast_arrays(*cuts))
    edges = lax.stop_gradient(moving)
    # Zeros that carry the derivatives of the two ends, by stretching the variable between them.
    shift, extent = (moving - edges)[None, :1], (edges[-1] - edges[0])[None, None]
    stretch = ((moving - edges)[None, -1:] - shift) / jnp.where(extent > 0, extent, 1)
    eps, tolerance = float(jnp.finfo(edges.dtype).eps), TOLERANCE[width(edges)]
    peak, height, span = _peaks(lambda t: lax.stop_gradient(log_f(t)), edges[:-1], edges[1:])
    top = height.max(axis=0, keepdims=True)
    estimate = jnp.sum(jnp.exp(height - top) * span, axis=0, keepdims=True)
    end = jnp.concatenate([edges[:-1], edges[1:]])

    def advance(march: _March) -> _March:
        remaining = end - march.position
        last = jnp.abs(remaining) <= march.step
        move = jnp.where(last, remaining, jnp.sign(remaining) * march.step)
        t = march.position[None] + move[None] * _leading(_NODES, move)
        logs = log_f(t + shift + stretch * (t - edges[None, :1])) - top[None]
        values, length = jnp.exp(jnp.where(move[None] == 0, -jnp.inf, logs)), jnp.abs(move)
        mean, *tail = (jnp.sum(values * _leading(row, move), axis=0) for row in _RULES)
        roughness = (jnp.abs(tail[0]) + jnp.abs(tail[1])) / mean
        # The rule is exact to twice the degree of those coefficients.
        error = jnp.where(mean > 0, mean * length * roughness**1.8, 0) / (tolerance * estimate)
        rounding = jnp.abs(top) + (grain + jnp.abs(march.position)) * 8 / length
        accepted = ~(error > 1) | (roughness < 8 * eps * rounding)
        growth = jnp.where(accepted, jnp.where(error < 1e-6, 3, 1.2), 0.45).astype(length.dtype)
        return _March(
            march.panels + 1,
            jnp.where(accepted, jnp.where(last, end, march.position + move), march.position),
            lax.stop_gradient(length * growth),
            march.total + jnp.where(accepted, mean * length, 0),
        )

    def unfinished(march: _March) -> Array:
        return jnp.isfinite(top) & (march.position != end) & ~jnp.isnan(march.total)

    peak, span = jnp.concatenate([peak, peak]), jnp.concatenate([span, span])
    start = _March(jnp.int32(0), peak, 2 * span + eps * jnp.abs(peak), jnp.zeros_like(peak))
    march = lax.while_loop(lambda m: (m.panels < MAX_PANELS) & unfinished(m).any(), advance, start)
    value = top[0] + jnp.log(jnp.where(unfinished(march), jnp.nan, march.total).sum(axis=0))
    return jnp.where(top[0] == -jnp.inf, -jnp.inf, value + jnp.log1p(stretch[0, 0]))
