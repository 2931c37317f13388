"""The multivariate t distribution."""

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.record import Shape
from jaxconj.batch.supports import FINITE, LARGEST, POSITIVE_OR_INFINITE
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.continuous.student_t import StudentT
from jaxconj.special import gamma_draws, noise, student_t, triangular


class MultivariateStudentT(Distribution):
    """A vector about `loc` with the matrix `scale`, which is its covariance if `df` is infinite."""

    df: Array
    loc: Array
    scale_root: Array

    def __init__(self, df: Numbers, loc: Numbers, scale: Numbers) -> None:
        fields = Fields(
            df=(df, POSITIVE_OR_INFINITE), loc=(loc, FINITE.vectors), scale=(scale, FINITE.matrices)
        )
        fields.require_one_dimension()
        df, loc, scale = fields.floats()
        root = fields.root("scale", scale, definite=True)
        self._store(*fields.finish(df, loc, root, ranks=fields.ranks))

    @property
    def event_shape(self) -> Shape:
        return self.loc.shape[-1:]

    @property
    def scale(self) -> Array:
        return triangular.gram(self.scale_root)

    @property
    def marginals(self) -> StudentT:
        """Each coordinate, with the coordinate as the last batch axis."""
        df = jnp.broadcast_to(self.df[..., None], self.loc.shape)
        return StudentT._unchecked(df, self.loc, jnp.sqrt((self.scale_root**2).sum(-2)))

    def _mean(self) -> Array:
        return self.marginals._mean()

    def _variance(self) -> Array:
        return self.marginals._variance()

    def _log_prob(self, x: Complemented) -> Array:
        own, value = self._beside(x)
        df, size = jnp.where(own.df > LARGEST, LARGEST, own.df), value.shape[-1]
        distance = (triangular.solve_transposed(own.scale_root, value - own.loc) ** 2).sum(-1)
        steps = jnp.broadcast_to(jnp.arange(size, dtype=df.dtype), value.shape)
        # The constant is that of each coordinate given those before it.
        constants = (
            student_t.log_normaliser(df[..., None] + steps) + jnp.log1p(steps / df[..., None]) / 2
        )
        constant = (constants - jnp.log(triangular.diagonal(own.scale_root))).sum(-1)
        return constant - (df + size) / 2 * jnp.log1p(distance / df)

    def _sample(self, seed: Array) -> Array:
        first, second = noise.split(seed)
        z = triangular.times(self.scale_root.mT, noise.normal(first, self.loc))
        return self.loc + gamma_draws.t_spread(second, self.df).times(z)
