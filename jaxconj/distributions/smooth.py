"""Families whose mixtures have quick quantiles."""

from abc import abstractmethod

from jax import Array

from jaxconj.batch.fields import Complemented
from jaxconj.distributions.base import ScalarDistribution


class Smooth(ScalarDistribution):
    """A family with one smooth peak in t, the log odds, log or value of x, as its domain suits.

    Arguments of these methods have the distribution's own batch shape and type.
    """

    @abstractmethod
    def _score(self, x: Complemented) -> Array:
        """The derivative in t of the log density of t."""

    def _rough_quantile(self, p: Complemented) -> Array:
        """Somewhere near the quantile; as odds, if the domain is from 0 to 1."""
        return self._quantile(p)
