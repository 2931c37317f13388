"""Arrays too long for memory, on which code that was written for NumPy runs unchanged.

Arithmetic is put off until a slice is read, and a reduction takes one slice at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial, partialmethod, reduce
from operator import itemgetter
from typing import Any

import jax
import numpy as np

SLICE = 2**17  # Rows whose temporaries stay in cache.


def slices(length: int, size: int = 0) -> Iterator[slice]:
    size = size or SLICE
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


class Store(ABC):
    """Where columns are kept. Up to `rows` of them may be in memory at once."""

    rows: int

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> "Stored": ...

    def watched(self, parts: Iterable[Any], length: int, each: int) -> Iterable[Any]:
        """The parts of a pass over so many rows, for a store that shows progress."""
        return parts

    def joined(self, parts: Iterable[Any], length: int) -> Any:
        """A pytree of columns, from pytrees of consecutive rows."""
        wholes, start = None, 0
        for part in parts:
            leaves, structure = jax.tree.flatten(part)
            wholes = wholes or [self.empty((length, *x.shape[1:]), x.dtype) for x in leaves]
            for whole, leaf in zip(wholes, leaves, strict=True):
                whole[start:] = np.asarray(leaf)
            start += len(leaves[0])
        assert wholes is not None
        assert start == length
        return jax.tree.unflatten(structure, wholes)


class Column(np.lib.mixins.NDArrayOperatorsMixin):
    """`read` gives a slice of the first axis. NumPy functions not met here load the whole."""

    def __init__(self, store: Store, length: int, read: Callable[[slice], np.ndarray]) -> None:
        nothing = read(slice(0, 0))
        self.store, self._read, self.dtype = store, read, nothing.dtype
        self.shape = (length, *nothing.shape[1:])
        self.ndim, self.size = len(self.shape), int(np.prod(self.shape))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        """A slice or rising row numbers give an array; an index of later axes gives a column."""
        if isinstance(index, tuple):
            assert index[0] in (slice(None), ...)
            return deferred(itemgetter(index), self)
        if isinstance(index, slice):
            return self._read(slice(*index.indices(len(self))[:2]))
        near = np.split(index, np.flatnonzero(np.diff(index // SLICE)) + 1)
        parts = (self[rows[0] : rows[-1] + 1][rows - rows[0]] for rows in near if len(rows))
        return np.concatenate([self[:0], *parts])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if method != "__call__":
            return NotImplemented
        options.pop("out", None)  # So `x += y` names a new column.
        return deferred(partial(ufunc, **options), *args)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.where:
            return deferred(function, *args)
        if function is np.broadcast_to and args[1] == self.shape:
            return self
        return function.__wrapped__(*args, **options)

    def _reduced(self, ufunc: np.ufunc, axis: Any = None, **_: Any) -> Any:
        if axis not in (None, 0):
            return deferred(partial(ufunc.reduce, axis=axis), self)
        return reduce(ufunc, (ufunc.reduce(self[rows], axis) for rows in slices(len(self))))

    sum = partialmethod(_reduced, np.add)
    min = partialmethod(_reduced, np.minimum)
    max = partialmethod(_reduced, np.maximum)
    any = partialmethod(_reduced, np.logical_or)
    all = partialmethod(_reduced, np.logical_and)

    def between(self, start: int, stop: int) -> "Column":
        return Column(self.store, stop - start, lambda x: self[start + x.start : start + x.stop])

    def astype(self, dtype: Any, copy: bool = True) -> "Column":
        return self if dtype == self.dtype else deferred(lambda x: x.astype(dtype), self)

    def reshape(self, shape: tuple[int, ...]) -> "Column":
        assert shape[0] == len(self)
        if shape == self.shape:
            return self
        return deferred(lambda x: x.reshape(len(x), *shape[1:]), self)

    def ravel(self) -> "Column":
        return self.reshape((self.size,))


class Stored(Column, ABC):
    @abstractmethod
    def __setitem__(self, rows: slice, values: np.ndarray) -> None:
        """Writes as many rows as there are values, from the slice's start."""


def first_column(tree: Any) -> Column | None:
    return next((x for x in jax.tree.leaves(tree) if isinstance(x, Column)), None)


def true_rows(flags: Any) -> Iterator[int]:
    for rows in slices(len(flags)):
        yield from (rows.start + np.flatnonzero(flags[rows])).tolist()


def take(columns: Any, rows: slice | np.ndarray) -> Any:
    """Those rows of each column or array in a tree, in NumPy and in the order given.

    A batch with no batch axes stands for every row.
    """
    order: Any = slice(None)
    if not isinstance(rows, slice):
        rows, order = np.unique(rows, return_inverse=True)

    def taken(x: Any) -> np.ndarray:
        return np.asarray((np.asarray(x) if isinstance(x, jax.Array) else x)[rows])[order]

    return columns if getattr(columns, "batch_shape", None) == () else jax.tree.map(taken, columns)


def _cut(tree: Any, rows: slice) -> Any:
    return jax.tree.map(lambda x: x[rows] if isinstance(x, Column) else x, tree)


def deferred(function: Callable[..., np.ndarray], *args: Any) -> Column:
    lead = first_column(args)
    assert lead is not None

    def read(rows: slice) -> np.ndarray:
        with np.errstate(all="ignore"):  # As in JAX, discarded branches may overflow.
            return function(*_cut(args, rows))

    return Column(lead.store, len(lead), read)


def summed(function: Callable[..., Any], *args: Any) -> Any:
    """function(*args), which is a sum over the rows of any columns among them."""
    if (lead := first_column(args)) is None:
        return function(*args)
    parts = (function(*_cut(args, rows)) for rows in slices(len(lead)))
    return reduce(partial(jax.tree.map, np.add), parts)


def stored(function: Callable[..., Any], *args: Any) -> Any:
    """function(*args), which works row by row on any columns among them."""
    if (lead := first_column(args)) is None:
        return function(*args)
    return lead.store.joined((function(*_cut(args, x)) for x in slices(len(lead))), len(lead))
