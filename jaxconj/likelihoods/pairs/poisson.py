"""Poisson counts, with a gamma prior on the rate."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.record import namespace
from jaxconj.batch.rows import Rows
from jaxconj.batch.supports import COUNT, NON_NEGATIVE, SMALLEST
from jaxconj.distributions.base import Distribution, Domain
from jaxconj.distributions.continuous.gamma import Gamma
from jaxconj.distributions.discrete.negative_binomial import NegativeBinomial
from jaxconj.distributions.discrete.poisson import Poisson
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.fittable import TRACE_COUNT, CountData
from jaxconj.likelihoods.predictive import predictive, with_design
from jaxconj.special import gamma_poisson


class PoissonData(CountData):
    """`count` events in an `exposure`. The marginal is the probability of that count."""

    count: Array
    exposure: Array

    _size_name = "exposure"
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

    @staticmethod
    def _prior_at(location: Array, shape: Array) -> Gamma:
        return Gamma._unchecked(shape, shape * namespace(location).exp(-location))

    @staticmethod
    def _hyperparameters(prior: Gamma) -> tuple[Array, Array]:
        return namespace(prior.shape).log(prior.shape / prior.rate), prior.shape

    def _scores(self, prior: Gamma) -> tuple[Array, Array]:
        return gamma_poisson.fitting_scores(prior.shape, prior.rate, self.count, self.exposure)

    def _rate(self, weights: Array | float, extra: float = TRACE_COUNT) -> Array:
        return ((weights * self.count).sum() + extra) / (weights * self.exposure).sum()

    def _guess(self, weights: Array | float, concentration: Array) -> tuple[Array, Array]:
        share = concentration / (concentration + self._rate(weights) * self.exposure)
        return namespace(share).log(self._rate(weights * share)), concentration

    @property
    def _strength(self) -> Array:
        return self.count + (self.exposure > 0).astype(self.count.dtype)

    def _scales(self) -> tuple[Any, Any, Any]:
        return namespace(self.count).log(self._rate(1, extra=0.5)), 1, 1

    def _is_extreme(self) -> Array:
        return ~(self.count > 0).any()

    def _quasi_score(self, prior: Gamma) -> tuple[Array, Array]:
        return self._scores(prior)[0], prior.shape * (self.exposure / (prior.rate + self.exposure))

    def _averaged_posterior(self, weights: Array, priors: Gamma, variances: Array) -> Gamma:
        shapes, rates = priors.shape + self.count[None], priors.rate + self.exposure[None]
        mean = (weights * shapes / rates).sum(0)
        ratios = shapes / rates / mean[None]
        within = ratios**2 * (1 / shapes + variances * (priors.rate / rates) ** 2)
        shape = 1 / (weights * (within + (ratios - 1) ** 2)).sum(0)
        return Gamma._unchecked(shape, shape / mean)

    @staticmethod
    def _link(mean: Array) -> Array:
        return namespace(mean).log(mean)

    @staticmethod
    def _log_location_prior(location: Array) -> Array:
        # Jeffreys', made proper far above the pooled rate.
        return location / 2 - jnp.logaddexp(3, location)

    def _halves(self, rng: np.random.Generator) -> tuple[Self, Self]:
        count, half = np.asarray(self.count).astype(np.int64), np.asarray(self.exposure) / 2
        first = rng.binomial(count, 0.5)
        return type(self)(first, half), type(self)(count - first, half)

    @property
    def _events(self) -> Array:
        return self.count

    def _without_events(self) -> Self:
        return self._unchecked(0 * self.count, self.exposure)


def _require_exposure(fields: Fields, count: Any, exposure: Any) -> None:
    fields.require(
        "exposure",
        exposure,
        (count == 0) | (exposure >= SMALLEST),
        "positive where there are events",
    )
