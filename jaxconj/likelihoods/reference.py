"""Priors that take their form from the likelihood."""

from jaxconj.batch.record import Batch, Shape


class Reference(Batch):
    @property
    def batch_shape(self) -> Shape:
        return ()


class Flat(Reference):
    """Constant in the parameter, so that the posterior is the normalised likelihood."""


class Jeffreys(Reference):
    """Jeffreys' prior; for a mean and a spread, the product of that of each."""
