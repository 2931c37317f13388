"""Student's t distribution."""

import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.supports import FINITE, POSITIVE, POSITIVE_OR_INFINITE
from jaxconj.distributions.smooth import Smooth
from jaxconj.special import gamma_draws, noise, student_t
from jaxconj.special.elementwise import Flag


class StudentT(Smooth):
    """The distribution of loc + scale T, where T has `df` degrees of freedom, perhaps infinite."""

    df: Array
    loc: Array
    scale: Array

    def __init__(self, df: Numbers, loc: Numbers, scale: Numbers) -> None:
        self._store(
            *Fields(
                df=(df, POSITIVE_OR_INFINITE), loc=(loc, FINITE), scale=(scale, POSITIVE)
            ).finish()
        )

    def _mean(self) -> Array:
        return jnp.where(self.df > 1, self.loc, jnp.nan)

    def _variance(self) -> Array:
        finite = self.scale**2 / (1 - 2 / self.df)
        return jnp.where(self.df > 2, finite, jnp.where(self.df > 1, jnp.inf, jnp.nan))

    def _log_prob(self, x: Complemented) -> Array:
        own, value = self._beside(x)
        return student_t.log_density(self.df, (value - own.loc) / own.scale) - jnp.log(own.scale)

    def _log_tail(self, x: Complemented, upper: Flag) -> Array:
        own, value = self._beside(x)
        return student_t.log_tail(self.df, (value - own.loc) / own.scale, upper)

    def _quantile(self, p: Complemented) -> Array:
        own, _ = self._beside(p)
        return own.loc + own.scale * student_t.quantile(self.df, p.value, p.complement)

    def _score(self, x: Complemented) -> Array:
        t = (x.value - self.loc) / self.scale
        size = lax.stop_gradient(1 + jnp.abs(t))  # Keeps the square from overflowing.
        t /= size
        return -t * (1 + 1 / self.df) / (size**-2 + t * t / self.df) * (1 / (size * self.scale))

    def _sample(self, seed: Array) -> Array:
        first, second = noise.split(seed)
        z = self.scale * noise.normal(first, self.loc)
        return self.loc + gamma_draws.t_spread(second, self.df).times(z)
