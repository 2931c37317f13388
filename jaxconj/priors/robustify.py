"""Insurance against a wrong prior."""

import jax.numpy as jnp

from jaxconj.batch.checks import InputError, Numbers
from jaxconj.batch.fields import Complemented
from jaxconj.batch.supports import PROBABILITY
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.distributions.continuous.beta import Beta
from jaxconj.distributions.continuous.gamma import Gamma
from jaxconj.distributions.continuous.normal import Normal


def conjugate_family(prior: Distribution) -> type[Distribution]:
    """The one family of a prior or of its components."""
    families = {type(part) for part in (prior.stacks if isinstance(prior, Mixture) else [prior])}
    if len(families) > 1 or not families <= {Beta, Gamma, Normal}:
        names = ", ".join(sorted(family.__name__ for family in families))
        raise TypeError(
            f"the prior must be a Beta, a Gamma, a Normal or a mixture of one of them, not {names}"
        )
    return families.pop()


def _unit_information(prior: Distribution, observation_sd: Numbers) -> Distribution:
    family = conjugate_family(prior)
    if family is Beta:
        return Beta(*[jnp.ones((), prior.mean.dtype)] * 2)
    if family is Gamma:
        return Gamma(prior.mean, 1)
    if observation_sd is None:
        raise InputError("is needed to make a vague Normal", "observation_sd")
    return Normal(prior.mean, observation_sd)


def robustify(
    prior: Distribution,
    weight: Numbers = 0.2,
    *,
    vague: Distribution | None = None,
    observation_sd: Numbers = None,
) -> Mixture:
    """The prior with a last, vague component of this weight, which takes over on a conflict.

    By default that is Beta(1, 1), or a Gamma or Normal at the prior's mean that is worth one
    observation.
    """
    vague = _unit_information(prior, observation_sd) if vague is None else vague
    share = Complemented.of("weight", weight, PROBABILITY, prior)
    both = Mixture([prior, vague], jnp.stack([share.complement, share.value], -1))
    if not isinstance(prior, Mixture):
        return both
    flat = Mixture([*prior._broadcast(both.batch_shape).components, vague])
    kept = prior._broadcast(both.batch_shape).log_weights + both.log_weights[..., :1]
    return Mixture._unchecked(jnp.concatenate([kept, both.log_weights[..., 1:]], -1), flat.stacks)
