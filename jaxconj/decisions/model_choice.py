"""Weighing hypotheses against each other."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.checks import InputError, Numbers, common_shape
from jaxconj.batch.record import Record
from jaxconj.distributions.combined.mixture import checked_log_weights
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.bayes import log_marginal
from jaxconj.likelihoods.pairing import Prior
from jaxconj.special.log_sums import log_normalise, log_sum


class ModelChoice(Record):
    """For each group, with the hypothesis on the last axis; the odds are against all the others."""

    prob: Array
    log_odds: Array
    log_marginal: Array


@jax.jit
def _weigh(log_weights: Array, evidence: list[Array]) -> ModelChoice:
    log_marginals = jnp.stack(evidence)
    log_probs = log_normalise(
        jnp.moveaxis(log_weights, -1, 0).astype(log_marginals.dtype) + log_marginals
    )
    # The others are summed afresh, since 1 - p has no digits left when p is nearly 1.
    best = jnp.argmax(log_probs, axis=0, keepdims=True) == lax.broadcasted_iota(
        int, log_probs.shape, 0
    )
    others = log_sum(jnp.where(best, -jnp.inf, log_probs))[None]
    rest = jnp.where(best, others, jnp.log1p(-jnp.exp(jnp.where(best, -1, log_probs))))
    return ModelChoice(
        *(jnp.moveaxis(x, 0, -1) for x in (jnp.exp(log_probs), log_probs - rest, log_marginals))
    )


def choose_model(hypotheses: Sequence[Prior], data: Data, weights: Numbers = None) -> ModelChoice:
    """The posterior probability and odds of each hypothesis; prior weights default to equal.

    A hypothesis is any proper prior: a Point, a family, a Truncated one or a Mixture.
    """
    if len(hypotheses) < 2:
        raise InputError(f"must hold at least two priors, not {len(hypotheses)}", "hypotheses")
    evidence = [log_marginal(prior, data) for prior in hypotheses]
    log_weights = checked_log_weights(weights, len(hypotheses), evidence[0].dtype)
    shapes = {f"hypotheses[{index}]": x.shape for index, x in enumerate(evidence)}
    shape = common_shape(**shapes, **{"weights[..., 0]": log_weights.shape[:-1]})
    return _weigh(
        jnp.broadcast_to(log_weights, (*shape, len(evidence))),
        [jnp.broadcast_to(x, shape) for x in evidence],
    )
