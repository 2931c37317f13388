"""Newton's method in a location and a bounded spread, from slopes alone.

Sums of millions of float32 values are too rough for a line search, but their slopes keep their
sign. So steps stay within a radius that halves when they turn back. The curvature comes from
differences of slopes, and is reused for as long as steps shrink fast.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxconj.batch.groups import Groups

MAX_STEPS = 100
LEAST_SPREAD = 1e-6
TOLERANCE = {32: 3e-4, 64: 3e-6}
DIFFERENCE = {32: 2e-2, 64: 1e-4}


class Ascent(NamedTuple):
    point: Array  # (location, spread)
    curvature: Array  # Minus the Hessian, per group.
    stale: Array
    radius: Array
    last_step: Array
    last_length: Array
    steps: Array
    converged: Array


def _newton_step(xp: Any, point: Array, slope: Array, curvature: Array, radius: Array) -> Array:
    """Newton's step where the profile is concave, and otherwise uphill to the radius."""
    stiffness = abs(curvature[0, 0])
    coupling = curvature[0, 1] / stiffness
    profile_slope = slope[1] - coupling * slope[0]
    profile_curvature = curvature[1, 1] - coupling * curvature[0, 1]
    concave = profile_curvature * radius[1] > abs(profile_slope)
    spread = xp.where(
        concave, profile_slope / profile_curvature, xp.sign(profile_slope) * radius[1]
    )
    spread = xp.maximum(spread, LEAST_SPREAD - point[1])
    location = xp.clip(slope[0] / stiffness - coupling * spread, -radius[0], radius[0])
    return xp.stack([location, spread])


def ascend(
    groups: Groups[Any], slopes: Callable[[Array], Array], point: Array, curvature: Array
) -> Ascent:
    """Climb from a point, given the mean slopes per group and a curvature (NaN if unknown)."""
    xp, dtype = groups.xp, point.dtype
    info = np.finfo(dtype)
    tolerance, difference = TOLERANCE[info.bits], DIFFERENCE[info.bits]

    def step(state: Ascent) -> Ascent:
        slope = slopes(state.point)

        def measure() -> Array:
            nearby = state.point[None] + difference * xp.eye(2, dtype=dtype)
            return (slope[None] - groups.each(slopes, nearby)).T / difference

        curvature = groups.choose(state.stale, measure, lambda: state.curvature)
        move = _newton_step(xp, state.point, slope, curvature, state.radius)
        # The location counts in units of a typical group's deviation, above its rounding.
        resolved = abs(move[0]) - 4 * info.eps * (1 + abs(state.point[0]))
        length = xp.maximum(resolved * xp.sqrt(1 + abs(curvature[0, 0])), abs(move[1]))
        shrinking = length < 0.1 * state.last_length
        # A reused curvature is trusted only as far as it has been seen to shrink the steps.
        trusted = shrinking & (state.steps > 0) & (length**2 < tolerance * state.last_length)
        overshot = (move * state.last_step < 0) & (abs(move) > 0.5 * abs(state.last_step))
        return Ascent(
            point=state.point + move,
            curvature=curvature,
            stale=~shrinking,
            radius=xp.where(overshot & state.stale, state.radius / 2, state.radius),
            last_step=move,
            last_length=length,
            steps=state.steps + 1,
            converged=trusted | (state.stale & (length < tolerance)),
        )

    def unfinished(state: Ascent) -> Array:
        return ~state.converged & (state.steps < MAX_STEPS) & xp.isfinite(state.point).all()

    start = Ascent(
        point=point,
        curvature=curvature,
        stale=~xp.isfinite(curvature).all(),
        radius=xp.ones(2, dtype),
        last_step=xp.zeros(2, dtype),
        last_length=xp.full((), 0.4, dtype),  # So a first step over 0.04 renews the curvature.
        steps=xp.zeros((), np.int32),
        converged=xp.zeros((), bool),
    )
    return groups.loop(unfinished, step, start)
