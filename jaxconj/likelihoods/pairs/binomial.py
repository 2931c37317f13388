"""Binomial counts, with a beta prior on the rate."""

from typing import Any, Self

import jax.numpy as jnp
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
from jaxconj.likelihoods.fittable import FittableData
from jaxconj.likelihoods.predictive import predictive, with_design
from jaxconj.likelihoods.reference import Flat, Jeffreys
from jaxconj.special import beta_binomial, binomial

# Keeps the location finite when nothing succeeded, at this cost in log marginal.
TRACE_COUNT = 1e-9


class BinomialData(FittableData):
    """`successes` out of `trials`. The marginal is the probability of that count.

    Failures are stored in place of trials, so that float32 keeps a few among very many.
    """

    successes: Array
    failures: Array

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

    def _scores(self, prior: Beta) -> tuple[Array, Array]:
        return beta_binomial.fitting_scores(prior.alpha, prior.beta, self.successes, self.failures)

    def _location(self, concentration: Array) -> Array:
        k, f = (x + TRACE_COUNT for x in self._weighted_total(concentration)._values())
        return namespace(k).log(k / f)

    def _is_extreme(self) -> Array:
        return ~((self.successes > 0) & (self.failures > 0)).any()

    def _is_unpooled(self) -> Array:
        most = self.successes.max(), self.failures.max()
        return self._is_extreme() & (most[0] * most[1] > 1)

    @staticmethod
    def _prior_about(means: Beta, concentration: Array) -> tuple[Beta, Complemented]:
        centre = Complemented(*(x / (means.alpha + means.beta) for x in (means.alpha, means.beta)))
        return Beta._unchecked(
            concentration * centre.value, concentration * centre.complement
        ), centre

    def _averaged_posterior(self, weights: Array, concentrations: Array, means: Beta) -> Beta:
        priors, size = (
            self._prior_about(means, concentrations)[0],
            concentrations + self.trials[None],
        )
        rates = (priors.alpha + self.successes[None]) / size
        rests = (priors.beta + self.failures[None]) / size
        rate, rest = (weights * rates).sum(0), (weights * rests).sum(0)
        doubt = (concentrations / size) ** 2 * means._variance()
        moved = jnp.where(rate[None] < 0.5, rates - rate[None], rests - rest[None])
        # The variance and what it leaves of rate * rest are summed apart, as either may be tiny.
        within = (rates * rests - doubt) / (size + 1)
        matched = (weights * within * size).sum(0) / (weights * (within + doubt + moved**2)).sum(0)
        return Beta._unchecked(rate * matched, rest * matched)
