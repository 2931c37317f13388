"""Normal observations of known mean, with a prior on the precision or the variance."""

import math
from typing import Any, Self

import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.rows import Rows
from jaxconj.batch.supports import COUNT, FINITE, NON_NEGATIVE, POSITIVE
from jaxconj.distributions.base import Distribution, Domain
from jaxconj.distributions.continuous.gamma import Gamma
from jaxconj.distributions.continuous.inverse_gamma import InverseGamma
from jaxconj.distributions.continuous.normal import Normal
from jaxconj.distributions.continuous.student_t import StudentT
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.pairs.waiting_time import WaitingTimeData
from jaxconj.likelihoods.predictive import each_component, with_design
from jaxconj.special import gamma_poisson


def require_precision(value: Array) -> None:
    """For a point whose last number is a precision."""
    Fields(**{"the precision in Point.value": (value[..., -1], POSITIVE)})


class NormalPrecisionData(Data):
    """`count` observations whose squared deviations from the known mean sum to `sum_sq_dev`.

    The marginal is their joint density. The parameter is the variance under an InverseGamma, and
    under any other prior the precision.
    """

    count: Array
    sum_sq_dev: Array

    _families = (Gamma, InverseGamma)
    _parameter = POSITIVE
    _domain = Domain.POSITIVE

    def __init__(self, count: Numbers, sum_sq_dev: Numbers) -> None:
        fields = Fields(count=(count, COUNT), sum_sq_dev=(sum_sq_dev, NON_NEGATIVE))
        count, squares = fields.aligned()
        fields.require("sum_sq_dev", squares, (count > 0) | (squares == 0), "0 where count is 0")
        self._store(*fields.finish())

    @classmethod
    def from_rows(
        cls,
        values: Numbers,
        groups: Numbers = None,
        *,
        num_groups: int | None = None,
        mean: Numbers,
    ) -> Self:
        rows = Rows(groups, num_groups, values=(values, FINITE), mean=(mean, FINITE))
        values, mean = rows.columns
        return cls._unchecked(
            *rows.finish(rows.total(rows.xp.ones_like(values)), rows.total((values - mean) ** 2))
        )

    @property
    def _size(self) -> Array:
        return self.count

    def _update(self, prior: Gamma | InverseGamma) -> Distribution:
        shape, rate = prior._values()
        return prior._unchecked(shape + self.count / 2, rate + self.sum_sq_dev / 2)

    def _log_marginal(self, prior: Gamma | InverseGamma) -> Array:
        shape, rate = prior._values()
        return gamma_poisson.log_normal_evidence(shape, rate, self.count, self.sum_sq_dev)

    def _log_likelihood(self, parameter: Complemented) -> Array:
        precision = parameter.value
        return (self.count * jnp.log(precision / (2 * math.pi)) - precision * self.sum_sq_dev) / 2

    def _reference(self, jeffreys: bool) -> Gamma:
        return Gamma._unchecked(*self._constants(0 if jeffreys else 1, 0))

    @staticmethod
    def _predictive(prior: Gamma | InverseGamma | Point, mean: Numbers = 0) -> Distribution:
        prior, mean = with_design(prior, mean=(mean, FINITE))
        if isinstance(prior, Point):
            return Normal._unchecked(mean, lax.rsqrt(prior.value))
        shape, rate = prior._values()
        return StudentT._unchecked(2 * shape, mean, jnp.sqrt(rate / shape))

    def _outcome(self, prior: Distribution) -> tuple[Any, Array]:
        # Half the sum of squares is a gamma wait at the rate of the precision.
        def wait(part: Distribution) -> Distribution:
            part = part if isinstance(part, Point) else Gamma._unchecked(*part._values())
            return WaitingTimeData._predictive(part, self.count / 2)

        return each_component(prior, wait), self.sum_sq_dev / 2
