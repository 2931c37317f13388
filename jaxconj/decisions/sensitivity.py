"""How much a conclusion owes to the prior."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import InputError, Numbers, common_shape
from jaxconj.batch.fields import Complemented
from jaxconj.batch.record import Record
from jaxconj.batch.supports import NUMBER
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.bayes import update
from jaxconj.likelihoods.pairing import Prior


class Sensitivity(Record):
    """Each group's least and greatest summary, and whether the threshold lies between them."""

    low: Array
    high: Array
    flips: Array | None


def sensitivity(
    priors: Sequence[Prior],
    data: Data,
    summary: Callable[[Any], Array] = attrgetter("mean"),
    *,
    threshold: Numbers = None,
) -> Sensitivity:
    """The range of summary(posterior) over a set of reasonable priors.

    Given a threshold, `flips` marks the groups where the decision `summary > threshold` depends
    on the prior.
    """
    if not priors:
        raise InputError("must hold at least one prior", "priors")
    summaries = [summary(update(prior, data)) for prior in priors]
    shape = common_shape(**{f"priors[{index}]": jnp.shape(x) for index, x in enumerate(summaries)})
    table = jnp.stack([jnp.broadcast_to(x, shape) for x in summaries])
    bad = jnp.isnan(table).any(0)
    low, high = (jnp.where(bad, jnp.nan, x) for x in (table.min(0), table.max(0)))
    if threshold is None:
        return Sensitivity(low, high, None)
    limit = jnp.broadcast_to(
        Complemented.of("threshold", threshold, NUMBER, Complemented.at(low)).value, shape
    )
    return Sensitivity(low, high, (low <= limit) & (limit < high))
