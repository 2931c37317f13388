"""What a likelihood provides. Mixtures, point nulls, fitting and screening follow from it."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Support, common_shape
from jaxconj.batch.record import Batch
from jaxconj.distributions.base import Distribution


class Data(Batch):
    """Sufficient statistics for each group of a batch. All zeros is a group without data."""

    _family: ClassVar[type[Distribution]]
    _parameter: ClassVar[Support]

    def __add__(self, other: Self) -> Self:
        """The statistics of both batches' observations, group by group."""
        if type(other) is not type(self):
            return NotImplemented
        shape = common_shape(left=self.batch_shape, right=other.batch_shape)
        return jax.tree.map(jnp.add, self._broadcast(shape), other._broadcast(shape))

    @property
    @abstractmethod
    def _size(self) -> Array:
        """How much data each group has, in the units of a prior's concentration; NaN if bad."""

    @abstractmethod
    def _update(self, prior: Any) -> Distribution: ...

    @abstractmethod
    def _log_marginal(self, prior: Any) -> Array: ...

    @abstractmethod
    def _log_likelihood(self, parameter: Array) -> Array: ...


class FittableData(Data):
    """Data whose prior can be learnt, as an unbounded location and a concentration."""

    @staticmethod
    @abstractmethod
    def _prior_at(location: Array, concentration: Array) -> Distribution: ...

    @abstractmethod
    def _scores(self, prior: Any) -> tuple[Array, Array]:
        """The slopes of the log marginal in the location and in the log concentration."""

    @abstractmethod
    def _location(self, concentration: Array) -> Array:
        """A good location for the whole batch: the best one at either limit of concentration."""

    @abstractmethod
    def _is_unpooled(self) -> Array:
        """Whether the whole batch is likeliest as the concentration goes to 0."""

    @abstractmethod
    def _is_extreme(self) -> Array:
        """Whether every group is likeliest at an end of the parameter's range."""

    @abstractmethod
    def _reference_posterior(self, share: Array) -> Distribution:
        """Jeffreys' prior, updated on this share of the whole batch pooled."""
