"""Binomial counts, with a beta prior on the rate."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.record import namespace
from jaxconj.batch.rows import Rows
from jaxconj.batch.supports import BINARY, COUNT, PROBABILITY
from jaxconj.distributions.base import Distribution, Domain
from jaxconj.distributions.continuous.beta import Beta
from jaxconj.distributions.discrete.beta_binomial import BetaBinomial
from jaxconj.distributions.discrete.binomial import Binomial
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.fittable import TRACE_COUNT, CountData
from jaxconj.likelihoods.predictive import predictive, with_design
from jaxconj.likelihoods.reference import Flat, Jeffreys
from jaxconj.special import beta_binomial, binomial


class BinomialData(CountData):
    """`successes` out of `trials`. The marginal is the probability of that count.

    Failures are stored in place of trials, so that float32 keeps a few among very many.
    """

    successes: Array
    failures: Array

    _size_name = "trials"
    _families = (Beta,)
    _parameter = PROBABILITY
    _domain = Domain.UNIT
    _proper_references = (Flat, Jeffreys)

    def __init__(self, successes: Numbers, trials: Numbers) -> None:
        fields = Fields(successes=(successes, COUNT), trials=(trials, COUNT))
        k, n = fields.aligned()
        fields.require("successes", k, k <= n, "at most trials")
        self._store(*fields.finish(k, n - k))

    @classmethod
    def from_rows(
        cls, outcomes: Numbers, groups: Numbers = None, *, num_groups: int | None = None
    ) -> Self:
        """From Bernoulli trials, each 0 or 1."""
        rows = Rows(groups, num_groups, outcomes=(outcomes, BINARY))
        counts = rows.tally(rows.columns[0], 2)
        return cls._unchecked(*rows.finish(counts[..., 1], counts[..., 0]))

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

    def _log_likelihood(self, parameter: Complemented) -> Array:
        return binomial.log_mass(
            self.successes, self.failures, parameter.value, parameter.complement
        )

    def _reference(self, jeffreys: bool) -> Beta:
        return Beta._unchecked(*self._constants(*((0.5, 0.5) if jeffreys else (1, 1))))

    @staticmethod
    def _predictive(prior: Beta | Point, trials: Numbers) -> Distribution:
        if isinstance(prior, Point):
            prior, trials = with_design(prior, trials=(trials, COUNT))
            return Binomial._unchecked(trials, prior.value, prior.complement)
        return BetaBinomial(trials, prior.alpha, prior.beta)

    def _outcome(self, prior: Distribution) -> tuple[Any, Array]:
        return predictive(prior, BinomialData, trials=self.trials), self.successes

    @staticmethod
    def _prior_at(location: Array, concentration: Array) -> Beta:
        odds = namespace(location).exp(location)
        return Beta._unchecked(concentration / (1 + 1 / odds), concentration / (1 + odds))

    @staticmethod
    def _hyperparameters(prior: Beta) -> tuple[Array, Array]:
        return namespace(prior.alpha).log(prior.alpha / prior.beta), prior.alpha + prior.beta

    def _scores(self, prior: Beta) -> tuple[Array, Array]:
        return beta_binomial.fitting_scores(prior.alpha, prior.beta, self.successes, self.failures)

    def _guess(self, weights: Array | float, concentration: Array) -> tuple[Array, Array]:
        weights = weights * (concentration + 1) / (concentration + self.trials)
        k, f = ((weights * x).sum() + TRACE_COUNT for x in self._values())
        return namespace(k).log(k / f), concentration

    def _is_extreme(self) -> Array:
        return ~((self.successes > 0) & (self.failures > 0)).any()

    def _is_unpooled(self) -> Array:
        most = self.successes.max(), self.failures.max()
        return self._is_extreme() & (most[0] * most[1] > 1)

    def _quasi_score(self, prior: Beta) -> tuple[Array, Array]:
        size = prior.alpha + prior.beta
        rate, rest, share = prior.alpha / size, prior.beta / size, (size + 1) / (size + self.trials)
        surplus = self.successes * rest - self.failures * rate
        return share * surplus, share * self.trials * rate * rest

    def _averaged_posterior(self, weights: Array, priors: Beta, variances: Array) -> Beta:
        concentrations = priors.alpha + priors.beta
        size = concentrations + self.trials[None]
        rates = (priors.alpha + self.successes[None]) / size
        rests = (priors.beta + self.failures[None]) / size
        rate, rest = (weights * rates).sum(0), (weights * rests).sum(0)
        slope = (priors.alpha / concentrations) * (priors.beta / concentrations)
        doubt = (concentrations / size * slope) ** 2 * variances / (1 + slope * variances)
        moved = jnp.where(rate[None] < 0.5, rates - rate[None], rests - rest[None])
        # The variance and what it leaves of rate * rest are summed apart, as either may be tiny.
        within = (rates * rests - doubt) / (size + 1)
        matched = (weights * within * size).sum(0) / (weights * (within + doubt + moved**2)).sum(0)
        return Beta._unchecked(rate * matched, rest * matched)

    @staticmethod
    def _link(mean: Array) -> Array:
        return namespace(mean).log(mean / (1 - mean))

    @staticmethod
    def _concentration_at(deviation: Array, *others: Array) -> Array:
        return (2 + 2 * namespace(*others).cosh(others[0])) / deviation**2

    @staticmethod
    def _log_location_prior(location: Array) -> Array:
        return location / 2 - jnp.logaddexp(0, location)  # Jeffreys'.

    def _halves(self, rng: np.random.Generator) -> tuple[Self, Self]:
        k, f = (np.asarray(x).astype(np.int64) for x in self._values())
        first_k, first_f = rng.binomial(k, 0.5), rng.binomial(f, 0.5)
        first_n = first_k + first_f
        return type(self)(first_k, first_n), type(self)(k - first_k, k + f - first_n)

    @property
    def _events(self) -> Array:
        return self.successes

    def _without_events(self) -> Self:
        return self._unchecked(0 * self.successes, self.trials)
