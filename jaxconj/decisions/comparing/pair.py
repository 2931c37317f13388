"""The upper tail of X - Y or X / Y, as the mean over Y of a tail of X."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.fields import Complemented
from jaxconj.batch.record import Batch, Shape
from jaxconj.decisions.comparing.axis import Axis
from jaxconj.decisions.comparing.pieces import Pieces
from jaxconj.decisions.comparing.stieltjes import MAX_PANELS, NEGLIGIBLE, Cursor
from jaxconj.special import panels
from jaxconj.special.elementwise import width


class Pair(Batch):
    """Two posteriors, and whether they are divided or subtracted."""

    x: Any
    y: Any
    ratio: bool

    _static = ("ratio",)

    @property
    def batch_shape(self) -> Shape:
        return self.x.batch_shape

    def atoms(self) -> tuple[Array, Array]:
        """The values and masses that two point masses give, a column for each choice of two."""
        x, y = Pieces.of(self.x), Pieces.of(self.y)
        first, second = x.points[:, :, None], y.points[:, None]
        if self.ratio:
            pole = lax.stop_gradient(first / 0)
            values = jnp.where(second == 0, pole, first / jnp.where(second == 0, 1, second))
        else:
            values = first - second
        masses = x.masses[:, :, None] * y.masses[:, None]
        return lax.collapse(values, 1, 3), lax.collapse(masses, 1, 3)


class _Boundary(NamedTuple):
    """The line x = slope y + shift, on which the difference or ratio equals the threshold."""

    slope: Array
    shift: Array

    def x_at(self, y: Complemented) -> Complemented:
        x = self.slope * y.value + self.shift
        exact = self.slope * y.complement + ((1 - self.slope) - self.shift)
        cancels = (jnp.abs(self.slope) > 2) & (jnp.abs(y.complement) > 0.5)
        return Complemented(x, jnp.where(cancels, 1 - x, exact))

    def blur(self, y: Complemented) -> Array:
        """The share of a panel's length by which adding the shift rounds its nodes."""
        length = jnp.maximum(*(jnp.abs(z[:, -1:] - z[:, :1]) for z in (y.value, y.complement)))
        rounding = jnp.finfo(length.dtype).eps * jnp.abs(self.shift)
        return lax.stop_gradient(jnp.where(self.shift == 0, 0, rounding / length))

    def y_at(self, x: Array) -> Array:
        """Infinite where it is never met, with the sign that a slope just over 0 would give."""
        met = jnp.isfinite(x) & (self.slope != 0)
        y = (jnp.where(met, x, 0) - self.shift) / jnp.where(met, self.slope, 1)
        return jnp.where(met, y, jnp.where(x > self.shift, jnp.inf, -jnp.inf).astype(y.dtype))


def _over_points(pair: Pair, boundary: _Boundary) -> Array:
    """The part in which Y is on a point mass and X is not."""
    x, y = Pieces.of(pair.x), Pieces.of(pair.y)
    point = boundary.x_at(Complemented.at(y.points))
    upper = (y.points >= 0) | (not pair.ratio)
    total = jnp.zeros_like(y.points)
    for log_weights, parts in x.smooth if total.size else []:
        parts = jax.tree.map(lambda x: x[..., None], parts)
        logs = parts._log_tail(jax.tree.map(lambda x: x[None], point), upper[None])
        total += jnp.exp(log_weights[..., None] + logs).sum(axis=0)
    return (total * y.masses).sum(axis=1)


def _over_smooth(pair: Pair, boundary: _Boundary, live: Array, reversible: bool) -> Array:
    """The part in which Y is not on a point mass."""
    x, y = Pieces.of(pair.x), Pieces.of(pair.y)
    axis = Axis(*y.bulk())
    crossings, zero = axis.position(boundary.y_at(x.points)), jnp.zeros_like(axis.centre)
    turn = axis.position(zero) if pair.ratio else zero - axis.far  # Below it, Y is negative.
    edges = axis.position(jnp.concatenate([boundary.y_at(x.edges()), y.edges()], axis=1))
    stops = jnp.concatenate([crossings, turn, edges], axis=1)

    def advance(state: tuple[Cursor, Array]) -> tuple[Cursor, Array]:
        cursor, total = state
        stop = jnp.where(stops > cursor.position, stops, axis.far).min(1, keepdims=True)
        panel = cursor.panel(axis, stop)
        panel = panel._replace(blur=panel.blur + boundary.blur(axis.point(panel.t)))

        passed, behind = map(panel.even, axis.tails(y.smooth, panel.t))
        below, above = map(panel.even, axis.tails(x.smooth, panel.t, boundary.x_at))
        over = (cursor.position < crossings) == (boundary.slope >= 0)
        weight = jnp.where(cursor.position < turn, below + x.mass(~over), above + x.mass(over))
        rising = jnp.where(passed[:, -1:] < behind[:, -1:], passed, -behind)
        part, error = panel.integral(weight, rising)
        # Mass beyond either end of the axis counts as on it.
        last = (panel.end >= axis.far) | ~(behind[:, -1:] > NEGLIGIBLE[width(part)])
        part += jnp.where(cursor.position <= -axis.far, passed[:, :1] * weight[:, :1], 0)
        part += jnp.where(last, behind[:, -1:] * weight[:, -1:], 0)
        cursor, accepted = cursor.after(panel, error, last)
        return cursor, total + jnp.where(accepted, part, 0)

    start = Cursor.start(axis, live[:, None]), zero
    cursor, total = panels.march(lambda s: s[0].live, advance, start, MAX_PANELS, reversible)
    return jnp.where(cursor.live, jnp.nan, total)[:, 0]


def exceedance(pair: Pair, threshold: Array, reversible: bool) -> Array:
    """P(X - Y > threshold) or P(X / Y > threshold), for a flat batch."""
    bad = pair._any(jnp.isnan) | jnp.isnan(threshold)
    pair, column = pair._shield(bad), jnp.where(bad, 0, threshold)[:, None]
    one = jnp.ones_like(column)
    boundary = _Boundary(column, 0 * one) if pair.ratio else _Boundary(one, column)
    values, masses = pair.atoms()
    total = jnp.where(values > column, masses, 0).sum(axis=1) + _over_points(pair, boundary)
    if Pieces.of(pair.y).smooth:
        total += _over_smooth(pair, boundary, ~bad, reversible)
    total += lax.stop_gradient(jnp.clip(total, 0, 1) - total)
    return jnp.where(bad | (jnp.isnan(values) & (masses > 0)).any(axis=1), jnp.nan, total)
