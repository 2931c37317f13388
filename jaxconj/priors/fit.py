"""Learning a prior from the groups, by maximum marginal likelihood.

The search runs in a location and the spread log(1 + largest size / concentration), which is
logarithmic where groups differ and puts complete pooling at a finite point. It scans
concentrations and converges on a sample of the groups, then finishes on all of them.
"""

from enum import IntEnum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxconj.batch.checks import InputError
from jaxconj.batch.groups import CHUNK, Groups, run
from jaxconj.batch.record import Record, is_traced
from jaxconj.distributions.base import Distribution
from jaxconj.likelihoods.fittable import FittableData
from jaxconj.likelihoods.pairing import check_data
from jaxconj.priors.ascent import LEAST_SPREAD, Ascent, ascend

SCAN_POINTS, SCAN_GROUPS = 32, 4096
# Concentrations that stand for the two limits; the second is per unit of the largest group.
UNPOOLED, POOLED = 1e-9, 1e12


class FitStatus(IntEnum):
    CONVERGED = 0
    BOUNDARY = 1  # The best prior is a limit of the family, such as complete pooling.
    FAILED = 2


class Fit(Record):
    """A learnt prior, the groups' total log marginal under it, and how the search ended."""

    prior: Distribution
    log_marginal: Array
    status: FitStatus | Array  # Its integer when the fit ran under a transform.


@jax.jit
def _total_log_marginal(data: FittableData, prior: Distribution) -> Array:
    return data._log_marginal(prior).sum()


@jax.jit
def _total_scores(data: FittableData, prior: Distribution) -> Array:
    # A fused loop has one output, so a complex number lets both scores share their work.
    total = jax.lax.optimization_barrier(jax.lax.complex(*data._scores(prior))).sum()
    return jnp.stack([total.real, total.imag])


@jax.jit
def _scan(data: FittableData, largest: Array) -> Array:
    """The best of a range of spreads, as the likelihood may have several peaks."""

    def candidate(spread: Array) -> Array:
        concentration = largest / jnp.expm1(spread)
        location = data._location(concentration)
        value = _total_log_marginal(data, data._prior_at(location, concentration))
        return jnp.stack([location, spread, value])

    fractions = jnp.linspace(0, 1, SCAN_POINTS, dtype=largest.dtype) ** 1.3
    table = jax.lax.map(candidate, LEAST_SPREAD + fractions * jnp.log1p(100 * largest))
    return table[jnp.argmax(table[:, 2]), :2]


def _climb(groups: Groups[FittableData], largest: Array, point: Array, curvature: Array) -> Ascent:
    xp = groups.xp

    def slopes(point: Array) -> Array:
        location, spread = point
        prior = groups.batch._prior_at(location, largest / xp.expm1(spread))
        in_location, in_log_concentration = groups.total(_total_scores, prior) / groups.count
        return xp.stack([in_location, in_log_concentration / xp.expm1(-spread)])

    return ascend(groups, slopes, point, curvature)


def _search(groups: Groups[FittableData], largest: Array) -> tuple[Array, Array, Array]:
    """The best (location, spread), whether it was found, and the log concentration's error."""
    xp, glimpse = groups.xp, groups.sample(SCAN_GROUPS)
    point = groups.choose(
        glimpse.batch._is_extreme(),  # A sample can miss the few groups that show the spread.
        lambda: xp.stack([groups.batch._location(largest), xp.ones_like(largest)]),
        lambda: glimpse.total(_scan, largest),  # One chunk, so one term.
    )
    curvature = xp.full((2, 2), np.nan, largest.dtype)
    if groups.count > 2 * CHUNK:
        rough = _climb(groups.sample(CHUNK), largest, point, curvature)
        trusted = rough.converged & (abs(rough.point[1] - point[1]) < 3)
        point, curvature = (
            xp.where(trusted, rough.point, point),
            xp.where(trusted, rough.curvature, curvature),
        )
    ascent = _climb(groups, largest, point, curvature)
    (in_location, coupling), (_, in_spread) = ascent.curvature
    information = (
        groups.count * (in_spread - coupling**2 / in_location) * xp.expm1(-ascent.point[1]) ** 2
    )
    return ascent.point, ascent.converged, xp.where(information > 0, information, 0) ** -0.5


def good_groups(kind: type[Groups[Any]], data: FittableData) -> Groups[FittableData]:
    """A group that is NaN, from bad traced input, counts as one without data."""
    if kind.xp is jnp:
        data = jax.lax.stop_gradient(data)
    elif not np.isnan(jax.tree.leaves(data)[0].max()):
        return kind(data)
    return kind(data._where(~kind.xp.isnan(data._size), 0))


def learn(groups: Groups[FittableData]) -> tuple[Fit, Array]:
    """The fit, and the standard error of its log concentration."""
    xp = groups.xp
    data = groups.batch
    largest, extreme = data._size.max(), data._is_extreme()
    point, converged, error = groups.choose(
        extreme,
        lambda: (xp.zeros(2, largest.dtype), largest > 0, xp.full_like(largest, np.inf)),
        lambda: _search(groups, largest),
    )
    at_limit = point[1] < 2 * LEAST_SPREAD

    def limit() -> Distribution:
        concentration = xp.where(data._is_unpooled(), UNPOOLED, POOLED * largest)
        return data._prior_at(data._location(concentration), concentration)

    prior = groups.choose(
        at_limit, limit, lambda: data._prior_at(point[0], largest / xp.expm1(point[1]))
    )
    total = groups.total(_total_log_marginal, prior)
    status = xp.where(at_limit, int(FitStatus.BOUNDARY), int(FitStatus.CONVERGED))
    status = xp.where(converged & xp.isfinite(total), status, int(FitStatus.FAILED))
    return Fit(prior, total, status.astype(np.int32)), xp.where(
        status == int(FitStatus.CONVERGED), error, np.inf
    )


def _fit(kind: type[Groups[Any]], data: FittableData) -> Fit:
    return learn(good_groups(kind, data))[0]


def check_fittable(data: FittableData, components: int | None) -> None:
    check_data(data)
    if not isinstance(data, FittableData):
        raise TypeError(f"a prior cannot be learnt from {type(data).__name__}; give one")
    if components not in (None, 1):
        raise InputError(f"is {components!r}, but only one component can be fitted", "components")
    leaves = jax.tree.leaves(data)
    if not leaves[0].size or not any(is_traced(x) or np.asarray(x).max() != 0 for x in leaves):
        raise InputError("no group has any data to learn a prior from")


def with_named_status(result: Fit) -> Fit:
    if is_traced(result.status):
        return result
    return Fit(result.prior, result.log_marginal, FitStatus(int(result.status)))


def fit(family: type[Distribution], data: FittableData, *, components: int = 1) -> Fit:
    """The member of a family, such as Beta, under which all the groups are likeliest."""
    check_fittable(data, components)
    if family is not data._families[0]:
        raise TypeError(
            f"the family for {type(data).__name__} is {data._families[0].__name__}, not {family!r}"
        )
    return with_named_status(run(_fit, data))
