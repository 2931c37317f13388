"""Screening: which groups lie beyond a threshold, at a chosen false discovery rate."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxconj.batch.checks import InputError, Numbers
from jaxconj.batch.devices import on_any_mesh
from jaxconj.batch.fields import Complemented
from jaxconj.batch.jobs.groups import Groups
from jaxconj.batch.jobs.programs import program
from jaxconj.batch.jobs.running import map_groups, run
from jaxconj.batch.record import Record, is_traced
from jaxconj.batch.supports import PROPER_FRACTION
from jaxconj.decisions.claims import Beyond, Claim, Outside, claim_of
from jaxconj.decisions.learnt_posterior import Updated, learnt_posterior
from jaxconj.decisions.q_values import q_values
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.bayes import _update, proper
from jaxconj.likelihoods.fittable import MeanData
from jaxconj.likelihoods.pairing import Prior, check_data, paired
from jaxconj.priors.fitting.fit import Fit, reported
from jaxconj.priors.fitting.frame import Shared
from jaxconj.priors.fitting.model import specified
from jaxconj.priors.fitting.observations import observe
from jaxconj.special.log_sums import log_sum

MAX_CELLS = 200_000_000  # Groups times components, in the posterior.


class Screening(Record):
    """Each group's posterior, its summaries and the decision.

    `fit` is None if a prior was given. `averaged` tells whether the posteriors average over the
    priors that the data allow, rather than rest on `fit.prior` alone. `log_bayes_factor` is the
    evidence against a `null`, and None without one.
    """

    posterior: Distribution
    mean: Array
    lower: Array
    upper: Array
    error_prob: Array
    q_value: Array
    selected: Array
    averaged: Array
    fit: Fit | None
    log_bayes_factor: Array | None


class _Reading(Shared):
    """How posteriors are summarised."""

    level: Complemented
    pinned: Array | None  # Components for which the claim is false.
    kind: Any  # The type of the data.

    _static = ("kind",)

    def scalar(self, distribution: Distribution) -> Any:
        return self.kind._mean_of(distribution) if self.kind._domain is None else distribution


@program
def _summarise(posterior: Any, claim: Claim, reading: _Reading) -> tuple[Array, ...]:
    posterior = reading.scalar(posterior)
    if reading.pinned is None:
        log_error = claim.log_error(posterior)
    else:
        log_weights, logs = posterior._by_component(claim.log_error)
        pinned = jnp.expand_dims(reading.pinned, range(1, logs.ndim))
        log_error = log_sum(log_weights + jnp.where(pinned, 0, logs))
    error = jnp.exp(log_error)
    return posterior._mean(), *posterior._interval(reading.level), jnp.where(error > 1, 1, error)


@program
def _log_bayes_factor(posterior: Any, prior: Any, claim: Outside, reading: _Reading) -> Array:
    after, before = (_log_odds(x, claim, reading) for x in (posterior, prior))
    return after - jnp.broadcast_to(before, after.shape)


def _given(kind: type[Groups[Any]], prior: Prior, data: Data) -> Distribution:
    return map_groups(kind, _update, prior, data)


def _conclude(
    kind: type[Groups[Any]],
    data: Data,
    updated: Updated,
    claim: Claim,
    reading: _Reading,
    fdr: Array,
    weights: Array | None,
) -> tuple[Any, ...]:
    xp, (posterior, prior, _) = kind.xp, updated

    def summaries() -> tuple[Array, ...]:
        return map_groups(
            kind, _summarise, posterior, claim, reading, slow=isinstance(posterior, Mixture)
        )

    if reading.pinned is not None and is_traced(reading.pinned):
        # The number of components is traced, and one alone is several times quicker.
        alone = _Reading(reading.level, None, reading.kind)
        mean, lower, upper, error = jax.lax.cond(
            (posterior.log_weights[..., 1] > -np.inf).any(),  # type: ignore[attr-defined]
            summaries,
            lambda: _summarise(posterior.components[0], claim, alone),  # type: ignore[attr-defined]
        )
    else:
        mean, lower, upper, error = summaries()
    error = error if error.ndim else xp.asarray(error)
    has_data = xp.broadcast_to(data._size > 0, error.shape)
    q_value = q_values(error.ravel(), has_data.ravel(), weights).reshape(error.shape)
    factor = (
        None
        if prior is None
        else map_groups(kind, _log_bayes_factor, posterior, prior, claim, reading)
    )
    return mean, lower, upper, error, q_value, q_value <= fdr, factor


def _learnt(
    data: Any, claim: Claim, options: dict[str, Any]
) -> tuple[Updated, Fit, Array | None, Array | None]:
    rows, scaling = observe(data, options["weights"], options["covariates"], options["strata"])
    spike, threshold = None, None
    if isinstance(claim, Outside) and claim.is_point:
        if data._domain is None:
            raise InputError(f"must be an interval for {type(data).__name__}", "null")
        spike = Point._unchecked(claim.low.value, claim.low.complement, 0)
    elif isinstance(claim, Beyond) and not claim.batch_shape:
        threshold = claim.threshold.value
    model = specified(rows, options["components"], options["grid"], options["truncation"], spike)
    if model.method == "grid" and math.prod(data.batch_shape) * model.slots > MAX_CELLS:
        raise InputError(f"times the number of groups must be at most {MAX_CELLS:,}", "grid")
    chosen = options["components"] is None
    learnt, updated, pinned = learnt_posterior(
        rows, model, threshold, chosen, isinstance(claim, Outside)
    )
    posterior, prior, shape = updated.posterior, updated.prior, data.batch_shape
    shaped = Updated(posterior._reshape(shape), prior and prior._reshape(shape), updated.averaged)
    return shaped, reported(learnt, rows, scaling, shape), pinned, rows.weights


@jax.jit
def _log_odds(distribution: Any, claim: Outside, reading: _Reading) -> Array:
    return claim.log_odds(reading.scalar(distribution))


def _prior_odds(kind: type[Groups[Any]], prior: Any, claim: Outside, reading: _Reading) -> Any:
    return map_groups(kind, _log_odds, prior, claim, reading)


def _check_null(prior: Any, claim: Outside, reading: _Reading) -> None:
    odds = run(_prior_odds, prior, claim, reading)
    if not is_traced(odds) and (abs(odds) == np.inf).any():
        raise InputError("must give some probability to the null and some to the rest", "prior")


@on_any_mesh
def screen(
    data: Data,
    *,
    above: Numbers = None,
    below: Numbers = None,
    null: Numbers = None,
    fdr: Numbers = 0.05,
    level: Numbers = 0.95,
    prior: Prior | None = None,
    components: int | None = None,
    covariates: Numbers = None,
    strata: Numbers = None,
    weights: Numbers = None,
    grid: int | None = None,
    truncation: str | None = None,
) -> Screening:
    """Learn a prior, update every group and select those above or below a threshold.

    With `null`, a number or the ends of an interval, the claim is that a group lies elsewhere.
    `error_prob` is the posterior probability that the claim is false for a group, and `q_value`
    its mean over all groups at least as convincing. The groups `selected`, those with a q-value
    of at most `fdr`, are expected to hold at most that share of false claims. `lower` and
    `upper` enclose `level` of the posterior. The threshold and a given prior may vary by group.

    The options after `prior` are those of `fit`. The data choose the number of components, and
    where they leave the prior in doubt, posteriors average over the priors that they allow. Given
    `components`, the best prior is used alone, unless it is a limit or was not found.

    Those choices have no derivative, so without `prior` it refuses `grad`; give it that of `fit`.
    """
    check_data(data)
    if data._domain is None and not isinstance(data, MeanData):
        raise TypeError(f"screen needs data with one scalar parameter, not {type(data).__name__}")
    options = {
        "components": components,
        "covariates": covariates,
        "strata": strata,
        "weights": weights,
        "grid": grid,
        "truncation": truncation,
    }
    shape = data.batch_shape
    if prior is not None:
        if given := [name for name, x in options.items() if x is not None]:
            raise InputError("applies to a learnt prior, but prior is given", given[0])
        prior, shape = (paired if null is None else proper)(prior, data)
    claim = claim_of(data, shape, above, below, null)
    shares = {"level": level, "fdr": fdr}
    level, fdr = (Complemented.of(key, x, PROPER_FRACTION, data) for key, x in shares.items())
    if level.batch_shape or fdr.batch_shape:
        raise InputError("must be a single number", "level" if level.batch_shape else "fdr")

    fit, pinned = None, None
    if prior is None:
        updated, fit, pinned, weights = _learnt(data, claim, options)
    else:
        before = None
        if isinstance(claim, Outside):
            rank = len(data.batch_shape)
            nothing = jax.tree.map(lambda x: np.zeros(x.shape[rank:], x.dtype), data)
            before = run(_given, prior, nothing)
            _check_null(before, claim, _Reading(level, None, type(data)))
        updated = Updated(run(_given, prior, data), before, jnp.zeros((), bool))
    reading = _Reading(level, pinned, type(data))
    *columns, factor = run(_conclude, data, updated, claim, reading, fdr.value, weights)
    return Screening(updated.posterior, *columns, updated.averaged, fit, factor)  # type: ignore[call-arg]
