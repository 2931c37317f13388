"""Screening: which groups lie beyond a threshold, at a chosen false discovery rate."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import InputError, Numbers, common_shape
from jaxconj.batch.fields import Complemented
from jaxconj.batch.groups import Groups, run
from jaxconj.batch.record import Batch, Record, is_traced
from jaxconj.batch.supports import PROPER_FRACTION
from jaxconj.decisions.q_values import q_values
from jaxconj.distributions.base import Distribution
from jaxconj.likelihoods.base import Data, FittableData
from jaxconj.likelihoods.bayes import _update
from jaxconj.likelihoods.pairing import Prior, check_data, paired
from jaxconj.priors.fit import (
    Fit,
    FitStatus,
    check_fittable,
    learn,
    with_named_status,
    without_bad_groups,
)


class Screening(Record):
    """Each group's posterior, its summaries and the decision. `fit` is None given a prior."""

    posterior: Distribution
    mean: Array
    lower: Array
    upper: Array
    error_prob: Array
    q_value: Array
    selected: Array
    fit: Fit | None


class _Claim(Batch):
    threshold: Complemented
    below: Array


@jax.jit
def _summarise(data: Data, prior: Distribution, claim: _Claim, level: Complemented) -> Any:
    posterior = _update(prior, data)
    error = jnp.exp(posterior._log_closed_tail(claim.threshold, claim.below))
    return posterior, posterior._mean(), *posterior._interval(level), jnp.minimum(error, 1)


def _after_fit(xp: Any, fit: Fit, data: FittableData) -> tuple[Distribution, Data]:
    """The prior to update and the data to update it on.

    A limit of the family is certain of every group's value, which the data do not warrant. So
    there each group gets Jeffreys' posterior: from all groups if they pool, else from its own.
    """
    clean = without_bad_groups(xp, data)
    at_limit = fit.status == int(FitStatus.BOUNDARY)
    pooled = (at_limit & ~clean._is_unpooled()).astype(fit.log_marginal.dtype)

    def pick(reference: Array, learnt: Array) -> Array:
        return xp.where(
            fit.status == int(FitStatus.FAILED), xp.nan, xp.where(at_limit, reference, learnt)
        )

    prior = jax.tree.map(pick, clean._reference_posterior(pooled), fit.prior)
    return prior, jax.tree.map(lambda x: x * (1 - pooled), data)


def _screen(
    kind: type[Groups[Any]],
    data: Any,
    prior: Prior | None,
    claim: _Claim,
    level: Complemented,
    fdr: Array,
) -> Screening:
    fit, evidence = None, data
    if prior is None:
        fit = learn(kind, data)
        prior, evidence = _after_fit(kind.xp, fit, data)
    shape = jnp.broadcast_shapes(data.batch_shape, prior.batch_shape)
    others = (x._broadcast(shape)._flatten() if x.batch_shape else x for x in (prior, claim, level))
    summaries = kind(evidence._broadcast(shape)).map(_summarise, *others)
    del evidence
    q_value = q_values(summaries[-1], kind.xp.broadcast_to(data._size > 0, shape).ravel())
    flat = *summaries, q_value, q_value <= fdr
    return Screening(*jax.tree.map(lambda x: x.reshape(shape + x.shape[1:]), flat), fit)  # type: ignore[call-arg]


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

    result = run(_screen, data, prior, claim, level, fdr.value)
    if result.fit is None:
        return result
    if not is_traced(result.fit.status) and result.fit.status == FitStatus.FAILED:
        raise RuntimeError("the search for a prior did not converge; give one as prior")
    return Screening(*result._values()[:-1], with_named_status(result.fit))  # type: ignore[call-arg]
