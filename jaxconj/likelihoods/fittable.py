"""What a likelihood adds so that its prior can be learnt."""

from abc import abstractmethod
from typing import Any, Self

import jax
from jax import Array

from jaxconj.batch.fields import Complemented
from jaxconj.distributions.base import Distribution
from jaxconj.likelihoods.base import Data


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

    @staticmethod
    @abstractmethod
    def _prior_about(means: Any, concentration: Array) -> tuple[Distribution, Complemented]:
        """The prior whose mean is at the centre of that mean's distribution, and that centre."""

    @abstractmethod
    def _averaged_posterior(
        self, weights: Array, concentrations: Array, means: Any
    ) -> Distribution:
        """The posterior under priors of uncertain mean, on the first axis, by its two moments."""

    def _weighted_total(self, concentration: Array) -> Self:
        """The whole batch pooled, each group counting as far as it tells of the common mean."""
        weights = (concentration + 1) / (concentration + self._size)
        return jax.tree.map(lambda x: (weights * x).sum(), self)
