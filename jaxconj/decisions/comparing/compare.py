"""Which arm of each test is best, and what choosing it may cost."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxconj.batch.checks import InputError, Numbers, numbers, require
from jaxconj.batch.devices import device_axes, per_device
from jaxconj.batch.jobs.groups import Groups
from jaxconj.batch.jobs.running import run
from jaxconj.batch.record import Record, Shape, is_traced, together
from jaxconj.decisions.comparing.arms import Arms
from jaxconj.decisions.comparing.blocks import (
    MAX_ARMS,
    Packing,
    block_length,
    map_blocks,
    pack,
    pack_even,
)
from jaxconj.decisions.comparing.by_density import by_density
from jaxconj.decisions.comparing.by_tails import by_tails
from jaxconj.decisions.comparing.lines import LINES
from jaxconj.decisions.comparing.pieces import check_scalar
from jaxconj.distributions.base import ScalarDistribution
from jaxconj.special.panels import marching
from jaxconj.special.sizes import exceeds, is_symbolic

BLOCK_LENGTHS = (16, 256, 2048)
MAX_ROWS = 10**9  # With their fillers, they are numbered in int32.


class Comparison(Record):
    """For each arm, its probability of being best and how far it is expected to fall short."""

    prob_best: Array
    expected_loss: Array


@marching
def _block(posterior: Any, first: Array, sign: Array, reversible: bool) -> Array:
    arms, invalid = Arms.starting_at(first), posterior._any(jnp.isnan)
    bad = jnp.where(arms.alone, invalid, arms.any(invalid))
    method = by_density if type(posterior) in LINES else by_tails
    outcome = method(posterior._shield(bad | arms.alone), arms, sign, reversible)
    prob, loss = (jnp.where(x < 0, 0, x) for x in (outcome.prob, outcome.loss))
    total = jnp.where(arms.alone, 1, arms.total(prob))
    results = [jnp.where(arms.alone, 1, prob / total), jnp.where(arms.alone, 0, loss)]
    return jnp.where((bad | ~outcome.finished)[:, None], jnp.nan, jnp.stack(results, axis=1))


def _compare(kind: type[Groups[Any]], posterior: Any, packing: Packing, sign: Any) -> Any:
    signs = kind.xp.broadcast_to(sign, packing.rows.shape[0])
    results = map_blocks(kind, _block, posterior._flatten(), packing.rows, packing.first, signs)

    def unpacked(rows: tuple[Array, Array], results: Array) -> list[Array]:
        places, refused = rows
        return [kind.xp.where(refused, np.nan, x[places]) for x in results.T]

    axes = device_axes(packing.places.size) if kind.xp is jnp else ()
    columns = per_device(unpacked, axes, (packing.places, packing.refused), results)
    return [x.reshape(posterior.batch_shape) for x in columns]


def _compare_last_axis(kind: type[Groups[Any]], posterior: Any, sign: Any) -> Any:
    """Each device compares its own tests."""

    def own(posterior: Any, sign: Any) -> Any:
        count, arms = math.prod(posterior.batch_shape), posterior.batch_shape[-1]
        packing = pack_even(kind.xp, count, arms, block_length(count, BLOCK_LENGTHS, posterior))
        return _compare(kind, posterior, packing, sign)

    first, *rest = posterior.batch_shape
    return per_device(own, device_axes(first) if rest and kind.xp is jnp else (), posterior, sign)


def _check_last_axis(shape: Shape) -> None:
    if not shape:
        raise InputError("must have its arms on a last axis, but has no axes", "posterior")
    if exceeds(shape[-1], MAX_ARMS):
        raise InputError(
            f"has {shape[-1]:,} arms, over the limit of {MAX_ARMS:,}; a long table needs tests",
            "posterior",
        )


def _test_ids(tests: Numbers, shape: Shape) -> Any:
    ids = numbers("tests", tests)
    if len(shape) != 1 or ids.shape != shape:
        raise InputError(
            f"has shape {ids.shape} and the posterior {shape}, but both need one axis of rows",
            "tests",
        )
    if exceeds(ids.size, MAX_ROWS):
        raise InputError(f"has {ids.size:,} rows, over the limit of {MAX_ROWS:,}", "tests")
    if ids.dtype.kind == "f":
        if is_traced(ids):
            raise InputError(f"must be integers when traced, not {ids.dtype}", "tests")
        require("tests", ids, (abs(ids) < np.inf) & (ids == ids.round()), "a whole number")
    return ids


def _is_flag(value: object) -> bool:
    if isinstance(value, np.generic | np.ndarray | Array):
        return value.dtype == bool and not value.shape
    return isinstance(value, bool)


def compare(
    posterior: ScalarDistribution, tests: Numbers = None, *, larger_is_better: bool = True
) -> Comparison:
    """Each arm's probability of being the best in its test, and its expected loss.

    Arms are independent. They lie on the last axis, or else `tests` gives the integer id of each
    row's test, in any order. The loss of an arm is its distance from the best arm's value, and
    arms that tie on a point mass share the win. A test may have up to 1,000 arms.
    """
    check_scalar("posterior", posterior)
    if not _is_flag(larger_is_better):
        raise InputError(f"is {larger_is_better!r}, but must be True or False", "larger_is_better")
    (posterior,), shape = together(posterior), posterior.batch_shape
    if tests is None:
        _check_last_axis(shape)
    ids = None if tests is None else _test_ids(tests, shape)
    dtype = jax.tree.leaves(posterior)[0].dtype
    if 0 in shape:
        return Comparison(jnp.zeros(shape, dtype), jnp.zeros(shape, dtype))
    sign = 2 * jnp.asarray(larger_is_better, dtype) - 1
    if ids is None and is_symbolic(shape[-1]):
        ids = jnp.arange(math.prod(shape)) // shape[-1]
    if ids is None:
        return Comparison(*run(_compare_last_axis, posterior, sign))
    packing = pack(ids, block_length(ids.size, BLOCK_LENGTHS, (posterior, ids)))
    return Comparison(*run(_compare, posterior, packing, sign))
