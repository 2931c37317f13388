"""Whole jobs, written once and run in either of two ways.

Under a transform, on an accelerator or across devices, a job is one compiled program. Called
directly on CPU data it is driven from Python over chunks of one fixed length. Then nothing is
recompiled for a new number of groups, temporaries stay in cache, and NumPy does the sorting.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxconj.batch.record import Batch, aligned_empty, is_traced

CHUNK = 2**15
SHORT_CHUNKS = (2**8, 2**12)

B = TypeVar("B", bound=Batch)
T = TypeVar("T")


def are_many(count: int) -> bool:
    """Whether so many groups are worth sampling, or taking in blocks."""
    return count > 2 * CHUNK


def short_chunk(count: int) -> int:
    """For slow work and many passes, which are worth a compilation to pad few groups less."""
    return next((size for size in SHORT_CHUNKS if count <= size), CHUNK)


def _padded(xp: Any, x: Any, length: int) -> Any:
    return x if len(x) == length else xp.pad(x, [(0, length - len(x))] + [(0, 0)] * (x.ndim - 1))


class Groups(ABC, Generic[B]):
    """A flat batch, with the array library `xp` and the control flow that suit it."""

    xp: Any

    def __init__(self, batch: B, chunk: int = CHUNK) -> None:
        self.batch, self.chunk = batch._flatten(), chunk
        (self.count,) = self.batch.batch_shape
        self._samples: dict[int, Groups[B]] = {}

    def sample(self, size: int) -> "Groups[B]":
        """At most so many groups, spread over the batch with no period that data could share."""
        if self.count <= size:
            return self
        if size in self._samples:
            return self._samples[size]
        offsets = np.arange(size) + np.arange(size) * (5**0.5 - 1) / 2 % 1
        rows = (offsets * (self.count / size)).astype(int)
        sample = type(self)(
            jax.tree.map(lambda x: x[rows], self.batch), min(size, self.chunk, CHUNK)
        )
        if self.xp is np:  # A traced one might outlive the branch that made it.
            self._samples[size] = sample
        return sample

    def select(self, condition: Any, if_true: T, if_false: T) -> T:
        return jax.tree.map(partial(self.xp.where, condition), if_true, if_false)

    @abstractmethod
    def total(self, function: Callable[..., Any], *args: Any) -> Any:
        """function(batch, *args), a jitted sum over groups to which a group of zeros adds 0."""

    def total_in_blocks(self, function: Callable[..., Any], *args: Any) -> Any:
        """`total`, for a function whose temporaries are many times the size of its groups."""
        return self.total(function, *args)

    @abstractmethod
    def map(self, function: Callable[..., T], *batches: Batch) -> T:
        """function(*batches), jitted and groupwise; each has these groups or no batch axes."""

    @abstractmethod
    def loop(self, proceed: Callable[[T], Any], step: Callable[[T], T], state: T) -> T: ...

    @abstractmethod
    def choose(self, condition: Any, if_true: Callable[[], T], if_false: Callable[[], T]) -> T: ...

    @abstractmethod
    def each(self, function: Callable[[Any], Any], rows: Any) -> Any: ...


class CompiledGroups(Groups[B]):
    xp = jnp

    def total(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(self.batch, *args)

    def total_in_blocks(self, function: Callable[..., Any], *args: Any) -> Any:
        if not are_many(self.count):
            return self.total(function, *args)
        length = self.count + -self.count % CHUNK
        blocks = jax.tree.map(
            lambda x: _padded(jnp, x, length).reshape(-1, CHUNK, *x.shape[1:]), self.batch
        )
        parts = lax.map(lambda block: function(block, *args), blocks)
        return jax.tree.map(lambda x: x.sum(0), parts)

    def map(self, function: Callable[..., T], *batches: Batch) -> T:
        return function(*batches)

    def loop(self, proceed: Callable[[T], Any], step: Callable[[T], T], state: T) -> T:
        return lax.while_loop(proceed, step, state)

    def choose(self, condition: Any, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
        return lax.cond(condition, if_true, if_false)

    def each(self, function: Callable[[Any], Any], rows: Any) -> Any:
        return lax.map(function, rows)


class ChunkedGroups(Groups[B]):
    xp = np

    @cached_property
    def _chunks(self) -> list[B]:
        return list(self._split(self.batch))

    def _split(self, batch: Batch) -> Iterator[Any]:
        def piece(start: int, x: np.ndarray) -> np.ndarray:
            return _padded(np, x[start : start + self.chunk], self.chunk)

        for start in range(0, max(self.count, 1), self.chunk):
            yield jax.tree.map(partial(piece, start), batch) if batch.batch_shape else batch

    def total(self, function: Callable[..., Any], *args: Any) -> Any:
        args = jax.device_put(args) if len(self._chunks) > 1 else args
        parts = [function(chunk, *args) for chunk in self._chunks]
        return jax.tree.map(lambda *x: np.sum(x, 0, np.float64).astype(x[0].dtype), *parts)

    def map(self, function: Callable[..., T], *batches: Batch) -> T:
        parts = (function(*args) for args in zip(*map(self._split, batches), strict=True))
        pending = next(parts)
        leaves, structure = jax.tree.flatten(pending)
        wholes = [aligned_empty((self.count, *x.shape[1:]), x.dtype) for x in leaves]
        for start in range(0, self.count, self.chunk):
            # The next chunk computes while this one is copied.
            ready, pending = pending, next(parts, pending)
            for whole, leaf in zip(wholes, jax.tree.leaves(ready), strict=True):
                whole[start : start + self.chunk] = np.asarray(leaf)[: self.count - start]
        return jax.tree.unflatten(structure, wholes)

    def loop(self, proceed: Callable[[T], Any], step: Callable[[T], T], state: T) -> T:
        while proceed(state):
            state = step(state)
        return state

    def choose(self, condition: Any, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
        return if_true() if condition else if_false()

    def each(self, function: Callable[[Any], Any], rows: Any) -> Any:
        count = len(jax.tree.leaves(rows)[0])
        results = [function(jax.tree.map(itemgetter(index), rows)) for index in range(count)]
        return jax.tree.map(lambda *leaves: np.stack(leaves), *results)


def _is_direct_cpu_call(tree: Any) -> bool:
    # Inside jit even a new constant is traced, whether or not the arguments are.
    arrays = [jnp.zeros(()), *(x for x in jax.tree.leaves(tree) if isinstance(x, jax.Array))]
    return all(not is_traced(x) and [d.platform for d in x.devices()] == ["cpu"] for x in arrays)


@partial(jax.jit, static_argnums=(0, 1))
def _run_compiled(job: Callable[..., T], options: tuple[tuple[str, Any], ...], *args: Any) -> T:
    return job(CompiledGroups, *args, **dict(options))


def run(job: Callable[..., T], *args: Any, **options: Any) -> T:
    """job(kind of Groups, *args, **options), with JAX arrays in the result. Options are static."""
    if not _is_direct_cpu_call(args):
        return _run_compiled(job, tuple(options.items()), *args)
    with np.errstate(all="ignore"):  # As in JAX, discarded branches may overflow.
        return jax.device_put(job(ChunkedGroups, *jax.tree.map(np.asarray, args), **options))


def map_groups(
    kind: type[Groups[Any]], function: Callable[..., T], *batches: Batch, slow: bool = False
) -> T:
    """function(*batches), jitted and groupwise, for batches of any shapes that broadcast."""
    shape = jnp.broadcast_shapes(*(batch.batch_shape for batch in batches))
    if not shape:
        return function(*batches)
    flat = [x._broadcast(shape)._flatten() if x.batch_shape else x for x in batches]
    lead = max(flat, key=lambda x: len(x.batch_shape))
    groups = kind(lead, short_chunk(math.prod(shape)) if slow else CHUNK)
    return jax.tree.map(lambda x: x.reshape(shape + x.shape[1:]), groups.map(function, *flat))


def in_chunks(function: Callable[..., T], *batches: Batch) -> T:
    """function(*batches), whose large temporaries a direct call keeps to the size of a chunk."""
    shape = jnp.broadcast_shapes(*(batch.batch_shape for batch in batches))
    if not _is_direct_cpu_call(batches) or np.prod(shape) <= CHUNK:
        return function(*batches)
    return jax.device_put(map_groups(ChunkedGroups, function, *jax.tree.map(np.asarray, batches)))
