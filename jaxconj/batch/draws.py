"""Keys, shapes and blocks: what sampling needs whatever the distribution."""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxconj.batch.checks import InputError
from jaxconj.batch.record import Batch, Shape
from jaxconj.special import noise
from jaxconj.special.sizes import is_symbolic

BLOCK, BLOCK_NUMBERS = 2**16, 2**21  # The most draws in a block, and parameters for them.
# XLA shares longer loops among threads, and does not vectorise one that they cannot share evenly.
ONE_THREAD, GRAIN = 4096, 192

B = TypeVar("B", bound=Batch)


def checked_key(key: Any) -> Array:
    """A typed key, from one JAX key of any kind."""
    try:
        typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
        key = key if typed else jax.random.wrap_key_data(key)
    except (AttributeError, TypeError):
        raise InputError(f"is {key!r}, but must come from jax.random.key", "key") from None
    if key.shape:
        raise InputError(f"has shape {key.shape}, but must be one key; use vmap for more", "key")
    return key


def checked_shape(shape: Any) -> Shape:
    try:
        given = shape if np.iterable(shape) else [shape]
        lengths: Any = tuple(x if is_symbolic(x) else operator.index(x) for x in given)
    except TypeError:
        raise InputError(
            f"is {shape!r}, but must hold integers that are known when compiling", "shape"
        ) from None
    if any(length < 0 for length in lengths):
        raise InputError(f"is {shape!r}, but must not be negative", "shape")
    return lengths


def sharded_like(batch: Batch, shape: Shape, draw: Callable[..., Array]) -> Callable[..., Array]:
    """`draw`, whose reshapes and slices would raise on a mesh's explicit axes."""
    for leaf in jax.tree.leaves(batch):
        sharding = jax.typeof(leaf).sharding
        if any(sharding.spec):
            spec = jax.P(*[None] * len(shape), *sharding.spec[: len(batch.batch_shape)])
            return jax.sharding.auto_axes(draw, out_sharding=sharding.update(spec=spec))
    return draw


def _block_length(size: int, most: int) -> int:
    if size <= min(most, ONE_THREAD):
        return size
    length = math.ceil(size / math.ceil(size / most))
    return length if length <= ONE_THREAD else length + -length % GRAIN


def in_blocks(
    draw: Callable[[B, Array], Array],
    batch: B,
    seed: Array,
    shape: Shape = (),
    event: Shape = (),
    most: int = BLOCK,
) -> Array:
    """Draws of shape + batch_shape + event, where draw(flat batch, seed) gives one for each group.

    Blocks bound the memory, and keep temporaries in cache.
    """
    shape += batch.batch_shape
    size, groups, leaves = math.prod(shape), math.prod(batch.batch_shape), jax.tree.leaves(batch)
    numbers = sum(x.size for x in leaves)
    length = size
    if not is_symbolic(size):
        length = _block_length(size, min(most, BLOCK_NUMBERS * groups // max(numbers, 1) + 1))
    if length == size:
        return draw(batch._broadcast(shape)._flatten(), seed).reshape(shape + event)

    # The last block overlaps the one before, so that nothing large is padded or trimmed.
    total = max(size, length)
    starts = np.arange(0, total, length).clip(max=total - length)
    flat, rows = batch._flatten(), starts % groups
    if (reach := int(rows.max()) + length) > groups:
        flat = jax.tree.map(lambda x: x[noise.places((reach,)) % np.uint32(groups)], flat)

    def block(draws: Array, where: tuple[Any, Any, Array]) -> tuple[Array, None]:
        start, row, seed = where
        part = jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, row, length), flat)
        drawn = draw(lax.optimization_barrier(part), seed)
        return lax.dynamic_update_slice_in_dim(draws, drawn, start, 0), None

    blank = noise.like_draws(seed, jnp.zeros((total, *event), leaves[0].dtype), *leaves)
    draws, _ = lax.scan(block, blank, (starts, rows, noise.split(seed, len(starts))))
    return draws[:size].reshape(shape + event)
