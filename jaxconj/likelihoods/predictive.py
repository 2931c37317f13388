"""The distribution of future data."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, overload

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.supports import Support
from jaxconj.distributions.base import Distribution, ScalarDistribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.distributions.combined.truncated import Truncated
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.numerical import NumericalPosterior
from jaxconj.likelihoods.pairing import require_rank

D = TypeVar("D", bound=Distribution)


def with_design(prior: D, **design: tuple[Numbers, Support]) -> tuple[D, Array]:
    """A prior and one checked fact about the future data, in one batch shape."""
    ((field, (given, support)),) = design.items()
    value = Complemented.of(field, given, support, prior).value
    rank = value.ndim - support.rank
    shape = jnp.broadcast_shapes(prior.batch_shape, value.shape[:rank])
    return prior._astype(value.dtype)._broadcast(shape), jnp.broadcast_to(
        value, shape + value.shape[rank:]
    )


def each_component(prior: Distribution, function: Callable[[Any], Distribution]) -> Distribution:
    """function(prior) or, for a mixture, the mixture of that of each component."""
    if isinstance(prior, Mixture):
        return prior._map(lambda part: each_component(part, function))
    if isinstance(prior, Truncated | NumericalPosterior):
        raise TypeError(
            f"a {type(prior).__name__} has no predictive distribution; "
            "log_marginal gives its density"
        )
    return function(prior)


@overload
def predictive(
    distribution: ScalarDistribution, data_type: type[Data], **design: Numbers
) -> ScalarDistribution: ...
@overload
def predictive(distribution: Distribution, data_type: type[Data], **design: Numbers) -> Any: ...
def predictive(
    distribution: Distribution, data_type: type[Data], **design: Numbers
) -> Distribution:
    """The distribution of a future outcome, under a prior or a posterior.

    `design` says how it will be observed, such as `trials=20` for BinomialData.
    """
    if not (isinstance(data_type, type) and issubclass(data_type, Data)):
        raise TypeError(f"data_type must be a class such as BinomialData, not {data_type!r}")
    signature = inspect.signature(data_type._predictive)
    try:
        signature.bind(distribution, **design)
    except TypeError as error:
        takes = ", ".join(list(signature.parameters)[1:]) or "no options"
        raise TypeError(f"the predictive for {data_type.__name__} takes {takes}: {error}") from None

    require_rank(distribution, data_type)

    def one(part: Distribution) -> Distribution:
        if isinstance(part, Point):
            part = part._with_rank(data_type._parameter.rank)
            Fields(**{"Point.value": (part.value, data_type._parameter)})
        elif not isinstance(part, data_type._families):
            raise TypeError(
                f"a predictive distribution for {data_type.__name__} needs a "
                f"{data_type._families[0].__name__} or a Point, not {type(part).__name__}"
            )
        return data_type._predictive(part, **design)

    return each_component(distribution, one)
