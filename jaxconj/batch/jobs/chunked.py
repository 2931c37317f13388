"""A job driven from Python, over chunks of arrays or of columns."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from jaxconj.batch.jobs.column import Column, Stored, first_column, slices, stored
from jaxconj.batch.jobs.groups import (
    CHUNK,
    SHORT_CHUNKS,
    Groups,
    are_many,
    chunks_at_once,
    padded,
    short_chunk,
)
from jaxconj.batch.record import Batch, aligned_empty

B = TypeVar("B", bound=Batch)
T = TypeVar("T")


class ChunkedGroups(Groups[B]):
    xp = np
    _may_merge = True

    @property
    def _length(self) -> int:
        return self.chunk

    @cached_property
    def _kept_chunks(self) -> list[B]:
        return list(self._split(self.batch))

    def expect_many_totals(self) -> None:
        if self._may_merge and self.count > SHORT_CHUNKS[-1]:
            self._may_merge = False
            if (merged := self.batch._merged(most=self.count // 2)) is not None:
                (count,) = merged.batch_shape
                # Every small number of them shares one compilation.
                length = (
                    self.chunk if are_many(count) else max(short_chunk(count), SHORT_CHUNKS[-1])
                )
                self._kept_chunks = list(
                    ChunkedGroups(merged, min(length, self.chunk))._split(merged)
                )

    def _chunks(self) -> Iterable[B]:
        return self._kept_chunks

    def _sent(self, rows: np.ndarray) -> Any:
        return rows

    def _empty(self, like: Any) -> Any:
        return aligned_empty((self.count, *like.shape[1:]), like.dtype)

    def _split(self, batch: Batch) -> Iterator[Any]:
        def piece(start: int, x: np.ndarray) -> Any:
            return self._sent(padded(np, x[start : start + self._length], self._length))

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
        return self.chunk * chunks_at_once() * jax.device_count()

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
