"""Quantiles by searching the tails, for distributions with no direct way to them."""

from abc import abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.fields import Complemented
from jaxconj.batch.groups import in_chunks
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

    @abstractmethod
    def _bracket(self, p: Complemented) -> tuple[Array, Array, Array]:
        """The least and most that the quantile can be, and where to start."""


def _excess(distribution: Searched, p: Complemented, x: Array) -> tuple[Array, Array]:
    """How far x is past the quantile, in logs of the smaller tail, and the log of that tail."""
    upper = p.value > p.complement
    tail = distribution._log_tail(Complemented.at(x), upper)
    level = jnp.log(jnp.where(upper, p.complement, p.value))
    return jnp.where(upper, level - tail, tail - level), tail


@jax.custom_jvp
def _search(distribution: Searched, p: Complemented) -> Array:
    shape, dtype = distribution._shape_with(p), p.value.dtype
    p = p._broadcast(shape)
    low, high, start = (
        jnp.broadcast_to(jnp.asarray(x, dtype), shape) for x in distribution._bracket(p)
    )
    eps, whole = float(jnp.finfo(dtype).eps), distribution._is_discrete
    upper, log_level = p.value > p.complement, jnp.log(jnp.minimum(p.value, p.complement))

    def newton(x: Array) -> tuple[Array, Array]:
        excess, tail = _excess(distribution, p, x)
        noise = 4 * eps * (1 - log_level)
        point = Complemented.at(x)
        jump = jnp.exp(distribution._log_mass(point) - log_level)
        # On a step or a flat stretch, a level that is reached but for rounding counts as reached.
        density = distribution._log_prob(point)
        stepped = (jump > 0) | (density == -jnp.inf)
        slack = 8 * noise + jnp.where(upper, 2 * eps / p.complement, 0).clip(max=0.01)
        excess += jnp.where(stepped, slack, 0)
        step = excess * jnp.exp(tail - density)
        within = (excess >= 0) & (jnp.where(upper, -jnp.expm1(-excess), jnp.expm1(excess)) < jump)
        if whole:
            step = jnp.where(
                excess < 0, jnp.minimum(jnp.floor(step), -1), jnp.maximum(jnp.floor(step), 1)
            )
            return excess, jnp.where(within, x, x - step)
        # A short step from a point mass or a pole says nothing.
        usable = ~stepped & ((jnp.abs(excess) < 1e-2) | (jnp.abs(step) > 16 * eps * jnp.abs(x)))
        settled = within | (~stepped & (jnp.abs(excess) < noise))
        return excess, jnp.where(settled, x, jnp.where(usable, x - step, jnp.nan))

    inside = (p.value > 0) & (p.complement > 0)
    x = least_root(
        newton, jnp.where(inside, low, start), jnp.where(inside, high, start), start, whole=whole
    )
    x = jnp.where(inside, x, jnp.where(p.value > 0, high, low))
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
