"""Bayes' rule for any pair: the posterior, the evidence and the Bayes factor."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Fields, common_shape
from jaxconj.batch.record import Shape
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.mixture import Mixture
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.base import Data


def check_data(data: Data) -> None:
    if not isinstance(data, Data):
        raise TypeError(f"data must be of a type such as BinomialData, not {type(data).__name__}")


def _check_family(prior: Distribution, data: Data) -> None:
    if isinstance(prior, Mixture):
        for stack in prior.stacks:
            _check_family(stack, data)
    elif isinstance(prior, Point):
        Fields(**{"Point.value": (prior.value, data._parameter)})
    elif not isinstance(prior, data._family):
        given = f"the class {prior.__name__}" if isinstance(prior, type) else type(prior).__name__
        raise TypeError(
            f"the prior for {type(data).__name__} must be a {data._family.__name__}, a Point or a "
            f"Mixture of them, not {given}"
        )


def check_pair(prior: Distribution, data: Data) -> Shape:
    """The batch shape of the posterior."""
    check_data(data)
    _check_family(prior, data)
    return common_shape(prior=prior.batch_shape, data=data.batch_shape)


@jax.jit
def _log_marginal(prior: Distribution, data: Data) -> Array:
    if isinstance(prior, Mixture):
        evidence = prior._log_average(lambda part: _log_marginal(part, data))
        return jnp.where((data._size == 0) & ~jnp.isnan(evidence), 0, evidence)
    if isinstance(prior, Point):
        return data._log_likelihood(prior.value)
    return data._log_marginal(prior)


@jax.jit
def _update(prior: Distribution, data: Data) -> Distribution:
    if isinstance(prior, Mixture):
        return prior._reweighted(
            lambda part: _update(part, data), lambda part: _log_marginal(part, data)
        )
    if isinstance(prior, Point):
        valid = data._parameter.holds(prior.value) & ~jnp.isnan(data._size)
        return Point._unchecked(jnp.where(valid, prior.value, jnp.nan) + jnp.zeros_like(data._size))
    return data._update(prior)


def update(prior: Distribution, data: Data) -> Distribution:
    """Each group's posterior. A mixture's components are updated and reweighted."""
    check_pair(prior, data)
    return _update(prior, data)


def log_marginal(prior: Distribution, data: Data) -> Array:
    """Each group's log evidence, with all constants: given a posterior, the log predictive."""
    check_pair(prior, data)
    return _log_marginal(prior, data)


def log_bayes_factor(first: Distribution, second: Distribution, data: Data) -> Array:
    """Each group's log evidence for the first prior over the second."""
    common_shape(first=check_pair(first, data), second=check_pair(second, data))
    return _log_marginal(first, data) - _log_marginal(second, data)
