"""Normal vectors of unknown mean and covariance, with a normal-inverse-Wishart prior."""

import math
from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.record import Shape
from jaxconj.batch.rows import Rows
from jaxconj.batch.supports import COUNT, FINITE
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.joint.multivariate_student_t import MultivariateStudentT
from jaxconj.distributions.joint.normal_inverse_wishart import NormalInverseWishart
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.pairs.normal import pooled_mean
from jaxconj.special import gamma_poisson, triangular
from jaxconj.special.logarithms import log1p
from jaxconj.special.normal import LOG_ROOT_TWO_PI


class MultivariateNormalData(Data):
    """`count` vectors with this `mean`, and the `scatter`: their outer products about it, summed.

    The marginal is their joint density.
    """

    count: Array
    mean: Array
    scatter_root: Array

    _families = (NormalInverseWishart,)
    _parameter = FINITE.matrices

    def __init__(self, count: Numbers, mean: Numbers, scatter: Numbers) -> None:
        fields = Fields(
            count=(count, COUNT), mean=(mean, FINITE.vectors), scatter=(scatter, FINITE.matrices)
        )
        fields.require_one_dimension()
        count, mean, scatter = fields.floats()
        holds = (count[..., None, None] > 1) | (scatter == 0)
        fields.require("scatter", scatter, holds, "0 where count is under 2", rank=2)
        root = fields.root("scatter", scatter, definite=False)
        self._store(*fields.finish(count, mean, root, ranks=fields.ranks))

    @classmethod
    def from_rows(
        cls, vectors: Numbers, groups: Numbers = None, *, num_groups: int | None = None
    ) -> Self:
        rows = Rows(groups, num_groups, vectors=(vectors, FINITE.vectors))
        rows.fields.require_one_dimension()
        count, mean, scatter = rows.moments(*rows.columns)
        return cls._unchecked(
            *rows.finish(count, mean, triangular.factor(scatter), ranks=[0, 1, 2])
        )

    @property
    def scatter(self) -> Array:
        return triangular.gram(self.scatter_root)

    @property
    def _size(self) -> Array:
        return self.count

    @property
    def _parameter_shape(self) -> Shape:
        return (self.mean.shape[-1] + 1, self.mean.shape[-1])

    def _require_parameter(self, value: Array) -> None:
        self._predictive(Point._unchecked(value, 1 - value, 2))

    def _about(self, centre: Array, weight: Array) -> tuple[Array, Array]:
        """Rows whose outer products sum to the scatter and `weight` times the gap's."""
        root = jnp.where(weight == 0, 0, jnp.sqrt(jnp.where(weight == 0, 1, weight)))
        gap = root[..., None] * (self.mean - centre)
        return self.scatter_root, gap[..., None, :]

    def _joined(
        self, weight: Array, centre: Array, root: Array
    ) -> tuple[Array, Array, list[Array]]:
        """The mean and `absorb`'s results, on joining `weight` vectors of this mean and scatter."""
        mean, cross = pooled_mean(weight[..., None], centre, self.count[..., None], self.mean)
        return mean, *triangular.absorb(
            root, triangular.columns_of(*self._about(centre, cross[..., 0]))
        )

    def _pool(self, other: Self) -> Self:
        mean, root, _ = self._joined(other.count, other.mean, other.scatter_root)
        return self._unchecked(self.count + other.count, mean, root)

    def _update(self, prior: NormalInverseWishart) -> NormalInverseWishart:
        loc, root, _ = self._joined(prior.strength, prior.loc, prior.scatter_root)
        return NormalInverseWishart._unchecked(
            loc, prior.strength + self.count, prior.df + self.count, root
        )

    def _log_marginal(self, prior: NormalInverseWishart) -> Array:
        # Each coordinate is a regression on those before it.
        gains = self._joined(prior.strength, prior.loc, prior.scatter_root)[2]
        total = -len(gains) / 2 * log1p(self.count / prior.strength)
        for j, gain in enumerate(gains):
            square = prior.scatter_root[..., j, j] ** 2
            total += gamma_poisson.log_normal_evidence(
                (prior.df - j) / 2, square / 2, self.count, gain
            )
            total -= j / 2 * log1p(gain / square)
        return total

    def _log_likelihood(self, parameter: Complemented) -> Array:
        root = triangular.factor(parameter.value[..., 1:, :])
        rows = jnp.concatenate(self._about(parameter.value[..., 0, :], self.count), -2)
        squares = (triangular.solve_transposed(root[..., None, :, :], rows) ** 2).sum((-2, -1))
        return -squares / 2 - self.count * (
            jnp.log(triangular.diagonal(root)) + LOG_ROOT_TWO_PI
        ).sum(-1)

    def _reference(self, jeffreys: bool) -> NormalInverseWishart:
        size, dtype = self.mean.shape[-1], self.mean.dtype
        strength, df = self._constants(0, -1 if jeffreys else -size - 2)
        return NormalInverseWishart._unchecked(
            jnp.zeros(size, dtype), strength, df, jnp.zeros((size, size), dtype)
        )

    @staticmethod
    def _predictive(prior: NormalInverseWishart | Point) -> Distribution:
        if isinstance(prior, Point):
            return MultivariateStudentT(math.inf, prior.value[..., 0, :], prior.value[..., 1:, :])
        return prior._about_the_mean(noise=1)
