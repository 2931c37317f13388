"""A learnt rule from covariates to priors, for groups that the fit has not seen."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxconj.batch.checks import InputError, Numbers, numbers, require
from jaxconj.batch.devices import placed, stays_in_jax
from jaxconj.batch.frames import column_names
from jaxconj.batch.printing import enclosed, show
from jaxconj.batch.record import Batch, Record, namespace
from jaxconj.batch.supports import FINITE
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.base import Data
from jaxconj.priors.fitting.learn import Learnt, prior_of
from jaxconj.priors.fitting.objective import einsum
from jaxconj.priors.fitting.scaling import Scaling, in_two_parts


class _Table(Batch):
    """Covariates in two parts, and which of them may be missing."""

    high: Array
    low: Array
    excused: Any

    _first_rank = 1


class CovariateModel(Record):
    """A prior whose mean, on the scale of its link, is linear in the covariates.

    `at_centre` is the prior of a group whose covariates equal `centre`. `slopes` has a row for each
    of its components that is not a spike. `names` are the covariates', if they had any.
    """

    at_centre: Distribution
    slopes: Array
    centre: Array
    centre_remainder: Array
    kind: Any  # The type of the data.
    names: tuple[str, ...] | None

    _static = ("kind", "names")

    def __repr__(self) -> str:
        shown = (
            f"{x}={show(getattr(self, x))}" for x in ("at_centre", "slopes", "centre", "names")
        )
        return enclosed("CovariateModel(", shown, ")")

    def priors(self, covariates: Numbers, data: Data | None = None) -> Distribution:
        """A prior for each row of `covariates`. A data frame's columns are found by name.

        Given the groups' `data`, one that has none may lack a covariate, and gets the centre's.
        """
        table = self._table(covariates, data)
        if data is not None:
            size = data._size if stays_in_jax(data._size) else np.asarray(data._size)
            excused = (size == 0)[..., None] & ~FINITE.holds(table)
            table = namespace(size, table).where(excused, 0, table)
        require("covariates", table, FINITE.holds(table), FINITE.description)
        parts = in_two_parts(table, jax.dtypes.canonicalize_dtype(float))
        return placed(_priors, self, _Table(*parts, False if data is None else excused))

    def _table(self, covariates: Numbers, data: Data | None) -> Any:
        given, count = column_names(covariates), self.centre.shape[-1]
        if self.names and given:
            if absent := [name for name in self.names if name not in given]:
                raise InputError(f"has no column {absent[0]!r}, only {list(given)}", "covariates")
            covariates = covariates[list(self.names)]
        table = numbers("covariates", covariates)
        if count == 1 and (
            table.shape == data.batch_shape if data else table.ndim < 2 or table.shape[-1] != 1
        ):
            table = table[..., None]
        wanted = (*(data.batch_shape if data else table.shape[:-1]), count)
        if table.shape != wanted:
            raise InputError(f"has shape {table.shape}, but must have {wanted}", "covariates")
        return table.astype(float, copy=False) if table.dtype.kind in "iu" else table


@jax.jit
def covariate_model(learnt: Learnt, scaling: Scaling) -> CovariateModel:
    frame, count = learnt.frame, len(scaling.centre)
    slopes = frame.unit * learnt.moving[:, :count] * jnp.diagonal(scaling.unscaling, -1)[None]
    at_centre = prior_of(learnt.at(learnt.point[:, count:]))
    return CovariateModel(
        at_centre, slopes, scaling.centre, scaling.centre_remainder, frame.kind, scaling.names
    )


@jax.jit
def _priors(model: CovariateModel, table: _Table) -> Distribution:
    high, low, excused = table._values()
    centre, remainder = (
        jnp.broadcast_to(x.astype(high.dtype), high.shape)
        for x in (model.centre, model.centre_remainder)
    )
    # The barrier keeps the compiler from adding the parts of a constant centre together.
    centred = jax.lax.optimization_barrier(high - centre) + (low - remainder)
    centred = jnp.where(excused, 0, jnp.where(FINITE.holds(high), centred, jnp.nan))
    shifts = einsum("...c,kc->...k", centred.astype(model.slopes.dtype), model.slopes)
    prior = model.at_centre._broadcast(high.shape[:-1])

    def shifted(part: Distribution, shift: Array) -> Distribution:
        location, *others = model.kind._hyperparameters(part)
        return model.kind._prior_at(location + shift, *others)

    if not isinstance(prior, Mixture):
        return shifted(prior, shifts[..., 0])
    stacks = []
    for stack in prior.stacks:
        if not isinstance(stack, Point):
            own, shifts = jnp.split(shifts, [jax.tree.leaves(stack)[0].shape[-1]], -1)
            stack = shifted(stack, own)
        stacks.append(stack)
    return Mixture._unchecked(prior.log_weights, tuple(stacks))
