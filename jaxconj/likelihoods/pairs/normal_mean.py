"""A normal estimate of known standard error, with a normal prior on its mean."""

import math
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.record import namespace
from jaxconj.batch.rows import Rows
from jaxconj.batch.supports import FINITE, POSITIVE, POSITIVE_OR_INFINITE
from jaxconj.distributions.base import Distribution, Domain
from jaxconj.distributions.continuous.normal import Normal
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.fittable import MeanData, typical_scales
from jaxconj.likelihoods.predictive import predictive, with_design
from jaxconj.special import normal
from jaxconj.special.elementwise import swap


def _blend(
    first: Array, first_weight: Array, second: Array, second_weight: Array
) -> tuple[Array, Array]:
    """The mean and total of two values whose weights are given, and returned, as square roots."""
    (heavy, light), (larger, smaller) = (
        swap(first_weight < second_weight, *pair)
        for pair in ((first, second), (first_weight, second_weight))
    )
    ratio = (smaller / jnp.where(larger == 0, 1, larger)) ** 2
    return heavy + (light - heavy) * (ratio / (1 + ratio)), larger * jnp.sqrt(1 + ratio)


class NormalMeanData(MeanData):
    """An `estimate` with the standard error `se`, which is infinite for a group without data.

    The marginal is the density of the estimate.
    """

    estimate: Array
    inverse_se: Array

    _size_name = "1 / se"
    _families = (Normal,)
    _parameter = FINITE
    _domain = Domain.REAL

    def __init__(self, estimate: Numbers, se: Numbers) -> None:
        fields = Fields(estimate=(estimate, FINITE), se=(se, POSITIVE_OR_INFINITE))
        estimate, se = fields.floats()
        self._store(*fields.finish(estimate, 1 / se))

    @classmethod
    def from_rows(
        cls, values: Numbers, groups: Numbers = None, *, num_groups: int | None = None, sd: Numbers
    ) -> Self:
        """From observations of known standard deviation."""
        rows = Rows(groups, num_groups, values=(values, FINITE), sd=(sd, POSITIVE))
        values, sd = rows.columns
        precision, mean, _ = rows.moments(values[:, None], sd**-2)
        return cls._unchecked(*rows.finish(mean[..., 0], rows.xp.sqrt(precision)))

    @property
    def se(self) -> Array:
        return 1 / self.inverse_se

    @property
    def _size(self) -> Array:
        return self.inverse_se

    def _pool(self, other: Self) -> Self:
        return self._unchecked(
            *_blend(self.estimate, self.inverse_se, other.estimate, other.inverse_se)
        )

    def _update(self, prior: Normal) -> Normal:
        loc, inverse_scale = _blend(prior.loc, 1 / prior.scale, self.estimate, self.inverse_se)
        return Normal._unchecked(
            loc, jnp.where(self.inverse_se == 0, prior.scale, 1 / inverse_scale)
        )

    def _log_marginal(self, prior: Normal) -> Array:
        return normal.log_noisy_density(self.estimate - prior.loc, prior.scale, self.inverse_se)

    def _log_likelihood(self, parameter: Complemented) -> Array:
        gap = self.estimate - parameter.value
        return normal.log_noisy_density(gap, jnp.zeros_like(gap), self.inverse_se)

    def _reference(self, jeffreys: bool) -> Normal:
        return Normal._unchecked(*self._constants(0, math.inf))

    @staticmethod
    def _predictive(prior: Normal | Point, se: Numbers) -> Distribution:
        prior, se = with_design(prior, se=(se, POSITIVE))
        return Normal._unchecked(
            prior._mean(), se if isinstance(prior, Point) else jnp.hypot(prior.scale, se)
        )

    def _outcome(self, prior: Distribution) -> tuple[Any, Array]:
        return predictive(prior, NormalMeanData, se=self.se), self.estimate

    @staticmethod
    def _prior_at(location: Array, precision: Array) -> Normal:
        return Normal._unchecked(location, namespace(precision).sqrt(1 / precision))

    @staticmethod
    def _hyperparameters(prior: Normal) -> tuple[Array, Array]:
        return prior.loc, prior.scale**-2

    def _scores(self, prior: Normal) -> tuple[Array, Array]:
        slope, precision = self._quasi_score(prior)
        return slope, (precision * prior.scale**2 - (slope * prior.scale) ** 2) / 2

    def _guess(self, weights: Array | float, concentration: Array) -> tuple[Array, Array]:
        weights = weights * self._strength / (concentration + self._strength)
        return (weights / weights.sum() * self.estimate).sum(), concentration

    @property
    def _strength(self) -> Array:
        return self.inverse_se**2

    def _scales(self) -> tuple[Any, Any, Any]:
        origin, unit = typical_scales(self.estimate, self.se, self.inverse_se > 0)
        return origin, unit, unit**-2

    def _quasi_score(self, prior: Normal) -> tuple[Array, Array]:
        precision = self._strength / (1 + (prior.scale * self.inverse_se) ** 2)
        return (self.estimate - prior.loc) * precision, precision

    def _averaged_posterior(self, weights: Array, priors: Normal, variances: Array) -> Normal:
        shares = 1 / (1 + (priors.scale * self.inverse_se[None]) ** 2)
        shifts = shares * (priors.loc - self.estimate[None])
        shift = (weights * shifts).sum(0)
        within = shares * (priors.scale**2 + shares * variances)
        variance = (weights * (within + (shifts - shift[None]) ** 2)).sum(0)
        return Normal._unchecked(self.estimate + shift, jnp.sqrt(variance))

    @property
    def _estimate(self) -> Array:
        return self.estimate

    def _halves(self, rng: np.random.Generator) -> tuple[Self, Self]:
        known, se = np.asarray(self.inverse_se) > 0, np.asarray(self.se)
        noise = np.where(known, se, 0) * rng.standard_normal(se.shape)
        first, second = (type(self)(self.estimate + x, math.sqrt(2) * se) for x in (noise, -noise))
        return first, second
