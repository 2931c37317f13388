"""The beta prime distribution: a gamma variable whose rate is gamma too."""

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.supports import POSITIVE
from jaxconj.distributions.base import Domain, ScalarDistribution
from jaxconj.special import beta_density, beta_quantile, beta_tail, gamma_draws
from jaxconj.special.elementwise import Flag


class BetaPrime(ScalarDistribution):
    """The distribution of scale X / (1 - X) for X ~ Beta(alpha, beta). Lomax if alpha is 1."""

    alpha: Array
    beta: Array
    scale: Array

    def __init__(self, alpha: Numbers, beta: Numbers, scale: Numbers) -> None:
        self._store(
            *Fields(
                alpha=(alpha, POSITIVE), beta=(beta, POSITIVE), scale=(scale, POSITIVE)
            ).finish()
        )

    @property
    def _domain(self) -> Domain:
        return Domain.POSITIVE

    def _shares(self, x: Complemented) -> tuple[Array, Array, Array]:
        """The beta variable at x, its complement, and the log of its derivative."""
        own, value = self._beside(x)
        odds = jnp.clip(value / own.scale, -0.5, jnp.finfo(value.dtype).max)
        odds = jnp.where(jnp.isnan(value), jnp.nan, odds)
        return (
            jnp.where(odds > 1, 1 - 1 / (1 + odds), odds / (1 + odds)),
            1 / (1 + odds),
            -2 * jnp.log1p(odds) - jnp.log(own.scale),
        )

    def _mean(self) -> Array:
        return jnp.where(self.beta <= 1, jnp.inf, self.scale * self.alpha / (self.beta - 1))

    def _variance(self) -> Array:
        finite = self._mean() ** 2 * (1 + (self.beta - 1) / self.alpha) / (self.beta - 2)
        return jnp.where(self.beta <= 2, jnp.inf, finite)

    def _log_prob(self, x: Complemented) -> Array:
        share, rest, log_slope = self._shares(x)
        value = beta_density.log_density(self.alpha, self.beta, share, rest) + log_slope
        return jnp.where(rest == 0, -jnp.inf, value)

    def _log_tail(self, x: Complemented, upper: Flag) -> Array:
        return beta_tail.log_tail(self.alpha, self.beta, *self._shares(x)[:2], upper)

    def _quantile(self, p: Complemented) -> Array:
        own, _ = self._beside(p)
        share = beta_quantile.quantile(self.alpha, self.beta, p.value, p.complement)
        return (
            own.scale * share / beta_quantile.quantile(self.beta, self.alpha, p.complement, p.value)
        )

    def _sample(self, seed: Array) -> Array:
        top, bottom = gamma_draws.several(seed, self.alpha, self.beta)
        return top.over(bottom).times(self.scale)
