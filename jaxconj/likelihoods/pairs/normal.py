"""Normal or log-normal observations of unknown mean and variance, with a normal-gamma prior."""

from abc import abstractmethod
from typing import Any, Self

import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.checks import InputError, Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.record import Shape, namespace
from jaxconj.batch.rows import Rows
from jaxconj.batch.supports import COUNT, FINITE, NON_NEGATIVE, POSITIVE, POSITIVE_COUNT
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.distributions.combined.transformed import LogScale
from jaxconj.distributions.continuous.normal import Normal
from jaxconj.distributions.continuous.student_t import StudentT
from jaxconj.distributions.joint.normal_gamma import NormalGamma
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.fittable import MeanData, typical_scales
from jaxconj.likelihoods.pairs.normal_precision import NormalPrecisionData, require_precision
from jaxconj.likelihoods.predictive import predictive, with_design
from jaxconj.special import gamma_poisson
from jaxconj.special.elementwise import swap
from jaxconj.special.logarithms import log1p


class _Moments(MeanData):
    count: Array
    mean: Array
    sum_sq_dev: Array

    _is_linear = True
    _size_name = "count"
    _families = (NormalGamma,)
    _parameter = FINITE.vectors
    _concentrations = 2

    def __init__(self, count: Numbers, mean: Numbers, sum_sq_dev: Numbers) -> None:
        fields = Fields(
            count=(count, COUNT), mean=(mean, FINITE), sum_sq_dev=(sum_sq_dev, NON_NEGATIVE)
        )
        count, _, squares = fields.aligned()
        fields.require(
            "sum_sq_dev", squares, (count > 1) | (squares == 0), "0 where count is under 2"
        )
        self._store(*fields.finish())

    @classmethod
    def _of(cls, rows: Rows, values: Any) -> Self:
        count, mean, scatter = rows.moments(values[:, None])
        return cls._unchecked(*rows.finish(count, mean[..., 0], scatter[..., 0, 0]))

    @property
    def _size(self) -> Array:
        return self.count

    @property
    def _parameter_shape(self) -> Shape:
        return (2,)

    def _require_parameter(self, value: Array) -> None:
        require_precision(value)

    def _joined(self, weight: Array, centre: Array) -> tuple[Array, Array]:
        """The mean, and the added sum of squares, on joining `weight` observations at a centre."""
        mean, cross = pooled_mean(weight, centre, self.count, self.mean)
        return mean, self.sum_sq_dev + cross * (self.mean - centre) ** 2

    def _pool(self, other: Self) -> Self:
        mean, squares = self._joined(other.count, other.mean)
        return self._unchecked(self.count + other.count, mean, other.sum_sq_dev + squares)

    def _update(self, prior: NormalGamma) -> NormalGamma:
        loc, squares = self._joined(prior.strength, prior.loc)
        return NormalGamma._unchecked(
            loc, prior.strength + self.count, prior.shape + self.count / 2, prior.rate + squares / 2
        )

    def _log_marginal(self, prior: NormalGamma) -> Array:
        squares = self._joined(prior.strength, prior.loc)[1]
        evidence = gamma_poisson.log_normal_evidence(prior.shape, prior.rate, self.count, squares)
        return evidence - log1p(self.count / prior.strength) / 2 + self._log_jacobian()

    def _log_likelihood(self, parameter: Complemented) -> Array:
        mean, precision = jnp.moveaxis(parameter.value, -1, 0)
        about = NormalPrecisionData._unchecked(
            self.count, self.sum_sq_dev + self.count * (self.mean - mean) ** 2
        )
        return about._log_likelihood(Complemented.at(precision)) + self._log_jacobian()

    def _reference(self, jeffreys: bool) -> NormalGamma:
        return NormalGamma._unchecked(*self._constants(0, 0, -0.5 if jeffreys else 0.5, 0))

    def _outcome(self, prior: Distribution) -> tuple[Any, Array]:
        return predictive(prior, NormalData, count=self.count), self.mean

    @abstractmethod
    def _log_jacobian(self) -> Array | float: ...

    @staticmethod
    def _prior_at(loc: Array, log_precision: Array, shape: Array, strength: Array) -> NormalGamma:
        rate = shape * namespace(log_precision).exp(-log_precision)
        return NormalGamma._unchecked(loc, strength, shape, rate)

    @staticmethod
    def _hyperparameters(prior: NormalGamma) -> tuple[Array, ...]:
        log_precision = namespace(prior.shape).log(prior.shape / prior.rate)
        return prior.loc, log_precision, prior.shape, prior.strength

    def _scores(self, prior: NormalGamma) -> tuple[Array, ...]:
        squares, in_loc = self._joined(prior.strength, prior.loc)[1], self._quasi_score(prior)[0]
        share = self.count / (self.count + prior.strength)
        return (
            in_loc,
            *gamma_poisson.fitting_scores(prior.shape, prior.rate, self.count / 2, squares / 2),
            share * (1 - in_loc * (self.mean - prior.loc)) / 2,
        )

    def _guess(self, weights: Array | float, concentration: Array) -> tuple[Array, ...]:
        xp, cross = namespace(self.count), self.count / (1 + self.count / concentration)
        loc = (weights * cross * self.mean).sum() / (weights * cross).sum()
        squares = (weights * (self.sum_sq_dev + cross * (self.mean - loc) ** 2)).sum()
        return loc, xp.log((weights * self.count).sum() / squares), concentration, concentration

    def _scales(self) -> tuple[Any, Any, Any]:
        errors = namespace(self.count).sqrt(self.sum_sq_dev) / self.count
        return *typical_scales(self.mean, errors, self.count > 0), 1

    def _check_learnable(self) -> None:
        if not (self.sum_sq_dev > 0).any():
            raise InputError("no group has two different values, so the variance cannot be learnt")

    def _admits_mixtures(self) -> Array:
        return ~((self.count > 1) & (self.sum_sq_dev == 0)).any()

    def _cautious(self, weights: Array, *hyperparameters: Array) -> tuple[Array, ...]:
        """The precision's prior widens by the errors of its level and of its spread."""
        xp, (loc, log_precision, shape, strength) = namespace(weights), hyperparameters
        groups, freedom = weights.sum(), (weights * xp.maximum(self.count - 1, 0)).sum()
        others = xp.maximum(freedom - freedom / groups, 0.02)
        doubt = (2 + xp.sqrt(2 * groups)) / others
        unbiased = log_precision - xp.log1p(1 / xp.maximum(freedom + groups - 1, 1))
        return loc, unbiased, 1 / (1 / shape + doubt), strength

    def _quasi_score(self, prior: NormalGamma) -> tuple[Array, Array]:
        after = self._update(prior)
        steepness = after.shape / after.rate * self.count * (prior.strength / after.strength)
        return steepness * (self.mean - prior.loc), steepness

    def _averaged_posterior(
        self, weights: Array, priors: NormalGamma, variances: Array
    ) -> NormalGamma:
        after = self._broadcast((1, *self.batch_shape))._update(priors)
        loc, shape, rate = ((weights * x).sum(0) for x in (after.loc, after.shape, after.rate))
        doubt = (priors.strength / after.strength) ** 2 * variances + (after.loc - loc[None]) ** 2
        square = (weights * (after.rate / after.shape / after.strength + doubt)).sum(0)
        # Learning the location from a group costs it up to a degree of freedom.
        leverage = (
            weights * variances * self._broadcast((1, *self.batch_shape))._quasi_score(priors)[1]
        ).sum(0)
        kept = jnp.maximum(shape - leverage / 2, 0.51)
        return NormalGamma._unchecked(loc, rate / shape / square, kept, rate)

    @staticmethod
    def _concentration_at(deviation: Array, *others: Array) -> Array:
        return namespace(*others).exp(-others[1]) / deviation**2

    @staticmethod
    def _mean_of(distribution: Any) -> Any:
        if isinstance(distribution, Mixture):
            return distribution._map(_Moments._mean_of)
        if isinstance(distribution, Point):
            return Point._unchecked(distribution.value[..., 0], distribution.complement[..., 0], 0)
        return distribution.mean_marginal

    @property
    def _estimate(self) -> Array:
        return self.mean


def pooled_mean(
    first_weight: Array, first: Array, second_weight: Array, second: Array
) -> tuple[Array, Array]:
    """The weighted mean, and the weight of the squared gap in the pooled sum of squares."""
    (heavy, light), (larger, smaller) = (
        swap(first_weight < second_weight, *pair)
        for pair in ((first, second), (first_weight, second_weight))
    )
    share = smaller / jnp.where(larger == 0, 1, larger + smaller)
    return heavy + (light - heavy) * share, larger * share


class NormalData(_Moments):
    """`count` observations with this `mean`, and the sum of their squared deviations from it.

    The marginal is their joint density.
    """

    def __init__(self, count: Numbers, mean: Numbers, sum_sq_dev: Numbers) -> None:
        super().__init__(count, mean, sum_sq_dev)  # Type checkers would derive one from the fields.

    @classmethod
    def from_rows(
        cls, values: Numbers, groups: Numbers = None, *, num_groups: int | None = None
    ) -> Self:
        rows = Rows(groups, num_groups, values=(values, FINITE))
        return cls._of(rows, *rows.columns)

    def _log_jacobian(self) -> float:
        return 0.0

    @staticmethod
    def _predictive(prior: NormalGamma | Point, count: Numbers = 1) -> Normal | StudentT:
        prior, count = with_design(prior, count=(count, POSITIVE_COUNT))
        if isinstance(prior, Point):
            return Normal._unchecked(prior.value[..., 0], lax.rsqrt(count * prior.value[..., 1]))
        scale = jnp.sqrt(prior.rate / prior.shape) * jnp.sqrt(1 / count + 1 / prior.strength)
        return StudentT._unchecked(2 * prior.shape, prior.loc, scale)


class LogNormalData(_Moments):
    """`count` positive amounts, by the `mean` and `sum_sq_dev` of their logs.

    The marginal is the joint density of the amounts themselves.
    """

    def __init__(self, count: Numbers, mean: Numbers, sum_sq_dev: Numbers) -> None:
        super().__init__(count, mean, sum_sq_dev)  # Type checkers would derive one from the fields.

    @classmethod
    def from_rows(
        cls, amounts: Numbers, groups: Numbers = None, *, num_groups: int | None = None
    ) -> Self:
        rows = Rows(groups, num_groups, amounts=(amounts, POSITIVE))
        return cls._of(rows, rows.xp.log(*rows.columns))

    def _log_jacobian(self) -> Array:
        return -self.count * self.mean

    @staticmethod
    def _predictive(prior: NormalGamma | Point) -> Distribution:
        return LogScale(NormalData._predictive(prior))
