"""Newton's method within a trust region, for a few parameters with lower bounds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxconj.batch.jobs.groups import Groups

MAX_STEPS, PATIENCE = 300, 12
MAX_RADIUS = 4.0
LAST_STEP = 1e-3  # A whole Newton step this short leaves an error of about its square.
NEGLIGIBLE_GAIN = {32: 1e-4, 64: 1e-8}  # Nats.
CHORD_TOLERANCE = {32: 3e-4, 64: 3e-6}
DAMPINGS = 10.0 ** np.arange(-12, 2.1, 0.5)


class Quadratic(NamedTuple):
    """A function about a point. The curvature is minus the Hessian, in the flattened point."""

    value: Array
    slope: Array
    curvature: Array


class Ascent(NamedTuple):
    point: Array
    top: Quadratic
    converged: Array


class Region(NamedTuple):
    """Which of a point's numbers may move, the least that each may be, and its unit of step."""

    free: Any
    least: Any
    strides: Callable[[Array], Array]


class _Step(NamedTuple):
    move: Array
    gain: Array  # As the quadratic predicts it.
    length: Array
    whole: Array  # Whether the radius left it alone.


def _best_step(xp: Any, point: Array, here: Quadratic, region: Region, radius: Any) -> _Step:
    """The best of a ladder of damped steps, which go uphill where the function is convex too."""
    room = (region.least - point).ravel()
    free = region.free.ravel() & ((room < 0) | (here.slope > 0))
    slope = xp.where(free, here.slope, 0)
    curvature = xp.where(free[:, None] & free[None], here.curvature, 0)
    strides = region.strides(point).ravel()
    scale = abs(xp.diagonal(curvature)) + abs(slope) / (radius * strides)
    scale = xp.where(scale > 1e-30, scale, xp.inf) ** -0.5
    values, vectors = xp.linalg.eigh(scale[:, None] * curvature * scale[None])
    damped = abs(values)[None] + DAMPINGS.astype(point.dtype)[:, None]
    moves = ((scale * slope) @ vectors)[None] / damped @ vectors.T * scale[None]
    moves = xp.where(free[None], xp.maximum(moves, room[None]), 0)
    gains = moves @ slope - (moves @ curvature * moves).sum(1) / 2
    lengths = abs(moves / strides[None]).max(1)
    best = xp.argmax(xp.where(lengths <= radius, gains, -xp.inf))
    whole = lengths[0] <= xp.minimum(radius, 2 * lengths[best])
    return _Step(moves[best].reshape(point.shape), gains[best], lengths[best], whole)


class _Climb(NamedTuple):
    reached: Ascent
    step: _Step
    radius: Array
    steps: Array


def unexplored(xp: Any, point: Array) -> Ascent:
    zeros = xp.zeros((point.size, point.size), point.dtype)
    nowhere = Quadratic(xp.full((), -np.inf, point.dtype), zeros[0], zeros)
    return Ascent(point, nowhere, xp.zeros((), bool))


def ascend(
    groups: Groups[Any],
    expand: Callable[[Array], Quadratic],
    point: Array,
    region: Region,
    max_steps: Any = MAX_STEPS,
    enough: Any = 0,
    promise: Any = -np.inf,
) -> Ascent:
    """Climb until a step is tiny, or would gain less than `enough`.

    A climb that is still under the value `promise` after a few steps is given up.
    """
    xp, info = groups.xp, np.finfo(point.dtype)

    def advance(climb: _Climb) -> _Climb:
        (point, here, _), step = climb.reached, climb.step
        trial = xp.maximum(point + step.move, region.least)
        there = expand(trial)
        # A loss within the rounding of the sum is no evidence against a step.
        gain = there.value - here.value + 8 * info.eps * abs(there.value)
        accepted = (gain >= 0) & xp.isfinite(there.value + there.curvature.sum())
        point, here = groups.select(accepted, (trial, there), (point, here))
        wider = xp.clip(2 * step.length, climb.radius, MAX_RADIUS)
        radius = xp.where(accepted & (gain > step.gain / 4), wider, step.length / 3)
        step = _best_step(xp, point, here, region, radius)
        negligible = NEGLIGIBLE_GAIN[info.bits] * xp.minimum(1, abs(here.value) + 1e-6)
        converged = (step.gain <= enough + negligible) | (step.whole & (step.length < LAST_STEP))
        reached = Ascent(point, here, converged & xp.isfinite(here.value))
        return _Climb(reached, step, radius, climb.steps + 1)

    def unfinished(climb: _Climb) -> Array:
        hopeless = (climb.steps >= PATIENCE) & (climb.reached.top.value < promise)
        return (
            ~(climb.reached.converged | hopeless) & (climb.steps < max_steps) & (climb.radius > 0)
        )

    zero = xp.zeros((), point.dtype)
    still = _Step(xp.zeros_like(point), zero, zero, zero > 0)
    start = _Climb(
        unexplored(xp, xp.maximum(point, region.least)), still, zero + 1, xp.zeros((), np.int32)
    )
    (point, top, converged), last, *_ = groups.loop(unfinished, advance, start)
    safe = converged & (last.length < 10 * LAST_STEP)
    return Ascent(
        xp.where(safe, xp.maximum(point + last.move, region.least), point),
        top._replace(value=top.value + xp.where(safe, last.gain, 0)),
        converged,
    )


def polish(
    groups: Groups[Any],
    evaluate: Callable[[Array], tuple[Array, Array]],
    near: Ascent,
    region: Region,
) -> Ascent:
    """Newton's steps with a curvature that is given, for as long as they shrink fast."""
    xp, tolerance = groups.xp, CHORD_TOLERANCE[np.finfo(near.point.dtype).bits]

    def advance(state: tuple[Ascent, Array, Array]) -> tuple[Ascent, Array, Array]:
        (point, top, _), last, steps = state
        top = Quadratic(*evaluate(point), top.curvature)
        step = _best_step(xp, point, top, region, 1)
        shrinking = step.whole & ((step.length < last / 5) | (step.length < tolerance))
        converged = shrinking & (steps > 0) & (step.length**2 <= tolerance * last)
        moved = xp.where(shrinking, xp.maximum(point + step.move, region.least), point)
        top = top._replace(value=top.value + step.gain)
        return Ascent(moved, top, converged), xp.where(shrinking, step.length, -1), steps + 1

    start: Any = near._replace(converged=xp.zeros((), bool)), xp.ones_like(near.top.value), 0
    return groups.loop(lambda state: ~state[0].converged & (state[1] >= 0), advance, start)[0]
