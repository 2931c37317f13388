"""Failures before a set number of successes, with a beta prior on the rate of success."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.rows import Rows
from jaxconj.batch.supports import COUNT, LARGEST, POSITIVE_COUNT, PROBABILITY
from jaxconj.distributions.base import Distribution, Domain
from jaxconj.distributions.continuous.beta import Beta
from jaxconj.distributions.discrete.beta_negative_binomial import BetaNegativeBinomial
from jaxconj.distributions.discrete.negative_binomial import NegativeBinomial
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.predictive import predictive, with_design
from jaxconj.likelihoods.reference import Flat
from jaxconj.special import beta_binomial, binomial


class NegativeBinomialData(Data):
    """`failures` before the last of so many `successes`; with one success it is geometric.

    The marginal is the probability of that number of failures.
    """

    failures: Array
    successes: Array

    _families = (Beta,)
    _parameter = PROBABILITY
    _domain = Domain.UNIT
    _proper_references = (Flat,)

    def __init__(self, failures: Numbers, successes: Numbers = 1) -> None:
        fields = Fields(failures=(failures, COUNT), successes=(successes, COUNT))
        f, r = fields.aligned()
        fields.require("failures", f, (f == 0) | (r > 0), "0 where there are no successes")
        self._store(*fields.finish())

    @classmethod
    def from_rows(
        cls,
        failures: Numbers,
        groups: Numbers = None,
        *,
        num_groups: int | None = None,
        successes: Numbers = 1,
    ) -> Self:
        rows = Rows(
            groups, num_groups, failures=(failures, COUNT), successes=(successes, POSITIVE_COUNT)
        )
        return cls._unchecked(*rows.finish(*map(rows.total, rows.columns)))

    @property
    def _size(self) -> Array:
        return self.successes

    def _log_chance_of_ending_in_success(self) -> Array:
        return -jnp.log1p(self.failures / jnp.where(self.successes == 0, 1, self.successes))

    def _update(self, prior: Beta) -> Beta:
        return Beta._unchecked(prior.alpha + self.successes, prior.beta + self.failures)

    def _log_marginal(self, prior: Beta) -> Array:
        counts = beta_binomial.log_mass(prior.alpha, prior.beta, self.successes, self.failures)
        return counts + self._log_chance_of_ending_in_success()

    def _log_likelihood(self, parameter: Complemented) -> Array:
        counts = binomial.log_mass(
            self.successes, self.failures, parameter.value, parameter.complement
        )
        return counts + self._log_chance_of_ending_in_success()

    def _reference(self, jeffreys: bool) -> Beta:
        return Beta._unchecked(*self._constants(*((0, 0.5) if jeffreys else (1, 1))))

    @staticmethod
    def _predictive(prior: Beta | Point, successes: Numbers = 1) -> Distribution:
        if isinstance(prior, Point):
            prior, successes = with_design(prior, successes=(successes, POSITIVE_COUNT))
            odds = prior.complement / jnp.where(prior.value == 0, 1 / LARGEST, prior.value)
            return NegativeBinomial._unchecked(successes, odds)
        return BetaNegativeBinomial(successes, prior.alpha, prior.beta)

    def _outcome(self, prior: Distribution) -> tuple[Any, Array]:
        return predictive(prior, NegativeBinomialData, successes=self.successes), self.failures
