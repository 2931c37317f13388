"""Poisson counts, with a gamma prior on the rate."""

from typing import Any, Self

from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.rows import Rows
from jaxconj.batch.supports import COUNT, NON_NEGATIVE, SMALLEST
from jaxconj.distributions.base import Distribution, Domain
from jaxconj.distributions.continuous.gamma import Gamma
from jaxconj.distributions.discrete.negative_binomial import NegativeBinomial
from jaxconj.distributions.discrete.poisson import Poisson
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.predictive import predictive, with_design
from jaxconj.special import gamma_poisson


class PoissonData(Data):
    """`count` events in an `exposure`. The marginal is the probability of that count."""

    count: Array
    exposure: Array

    _families = (Gamma,)
    _parameter = NON_NEGATIVE
    _domain = Domain.POSITIVE

    def __init__(self, count: Numbers, exposure: Numbers = 1) -> None:
        fields = Fields(count=(count, COUNT), exposure=(exposure, NON_NEGATIVE))
        _require_exposure(fields, *fields.aligned())
        self._store(*fields.finish())

    @classmethod
    def from_rows(
        cls,
        counts: Numbers,
        groups: Numbers = None,
        *,
        num_groups: int | None = None,
        exposure: Numbers = 1,
    ) -> Self:
        rows = Rows(groups, num_groups, counts=(counts, COUNT), exposure=(exposure, NON_NEGATIVE))
        _require_exposure(rows.fields, *rows.columns)
        return cls._unchecked(*rows.finish(*map(rows.total, rows.columns)))

    @property
    def _size(self) -> Array:
        return self.exposure

    def _update(self, prior: Gamma) -> Gamma:
        return Gamma._unchecked(prior.shape + self.count, prior.rate + self.exposure)

    def _log_marginal(self, prior: Gamma) -> Array:
        return gamma_poisson.log_mass(prior.shape, prior.rate, self.count, self.exposure)

    def _log_likelihood(self, parameter: Complemented) -> Array:
        return gamma_poisson.log_poisson_mass(self.count, parameter.value * self.exposure)

    def _reference(self, jeffreys: bool) -> Gamma:
        return Gamma._unchecked(*self._constants(0.5 if jeffreys else 1, 0))

    @staticmethod
    def _predictive(prior: Gamma | Point, exposure: Numbers = 1) -> Distribution:
        prior, exposure = with_design(prior, exposure=(exposure, NON_NEGATIVE))
        if isinstance(prior, Point):
            return Poisson._unchecked(prior.value * exposure)
        return NegativeBinomial._unchecked(prior.shape, exposure / prior.rate)

    def _outcome(self, prior: Distribution) -> tuple[Any, Array]:
        return predictive(prior, PoissonData, exposure=self.exposure), self.count


def _require_exposure(fields: Fields, count: Any, exposure: Any) -> None:
    fields.require(
        "exposure",
        exposure,
        (count == 0) | (exposure >= SMALLEST),
        "positive where there are events",
    )
