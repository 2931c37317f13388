"""Posteriors that allow for doubt about the learnt prior itself.

Each component's concentration is integrated on a grid that zooms in on its posterior. Its prior
makes (1 + concentration / vague)**-0.5 uniform; that is the groups' spread as a share of
about the most there could be. Given it, the location and the covariates' slopes are integrated by
Laplace's method. A mixture's groups keep the shares in its components that the fit gave them.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxconj.batch.jobs.groups import Groups
from jaxconj.batch.jobs.programs import program
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.likelihoods.bayes import _update
from jaxconj.priors.fitting.frame import Frame, Shared, coordinates_of, total_log_marginal
from jaxconj.priors.fitting.learn import Learnt, prior_of
from jaxconj.priors.fitting.objective import einsum
from jaxconj.priors.fitting.observations import Observations
from jaxconj.priors.fitting.strata import integral

# The standard error of the log concentration past which one fitted prior is overconfident.
DOUBTFUL = 0.05
NODES, MAX_ZOOMS, MAX_STEPS = 24, 6, 60
REACH = 8.0  # Of the grid, in log concentration, past a vague prior and past all the data.
NEGLIGIBLE = 14.0  # Nats under the peak.
SLOPE_PRECISION = 0.01  # Keeps a slope finite where a covariate separates the groups.


class Nodes(Shared):
    """A component's priors: for each, a weight, a point's row and the linear part's covariance."""

    weights: Array
    rows: Array
    covariances: Array


def log_hyperprior(kind: Any, location: Array, log: Array) -> Array:
    """The log density of a location in a frame's units, and of log(concentration / its vague)."""
    log -= kind._log_vague(location)
    return kind._log_location_prior(location) + log - 1.5 * jnp.logaddexp(0, log)


def doubts(xp: Any, learnt: Learnt, slopes: int) -> Array:
    """The standard error of each moving component's log concentration, given the others."""
    assert learnt.curvature is not None
    assert learnt.known is not None
    rows, columns = learnt.point.shape
    location = columns * np.arange(learnt.form.spike_count, rows) + slopes
    spread, curvature = location - slopes + columns - 2, learnt.curvature
    information = (
        curvature[spread, spread] - curvature[location, spread] ** 2 / curvature[location, location]
    )
    information *= xp.expm1(-learnt.moving[:, -2]) ** 2
    return xp.where(learnt.known.ravel()[spread] & (information > 0), information, 0) ** -0.5


def _design(rows: Observations) -> Array:
    return jnp.stack([*rows.covariates, jnp.ones_like(rows.data._size)])


@program
def _linear_sums(rows: Observations, frame: Frame, table: Array) -> tuple[Array, Array]:
    design = _design(rows)

    def sums(row: Array) -> tuple[Array, Array]:
        if rows.strata is not None:
            found = integral(rows, frame, row)
            return found.slope[len(rows.covariates)][None], found.steepness[None, None]
        scores = frame.quasi_score(rows.data, coordinates_of(row, rows.covariates))
        score, steepness = map(rows.weighted, scores)
        if not rows.covariates:
            return score.sum()[None], steepness.sum()[None, None]
        products = einsum("an,bn->ab", design * steepness[None], design)
        return einsum("an,n->a", design, score), products

    return lax.map(sums, table)


@program
def _newton(
    frame: Frame, table: Array, scores: Array, steepness: Array, *, slopes: int
) -> tuple[Array, ...]:
    """A step at each node, its length in deviations, the covariance and Laplace's log factor."""
    part = slice(slopes + 1 - scores.shape[1], slopes + 1)

    def at(row: Array, stride: Array, score: Array, steep: Array) -> tuple[Array, ...]:
        def log_prior(linear: Array) -> Array:
            log = jnp.log(frame.largest / frame.vague) - jnp.log(jnp.expm1(row[-2]))
            ridge = SLOPE_PRECISION * (linear[:-1] ** 2).sum() / 2
            return log_hyperprior(frame.kind, linear[-1], log) - ridge

        prior, pull = jax.value_and_grad(log_prior)(row[part])
        bends = jnp.maximum(-jnp.diagonal(jax.hessian(log_prior)(row[part])), 0)
        values, vectors = jnp.linalg.eigh(steep + jnp.diag(bends))
        values = jnp.maximum(values, 1e-6 * values.max() + 1e-20)
        covariance = einsum("ac,bc->ab", vectors / values[None], vectors)
        move = einsum("ab,b->a", covariance, score + pull)
        length = jnp.sqrt((move * (score + pull)).sum())
        move /= jnp.maximum(1, abs(move).max() / stride[slopes])
        return row.at[part].add(move), length, covariance, prior - jnp.log(values).sum() / 2

    return jax.vmap(at)(table, frame.strides(slopes, table), scores, steepness)


@program
def _values(rows: Observations, frame: Frame, table: Array) -> Array:
    if rows.strata is not None:
        return lax.map(lambda row: integral(rows, frame, row).value, table)
    return lax.map(partial(total_log_marginal, rows, frame), table)


class _Centred(NamedTuple):
    table: Array
    lengths: Array
    covariances: Array
    log_factors: Array


def _no_covariances(groups: Groups[Observations], table: Array) -> Array:
    """The linear part is the slopes and the location or, with strata, their centre alone."""
    size = 1 + len(groups.batch.covariates) * (groups.batch.strata is None)
    return groups.xp.zeros((len(table), size, size), table.dtype)


def _centre(groups: Groups[Observations], frame: Frame, table: Array, steps: int) -> _Centred:
    """Each node's linear part at its mode."""
    xp, slopes, zeros = groups.xp, len(groups.batch.covariates), groups.xp.zeros_like(table[:, 0])
    start = _Centred(table, zeros + 1, _no_covariances(groups, table), zeros)

    def step(state: tuple[_Centred, int]) -> tuple[_Centred, int]:
        sums = groups.total(_linear_sums, frame, state[0].table)
        moved = _newton(frame, state[0].table, *sums, slopes=slopes)
        return _Centred(*map(xp.asarray, moved)), state[1] + 1

    return groups.loop(
        lambda state: (state[0].lengths > 0.1).any() & (state[1] < steps), step, (start, 0)
    )[0]


def _settled(groups: Groups[Observations], frame: Frame, row: Array) -> Nodes:
    """The fitted row at every node, with doubt about its linear part alone."""
    xp, covariances = groups.xp, _centre(groups, frame, row[None], 1).covariances
    weights = xp.full(NODES, 1 / NODES, row.dtype)
    return Nodes(weights, xp.tile(row, (NODES, 1)), xp.tile(covariances, (NODES, 1, 1)))


def _zoomed(groups: Groups[Observations], frame: Frame, row: Array) -> Nodes:
    xp, rows = groups.xp, groups.batch
    groups.expect_many_totals()
    fractions = np.linspace(0, 1, NODES, dtype=row.dtype)
    is_spread = np.arange(len(row)) == len(row) - 2

    def zoom(state: tuple[Any, ...]) -> tuple[Any, ...]:
        zooms, low, high, _, last = state
        logs = low + (high - low) * fractions
        spreads = xp.log1p(frame.largest / frame.vague * xp.exp(-logs))
        table = xp.where(
            is_spread[None], spreads[:, None], last.rows[xp.argmax(last.weights)][None]
        )
        table, _, covariances, factors = _centre(groups, frame, table, MAX_STEPS)
        values = groups.total(_values, frame, table)
        values = values - values.max() + factors
        weights = xp.exp(values - values.max())
        kept, step = weights > math.exp(-NEGLIGIBLE), logs[1] - logs[0]
        low, high = xp.where(kept, logs, high).min() - step, xp.where(kept, logs, low).max() + step
        nodes = Nodes(weights / weights.sum(), table, covariances)
        return zooms + 1, low, high, kept.sum() > NODES // 2, nodes

    most = xp.log1p((rows.counted * rows.data._strength).sum() / frame.vague) + REACH
    least = xp.clip(xp.log(frame.largest / frame.vague) - row[-2] - REACH / 2, -3 * REACH, -REACH)
    table = xp.tile(row, (NODES, 1))
    blank = Nodes(xp.asarray(fractions), table, _no_covariances(groups, table))
    start = 0, least, most, xp.zeros((), bool), blank
    return groups.loop(lambda state: (state[0] < MAX_ZOOMS) & ~state[3], zoom, start)[-1]


@program
def memberships(rows: Observations, learnt: Learnt) -> Array:
    """Each group's log share in each component of a mixture, on the last axis."""
    return _update(prior_of(learnt, rows), rows.data).log_weights


def component_nodes(
    groups: Groups[Observations], learnt: Learnt, doubtful: Any, shares: Any
) -> Nodes:
    """Nodes for each moving component, on a first axis."""
    xp, rows, frame = groups.xp, groups.batch, learnt.frame

    def of_component(component: tuple[Array, Array, Array]) -> Nodes:
        index, row, in_doubt = component
        own = groups
        if shares is not None:
            weights = rows.counted * xp.exp(shares[:, index])
            own = type(groups)(rows.with_weights(xp.where(weights > 0, weights, 0)), groups.chunk)
        slopes = len(rows.covariates)
        cautious = rows.data._cautious(
            own.batch.counted, *frame.hyperparameters(list(row[slopes:-1]))
        )
        row = xp.concatenate([row[: slopes + 1], frame.coordinates(cautious)[1:], row[-1:]])
        return groups.choose(
            in_doubt, lambda: _zoomed(own, frame, row), lambda: _settled(own, frame, row)
        )

    indices = xp.arange(learnt.form.spike_count, len(learnt.point))
    return groups.each(of_component, (indices, learnt.moving, doubtful))


def _averaged(rows: Observations, data: Any, frame: Frame, nodes: Nodes) -> Distribution:
    first, *rest = coordinates_of(nodes.rows.T[..., None], [x[None] for x in rows.covariates])
    if rows.strata is not None:
        first, variances = lax.map(
            lambda row: integral(rows.cleaned(), frame, row)[2:4], nodes.rows
        )
        variances += nodes.covariances[:, 0] * (variances * jnp.exp(-2 * nodes.rows[:, -1:])) ** 2
    elif rows.covariates:
        design = _design(rows)
        variances = lax.map(
            lambda x: (einsum("ab,bn->an", x, design) * design).sum(0), nodes.covariances
        )
    else:
        variances = nodes.covariances[:, 0]
    priors = frame.batched_prior([first, *rest])
    return data._averaged_posterior(nodes.weights[:, None], priors, frame.unit**2 * variances)


@program
def averaged_posterior(
    rows: Observations, learnt: Learnt, nodes: Nodes, *, before_data: bool = False
) -> Any:
    """Each component's posterior over its nodes, as the conjugate one of that mean and variance."""
    data = jax.tree.map(jnp.zeros_like, rows.data) if before_data else rows.data
    stack = lax.map(partial(_averaged, rows, data, learnt.frame), nodes)
    result = learnt.mixed(jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), stack), rows.batch_shape)
    if before_data or not isinstance(result, Mixture):
        return result
    return Mixture._unchecked(memberships(rows, learnt), result.stacks)
