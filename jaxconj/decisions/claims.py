"""What a screen claims of a group, and the probability that the claim is false."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import InputError, Numbers, common_shape, numbers, require
from jaxconj.batch.fields import Complemented
from jaxconj.batch.record import Batch, Shape
from jaxconj.batch.supports import FINITE
from jaxconj.distributions.base import ScalarDistribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.distributions.combined.truncated import log_between
from jaxconj.likelihoods.base import Data
from jaxconj.special.log_sums import log_sum


class Claim(Batch):
    @abstractmethod
    def log_error(self, distribution: Any) -> Array: ...


class Beyond(Claim):
    """The parameter is above a threshold, or below it."""

    threshold: Complemented
    below: Array

    def log_error(self, distribution: ScalarDistribution) -> Array:
        return distribution._log_closed_tail(self.threshold, self.below)


class Outside(Claim):
    """The parameter is not in a closed interval, which may be a point."""

    low: Complemented
    high: Complemented
    is_point: bool

    _static = ("is_point",)

    def log_error(self, distribution: ScalarDistribution) -> Array:
        return self._log_average(self._log_inside, distribution)

    def log_odds(self, distribution: ScalarDistribution) -> Array:
        """In favour of the claim."""
        return self._log_average(self._log_outside, distribution) - self.log_error(distribution)

    def _log_average(self, function: Callable[[Any], Array], distribution: Any) -> Array:
        if not isinstance(distribution, Mixture):
            return function(distribution)
        shape, dtype = distribution._shape_with(self.low), self.low.value.dtype
        return distribution._log_average(partial(self._log_average, function), shape, dtype)

    def _log_inside(self, part: ScalarDistribution) -> Array:
        mass = part._log_mass(self.low)
        if self.is_point:
            return mass
        return log_sum(jnp.stack([mass, log_between(part, self.low, self.high)]))

    def _log_outside(self, part: ScalarDistribution) -> Array:
        on_low = part._log_mass(self.low) == 0  # A point mass, which is inside.
        if self.is_point:
            return jnp.where(on_low, -jnp.inf, jnp.zeros_like(self.low.value))
        under = jnp.where(on_low, -jnp.inf, part._log_tail(self.low, False))
        return log_sum(jnp.stack([under, part._log_tail(self.high, True)]))


def claim_of(data: Data, shape: Shape, above: Numbers, below: Numbers, null: Numbers) -> Claim:
    given = {"above": above, "below": below, "null": null}
    if sum(x is not None for x in given.values()) != 1:
        raise InputError("give one of above and below, or null")
    support = FINITE if data._domain is None else data._parameter
    if null is None:
        name = "above" if below is None else "below"
        threshold = Complemented.of(name, given[name], support, data)
        if common_shape(groups=shape, **{name: threshold.batch_shape}) != shape:
            raise InputError(
                f"has shape {threshold.batch_shape}, but the groups have {shape}", name
            )
        return Beyond(threshold, jnp.full(threshold.batch_shape, below is not None))
    ends = numbers("null", null)
    if ends.shape not in ((), (2,)):
        raise InputError("must be one number, or the two ends of an interval", "null")
    low, high = (
        Complemented.of("null", x, support, data) for x in (ends if ends.shape else [ends] * 2)
    )
    if ends.shape:
        require("the null's lower end", ends[0], ends[0] < ends[1], "below its upper end")
    return Outside(low, high, not ends.shape)
