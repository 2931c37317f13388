"""Bayes' rule for any pair: the posterior, the evidence and the Bayes factor."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast, overload

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.checks import InputError, common_shape, first_failure, float_type
from jaxconj.batch.devices import placed
from jaxconj.batch.fields import Complemented
from jaxconj.batch.jobs.running import in_chunks
from jaxconj.batch.record import Shape, is_traced, together
from jaxconj.distributions.base import Distribution, ScalarDistribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.distributions.combined.truncated import Truncated
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.conjugacy import Conjugate, Family
from jaxconj.likelihoods.numerical import NumericalPosterior
from jaxconj.likelihoods.pairing import Prior, paired
from jaxconj.likelihoods.reference import Jeffreys, Reference


def _is_conjugate(prior: Prior, data: Data) -> bool:
    return isinstance(prior.base if isinstance(prior, Truncated) else prior, data._families)


def _side_by_side(prior: Distribution, data: Data) -> tuple[Any, Data]:
    prior, data = together(prior, data)
    bad = jnp.isnan(data._size) | prior._any(jnp.isnan)
    return prior._shield(bad), data._shield(bad)


def _as_limit(prior: Reference, data: Data) -> Distribution:
    return data._reference(jeffreys=isinstance(prior, Jeffreys))


def _of_component(data: Data, part: Distribution) -> Array:
    # A zero that seems to vary keeps XLA from hoisting a dozen arrays out of the components' loop.
    varying = lax.stop_gradient(jax.tree.leaves(part)[0])
    zero = lax.optimization_barrier((varying, jnp.zeros((), data._size.dtype)))[1]
    return _log_marginal(part, jax.tree.map(lambda x: x + zero, data))


@jax.jit
def _update(prior: Prior, data: Data) -> Any:
    if isinstance(prior, Mixture):
        return prior._reweighted(lambda part: _update(part, data), partial(_of_component, data))
    if isinstance(prior, Reference):
        posterior = _update(_as_limit(prior, data), data)
        return posterior._where(posterior._is_proper(), jnp.nan)
    prior, data = _side_by_side(prior, data)
    if isinstance(prior, Point):
        return prior._where(
            ~jnp.isnan(data._size)
            & data._parameter.holds(prior.value).all(range(-prior.event_rank, 0)),
            jnp.nan,
        )
    if isinstance(prior, NumericalPosterior):
        return NumericalPosterior(prior.prior, prior.data._pool(data))
    if not _is_conjugate(prior, data):
        return NumericalPosterior(cast(ScalarDistribution, prior), data)
    if isinstance(prior, Truncated):
        return Truncated._unchecked(data._update(prior.base), prior.lower, prior.upper)
    return data._update(prior)


@jax.jit
def _log_marginal(prior: Prior, data: Data) -> Array:
    if isinstance(prior, Mixture):
        shape = jnp.broadcast_shapes(prior.batch_shape, data.batch_shape)
        evidence = prior._log_average(
            partial(_of_component, data), shape, float_type(prior.log_weights, data._size)
        )
        empty = jnp.broadcast_to(data._size == 0, evidence.shape)
        return jnp.where(empty & ~jnp.isnan(evidence), 0, evidence)
    if isinstance(prior, Reference):
        return _log_marginal(_as_limit(prior, data), data)
    return lax.optimization_barrier(_log_evidence(*_side_by_side(prior, data)))


def _log_evidence(prior: Any, data: Data) -> Array:
    if isinstance(prior, Point):
        return data._log_likelihood(Complemented(prior.value, prior.complement))
    if isinstance(prior, NumericalPosterior):
        # Pooling drops factors that are free of the parameter; any one value restores them.
        posterior = _update(prior, data)
        x = Complemented.at(lax.stop_gradient(posterior._likelihood()._mean()))
        first, second, both = (
            part._log_likelihood(x) for part in (prior.data, data, posterior.data)
        )
        ratio = posterior._log_evidence() - prior._log_evidence() + (first + second - both)
        return jnp.where(data._size == 0, 0, ratio)
    if not _is_conjugate(prior, data):
        return NumericalPosterior(prior, data)._log_evidence()
    if isinstance(prior, Truncated):
        return data._log_marginal(prior.base) + (
            _update(prior, data)._log_share() - prior._log_share()
        )
    return data._log_marginal(prior)


def _apply(verb: Callable[[Prior, Data], Any], prior: Prior, data: Data) -> Any:
    one_loop = isinstance(prior, (Point, Reference, *data._families))
    return placed(verb, prior, data) if one_loop else in_chunks(partial(placed, verb), prior, data)


def proper(prior: Prior, data: Data) -> tuple[Prior, Shape]:
    """`paired`, refusing a prior that has no marginal."""
    prior, shape = paired(prior, data)
    if isinstance(prior, Reference) and not isinstance(prior, data._proper_references):
        raise InputError(
            f"{prior} is improper for {type(data).__name__}, "
            "so it has no marginal likelihood and no Bayes factor"
        )
    return prior, shape


@jax.jit
def _is_found(posterior: Distribution, data: Data) -> Array:
    return ~posterior._any(jnp.isnan) | jnp.isnan(data._size)


@overload
def update(prior: Mixture, data: Data) -> Mixture: ...
@overload
def update(prior: Family, data: Conjugate[Family]) -> Family: ...
@overload
def update(prior: ScalarDistribution, data: Data) -> ScalarDistribution: ...
@overload
def update(prior: Prior, data: Data) -> Any: ...
def update(prior: Prior, data: Any) -> Any:
    """Each group's posterior. A mixture's components are updated and reweighted."""
    posterior = _apply(_update, paired(prior, data)[0], data)
    if isinstance(prior, Reference) and not is_traced(jax.tree.leaves(posterior)[0]):
        found = _is_found(posterior, data)
        if not found.all():
            index = first_failure(0, found)[0]
            raise InputError(f"is too little for a proper posterior from {prior}", "data", index)
    return posterior


def log_marginal(prior: Prior, data: Data) -> Array:
    """Each group's log evidence, with all constants: given a posterior, the log predictive."""
    return _apply(_log_marginal, proper(prior, data)[0], data)


def log_bayes_factor(first: Prior, second: Prior, data: Data) -> Array:
    """Each group's log evidence for the first prior over the second."""
    (first, left), (second, right) = proper(first, data), proper(second, data)
    shape = common_shape(first=left, second=right)
    return jnp.subtract(
        *(jnp.broadcast_to(_apply(_log_marginal, prior, data), shape) for prior in (first, second))
    )
