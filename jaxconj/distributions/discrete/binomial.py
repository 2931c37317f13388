"""The binomial distribution."""

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Fields
from jaxconj.batch.supports import COUNT, PROBABILITY
from jaxconj.distributions.discrete.base import Discrete
from jaxconj.special import beta_tail, binomial, count_draws
from jaxconj.special.elementwise import Flag


class Binomial(Discrete):
    """The number of successes in `trials`, each with the probability `rate`."""

    trials: Array
    rate: Array
    complement: Array  # 1 - rate, which rounding to float32 would lose.

    def __init__(self, trials: Numbers, rate: Numbers) -> None:
        fields = Fields(trials=(trials, COUNT), rate=(rate, PROBABILITY))
        trials, rate = fields.floats()
        self._store(*fields.finish(trials, rate, 1 - rate))

    @property
    def _most(self) -> Array:
        return self.trials

    def _mean(self) -> Array:
        return self.trials * self.rate

    def _variance(self) -> Array:
        return self.trials * self.rate * self.complement

    def _log_mass_at(self, k: Array) -> Array:
        return binomial.log_mass(k, self.trials - k, self.rate, self.complement)

    def _log_tail_at(self, k: Array, upper: Flag) -> Array:
        return beta_tail.log_tail(
            k + 1, self.trials - k, self.rate, self.complement, jnp.logical_not(upper)
        )

    def _sample(self, seed: Array) -> Array:
        return count_draws.binomial(seed, self.trials, self.rate, self.complement)[0]
