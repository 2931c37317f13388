"""A block of rows, one an arm, and reductions over the arms of each test."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def _segment_product(values: Array, ids: Array, count: int) -> Array:
    return jax.ops.segment_prod(values, ids, count, mode="promise_in_bounds")


@_segment_product.defjvp
def _segment_product_jvp(
    count: int, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    values, ids = primals
    product = _segment_product(values, ids, count)
    return product, product * jax.ops.segment_sum(tangents[0] / values, ids, count)


class Arms(NamedTuple):
    """Each reduction gives every row the result of its test."""

    tests: Array
    alone: Array  # Tests of one arm need no work, and share the last number.

    @classmethod
    def starting_at(cls, first: Array) -> "Arms":
        """From a flag on the first row of each test."""
        alone = first & jnp.append(first[1:], True)
        numbers = jnp.cumsum(first & ~alone, dtype=jnp.int32) - 1
        return cls(jnp.where(alone, first.size // 2, numbers), alone)

    @property
    def _count(self) -> int:
        return self.tests.size // 2 + 1

    def _spread(self, results: Array) -> Array:
        return results.at[self.tests].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def total(self, x: Array) -> Array:
        return self._spread(jax.ops.segment_sum(x, self.tests, self._count))

    def least(self, x: Array) -> Array:
        return self._spread(jax.ops.segment_min(x, self.tests, self._count))

    def most(self, x: Array) -> Array:
        return self._spread(jax.ops.segment_max(x, self.tests, self._count))

    def any(self, flags: Array) -> Array:
        return self.most(flags.astype(jnp.int32)) > 0

    def product(self, x: Array) -> Array:
        """Of positive numbers."""
        return self._spread(_segment_product(x, self.tests, self._count))

    def row_of_least(self, x: Array) -> Array:
        x, rows = lax.stop_gradient(x), jnp.arange(x.size, dtype=jnp.int32)
        return jnp.where(self.alone, rows, self.most(jnp.where(x > self.least(x), 0, rows)))


class Outcome(NamedTuple):
    """What integration gives each arm."""

    prob: Array
    loss: Array
    finished: Array
