"""The best arm from tails alone, for any scalar posterior.

A test's arms share panels, which march from the better end until the leader, the arm with the best
mean, has no mass left. A point mass takes a panel of no length, and so does the mass beyond each
end of the axis. Only the leader's loss is an integral; the others' add their gaps in mean.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxconj.decisions.comparing.arms import Arms, Outcome
from jaxconj.decisions.comparing.axis import Axis, typical
from jaxconj.decisions.comparing.pieces import Pieces
from jaxconj.decisions.comparing.stieltjes import MAX_PANELS, NEGLIGIBLE, NOISE_GAIN, Cursor
from jaxconj.special import panels
from jaxconj.special.elementwise import swap, width

STEEP = 30


class _March(NamedTuple):
    cursor: Cursor
    begun: Array
    spent: Array  # The rank of the last stop that was passed.
    reached: Array  # The rank of the last node.
    prob: Array
    loss: Array


def _gaps(posterior: Any, arms: Arms, sign: Array, reversible: bool) -> tuple[Array, Array]:
    """Which arm leads, and by how much. Infinite means may leave no loss finite."""
    if reversible:
        posterior = posterior._shield(~jnp.isfinite(lax.stop_gradient(posterior)._mean()))
    mean = sign * posterior._mean()
    leader = arms.row_of_least(-mean)
    leads = leader == jnp.arange(mean.size, dtype=leader.dtype)
    gap = jnp.where(leads, 0, mean[leader] - mean)
    return leads[:, None], jnp.where(arms.any(jnp.isnan(gap)), jnp.inf, gap)[:, None]


def by_tails(posterior: Any, arms: Arms, sign: Array, reversible: bool) -> Outcome:
    eps, pieces = float(jnp.finfo(sign.dtype).eps), Pieces.of(posterior)
    (leads, gap), bulk = _gaps(posterior, arms, sign, reversible), pieces.bulk()
    pivot = arms.row_of_least((3 * bulk.scale - sign * bulk.centre)[:, 0])  # Surest to be good.
    axis = Axis(bulk.domain, bulk.centre[pivot], -sign * bulk.scale[pivot])
    origin, spread = axis.point(axis.centre).value, arms.most(typical(bulk)[1])
    spread = jnp.where(arms.least(lax.stop_gradient(gap)) < jnp.inf, spread, jnp.inf)

    # A rank is a value, signed so as to grow toward the worse end.
    stops = jnp.concatenate([pieces.points, pieces.edges()], axis=1)
    finite = jnp.isfinite(stops)
    stops = jnp.where(finite, -sign * jnp.where(finite, stops, 0), jnp.inf)
    ranks = stops[:, : pieces.points.shape[1]]

    def advance(march: _March) -> _March:
        cursor, first = march.cursor, ~march.begun
        ahead = jnp.where(stops > march.spent, stops, jnp.inf)
        rank = jnp.where(first, -jnp.inf, arms.least(ahead.min(1, keepdims=True)))
        inner = jnp.isfinite(rank)
        stop = axis.position(-sign * jnp.where(inner, rank, 0))
        stop = jnp.where(inner, stop, lax.stop_gradient(jnp.sign(rank)) * axis.far)
        panel, jump = cursor.panel(axis, stop), stop <= cursor.position
        last, share = jump & (rank == jnp.inf), jnp.where(jump, panel.ramp, 0)

        behind, passed = map(panel.even, swap(sign < 0, *axis.tails(pieces.smooth, panel.t)))
        moved = jnp.where(last, behind * share, jnp.where(first, passed * (share - 1), 0))
        falling = pieces.mass(ranks == rank)
        passed += moved + pieces.mass(ranks <= march.spent) + falling * share
        behind += pieces.mass(ranks > rank) + falling * (1 - share) - moved
        early = passed < 0.5
        logs = jnp.where(
            early, jnp.log1p(-jnp.where(early, passed, 0)), jnp.log(jnp.maximum(behind, eps**2))
        )
        rivals = arms.total(jnp.where(leads, 0, logs))
        others = jnp.exp(rivals + arms.total(jnp.where(leads, logs, 0)) - logs)
        prob, error = panel.integral(others, jnp.where(early[:, -1:], passed, -behind))

        nodes = jnp.where(jump & inner, rank, -sign * axis.point(panel.t).value)
        beaten = jnp.where(leads, -behind * jnp.expm1(rivals), 0)
        loss, loss_error = panel.integral(beaten, nodes)
        # Where values span orders of magnitude, a shorter panel would round less.
        sizes = spread + jnp.abs(nodes + sign * origin)
        size, most = sizes.max(1, keepdims=True), beaten.max(1, keepdims=True)
        steep = ~panel.tied & (size > STEEP * sizes.min(1, keepdims=True))
        loss_error += jnp.where(steep, NOISE_GAIN * eps * size * most, 0)
        # A point mass outside the axis's domain leaves a stretch with no panel.
        loss += jnp.where(first, 0, nodes[:, :1] - march.reached) * beaten[:, :1]
        error = arms.most(lax.stop_gradient(error + loss_error / (spread + jnp.abs(march.loss))))
        stake = behind[:, -1:] * (1 + jnp.abs(nodes[:, -1:] + sign * origin) / spread)
        last |= arms.any(leads & ~(stake > NEGLIGIBLE[width(sign)]))
        cursor, accepted = cursor.after(panel, error, last)
        return _March(
            cursor,
            march.begun | accepted,
            lax.stop_gradient(jnp.where(accepted & jump, rank, march.spent)),
            jnp.where(accepted, nodes[:, -1:], march.reached),
            march.prob + jnp.where(accepted, prob, 0),
            march.loss + jnp.where(accepted, loss, 0),
        )

    zero = jnp.zeros_like(origin)
    cursor = Cursor.start(axis, ~(arms.alone | arms.any(posterior._any(jnp.isnan)))[:, None])
    start = _March(cursor, zero > 0, zero - jnp.inf, zero, zero, zero)
    march = panels.march(lambda march: march.cursor.live, advance, start, MAX_PANELS, reversible)
    loss = jnp.where(gap < jnp.inf, arms.total(march.loss) + gap, jnp.inf)
    return Outcome(march.prob[:, 0], loss[:, 0], ~march.cursor.live[:, 0])
