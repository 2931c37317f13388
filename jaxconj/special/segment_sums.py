"""Sums of rows by group that stay accurate in float32, where a running sum sticks at 2**24."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxconj.special.elementwise import width
from jaxconj.special.logarithms import nearest_power_of_two

SHORT = 64


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def segment_sum(values: Array, ids: Array, count: int) -> Array:
    """In float32 the leading digits are added as integers, a few bits at a time."""
    add = partial(jax.ops.segment_sum, segment_ids=ids, num_segments=count)
    if width(values) == 64 or len(ids) <= SHORT:
        return add(values)
    largest = jax.ops.segment_max(jnp.abs(values), ids, count)
    largest = jnp.where((largest > 0) & (largest < jnp.inf), largest, 1)
    unit = 2 * nearest_power_of_two(largest, jnp.ones_like(largest))[1]
    rest, parts = values / unit[ids], []
    bits = max(1, 31 - len(ids).bit_length())
    for _ in range(0, min(len(ids).bit_length() + 4, 30), bits):
        rest, unit = rest * 2.0**bits, unit * 2.0**-bits
        digits = jnp.round(rest)
        rest -= digits
        parts.append(add(digits.astype(jnp.int32)).astype(values.dtype) * unit)
    return sum(reversed(parts), add(rest) * unit)


@segment_sum.defjvp
def _segment_sum_jvp(
    count: int, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    values, ids = primals
    return segment_sum(values, ids, count), jax.ops.segment_sum(tangents[0], ids, count)
