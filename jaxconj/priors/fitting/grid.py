"""The weights of many fixed components: a nonparametric prior.

The log marginal is concave in the weights. Each pass over the groups gives its quadratic model in
the weights' ratios of change, which an interior-point method maximises. A tenth of an imagined
group, shared among the components, keeps the weights positive and the maximum unique.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxconj.batch.jobs.groups import CHUNK, Groups, are_many
from jaxconj.batch.jobs.programs import program
from jaxconj.distributions.base import Distribution
from jaxconj.likelihoods.bayes import _log_marginal
from jaxconj.priors.fitting.frame import LEAST_SPREAD, Frame
from jaxconj.priors.fitting.objective import einsum
from jaxconj.priors.fitting.observations import Observations
from jaxconj.special.log_sums import log_sum

IMAGINED = 0.1
INNER_STEPS = 40
# The nats a group that may remain, and the most passes.
ROUGH, EXACT = (2e-4, 20), (1e-5, 200)


def grid_rows(groups: Groups[Observations], frame: Frame, row: Array, size: int) -> Array:
    """Components like `row`, as wide as they are far apart, and closest where most groups are."""
    xp, data, kept = groups.xp, groups.batch.data, groups.batch.counted > 0
    centre, *others, _ = frame.hyperparameters(list(row[:-1]))
    typical = [centre, *others]
    weak = data._prior_at(*typical, data._concentration_at(frame.unit, *typical))
    links = groups.map(_first_location, groups.batch, weak)
    scale = xp.sqrt(xp.where(kept, (links - centre) ** 2, 0).sum() / kept.sum(dtype=row.dtype)) / 2
    scale = xp.maximum(scale, frame.unit * frame.largest**-0.5 * frame.vague**0.5)
    low, high = (
        xp.arcsinh(end(xp.where(kept, links - centre, 0)) / scale) for end in (xp.min, xp.max)
    )
    step = (high - low + 1) / (size - 1)
    places = low - 0.5 + step * np.arange(size, dtype=row.dtype)
    typical = xp.broadcast_arrays(centre + scale * xp.sinh(places), *others)
    concentrations = data._concentration_at(0.7 * scale * xp.cosh(places) * step, *typical)
    table = frame.coordinates([*typical, concentrations]).astype(row.dtype)
    least = np.where(np.arange(len(row) - 1) == len(row) - 2, LEAST_SPREAD, -np.inf)
    return xp.pad(xp.maximum(table, least.astype(row.dtype)[None]), [(0, 0), (0, 1)])


@program
def _first_location(rows: Observations, prior: Distribution) -> Array:
    data = rows.data
    return data._hyperparameters(data._update(prior._broadcast(data.batch_shape)))[0]


class _Pass(NamedTuple):
    value: Array
    members: Array  # The expected number of groups in each component.
    overlaps: Array


@program
def _pass(rows: Observations, stack: Distribution, log_weights: Array) -> _Pass:
    leading = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), stack)
    logs = lax.map(lambda part: _log_marginal(part, rows.data), leading)
    logs += log_weights.astype(logs.dtype)[:, None]
    top = logs.max(0)
    terms = lax.optimization_barrier(jnp.exp(logs - top[None]))
    totals = terms.sum(0)
    value = (rows.counted * (top + jnp.log(totals))).sum()
    members = einsum("kn,n->k", terms, rows.counted / totals)
    # These only steer the search, so float32 will do; products of tiny shares would be slow.
    roots = terms * (jnp.sqrt(rows.counted) / totals)[None]
    roots = jnp.where(terms > 1e-15, roots, 0).astype(np.float32)
    return _Pass(value, members, einsum("kn,ln->kl", roots, roots).astype(value.dtype))


@program
def _step(log_weights: Array, seen: _Pass) -> tuple[Array, Array]:
    """Better weights, and the gain that the model expects of them."""
    imagined, count = IMAGINED / len(log_weights), seen.members.sum() + IMAGINED
    expected, overlaps = count * jnp.exp(log_weights), seen.overlaps
    slope = seen.members - expected

    def newton(index: Array, ratios: Array) -> Array:
        barrier = jnp.maximum(imagined, expected.max() * 0.3**index)
        gradient = ratios * (slope - einsum("kl,l->k", overlaps, ratios - 1)) + barrier
        curvature = ratios[:, None] * overlaps * ratios[None]
        curvature += jnp.diag(barrier + jnp.maximum(-gradient, 0) + 1e-6 * jnp.diagonal(curvature))
        move = jnp.linalg.solve(curvature, gradient)
        return ratios * (1 + move / jnp.maximum(1, -move.min() / 0.9))

    ratios = lax.fori_loop(0, INNER_STEPS, newton, jnp.ones_like(slope))
    change = ratios - 1
    gain = (
        change * (slope - einsum("kl,l->k", overlaps, change) / 2) + imagined * jnp.log(ratios)
    ).sum()
    # A group that one component alone explains makes Newton's steps double, where EM's arrives.
    by_em = (seen.members + imagined) / expected
    ratios = jnp.where(by_em > 2, jnp.maximum(ratios, by_em), ratios)
    moved = log_weights + jnp.log(ratios)
    return moved - log_sum(moved), gain + (expected * (by_em * jnp.log(by_em) - by_em + 1)).sum()


class Weighting(NamedTuple):
    log_weights: Array
    value: Array
    converged: Array


class _Climb(NamedTuple):
    best: Weighting
    following: Array
    passes: Array


def _climb(
    groups: Groups[Observations], stack: Any, log_weights: Array, tolerance: float, max_passes: int
) -> _Climb:
    xp, dtype, enough = groups.xp, log_weights.dtype, tolerance * groups.batch.counted.sum()

    def penalised(at: Weighting) -> Array:
        return at.value + IMAGINED * at.log_weights.mean()

    def advance(climb: _Climb) -> _Climb:
        best, trial, passes = climb
        seen = jax.tree.map(lambda x: x.astype(dtype), groups.total_in_blocks(_pass, stack, trial))
        following, gain = map(xp.asarray, _step(trial, seen))
        here = Weighting(trial, seen.value, gain < enough)
        rounding = 8 * np.finfo(jax.tree.leaves(stack)[0].dtype).eps * abs(seen.value)
        better = (penalised(here) >= penalised(best) - rounding) & xp.isfinite(gain)
        halfway = xp.logaddexp(best.log_weights, trial) - math.log(2)
        return _Climb(*groups.select(better, (here, following), (best, halfway)), passes + 1)

    def unfinished(climb: _Climb) -> Array:
        return ~climb.best.converged & (climb.passes < max_passes)

    nowhere = Weighting(log_weights, xp.full((), -np.inf, dtype), xp.zeros((), bool))
    return groups.loop(unfinished, advance, _Climb(nowhere, log_weights, xp.zeros((), np.int32)))


def best_weights(groups: Groups[Observations], stack: Any) -> Weighting:
    """Samples of growing size, in float32, leave few exact passes over all the groups."""
    leaf = jax.tree.leaves(stack)[0]
    log_weights = groups.xp.full(leaf.shape[-1], -np.log(leaf.shape[-1]), leaf.dtype)
    if are_many(groups.count):
        rough = type(groups)(groups.batch._astype(np.dtype(np.float32)))
        for stage in rough.sample(CHUNK), rough.sample(8 * CHUNK), rough:
            log_weights = _climb(stage, stack._astype(np.float32), log_weights, *ROUGH).following
    return _climb(groups, stack, log_weights, *EXACT).best
