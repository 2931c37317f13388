"""Whole jobs, written once and run in any of three ways.

Under a transform, on an accelerator or across devices, a job is one compiled program. Called
directly on CPU data it is driven from Python over chunks of one fixed length. Then nothing is
recompiled for a new number of groups, temporaries stay in cache, and NumPy does the sorting.
Columns too long for memory are driven likewise, and each chunk is spread over all the devices.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.multihost_utils import process_allgather

from jaxconj.batch.checks import InputError
from jaxconj.batch.column import Column, Stored, first_column, slices, stored
from jaxconj.batch.devices import device_axes, per_device, placed, take_rows
from jaxconj.batch.record import Batch, aligned_empty, is_traced, joint_shape
from jaxconj.special.sizes import exceeds

CHUNK = 2**15
SHORT_CHUNKS = (2**8, 2**12)
ACCELERATED = 8  # Chunks that an accelerator takes at once.

B = TypeVar("B", bound=Batch)
T = TypeVar("T")


def are_many(count: int) -> bool:
    """Whether so many groups are worth sampling, or taking in blocks."""
    return exceeds(count, 2 * CHUNK)


def short_chunk(count: int) -> int:
    """For slow work and many passes, which are worth a compilation to pad few groups less."""
    if not exceeds(count, SHORT_CHUNKS[0]):
        return SHORT_CHUNKS[0]
    return CHUNK if exceeds(count, CHUNK // 2) else SHORT_CHUNKS[-1]


def _padded(xp: Any, x: Any, length: int) -> Any:
    return x if len(x) == length else xp.pad(x, [(0, length - len(x))] + [(0, 0)] * (x.ndim - 1))


def _chunks_at_once() -> int:
    return 1 if jax.default_backend() == "cpu" else ACCELERATED


def _blocks(batch: B) -> B:
    """A flat batch, padded and cut into blocks along a new first axis."""
    (count,) = batch.batch_shape
    length = CHUNK * min(_chunks_at_once(), -(-count // CHUNK))
    return jax.tree.map(lambda x: _padded(jnp, x, count + -count % length), batch)._reshape(
        (-1, length)
    )


class Groups(ABC, Generic[B]):
    """A flat batch, with the array library `xp` and the control flow that suit it."""

    xp: Any

    def __init__(self, batch: B, chunk: int = CHUNK) -> None:
        self.batch, self.chunk = batch._flatten(), chunk
        (self.count,) = self.batch.batch_shape
        self._samples: dict[int, Groups[B]] = {}

    def sample(self, size: int) -> "Groups[B]":
        """At most so many groups, spread over the batch with no period that data could share."""
        if not exceeds(self.count, size):
            return self
        if size in self._samples:
            return self._samples[size]
        offsets = np.arange(size) + np.arange(size) * (5**0.5 - 1) / 2 % 1
        rows = (offsets * (self.count / size)).astype(int)
        sample = type(self)(self._take(rows), min(size, self.chunk, CHUNK))
        if self.xp is np:  # A traced one might outlive the branch that made it.
            self._samples[size] = sample
        return sample

    def _take(self, rows: np.ndarray) -> B:
        return jax.tree.map(lambda x: x[rows], self.batch)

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

    def map_in_blocks(self, function: Callable[..., T], *shared: Batch) -> T:
        """`map` of these groups, for a function whose temporaries are many times their size."""
        return self.map(function, self.batch, *shared)

    @abstractmethod
    def loop(self, proceed: Callable[[T], Any], step: Callable[[T], T], state: T) -> T: ...

    @abstractmethod
    def choose(self, condition: Any, if_true: Callable[[], T], if_false: Callable[[], T]) -> T: ...

    @abstractmethod
    def each(self, function: Callable[[Any], Any], rows: Any) -> Any: ...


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


class ChunkedGroups(Groups[B]):
    xp = np

    @property
    def _length(self) -> int:
        return self.chunk

    @cached_property
    def _kept_chunks(self) -> list[B]:
        return list(self._split(self.batch))

    def _chunks(self) -> Iterable[B]:
        return self._kept_chunks

    def _sent(self, rows: np.ndarray) -> Any:
        return rows

    def _empty(self, like: Any) -> Any:
        return aligned_empty((self.count, *like.shape[1:]), like.dtype)

    def _split(self, batch: Batch) -> Iterator[Any]:
        def piece(start: int, x: np.ndarray) -> Any:
            return self._sent(_padded(np, x[start : start + self._length], self._length))

        for start in range(0, max(self.count, 1), self._length):
            yield jax.tree.map(partial(piece, start), batch) if batch.batch_shape else batch

    def total(self, function: Callable[..., Any], *args: Any) -> Any:
        def add(*parts: Any) -> Any:
            return np.sum([_received(x) for x in parts], 0, np.float64).astype(parts[0].dtype)

        args = jax.device_put(args) if self.count > self._length else args
        return jax.tree.map(add, *[function(chunk, *args) for chunk in self._chunks()])

    def map(self, function: Callable[..., T], *batches: Batch) -> T:
        parts = (function(*args) for args in zip(*map(self._split, batches), strict=True))
        pending = next(parts)
        wholes = jax.tree.map(self._empty, pending)
        for rows in slices(self.count, self._length):
            # The next chunk is read and computed while this one is copied.
            ready, pending = pending, next(parts, pending)
            for whole, leaf in zip(*map(jax.tree.leaves, (wholes, ready)), strict=True):
                whole[rows] = _received(leaf)[: self.count - rows.start]
        return wholes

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


class StreamedGroups(ChunkedGroups[B]):
    """Columns, of which every process has a copy. Samples of them are arrays, and stay local."""

    def __init__(self, batch: B, chunk: int = CHUNK) -> None:
        def kept(x: Any) -> Any:
            return (
                stored(np.asarray, x) if isinstance(x, Column) and not isinstance(x, Stored) else x
            )

        super().__init__(jax.tree.map(kept, batch), chunk)
        self._lead = first_column(batch)

    @property
    def _length(self) -> int:
        if self._lead is None:
            return self.chunk
        return self.chunk * _chunks_at_once() * jax.device_count()

    def _chunks(self) -> Iterable[B]:
        return super()._chunks() if self._lead is None else self._split(self.batch)

    def _sent(self, rows: np.ndarray) -> Any:
        if self._lead is None or jax.device_count() == 1:
            return rows
        sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), ("rows",)), jax.P("rows"))
        return jax.make_array_from_callback(rows.shape, sharding, rows.__getitem__)

    def _empty(self, like: Any) -> Any:
        if self._lead is None:
            return super()._empty(like)
        return self._lead.store.empty((self.count, *like.shape[1:]), like.dtype)


def _received(x: Any) -> np.ndarray:
    is_local = not isinstance(x, jax.Array) or x.is_fully_addressable or x.is_fully_replicated
    return np.asarray(x) if is_local else process_allgather(x, tiled=True)


def _moved(move: Callable[[Any], Any], tree: T) -> T:
    return jax.tree.map(lambda x: x if isinstance(x, Column) else move(x), tree)


def _is_direct_cpu_call(tree: Any) -> bool:
    # Inside jit even a new constant is traced, whether or not the arguments are.
    arrays = [jnp.zeros(()), *(x for x in jax.tree.leaves(tree) if isinstance(x, jax.Array))]
    return all(not is_traced(x) and [d.platform for d in x.devices()] == ["cpu"] for x in arrays)


@partial(jax.jit, static_argnums=(0, 1))
def _run_compiled(job: Callable[..., T], options: tuple[tuple[str, Any], ...], *args: Any) -> T:
    return job(CompiledGroups, *args, **dict(options))


def run(job: Callable[..., T], *args: Any, **options: Any) -> T:
    """job(kind of Groups, *args, **options), with JAX arrays in the result. Options are static."""
    is_streamed = first_column(args) is not None
    if not (is_streamed or _is_direct_cpu_call(args)):
        return placed(_run_compiled, *args, static=(job, tuple(options.items())))
    with np.errstate(all="ignore"):  # As in JAX, discarded branches may overflow.
        if is_streamed:
            return _moved(jax.device_put, job(StreamedGroups, *_moved(np.asarray, args), **options))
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
    shape = joint_shape(*(batch.batch_shape for batch in batches))
    if not (exceeds(math.prod(shape), CHUNK) and _is_direct_cpu_call(batches)):
        return function(*batches)
    return jax.device_put(map_groups(ChunkedGroups, function, *jax.tree.map(np.asarray, batches)))
