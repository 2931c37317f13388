"""Quantiles by searching the tails, for distributions with no direct way to them."""

from abc import abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.fields import Complemented
from jaxconj.batch.jobs.running import in_chunks
from jaxconj.distributions.base import ScalarDistribution
from jaxconj.special.roots import least_root


class Searched(ScalarDistribution):
    def _run(self, method: str, *args: Any) -> Any:
        if self.event_shape:
            return super()._run(method, *args)
        points, flags = args[:1], args[1:]
        return in_chunks(
            lambda own, *points: ScalarDistribution._run(own, method, *points, *flags),
            self,
            *points,
        )

    def _quantile(self, p: Complemented) -> Array:
        if self._is_discrete:
            return _search(*lax.stop_gradient((self, p)))
        return _search(self, p)

    def _solve(self, p: Complemented) -> Array:
        """The quantile, with no derivative, for a p that has the whole batch's shape."""
        low, high, start = (
            jnp.broadcast_to(jnp.asarray(x, p.value.dtype), p.batch_shape) for x in self._bracket(p)
        )
        inside = (p.value > 0) & (p.complement > 0)
        first, last = (jnp.where(inside, x, start) for x in (low, high))
        lanes = self._broadcast(p.batch_shape), p
        x = least_root(_newton, lanes, first, last, start, whole=self._is_discrete)
        return jnp.where(inside, x, jnp.where(p.value > 0, high, low))

    @abstractmethod
    def _bracket(self, p: Complemented) -> tuple[Array, Array, Array]:
        """The least and most that the quantile can be, and where to start."""


def noise(p: Complemented) -> Array:
    """The rounding in a log tail at the level p."""
    eps = float(jnp.finfo(p.value.dtype).eps)
    return 4 * eps * (1 - jnp.log(jnp.minimum(p.value, p.complement)))


def slack(p: Complemented) -> Array:
    """How far a step may fall short of the level, in logs, and be taken to reach it."""
    eps = float(jnp.finfo(p.value.dtype).eps)
    return 8 * noise(p) + jnp.where(p.value > p.complement, 2 * eps / p.complement, 0).clip(
        max=0.01
    )


def _excess(distribution: Searched, p: Complemented, x: Array) -> tuple[Array, Array]:
    """How far x is past the quantile, in logs of the smaller tail, and the log of that tail."""
    upper = p.value > p.complement
    tail = distribution._log_tail(Complemented.at(x), upper)
    level = jnp.log(jnp.where(upper, p.complement, p.value))
    return jnp.where(upper, level - tail, tail - level), tail


def _newton(lanes: tuple[Searched, Complemented], x: Array) -> tuple[Array, Array, Array]:
    distribution, p = lanes
    eps, point = float(jnp.finfo(x.dtype).eps), Complemented.at(x)
    upper, log_level = p.value > p.complement, jnp.log(jnp.minimum(p.value, p.complement))
    excess, tail = _excess(distribution, p, x)
    jump = jnp.exp(distribution._log_mass(point) - log_level)
    # On a step or a flat stretch, a level that is reached but for rounding counts as reached.
    density = distribution._log_prob(point)
    stepped = (jump > 0) | (density == -jnp.inf)
    excess += jnp.where(stepped, slack(p), 0)
    step = excess * jnp.exp(tail - density)
    within = (excess >= 0) & (jnp.where(upper, -jnp.expm1(-excess), jnp.expm1(excess)) < jump)
    if distribution._is_discrete:
        step = jnp.where(
            excess < 0, jnp.minimum(jnp.floor(step), -1), jnp.maximum(jnp.floor(step), 1)
        )
        better = jnp.where(within, x, x - step)
        return excess, better, better == x
    # A short step from a point mass or a pole says nothing.
    usable = ~stepped & ((jnp.abs(excess) < 1e-2) | (jnp.abs(step) > 16 * eps * jnp.abs(x)))
    settled = within | (~stepped & (jnp.abs(excess) < noise(p)))
    better = jnp.where(settled, x, jnp.where(usable, x - step, jnp.nan))
    return excess, better, jnp.abs(better - x) <= 16 * eps * jnp.abs(x)


@jax.custom_jvp
def _search(distribution: Searched, p: Complemented) -> Array:
    shape = distribution._shape_with(p)
    p = p._broadcast(shape)
    x = distribution._solve(p)
    return jnp.where(
        jnp.broadcast_to(distribution._any(jnp.isnan), shape) | jnp.isnan(p.value), jnp.nan, x
    )


@_search.defjvp
def _search_jvp(
    primals: tuple[Searched, Complemented], tangents: tuple[Searched, Complemented]
) -> tuple[Array, Array]:
    """A quantile moves so as to keep its tail, unless it is on a point mass."""
    distribution, p = primals
    x = _search(distribution, p)
    point = Complemented.at(x)
    (_, tail), (change, _) = jax.jvp(
        lambda d, p: _excess(d, p._broadcast(x.shape), x), primals, tangents
    )
    spread = jnp.exp(tail - distribution._log_prob(point))
    moves = jnp.isfinite(spread) & (distribution._log_mass(point) == -jnp.inf)
    return x, -change * jnp.where(moves, spread, 0)
