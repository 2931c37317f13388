"""Whether a group's data are at odds with the prior."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.fields import Complemented
from jaxconj.distributions.base import Distribution
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.bayes import _as_limit, proper
from jaxconj.likelihoods.reference import Reference


@jax.jit
def _conflict(prior: Distribution, data: Data) -> Array:
    predicted, outcome = data._outcome(prior)
    observed = Complemented.at(outcome)
    tails = lax.map(
        lambda upper: predicted._log_closed_tail(observed, upper), jnp.array([False, True])
    )
    empty, censored = (
        jnp.broadcast_to(x, tails.shape[1:]) for x in (data._size == 0, data._is_censored())
    )
    smaller = jnp.where(censored, tails[1], tails.min(0))
    return jnp.where(empty, 1, jnp.minimum(2 * jnp.exp(smaller), 1))


def conflict_prob(prior: Distribution, data: Data) -> Array:
    """The prior probability of an outcome as extreme as each group's: twice the smaller tail.

    The outcome is one statistic: for normal data of unknown variance, their mean.
    """
    checked, _ = proper(prior, data)
    return _conflict(_as_limit(checked, data) if isinstance(checked, Reference) else checked, data)
