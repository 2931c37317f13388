"""Turning arguments into the arrays that a record stores."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxconj.batch.checks import InputError, Numbers, common_shape, float_type, numbers, require
from jaxconj.batch.devices import stays_in_jax
from jaxconj.batch.frames import mismatch
from jaxconj.batch.record import Batch, Shape, aligned_empty, namespace
from jaxconj.batch.supports import Support
from jaxconj.special import triangular

MAX_DIMENSION = 32
LONG_ARGUMENT = 2**12  # Past this, copies on the host cost more than a compilation is worth.


def _split(shape: Shape, rank: int) -> tuple[Shape, Shape]:
    return shape[: len(shape) - rank], shape[len(shape) - rank :]


class Fields:
    """A constructor's arguments, checked at full precision before they are rounded."""

    def __init__(self, **given: tuple[Numbers, Support]) -> None:
        if found := mismatch(given):
            raise InputError(*found)
        self.dtype = float_type(*(value for value, _ in given.values()))
        self.names, self.ranks = list(given), [support.rank for _, support in given.values()]
        self.values = [numbers(field, value) for field, (value, _) in given.items()]
        batches = {}
        for field, value, rank in zip(self.names, self.values, self.ranks, strict=True):
            batch, event = _split(value.shape, rank)
            if value.ndim < rank or 0 in event:
                kind = "vectors on its last axis" if rank == 1 else "matrices on its last two axes"
                raise InputError(f"has shape {value.shape}, but must hold {kind}", field)
            batches[field + "[..." + ", 0" * rank + "]" if rank else field] = batch
        self.shape = common_shape(**batches)
        self.valid: Any = True
        for (field, (_, support)), value in zip(given.items(), self.values, strict=True):
            self.require(field, value, support.holds(value), support.description, support.rank)

    def require(self, field: str, value: Any, holds: Any, description: str, rank: int = 0) -> None:
        holds = require(field, value, holds, description)
        if holds is not True:
            self.valid &= lax.broadcast_to_rank(holds.all(axis=range(-rank, 0)), len(self.shape))

    def require_one_dimension(self) -> None:
        """Vectors and matrices must agree in their length, as linear algebra needs."""
        events = {
            f: _split(x.shape, r)[1]
            for f, x, r in zip(self.names, self.values, self.ranks, strict=True)
            if r
        }
        lengths = {length for event in events.values() for length in event}
        if len(lengths) > 1 or max(lengths) > MAX_DIMENSION:
            listed = " and ".join(f"{field} ends in {event}" for field, event in events.items())
            raise InputError(f"{listed}, but there must be one length of at most {MAX_DIMENSION}")

    def aligned(self) -> list[Any]:
        """The values in one array library, for exact arithmetic between whole numbers."""
        if namespace(*self.values) is np:
            return self.values
        whole = all(
            x.dtype.kind in "iu" and (stays_in_jax(x) or np.all(abs(x) < 2**31))
            for x in self.values
        )
        unsigned = any(x.dtype.kind == "u" for x in self.values)
        integer = jax.dtypes.canonicalize_dtype(np.uint64 if unsigned else np.int64)
        return [
            lax.broadcast_to_rank(x.astype(integer if whole else self.dtype), len(self.shape) + r)
            for x, r in zip(self.values, self.ranks, strict=True)
        ]

    def floats(self) -> list[Any]:
        """The values in one array library and batch shape, in float64 unless any stays in JAX."""
        pairs = zip(self.values, self.ranks, strict=True)
        if namespace(*self.values) is jnp:
            return [self._masked(x, rank) for x, rank in pairs]
        return [np.broadcast_to(x.astype(float), self._whole(x, rank)) for x, rank in pairs]

    def root(self, field: str, matrix: Any, *, definite: bool) -> Any:
        """The triangular factor of a matrix that must be symmetric and positive."""
        root, scale = triangular.factor(matrix), abs(triangular.diagonal(matrix)) ** 0.5
        slack = 1e-3 * scale[..., :, None] * scale[..., None, :]
        holds = abs(triangular.gram(root) - matrix) <= slack
        if definite:
            holds &= (root > 0) | ~namespace(root).eye(root.shape[-1], dtype=bool).reshape(
                *[1] * (root.ndim - 2), *root.shape[-2:]
            )
        kind = "definite" if definite else "semi-definite"
        self.require(field, matrix, holds, f"part of a symmetric, positive {kind} matrix", rank=2)
        return root

    def finish(self, *values: Any, ranks: Sequence[int] = ()) -> list[Array]:
        """The given values, or else the arguments, as JAX arrays of one batch shape and type."""
        ranks = ranks or ([0] * len(values) if values else self.ranks)
        return [self._finish(x, rank) for x, rank in zip(values or self.values, ranks, strict=True)]

    def _whole(self, value: Any, rank: int) -> Shape:
        return self.shape + _split(value.shape, rank)[1]

    def _masked(self, value: Any, rank: int) -> Array:
        """NaN in bad groups. The mask also gives a lone number the sharding of the other fields."""
        valid = jnp.asarray(self.valid)
        valid = valid.reshape((valid.shape or (1,) * len(self.shape)) + (1,) * rank)
        lifted = lax.broadcast_to_rank(value.astype(self.dtype), valid.ndim)
        return jnp.broadcast_to(jnp.where(valid, lifted, jnp.nan), self._whole(value, rank))

    def _finish(self, value: Any, rank: int) -> Array:
        if stays_in_jax(value) or stays_in_jax(self.valid):
            return self._masked(value, rank)
        # One copy, so that later changes to the caller's array cannot reach this one.
        copy = aligned_empty(self._whole(value, rank), self.dtype)
        with np.errstate(over="ignore"):
            copy[...] = value
        return jax.device_put(copy)


class Complemented(Batch):
    """Values with their distance from 1, which rounding to float32 would lose."""

    value: Array
    complement: Array

    @classmethod
    def of(cls, field: str, given: Numbers, support: Support, like: Batch) -> "Complemented":
        """Check an argument that is to be used with a batch."""
        fields = Fields(**{field: (given, support)})
        common_shape(**{type(like).__name__: like.batch_shape, field: fields.shape})
        fields.dtype = float_type(given, *jax.tree.leaves(like))
        (value,) = fields.floats()
        return cls(*fields.finish(value, 1 - value, ranks=[support.rank] * 2))

    @classmethod
    def argument(cls, field: str, given: Numbers, support: Support, like: Batch) -> "Complemented":
        """`of`, for a compiled function that begins with `completed`.

        Plain numbers go to it as they are, which is several times quicker than placing them.
        """
        plain = type(given) in (float, int, np.ndarray)
        if support.rank or not (plain or (isinstance(given, Array) and not stays_in_jax(given))):
            return cls.of(field, given, support, like)
        value = np.asarray(given)
        if not (
            value.dtype.kind in "fi"
            and value.itemsize >= 4
            and (not value.ndim or like.batch_shape in ((), value.shape))
            and support.holds(value).all()
        ):
            return cls.of(field, given, support, like)
        dtype = float_type(given, jax.tree.leaves(like)[0])
        if value.dtype == dtype and value.size > LONG_ARGUMENT:
            return cls._unchecked(given, None)
        value = value.astype(float)
        with np.errstate(over="ignore"):
            return cls._unchecked(value.astype(dtype), np.asarray(1 - value, dtype))

    def completed(self) -> "Complemented":
        return self.at(self.value) if self.complement is None else self

    @classmethod
    def at(cls, value: Array) -> "Complemented":
        return cls(value, 1 - value)

    @property
    def mirrored(self) -> "Complemented":
        return Complemented(self.complement, self.value)
