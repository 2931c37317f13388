"""Quantiles of X - Y or X / Y, by Newton's steps on the log of the smaller tail."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.fields import Complemented
from jaxconj.decisions.comparing.axis import typical
from jaxconj.decisions.comparing.pair import Pair, exceedance
from jaxconj.decisions.comparing.pieces import Pieces
from jaxconj.distributions.base import Domain
from jaxconj.special.elementwise import width
from jaxconj.special.roots import least_root

TOLERANCE = {32: 1e-5, 64: 1e-10}  # Of the log tail.


def _tail_and_density(pair: Pair, x: Array) -> tuple[Array, Array]:
    return jax.jvp(lambda x: exceedance(pair, x, False), (x,), (-jnp.ones_like(x),))


def _guess(pair: Pair, p: Complemented) -> tuple[Array, bool]:
    """A start from rough centres and spreads, and whether the quantile is a ratio of positives."""
    bulks = [Pieces.of(side).bulk() for side in (pair.x, pair.y)]
    (x, x_spread), (y, y_spread) = ([z[:, 0] for z in typical(bulk)] for bulk in bulks)
    odds = jnp.log(p.value / p.complement)
    z = jnp.sign(odds) * (jnp.sqrt(2.5 * jnp.abs(odds) + 1.2) - 1.2**0.5)
    if not pair.ratio:
        return x - y + z * jnp.hypot(x_spread, y_spread), False
    if all(bulk.domain is not Domain.REAL for bulk in bulks):
        return x / y * jnp.exp(z * jnp.hypot(x_spread / x, y_spread / y)), True
    y = jnp.where(jnp.abs(y) < y_spread, y_spread, y)
    return x / y + z * jnp.hypot(x_spread, x / y * y_spread) / jnp.abs(y), False


@jax.custom_jvp
def _search(pair: Pair, p: Complemented) -> Array:
    (start, positive), eps = _guess(pair, p), float(jnp.finfo(p.value.dtype).eps)
    upper, level = p.value > p.complement, jnp.minimum(p.value, p.complement)

    def newton(x: Array) -> tuple[Array, Array]:
        above, density = _tail_and_density(pair, x)
        tail = jnp.where(upper, above, 1 - above)
        excess = jnp.log(jnp.where(upper, level / tail, tail / level))
        step = excess * tail / density
        better = x * jnp.exp(-step / x) if positive else x - step
        settled = (density > 0) & (jnp.abs(excess) < TOLERANCE[width(x)] + 2 * eps / level)
        # A short step from a pole says nothing.
        usable = (jnp.abs(excess) < 1e-2) | (jnp.abs(step) > 16 * eps * jnp.abs(x))
        return excess, jnp.where(settled, x, jnp.where(usable, better, jnp.nan))

    end = jnp.full_like(start, jnp.inf)
    return least_root(newton, -end, end, jnp.where(jnp.isfinite(start), start, 1 + 0 * level))


@_search.defjvp
def _search_jvp(
    primals: tuple[Pair, Complemented], tangents: tuple[Pair, Complemented]
) -> tuple[Array, Array]:
    """A quantile moves so as to keep its tail. A ratio that is 0 or infinite stays."""
    pair, x = primals[0], _search(*primals)
    density = _tail_and_density(pair, x)[1]
    moves = jnp.isfinite(x) & (density > 0) & ((x != 0) | (not pair.ratio))
    change = jax.jvp(lambda pair: exceedance(pair._shield(~moves), x, True), (pair,), tangents[:1])
    return x, (change[1] + tangents[1].value) * jnp.where(moves, 1 / density, 0)


def quantile(pair: Pair, p: Complemented) -> Array:
    """For a flat batch. On a point mass the quantile moves with that point."""
    x, (values, masses) = _search(pair, p), pair.atoms()
    on = (values == lax.stop_gradient(x)[:, None]) & (masses > 0)
    atom = jnp.where(on & (on.cumsum(axis=1) == 1), values, 0).sum(axis=1)
    return jnp.where(on.any(axis=1), atom, x)
