"""The probability that one beta variable exceeds another."""

import jax.numpy as jnp
from jax import Array, lax

from jaxconj.special.beta_density import are_shapes, logit_density
from jaxconj.special.beta_tail import inner_tail
from jaxconj.special.elementwise import elementwise, swap, width
from jaxconj.special.logarithms import log, log1p
from jaxconj.special.quadrature import REACH, log_integral


def _mean_log(shape: Array) -> Array:
    """Roughly digamma(shape)."""
    return log(shape + 0.5) - 1 / shape


@elementwise()
def log_greater(a: Array, b: Array, c: Array, d: Array) -> Array:
    """log P(X > Y) for X ~ Beta(a, b) and Y ~ Beta(c, d), one with both shapes at least 1.

    It integrates the narrower density against the other's tail, which is log-concave in the logit.
    """
    a, b, c, d = jnp.broadcast_arrays(a, b, c, d)
    valid, second = are_shapes(a, b) & are_shapes(c, d), 1 / a + 1 / b > 1 / c + 1 / d
    (a, c), (b, d) = swap(second, a, c), swap(second, b, d)
    # The smaller probability is integrated; mean logits tell which that is.
    below = _mean_log(a) - _mean_log(b) < _mean_log(c) - _mean_log(d)
    direct = below != second
    a, b, c, d, below = (x[None, None] for x in (a, b, c, d, below))

    def log_f(t: Array) -> Array:
        x, y = lax.optimization_barrier((1 / (1 + jnp.exp(-t)), 1 / (1 + jnp.exp(t))))
        factor, exponent = logit_density(a, b, x, y)
        return lax.optimization_barrier(exponent + log(factor) + inner_tail(c, d, x, y, ~below).log)

    reach = jnp.where(valid, REACH[width(a)], 0).astype(a.dtype)
    smaller = log_integral(log_f, [-reach, reach])
    return jnp.where(valid, jnp.where(direct, smaller, log1p(-jnp.exp(smaller))), jnp.nan)
