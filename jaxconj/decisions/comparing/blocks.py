"""Cutting a table into blocks of a few fixed lengths.

Few shapes then compile, temporaries stay in cache, and a slow row delays only its own block.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxconj.batch.checks import InputError
from jaxconj.batch.devices import device_axes, device_count, per_device, placed
from jaxconj.batch.jobs.groups import Groups
from jaxconj.batch.record import is_traced, namespace
from jaxconj.special.sizes import is_symbolic

MAX_ARMS = 1000


def block_length(count: int, lengths: tuple[int, ...], inputs: Any) -> int:
    if is_symbolic(count):
        return lengths[-1]
    if any(map(is_traced, jax.tree.leaves(inputs))):  # The caller compiles for each shape anyway.
        return min(count, lengths[-1])
    return next((length for length in lengths if count <= length), lengths[-1])


def _take(table: Any, rows: Any) -> Any:
    return jax.tree.map(lambda x: x[rows], table)


def map_blocks(
    kind: type[Groups[Any]], function: Callable[..., Array], table: Any, rows: Any, *extras: Any
) -> Any:
    """function(table[rows], *extras) for each entry on the first axis of rows and extras.

    Devices share the blocks, for which each gets a copy of the table. Spare blocks may follow.
    """
    if kind.xp is np:
        return np.concatenate(
            [function(_take(table, own), *rest) for own, *rest in zip(rows, *extras, strict=True)]
        )
    if rows.shape[0] == 1:
        return function(_take(table, rows[0]), *(x[0] for x in extras))
    block, axes = jax.checkpoint(lambda args: function(*args), prevent_cse=False), device_axes()

    def own(blocks: Any, table: Any) -> Array:
        return lax.collapse(lax.map(block, (_take(table, blocks[0]), *blocks[1:])), 0, 2)

    blocks = rows, *extras
    if axes and (spare := -len(rows) % device_count(axes)):
        blocks = _take(blocks, np.arange(len(rows) + spare).clip(max=len(rows) - 1))
    return per_device(own, axes, blocks, table)


class Packing(NamedTuple):
    """Blocks of whole tests, filled up with tests of one arm."""

    rows: Any  # The table's row in each place of each block.
    first: Any  # Whether that row begins a test.
    places: Any  # Where each row of the table went.
    refused: Any  # Whether its test has too many arms.


def _block_starts(test_starts: Any, length: int) -> Any:
    count = test_starts.size - 1
    if isinstance(test_starts, np.ndarray):
        starts = [0]
        while starts[-1] < count:
            starts.append(test_starts[min(starts[-1] + length, count)])
        return np.array(starts)

    def following(start: Array, _: Array) -> tuple[Array, Array]:
        return test_starts[jnp.minimum(start + length, count)], start

    fits = not is_symbolic(count) and count <= length
    blocks = 1 if fits else count // (length - MAX_ARMS) + 1
    return lax.scan(following, jnp.zeros_like(test_starts[0]), jnp.arange(blocks + 1))[1]


def pack_even(xp: Any, count: int, arms: int, length: int) -> Packing:
    """For one row or more, in consecutive tests of so many arms."""
    used, index = length - length % arms, xp.arange(count)
    sources = xp.arange(0, count, used)[:, None] + xp.arange(length)[None]
    filler = (xp.arange(length) >= used)[None] | (sources >= count)
    places = index + index // used * (length - used)
    return Packing(
        xp.minimum(sources, count - 1),
        filler | (sources % arms == 0),
        places,
        xp.zeros(count, bool),
    )


def _tally(numbers: Any, length: int) -> Any:
    if isinstance(numbers, np.ndarray):
        return np.bincount(numbers, minlength=length)
    return jnp.zeros(length, int).at[numbers].add(1)


def _packed(length: int, tests: Any) -> tuple[Packing, Any, Any]:
    """With the size and the id of the largest test."""
    xp, count = namespace(tests), tests.size
    if xp is jnp and device_axes():  # One gather serves every sort and sum below.
        tests = lax.with_sharding_constraint(tests, jax.P())
    order, index = xp.argsort(tests, stable=True), xp.arange(count)
    ids = tests[order]
    numbers = xp.cumsum(ids != ids[xp.maximum(index - 1, 0)])
    arms = _tally(numbers, count)
    test_starts, sizes = (xp.cumsum(arms) - arms)[numbers], arms[numbers]
    refused = sizes > MAX_ARMS
    test_starts = xp.append(xp.where(refused, index, test_starts), count)
    starts = _block_starts(test_starts, length)
    sources = starts[:-1, None] + xp.arange(length)[None]
    filler = sources >= starts[1:, None]
    sources = xp.minimum(sources, count - 1)
    ranks = xp.argsort(order, stable=True)
    blocks = xp.cumsum(_tally(starts, count + 1))[:count] - 1
    packing = Packing(
        order[sources],
        filler | (test_starts[sources] == sources),
        (blocks * length + index - starts[blocks])[ranks],
        refused[ranks],
    )
    return packing, sizes.max(), ids[sizes.argmax()]


def pack(tests: Any, length: int) -> Packing:
    """For the test ids of one row or more, which may be traced."""
    on_host = isinstance(tests, np.ndarray)
    packing, most, test = (
        _packed(length, tests) if on_host else placed(_packed, tests, static=(length,))
    )
    if not is_traced(most) and most > MAX_ARMS:
        problem = f"has {int(most):,} arms for the id {int(test)}"
        raise InputError(f"{problem}, over the limit of {MAX_ARMS:,}", "tests")
    return packing
