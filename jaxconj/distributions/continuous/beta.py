"""The beta distribution."""

from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.supports import POSITIVE
from jaxconj.distributions.base import Domain
from jaxconj.distributions.smooth import Smooth
from jaxconj.special import beta_density, beta_quantile, beta_tail, gamma_draws
from jaxconj.special.elementwise import Flag


class Beta(Smooth):
    """The density x**(alpha - 1) (1 - x)**(beta - 1) / B(alpha, beta) on [0, 1]."""

    alpha: Array
    beta: Array

    def __init__(self, alpha: Numbers, beta: Numbers) -> None:
        self._store(*Fields(alpha=(alpha, POSITIVE), beta=(beta, POSITIVE)).finish())

    @property
    def _domain(self) -> Domain:
        return Domain.UNIT

    def _mean(self) -> Array:
        return self.alpha / (self.alpha + self.beta)

    def _variance(self) -> Array:
        size = self.alpha + self.beta
        return (self.alpha / size) * (self.beta / size) / (size + 1)

    def _log_prob(self, x: Complemented) -> Array:
        return beta_density.log_density(self.alpha, self.beta, x.value, x.complement)

    def _log_tail(self, x: Complemented, upper: Flag) -> Array:
        return beta_tail.log_tail(self.alpha, self.beta, x.value, x.complement, upper)

    def _quantile(self, p: Complemented) -> Array:
        return beta_quantile.quantile(self.alpha, self.beta, p.value, p.complement)

    def _rough_quantile(self, p: Complemented) -> Array:
        return beta_quantile.rough_odds(self.alpha, self.beta, p.value, p.complement)

    def _score(self, x: Complemented) -> Array:
        return self.alpha * x.complement - self.beta * x.value

    def _sample(self, seed: Array) -> Array:
        return gamma_draws.beta(seed, self.alpha, self.beta)[0]
