"""The best arm from densities alone, for the families that have a `Line`.

A test's arms share panels, which march from the better end until one arm has no mass left. The
running integral of each density is that arm's tail, so no tail function is called. This is
Lobatto collocation, whose error is about the square of the interpolation's.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.decisions.comparing.arms import Arms, Outcome
from jaxconj.decisions.comparing.lines import LINES
from jaxconj.special import panels
from jaxconj.special.elementwise import swap, width
from jaxconj.special.quadrature import REACH

MAX_PANELS = 256
DEPTH = {32: 17.0, 64: 29.0}  # Nats of each arm's tails that are left out.
TOLERANCE = {32: 1e-7, 64: 1e-12}
SPAN_SHARE = 0.4  # The most of an arm's span that one panel takes.
KNEE_STEP = 5.0


class _March(NamedTuple):
    position: Array
    step: Array
    behind: Array  # The arm's probability of being worse than the position.
    prob: Array
    moment: Array  # About its own mean, over the values at which it wins.


def _squared_error(mass: Array, roughness: Array) -> Array:
    return roughness * jnp.where(roughness < mass, roughness / mass, 1)


def by_density(posterior: Any, arms: Arms, sign: Array, reversible: bool) -> Outcome:
    kind, fixed = LINES[type(posterior)], lax.stop_gradient(posterior)
    line, bits, eps = kind(posterior), width(sign), float(jnp.finfo(sign.dtype).eps)
    before, after = swap(sign > 0, *kind(fixed).span(DEPTH[bits]))

    def seen_from(rows: Array) -> tuple[Any, Array]:
        origin = jax.tree.map(lambda x: x[rows], fixed)
        return origin, -sign * line.peak(origin)

    # Positions grow toward the worse end. They count from the peak of the arm that ends first,
    # since every other that matters is at least as wide as it is far from there.
    rows = jnp.arange(before.size, dtype=jnp.int32)
    pivot = arms.least(rows)
    for _ in range(2):  # From afar, narrow arms may look alike.
        pivot = arms.row_of_least(seen_from(pivot)[1] + after)
    origin, peak = seen_from(pivot)
    centre, knee = lax.stop_gradient(peak), kind(fixed).knee()
    start, span = centre - before, before + after
    end = arms.least(centre + after)
    columns = kind(jax.tree.map(lambda x: x[:, None], posterior))
    height, nodes = line.height(), jnp.asarray(panels.NODES, sign.dtype)[None]

    def unfinished(march: _March) -> Array:
        return ~arms.alone & (march.position < end)

    def furthest(march: _March) -> Array:
        """A panel must not be so long that its nodes miss a feature of any arm."""
        room = SPAN_SHARE * span
        if knee is not None:
            ahead = centre - sign * knee - march.position
            room = jnp.minimum(room, jnp.maximum(KNEE_STEP, jnp.maximum(0.8 * ahead, -4 * ahead)))
        limit = arms.least(jnp.maximum(start, march.position + room))
        return jnp.minimum(jnp.minimum(limit, end), march.position + march.step)

    def advance(march: _March) -> _March:
        target = lax.stop_gradient(jnp.where(unfinished(march), furthest(march), march.position))
        step = target - march.position
        # A long panel would magnify the density at the very start of a narrow arm.
        weight = jnp.where((target <= start) & (step > span), 0, step) * height
        offset, length, weight = lax.optimization_barrier(
            (sign * (peak - march.position), sign * step, weight)
        )
        drop, excess = columns.at(offset[:, None] - length[:, None] * nodes)
        density = lax.optimization_barrier(weight[:, None] * jnp.exp(-drop))
        behind = jnp.maximum(march.behind[:, None] - panels.running_integral(density), eps)
        winning = density * (arms.product(behind) / behind)
        # The pivot's whole moment is 0. Taking it away leaves small terms when it is far ahead.
        moment = (winning - jnp.where((rows == pivot)[:, None], density, 0)) * excess
        (mass, rough), (prob, rougher) = panels.integral(density), panels.integral(winning)
        error = arms.total(
            lax.stop_gradient(_squared_error(mass, rough) + _squared_error(prob, rougher))
        )
        accepted = ~(error > TOLERANCE[bits])
        growth = jnp.where(error < 1e-4 * TOLERANCE[bits], 4 * step, 1.2 * step)
        return _March(
            jnp.where(accepted, target, march.position),
            jnp.where(accepted, jnp.maximum(march.step, growth), 0.6 * step),
            march.behind - jnp.where(accepted, mass, 0),
            march.prob + jnp.where(accepted, prob, 0),
            march.moment + jnp.where(accepted, panels.integral(moment)[0], 0),
        )

    zero = jnp.zeros_like(start)
    first = _March(arms.least(start), zero + jnp.inf, zero + 1, zero, zero)
    march = panels.march(unfinished, advance, first, MAX_PANELS, reversible)
    near = kind(origin).at(-sign * peak)[1]
    mean = sign * jnp.where(jnp.abs(peak) < REACH[bits], near, posterior._mean() - origin._mean())
    best = arms.total(sign * march.moment + march.prob * mean)
    best /= jnp.where(arms.alone, 1, arms.total(march.prob))
    return Outcome(march.prob, best - mean, ~unfinished(march))
