"""Distributions given on the log or logit scale."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxconj.batch.fields import Complemented
from jaxconj.batch.record import leafwise
from jaxconj.distributions.base import Domain, ScalarDistribution
from jaxconj.distributions.continuous.normal import Normal
from jaxconj.distributions.continuous.student_t import StudentT
from jaxconj.distributions.integrated import Chart, Integrated
from jaxconj.special.elementwise import Flag


def _require_real(base: ScalarDistribution, owner: str) -> None:
    if not isinstance(base, Normal | StudentT):
        raise TypeError(f"{owner} takes a Normal or a StudentT, not {type(base).__name__}")


def _log(x: Array) -> Array:
    """Minus infinity at and below 0, with a finite derivative."""
    return jnp.where(x <= 0, -jnp.inf, jnp.log(jnp.where(x <= 0, 1, x)))


class LogScale(ScalarDistribution):
    """A positive variable whose log follows `base`: LogScale(Normal(0, 1)) is log-normal."""

    base: Normal | StudentT

    def __init__(self, base: Normal | StudentT) -> None:
        _require_real(base, "LogScale")
        self._store(base)

    @property
    def _domain(self) -> Domain:
        return Domain.POSITIVE

    def _if_normal(self, moment: Array) -> Array:
        """No moment is finite under the tails of a Student t."""
        return (
            moment
            if isinstance(self.base, Normal)
            else jnp.where(self.base.df < jnp.inf, jnp.inf, moment)
        )

    def _mean(self) -> Array:
        return self._if_normal(jnp.exp(self.base.loc + self.base.scale**2 / 2))

    def _variance(self) -> Array:
        square = self.base.scale**2
        return self._if_normal(jnp.expm1(square) * jnp.exp(2 * self.base.loc + square))

    def _log_prob(self, x: Complemented) -> Array:
        t = _log(self._beside(x)[1])
        finite = jnp.where(jnp.isinf(t), 0, t)
        return jnp.where(
            jnp.isinf(t), -jnp.inf, self.base._log_prob(Complemented.at(finite)) - finite
        )

    def _log_tail(self, x: Complemented, upper: Flag) -> Array:
        return self.base._log_tail(Complemented.at(_log(x.value)), upper)

    def _quantile(self, p: Complemented) -> Array:
        return jnp.exp(self.base._quantile(p))

    def _sample(self, seed: Array) -> Array:
        return jnp.exp(self.base._sample(seed))


class LogitScale(Integrated):
    """A probability whose log odds follow `base`: LogitScale(Normal(0, 1)) is logit-normal."""

    base: Normal | StudentT

    def __init__(self, base: Normal | StudentT) -> None:
        _require_real(base, "LogitScale")
        self._store(base)

    @property
    def _domain(self) -> Domain:
        return Domain.UNIT

    def _log_kernel(self, x: Complemented) -> Array:
        return self._log_prob(x)

    def _log_kernel_beyond(self, x: Complemented, upper: Flag) -> Array:
        return self._log_tail(x, upper)

    def _landmarks(self) -> tuple[Chart, list[Complemented]]:
        chart = Chart(Domain.UNIT, self.base.loc, self.base.scale)
        return chart, [chart.point(self.base.loc)[0]]

    def _mean(self) -> Array:
        return leafwise(Integrated._integrated_mean, self)

    def _variance(self) -> Array:
        return leafwise(Integrated._integrated_variance, self)

    def _log_prob(self, x: Complemented) -> Array:
        x = x._broadcast(self._shape_with(x))
        outside = (x.value <= 0) | (x.complement <= 0)
        left, right = (jnp.log(jnp.where(outside, 1, y)) for y in (x.value, x.complement))
        return jnp.where(
            outside, -jnp.inf, self.base._log_prob(Complemented.at(left - right)) - left - right
        )

    def _log_tail(self, x: Complemented, upper: Flag) -> Array:
        return self.base._log_tail(Complemented.at(_log(x.value) - _log(x.complement)), upper)

    def _quantile(self, p: Complemented) -> Array:
        return jax.nn.sigmoid(self.base._quantile(p))

    def _sample(self, seed: Array) -> Array:
        return jax.nn.sigmoid(self.base._sample(seed))
