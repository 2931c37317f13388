"""The prior for a normal vector's mean and covariance."""

import math

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.record import Shape
from jaxconj.batch.supports import FINITE, POSITIVE
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.joint.multivariate_student_t import MultivariateStudentT
from jaxconj.special import gamma, gamma_draws, noise, normal, triangular


class NormalInverseWishart(Distribution):
    """covariance ~ InverseWishart(df, scatter), and mean ~ Normal(loc, covariance / strength).

    The matrix `scatter` is stored as its triangular factor. A value is a matrix whose first row
    is the mean and whose other rows are the covariance.
    """

    loc: Array
    strength: Array
    df: Array
    scatter_root: Array

    _first_rank = 1

    def __init__(self, loc: Numbers, strength: Numbers, df: Numbers, scatter: Numbers) -> None:
        fields = Fields(
            loc=(loc, FINITE.vectors),
            strength=(strength, POSITIVE),
            df=(df, POSITIVE),
            scatter=(scatter, FINITE.matrices),
        )
        fields.require_one_dimension()
        loc, strength, df, scatter = fields.floats()
        fields.require("df", df, df > loc.shape[-1] - 1, f"above {loc.shape[-1] - 1}")
        root = fields.root("scatter", scatter, definite=True)
        self._store(*fields.finish(loc, strength, df, root, ranks=fields.ranks))

    @property
    def event_shape(self) -> Shape:
        return (self.loc.shape[-1] + 1, self.loc.shape[-1])

    @property
    def scatter(self) -> Array:
        return triangular.gram(self.scatter_root)

    @property
    def mean_marginal(self) -> MultivariateStudentT:
        return self._about_the_mean(noise=0)

    def _about_the_mean(self, noise: float) -> MultivariateStudentT:
        """The mean plus an error whose covariance is `noise` times the unknown one."""
        df = self.df - (self.loc.shape[-1] - 1)
        scale = jnp.sqrt((noise + 1 / self.strength) / df)
        return MultivariateStudentT._unchecked(
            df, self.loc, self.scatter_root * scale[..., None, None]
        )

    def _is_proper(self) -> Array:
        enough = (self.strength > 0) & (self.df > self.loc.shape[-1] - 1)
        return enough & triangular.has_full_rank(self.scatter_root)

    def _mean(self) -> Array:
        spare = (self.df - self.loc.shape[-1])[..., None, None]
        covariance = jnp.where(spare > 1, self.scatter / (spare - 1), jnp.nan)
        return jnp.concatenate([self.mean_marginal._mean()[..., None, :], covariance], -2)

    def _variance(self) -> Array:
        spare, scatter = (self.df - self.loc.shape[-1])[..., None, None], self.scatter
        diagonal = triangular.diagonal(scatter)
        top = (spare + 1) / (spare - 1) * scatter**2 + diagonal[..., :, None] * diagonal[
            ..., None, :
        ]
        covariance = jnp.where(spare > 3, top / spare / (spare - 1) / (spare - 3), jnp.inf)
        return jnp.concatenate([self.mean_marginal._variance()[..., None, :], covariance], -2)

    def _log_prob(self, x: Complemented) -> Array:
        own, value = self._beside(x)
        size, root = value.shape[-1], triangular.factor(value[..., 1:, :])
        outside = (triangular.diagonal(root) == 0).any(-1)
        root = jnp.where(outside[..., None, None], own.scatter_root, root)
        log_root = jnp.log(triangular.diagonal(root))
        z = (
            triangular.solve_transposed(root, value[..., 0, :] - own.loc)
            * jnp.sqrt(own.strength)[..., None]
        )
        given = normal.log_density(z) - log_root + jnp.log(own.strength)[..., None] / 2

        # The covariance, by the independent factors of Bartlett's decomposition.
        halves = jnp.broadcast_to(jnp.arange(size, dtype=z.dtype) / 2, z.shape)
        shapes = own.df[..., None] / 2 - halves
        factors = triangular.solve_transposed(root[..., None, :, :], own.scatter_root) ** 2 / 2
        squares = triangular.diagonal(factors)
        wishart = (
            gamma.log_density(shapes, squares)
            + (halves + 1) * jnp.log(squares)
            - (size + 1) * log_root
        )
        rest = jnp.triu(factors, 1).sum((-2, -1)) + size * (size - 1) / 4 * math.log(math.pi)
        return jnp.where(outside, -jnp.inf, (given + wishart).sum(-1) - rest)

    def _sample(self, seed: Array) -> Array:
        first, second = noise.split(seed)
        size = self.loc.shape[-1]
        halves = (self.df[..., None] - jnp.arange(size, dtype=self.df.dtype)[None]) / 2
        chi = gamma_draws.standard(first, halves).root().times(jnp.full_like(halves, math.sqrt(2)))
        z = noise.normal(second, jnp.zeros_like(self.df, shape=self.batch_shape + self.event_shape))
        # For Bartlett's factor T and the scatter R'R, the covariance is R' inv(T'T) R.
        diagonal = jnp.eye(size, dtype=bool)[None]
        bartlett = jnp.where(diagonal, chi[..., None], jnp.triu(z[..., 1:, :]))
        root = triangular.solve_transposed(bartlett[..., None, :, :], self.scatter_root.mT)
        shift = triangular.times(root, z[..., 0, :] / jnp.sqrt(self.strength)[..., None])
        return jnp.concatenate([(self.loc + shift)[..., None, :], triangular.gram(root.mT)], -2)
