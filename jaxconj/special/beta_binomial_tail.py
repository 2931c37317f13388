"""The beta-binomial's tails: sums of masses for few trials, and else an integral."""

import jax.numpy as jnp
from jax import Array, lax

from jaxconj.special.beta_binomial import log_mass
from jaxconj.special.beta_greater import log_greater
from jaxconj.special.elementwise import elementwise, swap
from jaxconj.special.log_sums import RunningLogSum
from jaxconj.special.logarithms import log1p

FEW_TRIALS = 1024  # The integral costs about as much as three times so many masses.


def _summed(a: Array, b: Array, k: Array, n: Array, upper: Array) -> Array:
    def add(count: Array, sums: tuple[RunningLogSum, ...]) -> tuple[RunningLogSum, ...]:
        j = jnp.broadcast_to(count.astype(n.dtype), n.shape)
        term = jnp.where(j <= n, log_mass(a, b, jnp.minimum(j, n), jnp.maximum(n - j, 0)), -jnp.inf)
        parts = swap((j > k) != upper, term, jnp.full_like(term, -jnp.inf))
        return tuple(total.add(part) for total, part in zip(sums, parts, strict=True))

    most = jnp.where(n <= FEW_TRIALS, n, 0).max(initial=0).astype(jnp.int32)
    sums = lax.fori_loop(jnp.int32(0), most + 1, add, (RunningLogSum.empty(n.shape, n.dtype),) * 2)
    own, other = (total.value() for total in sums)
    return jnp.where(
        jnp.isnan(n + k), jnp.nan, jnp.where(own <= other, own, log1p(-jnp.exp(other)))
    )


def _integrated(a: Array, b: Array, k: Array, n: Array, upper: Array) -> Array:
    # There are more than k successes if the rate exceeds the next of n sorted uniforms.
    (a, c), (b, d) = swap(upper, k + 1, a), swap(upper, n - k, b)
    return log_greater(a, b, c, d)


@elementwise()
def log_tail(a: Array, b: Array, k: Array, n: Array, upper: Array) -> Array:
    """log P(X > k) where `upper`, else log P(X <= k), in n > k trials at a Beta(a, b) rate."""
    args = jnp.broadcast_arrays(a, b, k, n, upper)
    return lax.cond((n > FEW_TRIALS).any(), _integrated, _summed, *args)
