"""A job as one compiled program, on any devices."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxconj.batch.checks import InputError
from jaxconj.batch.devices import device_axes, per_device, take_rows
from jaxconj.batch.jobs.groups import CHUNK, Groups, are_many, chunks_at_once, padded
from jaxconj.batch.record import Batch
from jaxconj.special.sizes import exceeds

B = TypeVar("B", bound=Batch)
T = TypeVar("T")


def _blocks(batch: B) -> B:
    """A flat batch, padded and cut into blocks along a new first axis."""
    (count,) = batch.batch_shape
    length = CHUNK * min(chunks_at_once(), -(-count // CHUNK))
    return jax.tree.map(lambda x: padded(jnp, x, count + -count % length), batch)._reshape(
        (-1, length)
    )


class CompiledGroups(Groups[B]):
    xp = jnp

    def __init__(self, batch: B, chunk: int = CHUNK) -> None:
        super().__init__(batch, chunk)
        if exceeds(self.count, jnp.iinfo(jnp.result_type(int)).max):
            raise InputError(f"{self.count:,} groups need jax_enable_x64, to be numbered")

    def _take(self, rows: np.ndarray) -> B:
        return take_rows(self.batch, self.count, rows)

    def total(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(self.batch, *args)

    def total_in_blocks(self, function: Callable[..., Any], *args: Any) -> Any:
        if not are_many(self.count):
            return self.total(function, *args)

        def own(batch: B, *args: Any) -> Any:
            parts = lax.map(lambda block: function(block, *args), _blocks(batch))
            return jax.tree.map(lambda x: x.sum(0), parts)

        return per_device(own, device_axes(self.count), self.batch, *args, add=True)

    def map(self, function: Callable[..., T], *batches: Batch) -> T:
        return function(*batches)

    def map_in_blocks(self, function: Callable[..., T], *shared: Batch) -> T:
        if not are_many(self.count):
            return function(self.batch, *shared)

        def own(batch: B, *shared: Batch) -> T:
            parts = lax.map(lambda block: function(block, *shared), _blocks(batch))
            return jax.tree.map(lambda x: lax.collapse(x, 0, 2)[: batch.batch_shape[0]], parts)

        return per_device(own, device_axes(self.count), self.batch, *shared)

    def loop(self, proceed: Callable[[T], Any], step: Callable[[T], T], state: T) -> T:
        return lax.while_loop(proceed, step, state)

    def choose(self, condition: Any, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
        return lax.cond(condition, if_true, if_false)

    def each(self, function: Callable[[Any], Any], rows: Any) -> Any:
        return lax.map(function, rows)
