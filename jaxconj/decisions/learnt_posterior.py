"""The posteriors that a screen rests on when it learns its prior."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxconj.batch.jobs.groups import Groups
from jaxconj.batch.jobs.programs import program
from jaxconj.batch.jobs.running import run
from jaxconj.distributions.base import Distribution
from jaxconj.likelihoods.bayes import _update
from jaxconj.priors.averaging import (
    DOUBTFUL,
    averaged_posterior,
    component_nodes,
    doubts,
    memberships,
)
from jaxconj.priors.fitting.derivatives import constant, refusing_derivatives
from jaxconj.priors.fitting.frame import LEAST_SPREAD
from jaxconj.priors.fitting.learn import FitStatus, Learnt, learn, prior_of
from jaxconj.priors.fitting.model import Model
from jaxconj.priors.fitting.objective import log_weights_of
from jaxconj.priors.fitting.observations import Observations, in_groups, usable
from jaxconj.priors.fitting.search import Search

# Nats that a component may gain by leaving the threshold, and still be taken to sit on it.
PINNED_LOSS = 6.0
KEPT_WEIGHT = 0.7  # If a pinned component keeps less of its weight, others have taken its place.
LEAST_PINNED = 0.01  # A lighter component may have too few groups in the sample to object.


class Updated(NamedTuple):
    posterior: Distribution
    prior: Distribution | None  # Averaged as the posterior is.
    averaged: Array


def _on_threshold(groups: Groups[Observations], learnt: Learnt, threshold: Array) -> Array:
    """Whether each component might as well be a spike on the threshold.

    A fit puts such a spike a little to one side, and would then claim all its groups.
    """
    xp, frame, point = groups.xp, learnt.frame, learnt.point
    search, index = Search(groups, frame, learnt.form).sample, np.arange(len(point))
    location = (frame.kind._link(threshold) - frame.origin) / frame.unit

    def weights(point: Array) -> Array:
        return xp.exp(xp.asarray(log_weights_of(point, learnt.count)))

    common = weights(point) > LEAST_PINNED
    nearest, narrowest = (
        index == xp.argmin(xp.where(common, x, np.inf))
        for x in (abs(point[:, 0] - location), point[:, -2])
    )
    column = np.arange(point.shape[1])
    pinned = xp.where(column == 0, location, LEAST_SPREAD).astype(point.dtype)[None]
    pins = (column == 0) | (column == column[-2])

    def value(rows: Array) -> Array:
        held = rows[:, None] & pins[None]
        start = xp.where(held, pinned, point)
        found = search.climb(start, learnt.count, held, max_steps=8, enough=0.1)
        replaced = rows & (weights(found.point) < KEPT_WEIGHT * weights(point))
        return xp.where(replaced.any(), -np.inf, found.top.value)

    def tested() -> Array:
        free, *tried = groups.each(value, xp.stack([nearest & False, nearest, narrowest]))
        return xp.where(tried[0] >= tried[1], nearest, narrowest) & (
            free - xp.maximum(*tried) < PINNED_LOSS
        )

    return groups.choose(
        (learnt.count > 1) & xp.isfinite(location), tested, lambda: nearest & False
    )


def _learn(
    kind: type[Groups[Any]], rows: Observations, model: Model, threshold: Array | None
) -> tuple[Learnt, Array | None]:
    groups = usable(kind, rows)
    learnt = learn(groups, model)
    if threshold is None or model.method != "choose" or rows.covariates:
        return learnt, None
    return learnt, _on_threshold(groups, learnt, threshold)


@program
def _plugged_in(rows: Observations, learnt: Learnt, *, before_data: bool = False) -> Distribution:
    prior = prior_of(learnt, rows)
    return prior._broadcast(rows.batch_shape) if before_data else _update(prior, rows.data)


def _updated(
    kind: type[Groups[Any]], rows: Observations, learnt: Learnt, chosen: bool, with_prior: bool
) -> Updated:
    xp, everyone = kind.xp, in_groups(kind, rows)

    def both(function: Any, averaged: bool, *shared: Any) -> Updated:
        def apply(function: Any) -> Distribution:
            if averaged and rows.strata is None:  # Strata may not be cut.
                return everyone.map_in_blocks(function, *shared)
            return everyone.map(function, rows, *shared)

        prior = apply(partial(function, before_data=True)) if with_prior else None
        return Updated(apply(function), prior, xp.asarray(averaged))

    if learnt.curvature is None or learnt.form.truncation:
        return both(_plugged_in, False, learnt)

    in_use = np.arange(learnt.form.spike_count, len(learnt.point)) < learnt.count
    unsettled = learnt.status != int(FitStatus.CONVERGED)
    errors = doubts(xp, learnt, len(rows.covariates))
    doubtful = in_use & (
        ~(errors < (DOUBTFUL if chosen else np.inf)) | unsettled & (learnt.count == 1)
    )

    def averaged() -> Updated:
        shares = everyone.map(memberships, rows, learnt) if len(learnt.point) > 1 else None
        nodes = component_nodes(usable(kind, rows), learnt, doubtful, shares)
        return both(averaged_posterior, True, learnt, nodes)

    if rows.strata is not None or (chosen and rows.covariates):
        return averaged()
    return everyone.choose(doubtful.any(), averaged, lambda: both(_plugged_in, False, learnt))


def learnt_posterior(
    rows: Observations, model: Model, threshold: Array | None, chosen: bool, with_prior: bool
) -> tuple[Learnt, Updated, Array | None]:
    """The fit, the flat posteriors, and which components count as lying on the threshold."""
    advice = "give it prior=fit(...).prior, or "
    rows, model = refusing_derivatives((rows, model), "a screen that learns its prior", advice)
    learnt, pinned = run(_learn, rows, model, constant(threshold))
    learnt = learnt.trimmed()
    if pinned is not None:
        pinned = None if len(learnt.point) == 1 else pinned[: len(learnt.point)]
    return learnt, run(_updated, rows, learnt, chosen=chosen, with_prior=with_prior), pinned
