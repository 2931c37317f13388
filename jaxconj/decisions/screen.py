"""Screening: which groups lie beyond a threshold, at a chosen false discovery rate."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import InputError, Numbers, common_shape
from jaxconj.batch.fields import Complemented
from jaxconj.batch.groups import Groups, map_groups, run
from jaxconj.batch.record import Batch, Record
from jaxconj.batch.supports import PROPER_FRACTION
from jaxconj.decisions.q_values import q_values
from jaxconj.distributions.base import Distribution, ScalarDistribution
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.bayes import _update
from jaxconj.likelihoods.fittable import FittableData
from jaxconj.likelihoods.pairing import Prior, check_data, paired
from jaxconj.priors.fit import (
    Fit,
    check_fittable,
    good_groups,
    learn,
    with_named_status,
)
from jaxconj.priors.hyperposterior import averaged_posterior, hyperposterior

# The standard error of the log concentration past which one fitted prior is overconfident.
DOUBTFUL = 0.05


class Screening(Record):
    """Each group's posterior, its summaries and the decision.

    `fit` is None if a prior was given. `averaged` tells whether the posteriors average over the
    priors that the data allow, rather than rest on `fit.prior` alone.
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


class _Claim(Batch):
    threshold: Complemented
    below: Array


@jax.jit
def _summarise(posterior: ScalarDistribution, claim: _Claim, level: Complemented) -> Any:
    error = jnp.exp(posterior._log_closed_tail(claim.threshold, claim.below))
    return posterior._mean(), *posterior._interval(level), jnp.where(error > 1, 1, error)


def _learnt_posterior(
    kind: type[Groups[Any]], data: FittableData, doubtful: Array
) -> tuple[Distribution, Array, Fit]:
    groups = good_groups(kind, data)
    fit, error = learn(groups)
    averaged = ~(error < doubtful)
    posterior = groups.choose(
        averaged,
        lambda: map_groups(kind, averaged_posterior, data, hyperposterior(groups)),
        lambda: map_groups(kind, _update, fit.prior, data),
    )
    return posterior, averaged, fit


def _screen(
    kind: type[Groups[Any]],
    data: Any,
    prior: Prior | None,
    claim: _Claim,
    level: Complemented,
    fdr: Array,
    doubtful: Array,
) -> Screening:
    xp = kind.xp
    if prior is None:
        posterior, averaged, fit = _learnt_posterior(kind, data, doubtful)
    else:
        posterior, averaged, fit = map_groups(kind, _update, prior, data), xp.zeros((), bool), None
    mean, lower, upper, error = map_groups(kind, _summarise, posterior, claim, level)
    has_data = xp.broadcast_to(data._size > 0, error.shape)
    q_value = q_values(xp.asarray(error).ravel(), has_data.ravel()).reshape(error.shape)
    return Screening(posterior, mean, lower, upper, error, q_value, q_value <= fdr, averaged, fit)


def screen(
    data: Data,
    *,
    above: Numbers = None,
    below: Numbers = None,
    fdr: Numbers = 0.05,
    level: Numbers = 0.95,
    prior: Prior | None = None,
    components: int | None = None,
) -> Screening:
    """Learn a prior, update every group and select those above (or below) a threshold.

    `error_prob` is the posterior probability that the claim is false for a group, and `q_value`
    its mean over all groups at least as convincing. The groups `selected`, those with a q-value
    of at most `fdr`, are expected to hold at most that share of false claims. `lower` and
    `upper` enclose `level` of the posterior. The threshold and a given prior may vary by group.

    Where the groups leave the prior in doubt, posteriors average over the priors that they allow.
    With `components=1` the best prior is used alone, unless it is a limit or was not found.
    """
    check_data(data)
    if data._domain is None:
        raise TypeError(f"screen needs data with one scalar parameter, not {type(data).__name__}")
    if (above is None) == (below is None):
        raise InputError("give one of above and below")
    if prior is None:
        check_fittable(data, components)  # type: ignore[arg-type]
    elif components is not None:
        raise InputError("applies to a learnt prior, but prior is given", "components")
    shape = data.batch_shape
    if prior is not None:
        prior, shape = paired(prior, data)

    name, given = ("above", above) if below is None else ("below", below)
    threshold = Complemented.of(name, given, data._parameter, data)
    if common_shape(groups=shape, **{name: threshold.batch_shape}) != shape:
        raise InputError(f"has shape {threshold.batch_shape}, but the groups have {shape}", name)
    options = {"level": level, "fdr": fdr}
    level, fdr = (Complemented.of(key, x, PROPER_FRACTION, data) for key, x in options.items())
    if level.batch_shape or fdr.batch_shape:
        raise InputError("must be a single number", "level" if level.batch_shape else "fdr")
    claim = _Claim(threshold, jnp.full(threshold.batch_shape, below is not None))

    doubtful = DOUBTFUL if components is None else math.inf
    result = run(_screen, data, prior, claim, level, fdr.value, doubtful)
    if result.fit is None:
        return result
    return Screening(*result._values()[:-1], with_named_status(result.fit))  # type: ignore[call-arg]
