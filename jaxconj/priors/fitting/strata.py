"""A mean for each stratum, integrated out, and one concentration.

On the link scale the strata's means are normal, with a learnt centre and scale; a flat prior
would bias the concentration where strata hold few events. Each is integrated by Gauss-Hermite
quadrature about its mode. The last number of the point's one row is the log of that scale.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxconj.batch.jobs.programs import program
from jaxconj.priors.fitting.ascent import Ascent, Quadratic, ascend
from jaxconj.priors.fitting.frame import Frame, coordinates_of, lifted
from jaxconj.priors.fitting.observations import Observations
from jaxconj.priors.fitting.search import Mixing, Search, first_row
from jaxconj.special.elementwise import width
from jaxconj.special.log_sums import log_sum
from jaxconj.special.segment_sums import segment_sum

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
MODE_STEPS, MODE_TOLERANCE = 40, 0.02
DIFFERENCE = {32: 1e-2, 64: 1e-4}


class Integral(NamedTuple):
    value: Array
    slope: Array
    locations: Array  # For each group, at the mode of its stratum's mean.
    variances: Array  # Of that mean.
    steepness: Array  # Of the slope in the centre.


def _modes(rows: Observations, frame: Frame, row: Array) -> tuple[Array, Array]:
    """Each stratum's likeliest offset from the centre, and its standard deviation."""
    first, *rest = coordinates_of(row, rows.covariates)
    precision = jnp.exp(-2 * row[-1])

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        offsets, _, last, radius, steps = state
        coordinates = [first + offsets[rows.strata], *rest]
        slope = _by_stratum(rows, frame.scores(rows.data, coordinates)[0]) - precision * offsets
        steepness = _by_stratum(rows, frame.quasi_score(rows.data, coordinates)[1]) + precision
        radius = jnp.where(slope * last < 0, abs(last) / 2, jnp.maximum(radius, 1.5 * abs(last)))
        move = jnp.clip(slope / steepness, -radius, radius)
        return offsets + move, steepness**-0.5, move, radius, steps + 1

    def unfinished(state: tuple[Array, ...]) -> Array:
        _, deviations, last, _, steps = state
        return (steps == 0) | (abs(last) > MODE_TOLERANCE * deviations).any() & (steps < MODE_STEPS)

    zeros = jnp.zeros_like(rows.data._size)
    start: tuple[Array, ...] = zeros, zeros, zeros, zeros + 1, jnp.int32(0)
    offsets, deviations, *_ = lax.while_loop(unfinished, step, start)
    return offsets, deviations


def _by_stratum(rows: Observations, values: Array) -> Array:
    return segment_sum(rows.weighted(values), rows.strata, values.size)


@program
def integral(rows: Observations, frame: Frame, row: Array) -> Integral:
    """The total log marginal, whose slopes are the posterior means of those given the offsets."""
    first, *rest = coordinates_of(row, rows.covariates)
    (modes, deviations), scale = _modes(rows, frame, row), jnp.exp(row[-1])
    offsets = modes[None] + deviations[None] * NODES.astype(row.dtype)[:, None]

    def at(offset: Array) -> list[Array]:
        return [first + offset[rows.strata], *rest]

    values = lax.map(lambda offset: frame.log_marginal(rows.data, at(offset)), offsets)
    central = values[len(NODES) // 2]  # Taken out first, or rounding would swamp a large stratum.
    logs = lax.map(lambda value: _by_stratum(rows, value - central), values)
    rule = np.log(WEIGHTS / WEIGHTS.sum()) + NODES**2 / 2
    logs += rule.astype(row.dtype)[:, None] - (offsets / scale) ** 2 / 2
    totals = log_sum(logs)
    shares = jnp.exp(logs - totals[None])

    def slopes(node: tuple[Array, Array]) -> Array:
        scores = lifted(frame.scores(rows.data, at(node[0])), rows.covariates)
        return jnp.stack([rows.weighted(node[1][rows.strata] * x).sum() for x in scores])

    present = _by_stratum(rows, rows.counted) > 0
    value, in_centre, in_scale, steepness = (
        jnp.where(present, x, 0).sum()
        for x in (
            totals + jnp.log(deviations / scale),
            (shares * offsets).sum(0) / scale**2,
            (shares * (offsets / scale) ** 2).sum(0) - 1,
            (1 - (deviations / scale) ** 2) / scale**2,
        )
    )
    slope = lax.map(slopes, (offsets, shares)).sum(0).at[len(rows.covariates)].set(in_centre)
    return Integral(
        rows.weighted(central).sum() + value,
        jnp.append(slope, in_scale),
        at(modes)[0],
        deviations[rows.strata] ** 2,
        steepness,
    )


@jax.jit(static_argnums=1)
def _preference(frame: Frame, centre: int, row: Array) -> tuple[Array, Array]:
    """A weak log prior and its slopes, which keep the centre and scale of few strata finite."""

    def log_prior(row: Array) -> Array:
        return (
            frame.kind._log_location_prior(row[centre])
            + 2 * row[-1]
            - 1.5 * jnp.logaddexp(0, 2 * row[-1])
        )

    return jax.value_and_grad(log_prior)(row)


def search_strata(search: Search) -> Mixing:
    groups, frame, xp = search.groups, search.frame, search.groups.xp
    row, count = first_row(groups, frame), xp.ones((), int)
    difference, is_scale = DIFFERENCE[width(row)], np.arange(len(row)) == len(row) - 1

    def preference(row: Array) -> list[Array]:
        return list(map(xp.asarray, _preference(frame, len(groups.batch.covariates), row)))

    def evaluate(row: Array) -> tuple[Array, Array]:
        value, slope, *_ = groups.total(integral, frame, row)  # One chunk, so one term.
        prior, pull = preference(row)
        return value + prior, slope + pull

    def expand(point: Array) -> Quadratic:
        shifts = difference * np.eye(len(row) + 1, len(row), -1, row.dtype)
        values, slopes = groups.each(evaluate, point + shifts)
        changes = (slopes[:1] - slopes[1:]) / difference
        curvature = xp.where(np.tri(len(row), dtype=bool), changes, changes.T)
        return Quadratic(values[0], slopes[0], curvature)

    region = search.region(row[None], count)._replace(free=np.ones((1, len(row)), bool))
    start = xp.where(is_scale, -1, row)[None]
    point, top, converged = ascend(groups, expand, start, region, enough=1e-6)
    top = top._replace(value=top.value - preference(point[0])[0])
    return Mixing(Ascent(point, top, converged), count)
