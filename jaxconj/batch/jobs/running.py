"""Choosing the way that suits a job's arguments."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxconj.batch.devices import placed
from jaxconj.batch.jobs.chunked import ChunkedGroups, StreamedGroups
from jaxconj.batch.jobs.column import Column, first_column
from jaxconj.batch.jobs.compiled import CompiledGroups
from jaxconj.batch.jobs.groups import CHUNK, Groups, short_chunk
from jaxconj.batch.record import Batch, is_traced, joint_shape
from jaxconj.special.sizes import exceeds

T = TypeVar("T")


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
