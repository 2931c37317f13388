"""Sums of rows by group that stay accurate in float32, where a running sum sticks at 2**24."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxconj.special.elementwise import width
from jaxconj.special.logarithms import nearest_power_of_two
from jaxconj.special.sizes import is_symbolic

SHORT = 64


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def segment_sum(values: Array, ids: Array, count: int) -> Array:
    """In float32 the leading digits are added as integers, a few bits at a time."""
    add = partial(jax.ops.segment_sum, segment_ids=ids, num_segments=count)
    known = not is_symbolic(ids.size)
    if width(values) == 64 or (known and ids.size <= SHORT):
        return add(values)
    largest = jax.ops.segment_max(jnp.abs(values), ids, count)
    largest = jnp.where((largest > 0) & (largest < jnp.inf), largest, 1)
    unit = 2 * nearest_power_of_two(largest, jnp.ones_like(largest))[1]
    xp: Any = np if known else jnp
    length = xp.frexp(xp.asarray(ids.size, float))[1]  # In bits.
    bits = xp.maximum(1, 31 - length)
    passes, base = -(-xp.minimum(length + 4, 30) // bits), (1 << bits).astype(values.dtype)

    def shift(_: Any, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        rest, unit, total = state[0] * base, state[1] / base, state[2]
        digits = jnp.round(rest)
        return rest - digits, unit, total + add(digits.astype(jnp.int32)).astype(unit.dtype) * unit

    # The largest part is added last, so that the sum is rounded once.
    rest, unit, leading = shift(0, (values / unit[ids], unit, jnp.zeros_like(unit)))
    start = rest, unit, jnp.zeros_like(unit)
    rest, unit, total = jax.lax.fori_loop(0, passes - 1, shift, start, unroll=known)
    return leading + (total + add(rest) * unit)


@segment_sum.defjvp
def _segment_sum_jvp(
    count: int, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    values, ids = primals
    return segment_sum(values, ids, count), jax.ops.segment_sum(tangents[0], ids, count)
