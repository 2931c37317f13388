"""Moments and masses by quadrature, for distributions known only by their density."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.fields import Complemented
from jaxconj.distributions.base import Domain, ScalarDistribution
from jaxconj.special.elementwise import Flag, width
from jaxconj.special.log_sums import log_sum
from jaxconj.special.quadrature import REACH, log_integral


class Chart(NamedTuple):
    """A smooth map from the whole line onto a domain; on the reals it is centred and scaled."""

    domain: Domain
    centre: Array
    scale: Array

    @property
    def reach(self) -> float:
        return REACH[width(self.centre)] / (3 if self.domain is Domain.REAL else 1)

    @property
    def grain(self) -> Array | float:
        return 1 + jnp.abs(self.centre) / self.scale if self.domain is Domain.REAL else 1.0

    def point(self, t: Array) -> tuple[Complemented, Array]:
        """The value at t, and the log of its derivative."""
        if self.domain is Domain.UNIT:
            x, y = 1 / (1 + jnp.exp(-t)), 1 / (1 + jnp.exp(t))
            return Complemented(x, y), jnp.log(x * y)
        if self.domain is Domain.POSITIVE:
            return Complemented.at(jnp.exp(t)), t
        centre, scale = (jnp.broadcast_to(x, t.shape) for x in (self.centre, self.scale))
        return Complemented.at(centre + scale * jnp.sinh(t)), jnp.log(scale * jnp.cosh(t))

    def place(self, x: Complemented) -> Array:
        """The inverse of `point`, within the reach."""
        low, high = self.domain.value
        if self.domain is Domain.REAL:
            t = jnp.arcsinh((x.value - self.centre) / self.scale)
            return jnp.where(jnp.abs(t) > self.reach, jnp.sign(t) * self.reach, t)
        t = jnp.log(x.value / x.complement if self.domain is Domain.UNIT else x.value)
        past = (t > self.reach) | (x.complement <= 1 - high)
        return jnp.where(
            (t < -self.reach) | (x.value <= low), -self.reach, jnp.where(past, self.reach, t)
        )


class Integrated(ScalarDistribution):
    """Its methods expect to be called through `leafwise`."""

    @abstractmethod
    def _log_kernel(self, x: Complemented) -> Array:
        """The log density, up to a constant."""

    @abstractmethod
    def _log_kernel_beyond(self, x: Complemented, upper: Flag) -> Array:
        """The kernel's mass beyond an x so far out that only the prior varies there."""

    @abstractmethod
    def _landmarks(self) -> tuple[Chart, list[Complemented]]:
        """A chart, and a point near each possible peak."""

    def _log_moments(self, split: Complemented, powers: Sequence[int]) -> Array:
        """Log integrals of kernel * |x - split|**power: a row a power, then below and above."""
        chart, landmarks = lax.stop_gradient(self)._landmarks()
        shape = (len(powers), 2, *self.batch_shape)
        bounds = (
            jnp.broadcast_to(jnp.asarray(x, split.value.dtype), self.batch_shape)
            for x in self._bounds()
        )
        first, last = (chart.place(Complemented.at(x)) for x in bounds)
        middle = chart.place(split)
        middle = jnp.where(middle < first, first, jnp.where(middle > last, last, middle))
        low, high = (
            jnp.broadcast_to(jnp.stack(ends), shape) for ends in ((first, middle), (middle, last))
        )
        places = jnp.sort(jnp.stack([chart.place(x) for x in landmarks]), axis=0)
        cuts = [low, *(jnp.clip(jnp.broadcast_to(t, shape), low, high) for t in places), high]
        power = jnp.asarray(powers, low.dtype).reshape(-1, *[1] * (len(shape) - 1))

        def log_weight(x: Complemented) -> Array:
            powers, origin = (jnp.broadcast_to(y, x.batch_shape) for y in (power, split.value))
            distance = jnp.abs(x.value - origin)
            return jnp.where(
                powers > 0, jnp.where(distance > 0, powers * jnp.log(distance), -jnp.inf), 0
            )

        def log_f(t: Array) -> Array:
            x, log_slope = lax.optimization_barrier(chart.point(t))
            return self._broadcast(t.shape)._log_kernel(x) + log_slope + log_weight(x)

        inner = log_integral(log_f, cuts, jnp.broadcast_to(chart.grain, shape)[None])
        end = jnp.broadcast_to(jnp.stack([first, last]), shape)
        upper = jnp.broadcast_to(jnp.stack([jnp.zeros_like(first), jnp.ones_like(last)]) > 0, shape)
        x = chart.point(end)[0]
        outer = self._broadcast(shape)._log_kernel_beyond(x, upper) + log_weight(x)
        outer = jnp.where(jnp.abs(end) < chart.reach, -jnp.inf, outer)
        return log_sum(jnp.stack([inner, outer]))

    def _origin(self) -> Complemented:
        own = lax.stop_gradient(self)
        return Complemented.at(jnp.clip(own._landmarks()[1][0].value, *own._bounds()))

    def _integrated_mean(self) -> Array:
        def about(_: int, origin: Array) -> Array:
            origin = lax.stop_gradient(origin)
            mass, moment = self._log_moments(Complemented.at(origin), (0, 1))
            below, above = jnp.exp(moment - log_sum(mass)[None])
            return jnp.clip(origin + (above - below), *self._bounds())

        # The error is relative to the distance from the origin, so the first mean is the next one.
        return lax.fori_loop(0, 2, about, self._origin().value)

    def _integrated_variance(self) -> Array:
        mean = Complemented.at(self._integrated_mean())
        mass, moment = self._log_moments(mean, (0, 2))
        return jnp.exp(log_sum(moment) - log_sum(mass))
