"""The Dirichlet distribution."""

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.record import Shape
from jaxconj.batch.supports import POSITIVE
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.continuous.beta import Beta
from jaxconj.special import gamma, gamma_draws

SIMPLEX_SLACK = 1e-4  # How far from 1 rounded shares may sum.


class Dirichlet(Distribution):
    """The density proportional to prod(x**(alpha - 1)), for shares x on the last axis."""

    alpha: Array

    _first_rank = 1

    def __init__(self, alpha: Numbers) -> None:
        self._store(*Fields(alpha=(alpha, POSITIVE.vectors)).finish())

    @property
    def event_shape(self) -> Shape:
        return self.alpha.shape[-1:]

    @property
    def marginals(self) -> Beta:
        """Each category's share, with the category as the last batch axis."""
        # The others are summed afresh, since a small rest would vanish from a difference.
        zeros = jnp.zeros_like(self.alpha[..., :1])
        before = jnp.cumsum(jnp.concatenate([zeros, self.alpha[..., :-1]], -1), -1)
        after = jnp.cumsum(jnp.concatenate([zeros, self.alpha[..., :0:-1]], -1), -1)[..., ::-1]
        return Beta._unchecked(self.alpha, before + after)

    def _mean(self) -> Array:
        return self.alpha / self.alpha.sum(-1, keepdims=True)

    def _variance(self) -> Array:
        return self.marginals._variance()

    def _log_prob(self, x: Complemented) -> Array:
        own, value = self._beside(x)
        size, count = own.alpha.sum(-1), value.shape[-1]
        # Independent gammas, given their sum.
        parts = gamma.log_density(own.alpha, size[..., None] * value).sum(-1)
        inside = parts - gamma.log_density(size, size * value.sum(-1)) + (count - 1) * jnp.log(size)
        return jnp.where(jnp.abs(value.sum(-1) - 1) > SIMPLEX_SLACK, -jnp.inf, inside)

    def _sample(self, seed: Array) -> Array:
        return gamma_draws.dirichlet(seed, self.alpha)
