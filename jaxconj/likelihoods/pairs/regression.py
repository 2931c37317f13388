"""One small linear regression a group, with a multivariate normal-gamma prior."""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxconj.batch.checks import InputError, Numbers
from jaxconj.batch.fields import MAX_DIMENSION, Complemented, Fields
from jaxconj.batch.record import Shape, namespace
from jaxconj.batch.rows import Rows
from jaxconj.batch.supports import FINITE
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.continuous.normal import Normal
from jaxconj.distributions.joint.multivariate_normal_gamma import MultivariateNormalGamma
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.pairs.normal_precision import NormalPrecisionData, require_precision
from jaxconj.likelihoods.predictive import with_design
from jaxconj.special import gamma_poisson, triangular
from jaxconj.special.logarithms import log1p


class RegressionData(Data):
    """A `response` of shape (..., rows) and its `covariates` of shape (..., rows, columns).

    No intercept is added. The marginal is the joint density of the responses. What is stored is
    the triangular factor of [covariates, response], which keeps twice the digits of its square.
    """

    count: Array
    root: Array

    _families = (MultivariateNormalGamma,)
    _parameter = FINITE.vectors

    def __init__(self, covariates: Numbers, response: Numbers) -> None:
        fields = Fields(
            covariates=(covariates, FINITE.matrices), response=(response, FINITE.vectors)
        )
        x, y = fields.floats()
        if x.shape[-2] != y.shape[-1] or x.shape[-1] > MAX_DIMENSION:
            raise InputError(
                f"has shape {x.shape}, but needs {y.shape[-1]} rows "
                f"and at most {MAX_DIMENSION} columns",
                "covariates",
            )
        xp, size = namespace(x), x.shape[-1] + 1
        empty = xp.zeros((*fields.shape, size, size), x.dtype)
        empty += 0 * y.sum(-1)[..., None, None]  # Which shards it like the groups.
        root = triangular.absorb(empty, [*triangular.columns_of(x), [y]])[0]
        self._store(*fields.finish(np.array(y.shape[-1]), root, ranks=[0, 2]))

    @classmethod
    def from_rows(
        cls,
        covariates: Numbers,
        response: Numbers,
        groups: Numbers = None,
        *,
        num_groups: int | None = None,
    ) -> Self:
        rows = Rows(
            groups, num_groups, covariates=(covariates, FINITE.vectors), response=(response, FINITE)
        )
        rows.fields.require_one_dimension()
        x, y = rows.columns
        # Products are summed about the mean, which then joins them as one more row.
        count, mean, scatter = rows.moments(rows.xp.concatenate([x, y[:, None]], -1))
        root = triangular.absorb(
            triangular.factor(scatter),
            triangular.columns_of((count[..., None] ** 0.5 * mean)[..., None, :]),
        )[0]
        return cls._unchecked(*rows.finish(count, root, ranks=[0, 2]))

    @property
    def _size(self) -> Array:
        return self.count

    @property
    def _parameter_shape(self) -> Shape:
        return self.root.shape[-1:]

    def _require_parameter(self, value: Array) -> None:
        require_precision(value)

    def _pool(self, other: Self) -> Self:
        return self._unchecked(
            self.count + other.count,
            triangular.absorb(self.root, triangular.columns_of(other.root))[0],
        )

    def _residuals(self, coefficients: Array) -> Array:
        return self.root[..., -1] - triangular.times(self.root[..., :-1], coefficients)

    def _joined(self, prior: MultivariateNormalGamma) -> tuple[Array, list[Array]]:
        """`absorb`'s results for the regression, with the prior, of what its mean leaves."""
        columns = [*triangular.columns_of(self.root)[:-1], [self._residuals(prior.loc)]]
        padding = [(0, 0)] * len(self.batch_shape) + [(0, 1), (0, 1)]
        return triangular.absorb(jnp.pad(prior.strength_root, padding), columns)

    def _update(self, prior: MultivariateNormalGamma) -> MultivariateNormalGamma:
        root, gains = self._joined(prior)
        loc = prior.loc + triangular.solve(root[..., :-1, :-1], root[..., :-1, -1])
        return MultivariateNormalGamma._unchecked(
            loc, root[..., :-1, :-1], prior.shape + self.count / 2, prior.rate + gains[-1] / 2
        )

    def _log_marginal(self, prior: MultivariateNormalGamma) -> Array:
        *gains, squares = self._joined(prior)[1]
        volume = sum(
            log1p(gain / prior.strength_root[..., j, j] ** 2) for j, gain in enumerate(gains)
        )
        return (
            gamma_poisson.log_normal_evidence(prior.shape, prior.rate, self.count, squares)
            - volume / 2
        )

    def _log_likelihood(self, parameter: Complemented) -> Array:
        squares = (self._residuals(parameter.value[..., :-1]) ** 2).sum(-1)
        about = NormalPrecisionData._unchecked(self.count, squares)
        return about._log_likelihood(Complemented.at(parameter.value[..., -1]))

    def _reference(self, jeffreys: bool) -> MultivariateNormalGamma:
        size, dtype = self.root.shape[-1] - 1, self.root.dtype
        shape, rate = self._constants((0 if jeffreys else 1) - size / 2, 0)
        return MultivariateNormalGamma._unchecked(
            jnp.zeros(size, dtype), jnp.zeros((size, size), dtype), shape, rate
        )

    @staticmethod
    def _predictive(prior: MultivariateNormalGamma | Point, covariates: Numbers) -> Distribution:
        prior, x = with_design(prior, covariates=(covariates, FINITE.vectors))
        if x.shape[-1] != (columns := prior.event_shape[0] - 1):
            raise InputError(
                f"has {x.shape[-1]} columns, but the prior has {columns}", "covariates"
            )
        if isinstance(prior, Point):
            return Normal._unchecked(
                (x * prior.value[..., :-1]).sum(-1), lax.rsqrt(prior.value[..., -1])
            )
        return prior._projection(x, noise=1)
