"""The beta distribution."""

from jax import Array

from jaxconj.batch.checks import POSITIVE, Complemented, Fields, Numbers
from jaxconj.distributions.base import Distribution
from jaxconj.special import beta_density, beta_quantile, beta_tail
from jaxconj.special.elementwise import swap


class Beta(Distribution):
    """The density x**(alpha - 1) (1 - x)**(beta - 1) / B(alpha, beta) on [0, 1]."""

    alpha: Array
    beta: Array

    def __init__(self, alpha: Numbers, beta: Numbers) -> None:
        self._store(*Fields(alpha=(alpha, POSITIVE), beta=(beta, POSITIVE)).finish())

    def _mean(self) -> Array:
        return self.alpha / (self.alpha + self.beta)

    def _variance(self) -> Array:
        size = self.alpha + self.beta
        return (self.alpha / size) * (self.beta / size) / (size + 1)

    def _log_prob(self, x: Complemented) -> Array:
        return beta_density.log_density(self.alpha, self.beta, x.value, x.complement)

    def _log_tail(self, x: Complemented, upper: Array | bool) -> Array:
        shapes = swap(upper, self.alpha, self.beta)
        return beta_tail.log_cdf(*shapes, *swap(upper, x.value, x.complement))

    def _quantile(self, p: Complemented) -> Array:
        return beta_quantile.quantile(self.alpha, self.beta, p.value, p.complement)
