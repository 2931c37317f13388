"""What a likelihood provides. Mixtures, point nulls, quadrature and screening follow from it."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import InputError, common_shape
from jaxconj.batch.devices import placed
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.record import Batch, Shape, together
from jaxconj.batch.supports import Support
from jaxconj.distributions.base import Distribution, Domain
from jaxconj.likelihoods.reference import Reference
from jaxconj.special.elementwise import Flag


class Data(Batch):
    """Sufficient statistics for each group of a batch. All zeros is a group without data."""

    _families: ClassVar[tuple[type[Distribution], ...]]  # The conjugate ones.
    _parameter: ClassVar[Support]
    _domain: ClassVar[Domain | None] = None  # Of a scalar parameter.
    _proper_references: ClassVar[tuple[type[Reference], ...]] = ()

    def __add__(self, other: Self) -> Self:
        """The statistics of both batches' observations, group by group."""
        if type(other) is not type(self):
            return NotImplemented
        common_shape(left=self.batch_shape, right=other.batch_shape)
        if self._parameter_shape != other._parameter_shape:
            raise InputError("the two batches have different numbers of categories or columns")
        return placed(_pool, self, other)

    @property
    def _parameter_shape(self) -> Shape:
        return ()

    def _pool(self, other: Self) -> Self:
        return jax.tree.map(jnp.add, self, other)

    def _require_parameter(self, value: Array) -> None:
        Fields(**{"Point.value": (value, self._parameter)})

    def _is_censored(self) -> Flag:
        """Whether the outcome is known only to exceed what `_outcome` gives."""
        return False

    def _outcome(self, prior: Distribution) -> tuple[Any, Array]:
        """One statistic of each group, after its distribution before the data were seen."""
        raise TypeError(f"{type(self).__name__} has no single outcome to check a prior against")

    @property
    @abstractmethod
    def _size(self) -> Array:
        """How much data each group has: 0 for none, NaN if bad."""

    @abstractmethod
    def _update(self, prior: Any) -> Distribution: ...

    @abstractmethod
    def _log_marginal(self, prior: Any) -> Array: ...

    @abstractmethod
    def _log_likelihood(self, parameter: Complemented) -> Array: ...

    @abstractmethod
    def _reference(self, jeffreys: bool) -> Distribution:
        """The flat or Jeffreys prior as a limit of the conjugate family, unchecked."""

    @staticmethod
    @abstractmethod
    def _predictive(prior: Any, *args: Any, **design: Any) -> Distribution:
        """Future data under a conjugate prior or a Point."""

    def _constants(self, *values: float) -> list[Array]:
        return [jnp.asarray(value, self._size.dtype) for value in values]


@jax.jit
def _pool(first: Data, second: Data) -> Data:
    first, second = together(first, second)
    return first._pool(second)
