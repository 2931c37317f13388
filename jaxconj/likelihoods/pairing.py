"""Which priors go with which data."""

from typing import Any

import numpy as np

from jaxconj.batch.checks import InputError, common_shape, numbers, require
from jaxconj.batch.devices import stays_in_jax
from jaxconj.batch.record import Shape, namespace
from jaxconj.distributions.base import Distribution, ScalarDistribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.distributions.continuous.inverse_gamma import InverseGamma
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.numerical import NumericalPosterior
from jaxconj.likelihoods.reference import Reference

Prior = Distribution | Reference


def check_data(data: Data) -> None:
    if not isinstance(data, Data):
        raise TypeError(f"data must be of a type such as BinomialData, not {type(data).__name__}")


def _wrong_prior(prior: object, data_type: type[Data]) -> TypeError:
    given = f"the class {prior.__name__}" if isinstance(prior, type) else type(prior).__name__
    family = data_type._families[0].__name__
    return TypeError(
        f"the prior for {data_type.__name__} must be a distribution such as {family}, not {given}"
    )


def _leaves(prior: Distribution) -> list[Distribution]:
    """The prior, or the stacks of a mixture and of the mixtures in it."""
    return (
        [leaf for stack in prior.stacks for leaf in _leaves(stack)]
        if isinstance(prior, Mixture)
        else [prior]
    )


def require_rank(prior: Distribution, data_type: type[Data]) -> None:
    """A mixture of points alone has already taken their last axes for a batch."""
    rank = data_type._parameter.rank
    if (
        isinstance(prior, Mixture)
        and len(prior.event_shape) < rank
        and all(isinstance(part, Point) for part in _leaves(prior))
    ):
        raise InputError(f"in a mixture of points alone, give each Point event_rank={rank}")


def _check_part(part: Any, data: Data) -> None:
    if isinstance(part, NumericalPosterior):
        if type(part.data) is not type(data):
            raise TypeError(
                f"a posterior from {type(part.data).__name__} cannot be updated "
                f"on {type(data).__name__}"
            )
    elif isinstance(part, (Point, *data._families)):
        return
    elif data._domain and isinstance(part, ScalarDistribution) and not part._is_discrete:
        low, high = (numbers("prior", end) for end in part._bounds())
        least, most = data._domain.value
        advice = f"within the parameter's range, from {least:g} to {most:g}"
        advice += " (see Truncated, LogScale and LogitScale)"
        require("the prior's lower end", low, ~(low < least), advice)
        require("the prior's upper end", high, ~(high > most), advice)
    else:
        raise _wrong_prior(part, type(data))


def _check_points(prior: Distribution, data: Data, stacked: int = 0) -> None:
    if isinstance(prior, Mixture):
        for stack in prior.stacks:
            _check_points(stack, data, stacked + 1)
    elif isinstance(prior, Point):
        value = prior.value if stays_in_jax(prior.value) else np.asarray(prior.value)
        data._require_parameter(
            namespace(value).moveaxis(value, range(-stacked, 0), range(stacked))
        )


def paired(prior: Prior, data: Data) -> tuple[Prior, Shape]:
    """The prior, checked against the data, and the batch shape of the posterior."""
    check_data(data)
    if isinstance(prior, Reference):
        return prior, data.batch_shape
    if not isinstance(prior, Distribution):
        raise _wrong_prior(prior, type(data))
    if isinstance(prior, Point):
        prior = prior._with_rank(data._parameter.rank)
    require_rank(prior, type(data))
    parts = _leaves(prior)
    for part in parts:
        _check_part(part, data)
    if InverseGamma in data._families:
        on_variance = {isinstance(getattr(part, "base", part), InverseGamma) for part in parts}
        if len(on_variance) > 1:
            raise TypeError(
                "an InverseGamma is a prior on the variance, but other components on the precision"
            )
    if prior.event_shape != data._parameter_shape:
        raise InputError(
            f"the prior's values have shape {prior.event_shape}, "
            f"but the data need {data._parameter_shape}"
        )
    _check_points(prior, data)
    return prior, common_shape(prior=prior.batch_shape, data=data.batch_shape)
