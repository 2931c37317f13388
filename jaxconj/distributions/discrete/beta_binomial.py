"""The beta-binomial distribution."""

from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Fields
from jaxconj.batch.supports import COUNT, POSITIVE
from jaxconj.distributions.discrete.base import Discrete
from jaxconj.special import beta_binomial, beta_binomial_tail, count_draws, gamma_draws, noise
from jaxconj.special.elementwise import Flag


class BetaBinomial(Discrete):
    """The number of successes in `trials` that share one Beta(alpha, beta) rate."""

    trials: Array
    alpha: Array
    beta: Array

    def __init__(self, trials: Numbers, alpha: Numbers, beta: Numbers) -> None:
        self._store(
            *Fields(trials=(trials, COUNT), alpha=(alpha, POSITIVE), beta=(beta, POSITIVE)).finish()
        )

    @property
    def _most(self) -> Array:
        return self.trials

    def _mean(self) -> Array:
        return self.trials * (self.alpha / (self.alpha + self.beta))

    def _variance(self) -> Array:
        size = self.alpha + self.beta
        return self._mean() * (self.beta / size) * ((size + self.trials) / (size + 1))

    def _log_mass_at(self, k: Array) -> Array:
        return beta_binomial.log_mass(self.alpha, self.beta, k, self.trials - k)

    def _log_tail_at(self, k: Array, upper: Flag) -> Array:
        return beta_binomial_tail.log_tail(self.alpha, self.beta, k, self.trials, upper)

    def _sample(self, seed: Array) -> Array:
        first, second = noise.split(seed)
        rates = gamma_draws.beta(first, self.alpha, self.beta)
        return count_draws.binomial(second, self.trials, *rates)[0]
