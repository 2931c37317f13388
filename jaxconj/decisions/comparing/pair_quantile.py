"""Quantiles of X - Y or X / Y, by secants on the normal score of the tail."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.fields import Complemented
from jaxconj.decisions.comparing.axis import typical
from jaxconj.decisions.comparing.pair import Pair, exceedance
from jaxconj.decisions.comparing.pieces import Pieces
from jaxconj.distributions.base import Domain
from jaxconj.special import normal
from jaxconj.special.elementwise import width
from jaxconj.special.roots import secant_root

TOLERANCE = {32: 3e-6, 64: 1e-10}  # Of the normal score.


def _guess(pair: Pair, z: Array) -> tuple[Array, bool]:
    """Rough quantiles at these normal scores, and whether they are ratios of positives."""
    bulks = [Pieces.of(side).bulk() for side in (pair.x, pair.y)]
    (x, x_spread), (y, y_spread) = (typical(bulk) for bulk in bulks)
    if not pair.ratio:
        return x - y + z * jnp.hypot(x_spread, y_spread), False
    if all(bulk.domain is not Domain.REAL for bulk in bulks):
        return x / y * jnp.exp(z * jnp.hypot(x_spread / x, y_spread / y)), True
    y = jnp.where(jnp.abs(y) < y_spread, y_spread, y)
    return x / y + z * jnp.hypot(x_spread, x / y * y_spread) / jnp.abs(y), False


@jax.custom_jvp
def _search(pair: Pair, p: Complemented) -> Array:
    score, eps = normal.quantile(p.value, p.complement), float(jnp.finfo(p.value.dtype).eps)
    guesses, positive = _guess(pair, jnp.stack([score, score + 1], axis=1))
    start, beside = jnp.nan_to_num(guesses).T
    tolerance = TOLERANCE[width(score)] + eps * jnp.exp(score**2 / 2).clip(max=1e4)
    if not (Pieces.of(pair.x).smooth or Pieces.of(pair.y).smooth):
        tolerance *= 0  # A flat stretch at the level is passed, so as to end on a point.

    def excess(x: Array) -> Array:
        above = exceedance(pair, x, False)
        return normal.quantile(1 - above, above).clip(-9, 9) - score.clip(-8, 8)

    return secant_root(excess, start, beside, tolerance, geometric=positive)


@_search.defjvp
def _search_jvp(
    primals: tuple[Pair, Complemented], tangents: tuple[Pair, Complemented]
) -> tuple[Array, Array]:
    """A quantile moves so as to keep its tail. A ratio that is 0 or infinite stays."""
    pair, x = primals[0], _search(*primals)
    density = jax.jvp(lambda x: exceedance(pair, x, False), (x,), (-jnp.ones_like(x),))[1]
    moves = jnp.isfinite(x) & (density > 0) & ((x != 0) | (not pair.ratio))
    change = jax.jvp(lambda pair: exceedance(pair._shield(~moves), x, True), (pair,), tangents[:1])
    return x, (change[1] + tangents[1].value) * jnp.where(moves, 1 / density, 0)


def quantile(pair: Pair, p: Complemented) -> Array:
    """For a flat batch. On a point mass the quantile moves with that point."""
    x, (values, masses) = _search(pair, p), pair.atoms()
    on = (values == lax.stop_gradient(x)[:, None]) & (masses > 0)
    atom = jnp.where(on & (on.cumsum(axis=1) == 1), values, 0).sum(axis=1)
    return jnp.where(on.any(axis=1), atom, x)
