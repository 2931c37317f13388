"""From a model and the groups to the best point, by the search that suits them."""

import dataclasses
from enum import IntEnum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxconj.batch.jobs.groups import SHORT_CHUNKS, Groups
from jaxconj.batch.jobs.programs import program
from jaxconj.batch.record import is_traced
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.priors.fitting.ascent import Ascent
from jaxconj.priors.fitting.frame import (
    LEAST_SPREAD,
    Frame,
    Shared,
    coordinates_of,
    total_log_marginal,
)
from jaxconj.priors.fitting.grid import best_weights, grid_rows
from jaxconj.priors.fitting.growth import grown
from jaxconj.priors.fitting.model import Model
from jaxconj.priors.fitting.objective import Form, log_weights_of, null_preference
from jaxconj.priors.fitting.observations import Observations
from jaxconj.priors.fitting.search import Mixing, Search, first_row
from jaxconj.priors.fitting.strata import integral, search_strata

# Concentrations that stand for the two limits; the second is per unit of the strongest group.
UNPOOLED, POOLED = 1e-9, 1e12
MOST_SPREAD = 60  # Past this a climb is running up an unbounded likelihood.
LEAST_SHAPE = 2e-3  # A truncated fit with a smaller shape is on its way to 0.
LEAST_MEMBERS = 0.01  # A component with fewer groups than this has vanished.


class FitStatus(IntEnum):
    """How the search for a prior ended."""

    CONVERGED = 0
    BOUNDARY = 1  # The best prior is a limit of the family, such as complete pooling.
    FAILED = 2


class Learnt(Shared):
    """The best point, whose first `count` rows are in use.

    The curvature is in the numbers that are `known`: those that moved and met no limit. A fit of
    weights alone has neither.
    """

    frame: Frame
    form: Form
    point: Array
    count: Array
    value: Array
    status: Array
    curvature: Array | None
    known: Array | None

    def at(self, point: Array) -> "Learnt":
        return dataclasses.replace(self, point=point)

    def trimmed(self) -> "Learnt":
        """Without the unused rows, unless their number is traced."""
        if is_traced(self.count) or self.curvature is None or self.known is None:
            return self
        count, size = int(self.count), int(self.count) * self.point.shape[1]
        point, curvature, known = jax.device_get((self.point, self.curvature, self.known))
        point, curvature, known = point[:count], curvature[:size, :size], known[:count]
        return Learnt(
            self.frame, self.form, point, self.count, self.value, self.status, curvature, known
        )

    @property
    def moving(self) -> Array:
        """The rows that are not spikes."""
        return self.point[self.form.spike_count :]

    def mixed(self, stack: Any, shape: tuple[int, ...] = ()) -> Any:
        """The prior with a stack of components in the place of the moving rows."""
        stacks = [] if stack is None else [stack]
        if self.form.spikes is not None:
            stacks.insert(
                0, jax.tree.map(lambda x: jnp.broadcast_to(x, shape + x.shape), self.form.spikes)
            )
        elif len(self.point) == 1:
            return jax.tree.map(lambda x: x[..., 0], stack)
        log_weights = log_weights_of(self.point, self.count)
        return Mixture._unchecked(
            jnp.broadcast_to(log_weights, shape + log_weights.shape), tuple(stacks)
        )


@jax.jit
def stack_of(frame: Frame, rows: Array, covariates: tuple[Array, ...] = ()) -> Distribution:
    return jax.vmap(lambda row: frame.batched_prior(coordinates_of(row, covariates)), 0, -1)(rows)


@program
def prior_of(learnt: Learnt, rows: Observations | None = None) -> Distribution:
    """One prior, or one for each row if it has covariates or a stratum."""
    frame = learnt.frame
    if rows is None or not rows.have_own_priors:
        return learnt.mixed(stack_of(frame, learnt.moving) if len(learnt.moving) else None)
    if rows.strata is None:
        # A bad group's NaN goes in last, where it cannot reach the derivatives of the rest.
        known = tuple(jnp.where(jnp.isnan(x), 0, x) for x in rows.covariates)
        prior = learnt.mixed(stack_of(frame, learnt.moving, known), rows.batch_shape)
        return prior._where(~jnp.isnan(sum(rows.covariates)), jnp.nan)
    locations = integral(rows.cleaned(), frame, learnt.point[0]).locations
    return frame.batched_prior([locations, *coordinates_of(learnt.point[0], rows.covariates)[1:]])


def _status(xp: Any, value: Array, converged: Array, at_limit: Any) -> Array:
    status = xp.where(at_limit, int(FitStatus.BOUNDARY), int(FitStatus.CONVERGED))
    return xp.where(converged & xp.isfinite(value), status, int(FitStatus.FAILED)).astype(np.int32)


def _learn_weights(search: Search, model: Model) -> Learnt:
    groups, frame, form = search
    xp, stack = groups.xp, form.spikes
    if model.method == "grid":
        point = grid_rows(groups, frame, first_row(groups, frame), model.slots)
        stack = stack_of(frame, point)
    else:
        point = xp.zeros((form.spike_count, 1), frame.unit.dtype)
    log_weights, value, converged = best_weights(groups, stack)
    point = xp.concatenate([point[:, :-1], log_weights[:, None]], 1)
    status = _status(xp, value, converged, False)
    return Learnt(frame, form, point, xp.asarray(len(point), int), value, status, None, None)


def _from_start(search: Search, model: Model) -> Mixing:
    groups, frame, form = search
    xp = groups.xp
    leading = jax.tree.map(lambda x: xp.moveaxis(x, -1, 0), model.start)
    table = frame.coordinates(frame.kind._hyperparameters(leading))
    table = xp.pad(table, [(form.spike_count, 0), (len(groups.batch.covariates), 0)])
    point = xp.concatenate([table, xp.maximum(model.start_log_weights, -20)[:, None]], 1)
    count = xp.asarray(len(point), int)
    return Mixing(search.sample.climb(point, count), count)


def _searched(search: Search, model: Model) -> Mixing:
    if model.method == "strata":
        return search_strata(search)
    if model.method == "start":
        return search.finish(_from_start(search, model))
    return search.finish(grown(search, model.slots, model.method == "choose"))


def _with_exact_limit(search: Search, mixing: Mixing, extreme: Array) -> Mixing:
    """A lone component at a limit of its concentration has its location in closed form."""
    groups, frame, _ = search
    xp, rows, (ascent, count) = groups.xp, groups.batch, mixing

    def limit() -> Ascent:
        concentration = xp.where(rows.data._is_unpooled(), UNPOOLED, POOLED * frame.largest)
        row = xp.pad(frame.coordinates(rows.data._guess(rows.counted, concentration)), (0, 1))
        top = ascent.top._replace(value=groups.total(total_log_marginal, frame, row))
        return Ascent(xp.broadcast_to(row, ascent.point.shape), top, frame.largest > 0)

    pooled = (ascent.point[0, -2] < 2 * LEAST_SPREAD) & ascent.converged
    at_limit = (count == 1) & (pooled | extreme)
    return Mixing(groups.choose(at_limit, limit, lambda: ascent), count)


def _is_unseen(search: Search, point: Array) -> Array:
    """Whether each row nears a truncated prior's limit, where nearly every count is 0."""
    frame, slopes = search.frame, len(search.groups.batch.covariates)
    *others, concentration = frame.hyperparameters(list(point.T[slopes:-1]))
    return concentration < LEAST_SHAPE * frame.kind._concentration_at(frame.unit, *others)


def _in_order(search: Search, mixing: Mixing) -> Array:
    """The order of the rows that puts the moving ones in use by rising location."""
    xp, point, index = search.groups.xp, mixing.ascent.point, np.arange(len(mixing.ascent.point))
    keys = xp.where(index < mixing.used, point[:, len(search.groups.batch.covariates)], np.inf)
    return xp.argsort(xp.where(index < search.form.spike_count, -np.inf, keys), stable=True)


def learn(groups: Groups[Observations], model: Model) -> Learnt:
    xp, rows, form = groups.xp, groups.batch, model.form
    search = Search(groups, Frame.of(groups), form)
    if model.method in ("grid", "spikes"):
        return _learn_weights(search, model)

    mixing = _searched(search, model)
    likely = groups.sample(SHORT_CHUNKS[-1]).batch.data._is_extreme()
    extreme = groups.choose(likely, rows.data._is_extreme, lambda: likely)
    simple = not (
        rows.covariates or form.spike_count or form.truncation or model.method == "strata"
    )
    if simple and rows.data._concentrations == 1:
        mixing = _with_exact_limit(search, mixing, extreme)
    (point, (value, _, curvature), converged), count = mixing
    if form.null_groups:
        value = value - xp.asarray(null_preference(form, point, count).value)

    free, least, _ = search.region(point, count)
    is_weight = np.arange(point.shape[1]) == point.shape[1] - 1
    stuck = (least > 0) & ((point < 2 * LEAST_SPREAD) | extreme)
    if form.truncation:
        stuck |= _is_unseen(search, point)[:, None] & ~is_weight[None]
    converged &= ~(free & (least > 0) & ~stuck & (point > MOST_SPREAD)).any()
    if model.method == "strata":
        free = free | is_weight[None]
    at_limit = (stuck & free).any()
    if len(point) > 1:
        members = xp.exp(xp.asarray(log_weights_of(point, count))) * rows.counted.sum()
        at_limit |= ((members < LEAST_MEMBERS) & (np.arange(len(point)) < count)).any()

    order = np.arange(len(point)) if model.method == "start" else _in_order(search, mixing)
    flat = xp.arange(point.size).reshape(point.shape)[order].ravel()
    status = _status(xp, value, converged & (search.frame.largest > 0), at_limit)
    known = (free & ~stuck)[order]
    return Learnt(
        search.frame, form, point[order], count, value, status, curvature[flat][:, flat], known
    )
