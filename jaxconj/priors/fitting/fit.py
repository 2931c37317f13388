"""Learning a prior from the groups, by maximum marginal likelihood."""

from dataclasses import replace
from typing import Any

import numpy as np
from jax import Array

from jaxconj.batch.checks import InputError, Numbers
from jaxconj.batch.devices import on_any_mesh
from jaxconj.batch.jobs.groups import Groups
from jaxconj.batch.jobs.running import run
from jaxconj.batch.record import Record, Shape, is_traced
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.base import Data
from jaxconj.priors.fitting.covariate_model import CovariateModel, covariate_model
from jaxconj.priors.fitting.derivatives import differentiably
from jaxconj.priors.fitting.estimates import Named, estimates
from jaxconj.priors.fitting.learn import FitStatus, Learnt, learn, prior_of
from jaxconj.priors.fitting.model import Model, check_family, specified, started
from jaxconj.priors.fitting.observations import Observations, in_groups, observe, usable
from jaxconj.priors.fitting.scaling import Scaling


class Fit(Record):
    """A learnt prior, the groups' total log marginal under it, and how the search ended.

    With covariates or strata, each group has its own prior. `components` counts spikes too.
    With covariates and no strata, `model` gives the priors of new groups.
    """

    prior: Distribution
    log_marginal: Array
    status: FitStatus | Array  # Its integer when the fit ran under a transform.
    components: int | Array
    estimates: Named
    standard_errors: Named
    model: CovariateModel | None = None


def _learn(kind: type[Groups[Any]], rows: Observations, model: Model) -> Learnt:
    return learn(usable(kind, rows), model)


def group_priors(kind: type[Groups[Any]], rows: Observations, learnt: Learnt) -> Distribution:
    return in_groups(kind, rows).map(prior_of, learnt, rows)


def reported(learnt: Learnt, rows: Observations, scaling: Scaling, shape: Shape) -> Fit:
    if rows.have_own_priors:
        prior = run(group_priors, rows, learnt)._reshape(shape)
    else:
        prior = prior_of(learnt)
    status, count = learnt.status, learnt.count
    if not is_traced(status):
        status, count = FitStatus(int(status)), int(count)  # type: ignore[assignment]
    values, errors = estimates(learnt, scaling.unscaling, has_strata=rows.strata is not None)
    model = covariate_model(learnt, scaling) if rows.covariates and rows.strata is None else None
    return Fit(prior, learnt.value, status, count, values, errors, model)


def _ordered_like(start: Mixture, result: Fit) -> Fit:
    """With the spikes, which a search keeps first, back in their places."""
    is_point = [isinstance(part, Point) for part in start.components]
    order = np.argsort(np.argsort(np.logical_not(is_point), kind="stable"))

    def ordered(prior: Distribution) -> Mixture:
        found = prior if isinstance(prior, Mixture) else Mixture([prior])
        parts = found.components
        stacks = Mixture([parts[index] for index in order]).stacks
        return Mixture._unchecked(found.log_weights[..., order], stacks)

    values, errors = (
        {name: x[order] if name == "weights" else x for name, x in table.items()}
        for table in (result.estimates, result.standard_errors)
    )
    model = result.model and replace(result.model, at_centre=ordered(result.model.at_centre))
    prior = ordered(result.prior)
    return replace(result, prior=prior, estimates=values, standard_errors=errors, model=model)


@on_any_mesh
def fit(
    family: type[Distribution] | Distribution,
    data: Data,
    *,
    components: int | None = 1,
    covariates: Numbers = None,
    strata: Numbers = None,
    weights: Numbers = None,
    grid: int | None = None,
    truncation: str | None = None,
) -> Fit:
    """The member of a family, such as Beta, under which all the groups are likeliest.

    `components` makes it a mixture; with None the data choose how many. `grid` makes it one of so
    many fixed components. A distribution in place of the family is a start that sets the form.
    The prior's mean may follow `covariates`, (groups, columns), and vary between `strata`, a label
    a group. `weights` counts each group so many times. `truncation`, "component" or "mixture",
    says that zero counts were not recorded.

    Derivatives are implicit: 0 for a number that rests on a limit, and for a fit that failed. With
    `grid`, `strata` or a start of points alone it refuses `grad`, as those searches stop short.
    """
    rows, scaling = observe(data, weights, covariates, strata)
    if isinstance(family, Distribution):
        if components != 1 or grid is not None:
            raise InputError("is set by the start", "components" if grid is None else "grid")
        model = started(rows, family, truncation)
    else:
        check_family(family, data)
        model = specified(rows, components, grid, truncation)
    learnt = differentiably(lambda *args: run(_learn, *args).trimmed(), rows, model)
    result = reported(learnt, rows, scaling, data.batch_shape)
    return _ordered_like(family, result) if isinstance(family, Mixture) else result
