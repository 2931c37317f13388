"""Spreading any number of groups over devices, and reading the results back."""

from functools import partial
from typing import Any, Literal, TypeVar

import jax
import numpy as np
from jax import Array, NamedSharding, P
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh

from jaxconj.batch.checks import InputError, numbers, require
from jaxconj.batch.record import Batch, is_traced
from jaxconj.likelihoods.base import Data

T = TypeVar("T")


def _by_rows(mesh: Any) -> NamedSharding:
    return NamedSharding(mesh, P(mesh.axis_names))


def _most(number: int) -> int:
    """The largest that any process gives. Its halves are sent apart, as JAX may lack int64."""
    if jax.process_count() == 1:
        return number
    with jax.set_mesh(None):
        halves = process_allgather(np.array([number], np.int64).view(np.int32))
    return int(np.array(halves).view(np.int64).max())


def _spread(sharding: NamedSharding, length: int, rows: np.ndarray, fill: Any) -> Array:
    """This process's devices take so many rows each. `fill` is a row, or makes them from places."""
    shape = (length * sharding.num_devices, *rows.shape[1:])
    places = sharding.addressable_devices_indices_map(shape)
    starts = sorted(index[0].start or 0 for index in places.values() if index)

    def part(index: Any) -> np.ndarray:
        start = index[0].start or 0
        own = rows[starts.index(start) * length :][:length]
        padded = np.empty((length, *shape[1:]), rows.dtype)
        padded[: len(own)] = own
        spare = np.arange(start + len(own), start + length).reshape(-1, *[1] * (rows.ndim - 1))
        padded[len(own) :] = fill(spare) if callable(fill) else fill
        return padded

    return jax.make_array_from_callback(shape, sharding, part)


def _column(given: Any, fill: Any) -> np.ndarray:
    if fill is None or (isinstance(fill, str) and fill != "ids"):
        raise InputError("must be a number for the padding, such as 0, or 'ids' for tests", "fill")
    column = np.asarray(numbers("rows", given))
    if fill == "ids" and column.dtype.kind == "f":
        require("rows", column, (abs(column) < 2**53) & (column == column.round()), "a whole id")
    elif column.dtype.kind == "f" or not float(0 if fill == "ids" else fill).is_integer():
        return column.astype(jax.dtypes.canonicalize_dtype(np.result_type(column, 0.0)))
    info = np.iinfo(jax.dtypes.canonicalize_dtype(np.int64))
    require("rows", column, (column >= info.min) & (column <= info.max), f"within {info.dtype}")
    return column.astype(info.dtype)


def shard(
    rows: Any, mesh: Mesh | None = None, *, fill: float | Literal["ids"] | None = None
) -> Any:
    """This process's data, distributions or array, split on the first axis over a mesh's devices.

    Every process must call it, with its own rows, and all get the one global result. The mesh is
    by default the current one, or else one of all the devices. Padding makes the parts equal:
    data get groups without data, distributions repeat their last, and an array gets `fill`. With
    "ids", for `tests` and `strata`, each added row has an id of its own. It cannot be traced.
    """
    is_batch = isinstance(rows, Batch)
    if is_batch and fill is not None:
        raise InputError(f"is for arrays, not for {type(rows).__name__}", "fill")
    if any(map(is_traced, jax.tree.leaves(rows, lambda x: isinstance(x, list)))):
        raise InputError("shard cannot be traced; call it outside jit")
    rows = jax.tree.map(np.asarray, rows) if is_batch else _column(rows, fill)
    if not (shape := rows.batch_shape if is_batch else rows.shape):
        raise InputError("has no axis to split; what all groups share needs no sharding", "rows")
    if mesh is None and (mesh := jax.sharding.get_mesh()).empty:
        mesh = Mesh(jax.devices(), ("groups",))
    length = max(_most(-(-shape[0] // len(mesh.local_devices))), 1)
    spread = partial(_spread, _by_rows(mesh), length)
    if isinstance(rows, Data):
        return jax.tree.map(lambda x: spread(x, 0), rows)
    if is_batch:
        return jax.tree.map(lambda x: spread(x, x[-1] if len(x) else 1), rows)
    if fill != "ids":
        return spread(rows, fill)
    unused = _most(int(rows.max(initial=0))) + 1
    if unused + length * mesh.size > np.iinfo(rows.dtype).max:
        raise InputError("has ids too large to leave room for more; number them from 0", "rows")
    return spread(rows, lambda places: unused + places)


def unshard(results: T, count: int) -> T:
    """The `count` rows that this process gave `shard`, of per-group results, as NumPy arrays.

    It runs on the host, and so cannot be traced.
    """

    def own(x: Any) -> np.ndarray:
        if is_traced(x):
            raise InputError("unshard cannot be traced; call it outside jit")
        if not np.ndim(x):
            raise InputError("holds a single number, but must have a row for each group", "results")
        if isinstance(x, Array) and not x.is_fully_addressable:
            sharding: Any = x.sharding
            shards = jax.device_put(x, _by_rows(sharding.mesh)).addressable_shards
            x = np.concatenate([part.data for part in sorted(shards, key=lambda part: part.index)])
        if not 0 <= count <= len(x):
            raise InputError(f"is {count}, but this process has {len(x)} rows", "count")
        return np.asarray(x)[:count]

    return jax.tree.map(own, results)
