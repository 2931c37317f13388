"""The immutable pytree that distributions, data and results are built on."""

import dataclasses
from abc import ABC
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Shape = tuple[int, ...]


@dataclass_transform(frozen_default=True, eq_default=False)
class Record(ABC):
    """Subclasses become frozen dataclasses and pytrees.

    `jax.tree_util.register_dataclass` would give classes with equally many fields equal tree
    structures, and would rerun validating constructors on whatever a transform puts in a leaf.
    """

    _names: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        init = "__init__" not in vars(cls)
        frozen: Any = dataclasses.dataclass(frozen=True, eq=False, repr=False, init=init)(cls)
        cls._names = tuple(field.name for field in dataclasses.fields(frozen))
        keys = [jax.tree_util.GetAttrKey(name) for name in cls._names]
        jax.tree_util.register_pytree_with_keys(
            cls,
            lambda record: (list(zip(keys, record._values(), strict=True)), None),
            lambda _, values: cls._unchecked(*values),
            lambda record: (record._values(), None),
        )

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
        return f"{type(self).__name__}({', '.join(fields)})"


class Batch(Record):
    """A record whose leaves all begin with the same batch axes, one element a group."""

    @property
    def batch_shape(self) -> Shape:
        return tuple(jax.tree.leaves(self)[0].shape)

    def _broadcast(self, shape: Shape) -> Self:
        rank = len(self.batch_shape)
        if shape == self.batch_shape:
            return self
        return jax.tree.map(lambda x: namespace(x).broadcast_to(x, shape + x.shape[rank:]), self)

    def _flatten(self) -> Self:
        rank, size = len(self.batch_shape), int(np.prod(self.batch_shape))
        return jax.tree.map(lambda x: x.reshape(size, *x.shape[rank:]), self)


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


def show(value: object) -> str:
    if isinstance(value, Array | np.ndarray) and not is_traced(value):
        return np.array2string(np.asarray(value), precision=6, threshold=8, separator=", ")
    return repr(value)
