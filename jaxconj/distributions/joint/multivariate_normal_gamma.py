"""The prior for a linear regression."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.record import Shape
from jaxconj.batch.supports import FINITE, POSITIVE
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.continuous.gamma import Gamma
from jaxconj.distributions.continuous.student_t import StudentT
from jaxconj.special import gamma_draws, noise, normal, triangular


class MultivariateNormalGamma(Distribution):
    """precision ~ Gamma(shape, rate), and coefficients ~ Normal(loc, inv(strength * precision)).

    The matrix `strength` is stored as its triangular factor. A value is the coefficients and then
    the precision, on the last axis.
    """

    loc: Array
    strength_root: Array
    shape: Array
    rate: Array

    _first_rank = 1

    def __init__(self, loc: Numbers, strength: Numbers, shape: Numbers, rate: Numbers) -> None:
        fields = Fields(
            loc=(loc, FINITE.vectors),
            strength=(strength, FINITE.matrices),
            shape=(shape, POSITIVE),
            rate=(rate, POSITIVE),
        )
        fields.require_one_dimension()
        loc, strength, shape, rate = fields.floats()
        root = fields.root("strength", strength, definite=True)
        self._store(*fields.finish(loc, root, shape, rate, ranks=fields.ranks))

    @property
    def event_shape(self) -> Shape:
        return (self.loc.shape[-1] + 1,)

    @property
    def strength(self) -> Array:
        return triangular.gram(self.strength_root)

    @property
    def coefficient_marginals(self) -> StudentT:
        """Each coefficient, with the coefficient as the last batch axis."""
        units = jnp.broadcast_to(
            jnp.eye(self.loc.shape[-1], dtype=self.loc.dtype), self.strength_root.shape
        )
        return jax.vmap(self._projection, -1, -1)(units)

    @property
    def precision_marginal(self) -> Gamma:
        return Gamma._unchecked(self.shape, self.rate)

    def _projection(self, direction: Array, noise: float = 0) -> StudentT:
        """direction . coefficients, plus an error of variance noise / precision."""
        spread = (triangular.solve_transposed(self.strength_root, direction) ** 2).sum(-1) + noise
        scale = jnp.sqrt(self.rate / self.shape * spread)
        return StudentT._unchecked(2 * self.shape, (direction * self.loc).sum(-1), scale)

    def _is_proper(self) -> Array:
        return triangular.has_full_rank(self.strength_root) & self.precision_marginal._is_proper()

    def _mean(self) -> Array:
        parts = self.coefficient_marginals._mean(), self.precision_marginal._mean()[..., None]
        return jnp.concatenate(parts, -1)

    def _variance(self) -> Array:
        parts = (
            self.coefficient_marginals._variance(),
            self.precision_marginal._variance()[..., None],
        )
        return jnp.concatenate(parts, -1)

    def _log_prob(self, x: Complemented) -> Array:
        own, value = self._beside(x)
        outside = value[..., -1] <= 0
        precision = jnp.where(outside, 1, value[..., -1])
        root = own.strength_root * jnp.sqrt(precision)[..., None, None]
        z = triangular.times(root, value[..., :-1] - own.loc)
        given = (normal.log_density(z) + jnp.log(triangular.diagonal(root))).sum(-1)
        return jnp.where(
            outside, -jnp.inf, own.precision_marginal._log_prob(Complemented.at(precision)) + given
        )

    def _sample(self, seed: Array) -> Array:
        first, second = noise.split(seed)
        draw = gamma_draws.standard(first, self.shape)
        z = triangular.solve(self.strength_root, noise.normal(second, self.loc))
        coefficients = self.loc + draw.inverse().root().times(z * jnp.sqrt(self.rate)[..., None])
        return jnp.concatenate([coefficients, draw.times(1 / self.rate)[..., None]], -1)
