"""The immutable pytree that distributions, data and results are built on."""

import dataclasses
import inspect
import math
from abc import ABC
from collections.abc import Callable
from functools import cache, reduce
from operator import or_
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxconj.batch.exporting import make_serialisable
from jaxconj.batch.printing import enclosed, show
from jaxconj.special.elementwise import elementwise

Shape = tuple[int, ...]


@dataclass_transform(frozen_default=True, eq_default=False)
class Record(ABC):
    """Subclasses become frozen dataclasses and pytrees.

    `jax.tree_util.register_dataclass` would give classes with equally many fields equal tree
    structures, and would rerun validating constructors on whatever a transform puts in a leaf.
    """

    _names: ClassVar[tuple[str, ...]]

    _static: ClassVar[tuple[str, ...]] = ()  # Fields, declared last, that are not leaves.

    def __init_subclass__(cls) -> None:
        init = "__init__" not in vars(cls) and bool(inspect.get_annotations(cls))
        frozen: Any = dataclasses.dataclass(frozen=True, eq=False, repr=False, init=init)(cls)
        cls._names = tuple(field.name for field in dataclasses.fields(frozen))
        leaves = [name for name in cls._names if name not in cls._static]
        keys, statics = list(map(jax.tree_util.GetAttrKey, leaves)), cls._names[len(leaves) :]

        def flatten(record: Record) -> tuple[list[Any], tuple[Any, ...]]:
            fields = vars(record).__getitem__
            return list(map(fields, leaves)), tuple(map(fields, statics))

        def flatten_with_keys(record: Record) -> tuple[list[Any], tuple[Any, ...]]:
            children, static = flatten(record)
            return list(zip(keys, children, strict=True)), static

        jax.tree_util.register_pytree_with_keys(
            cls,
            flatten_with_keys,
            lambda static, children: cls._unchecked(*children, *static),
            flatten,
        )
        make_serialisable(cls)

    @classmethod
    def _unchecked(cls, *values: Any) -> Self:
        record = object.__new__(cls)
        record._store(*values)
        return record

    def _store(self, *values: Any) -> None:
        vars(self).update(zip(self._names, values, strict=True))

    def _values(self) -> list[Any]:
        return [getattr(self, name) for name in self._names]

    def __repr__(self) -> str:
        fields = (f"{name}={show(getattr(self, name))}" for name in self._names)
        return enclosed(f"{type(self).__name__}(", fields, ")")


class Batch(Record):
    """A record whose leaves all begin with the same batch axes, one element a group."""

    _first_rank: ClassVar[int] = 0  # Axes of the first leaf after the batch's.

    @property
    def batch_shape(self) -> Shape:
        first = getattr(self, self._names[0])
        shape = (first if hasattr(first, "ndim") else jax.tree.leaves(self)[0]).shape
        return tuple(shape[: len(shape) - self._first_rank])

    def _broadcast(self, shape: Shape) -> Self:
        rank = len(self.batch_shape)
        if shape == self.batch_shape:
            return self
        return jax.tree.map(lambda x: namespace(x).broadcast_to(x, shape + x.shape[rank:]), self)

    def _any(self, test: Callable[[Array], Array]) -> Array:
        """Whether the test holds for any number of each group."""
        rank = len(self.batch_shape)
        return reduce(or_, (test(x).any(tuple(range(rank, x.ndim))) for x in jax.tree.leaves(self)))

    def _where(self, keep: Array, other: float) -> Self:
        def select(x: Array) -> Array:
            return namespace(keep, x).where(
                keep.reshape(keep.shape + (1,) * (x.ndim - keep.ndim)), x, other
            )

        return jax.tree.map(select, self)

    def _shield(self, bad: Array) -> Self:
        """Unchanged, but with no derivative in bad groups, whose NaN would reach the rest."""

        def shield(x: Array) -> Array:
            return jnp.where(
                bad.reshape(bad.shape + (1,) * (x.ndim - bad.ndim)), lax.stop_gradient(x), x
            )

        return jax.tree.map(shield, self)

    def _merged(self, most: int) -> Self | None:
        """At most so many groups with the same totals, if a host batch can weight its groups."""
        return None

    def _astype(self, dtype: np.dtype) -> Self:
        return jax.tree.map(lambda x: x.astype(dtype), self)

    def _reshape(self, shape: Shape) -> Self:
        rank = len(self.batch_shape)
        return jax.tree.map(lambda x: x.reshape(shape + x.shape[rank:]), self)

    def _flatten(self) -> Self:
        return self._reshape((math.prod(self.batch_shape),))


def joint_shape(*shapes: Shape) -> Shape:
    """`jnp.broadcast_shapes`, with a short cut that matters to a call on a few groups."""
    distinct = set(shapes) - {()}
    return tuple(jnp.broadcast_shapes(*shapes)) if len(distinct) > 1 else next(iter(distinct), ())


def together(*batches: Batch) -> list[Any]:
    """The batches in one float type and one batch shape, as strict promotion asks."""
    shape = jnp.broadcast_shapes(*(batch.batch_shape for batch in batches))
    dtype = max((x.dtype for x in jax.tree.leaves(batches)), key=lambda dtype: dtype.itemsize)
    return [batch._astype(dtype)._broadcast(shape) for batch in batches]


def is_traced(value: object) -> bool:
    return isinstance(value, jax.core.Tracer)


def namespace(*values: object) -> Any:
    """jax.numpy if any value is a JAX array, else NumPy, which needs no compilation."""
    return jnp if any(isinstance(value, Array) for value in values) else np


def aligned_empty(shape: Shape, dtype: np.dtype) -> np.ndarray:
    """An array that JAX can adopt without copying it, which takes 64-byte alignment."""
    size = int(np.prod(shape)) * dtype.itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def leafwise(function: Callable[..., Array], *batches: Batch) -> Array:
    """function(*batches) for batches of scalars, differentiated leaf by leaf in forward mode."""
    leaves, structure = jax.tree.flatten(together(*batches))
    return _kernel(function, structure)(*leaves)


@cache
def _kernel(function: Callable[..., Array], structure: Any) -> Callable[..., Array]:
    return elementwise()(lambda *leaves: function(*jax.tree.unflatten(structure, leaves)))
