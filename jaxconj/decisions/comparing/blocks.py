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
from jaxconj.batch.groups import Groups
from jaxconj.batch.record import is_traced, namespace

MAX_ARMS = 1000


def block_length(count: int, lengths: tuple[int, ...], inputs: Any) -> int:
    if any(map(is_traced, jax.tree.leaves(inputs))):  # The caller compiles for each shape anyway.
        return min(count, lengths[-1])
    return next((length for length in lengths if count <= length), lengths[-1])


def map_blocks(
    kind: type[Groups[Any]], function: Callable[..., Array], table: Any, rows: Any, *extras: Any
) -> Any:
    """function(table[rows], *extras) for each entry on the first axis of rows and extras."""

    def take(rows: Any) -> Any:
        return jax.tree.map(lambda x: x[rows], table)

    if kind.xp is np:
        return np.concatenate(
            [function(take(own), *rest) for own, *rest in zip(rows, *extras, strict=True)]
        )
    if len(rows) == 1:
        return function(take(rows[0]), *(x[0] for x in extras))
    block = jax.checkpoint(lambda args: function(*args), prevent_cse=False)
    return lax.collapse(lax.map(block, (take(rows), *extras)), 0, 2)


class Packing(NamedTuple):
    """Blocks of whole tests, filled up with tests of one arm."""

    rows: Any  # The table's row in each place of each block.
    first: Any  # Whether that row begins a test.
    places: Any  # Where each row of the table went.
    refused: Any  # Whether its test has too many arms.


def _block_starts(test_starts: Any, length: int) -> Any:
    count = len(test_starts) - 1
    if isinstance(test_starts, np.ndarray):
        starts = [0]
        while starts[-1] < count:
            starts.append(test_starts[min(starts[-1] + length, count)])
        return np.array(starts)

    def following(start: Array, _: None) -> tuple[Array, Array]:
        return test_starts[jnp.minimum(start + length, count)], start

    blocks = 1 if count <= length else count // (length - MAX_ARMS) + 1
    return lax.scan(following, jnp.zeros_like(test_starts[0]), length=blocks + 1)[1]


def pack(tests: Any, length: int) -> Packing:
    """For the test ids of one row or more, which may be traced."""
    xp, count = namespace(tests), len(tests)
    order, index = xp.argsort(tests, stable=True), xp.arange(count)
    ids = tests[order]
    test_starts = xp.searchsorted(ids, ids)
    sizes = xp.searchsorted(ids, ids, side="right") - test_starts
    refused = sizes > MAX_ARMS
    if xp is np and refused.any():
        problem = f"has {sizes.max():,} arms for the id {int(ids[sizes.argmax()])}"
        raise InputError(f"{problem}, over the limit of {MAX_ARMS:,}", "tests")
    test_starts = xp.append(xp.where(refused, index, test_starts), count)
    starts = _block_starts(test_starts, length)
    sources = starts[:-1, None] + xp.arange(length)[None]
    filler = sources >= starts[1:, None]
    sources = xp.minimum(sources, count - 1)
    ranks = xp.argsort(order, stable=True)
    blocks = xp.searchsorted(starts, index, side="right") - 1
    return Packing(
        order[sources],
        filler | (test_starts[sources] == sources),
        (blocks * length + index - starts[blocks])[ranks],
        refused[ranks],
    )
