"""Binomial counts, with a beta prior on the rate."""

from jax import Array

from jaxconj.batch.checks import COUNT, PROBABILITY, Fields, Numbers
from jaxconj.batch.record import namespace
from jaxconj.distributions.beta import Beta
from jaxconj.likelihoods.base import FittableData
from jaxconj.special import beta_binomial, binomial

# Keeps the location finite when nothing succeeded, at this cost in log marginal.
TRACE_COUNT = 1e-9


class BinomialData(FittableData):
    """`successes` out of `trials`. The marginal is the probability of that count.

    Failures are stored in place of trials, so that float32 keeps a few among very many.
    """

    successes: Array
    failures: Array

    _family = Beta
    _parameter = PROBABILITY

    def __init__(self, successes: Numbers, trials: Numbers) -> None:
        fields = Fields(successes=(successes, COUNT), trials=(trials, COUNT))
        k, n = fields.aligned()
        fields.require("successes", k, k <= n, "at most trials")
        self._store(*fields.finish(k, n - k))

    @property
    def trials(self) -> Array:
        return self.successes + self.failures

    @property
    def _size(self) -> Array:
        return self.trials

    def _update(self, prior: Beta) -> Beta:
        return Beta._unchecked(prior.alpha + self.successes, prior.beta + self.failures)

    def _log_marginal(self, prior: Beta) -> Array:
        return beta_binomial.log_mass(prior.alpha, prior.beta, self.successes, self.failures)

    def _log_likelihood(self, parameter: Array) -> Array:
        return binomial.log_mass(self.successes, self.failures, parameter)

    @staticmethod
    def _prior_at(location: Array, concentration: Array) -> Beta:
        odds = namespace(location).exp(location)
        return Beta._unchecked(concentration / (1 + 1 / odds), concentration / (1 + odds))

    def _scores(self, prior: Beta) -> tuple[Array, Array]:
        return beta_binomial.fitting_scores(prior.alpha, prior.beta, self.successes, self.failures)

    def _location(self, concentration: Array) -> Array:
        weights = (concentration + 1) / (concentration + self.trials)
        k, f = ((weights * x).sum() + TRACE_COUNT for x in (self.successes, self.failures))
        return namespace(k).log(k / f)

    def _is_extreme(self) -> Array:
        return ~((self.successes > 0) & (self.failures > 0)).any()

    def _is_unpooled(self) -> Array:
        most = self.successes.max(), self.failures.max()
        return self._is_extreme() & (most[0] * most[1] > 1)

    def _reference_posterior(self, share: Array) -> Beta:
        return Beta._unchecked(*(0.5 + share * x.sum() for x in (self.successes, self.failures)))
