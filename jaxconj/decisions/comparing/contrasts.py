"""The difference and the ratio of two independent posteriors."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxconj.batch.checks import Numbers, common_shape, float_type, numbers
from jaxconj.batch.devices import device_axes, per_device, placed
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.jobs.groups import Groups
from jaxconj.batch.jobs.running import run
from jaxconj.batch.record import is_traced, together
from jaxconj.batch.supports import FINITE, PROPER_FRACTION, Support
from jaxconj.decisions.comparing.blocks import block_length, map_blocks
from jaxconj.decisions.comparing.compare import compare
from jaxconj.decisions.comparing.lines import LINES
from jaxconj.decisions.comparing.pair import Pair, exceedance
from jaxconj.decisions.comparing.pair_quantile import quantile
from jaxconj.decisions.comparing.pieces import check_scalar
from jaxconj.distributions.base import ScalarDistribution
from jaxconj.distributions.continuous.normal import Normal
from jaxconj.special.panels import marching

BLOCK_LENGTHS = (8, 128)


def _checked(x: Any, y: Any, field: str, given: Numbers, support: Support) -> list[Any]:
    """The posteriors and a number, in one shape and type."""
    check_scalar("x", x)
    check_scalar("y", y)
    fields = Fields(**{field: (given, support)})
    common_shape(x=x.batch_shape, y=y.batch_shape, **{field: fields.shape})
    fields.dtype = float_type(given, *jax.tree.leaves((x, y)))
    (value,) = fields.floats()
    return placed(together, x, y, Complemented(*fields.finish(value, 1 - value, ranks=[0, 0])))


@marching
def _tail(inputs: tuple[Pair, Complemented], reversible: bool) -> Array:
    return exceedance(inputs[0], inputs[1].value, reversible)


@jax.jit
def _interval(inputs: tuple[Pair, Complemented]) -> Array:
    pair, level = jax.tree.map(lambda x: jnp.repeat(x, 2, axis=0), inputs)
    tail, upper = level.complement / 2, np.arange(len(level.value)) % 2 == 1
    p = Complemented(jnp.where(upper, 1 - tail, tail), jnp.where(upper, tail, 1 - tail))
    return quantile(pair, p).reshape(-1, 2)


def _job(
    kind: type[Groups[Any]], pair: Pair, number: Complemented, function: Callable[..., Array]
) -> Any:
    def own(table: tuple[Pair, Complemented]) -> Any:
        count = table[1].value.size
        length = block_length(count, BLOCK_LENGTHS, table)
        rows = (
            kind.xp.arange(((count - 1) // length + 1) * length)
            .clip(max=count - 1)
            .reshape(-1, length)
        )
        return map_blocks(kind, function, table, rows)[:count]

    axes = device_axes(number.value.size) if kind.xp is jnp else ()
    results = per_device(own, axes, (pair._flatten(), number._flatten()))
    return results.reshape(pair.batch_shape + results.shape[1:])


def _normal_difference(x: Any, y: Any) -> Normal | None:
    if isinstance(x, Normal) and isinstance(y, Normal):
        return Normal._unchecked(x.loc - y.loc, jnp.hypot(x.scale, y.scale))
    return None


def prob_greater(x: ScalarDistribution, y: ScalarDistribution, margin: Numbers = 0) -> Array:
    """P(X - Y > margin) for independent X and Y. A tie does not count."""
    first, second, threshold = _checked(x, y, "margin", margin, FINITE)
    if threshold.value.size == 0:
        return threshold.value
    if normal := _normal_difference(first, second):
        return normal.sf(threshold.value)
    shifted = numbers("margin", margin).any()
    if not (is_traced(shifted) or shifted) and type(x) is type(y) and type(x) in LINES:
        arms = jax.tree.map(lambda *sides: jnp.stack(sides, axis=-1), first, second)
        return compare(arms).prob_best[..., 0]
    return run(_job, Pair(first, second, False), threshold, function=_tail)


def _central(x: Any, y: Any, level: Numbers, ratio: bool) -> tuple[Array, Array]:
    x, y, share = _checked(x, y, "level", level, PROPER_FRACTION)
    if share.value.size == 0:
        return share.value, share.value
    if not ratio and (normal := _normal_difference(x, y)):
        return normal._run("_interval", share)
    ends = run(_job, Pair(x, y, ratio), share, function=_interval)
    return ends[..., 0], ends[..., 1]


def difference_interval(
    x: ScalarDistribution, y: ScalarDistribution, level: Numbers = 0.95
) -> tuple[Array, Array]:
    """The ends of the central interval that holds this much probability of X - Y."""
    return _central(x, y, level, ratio=False)


def ratio_interval(
    x: ScalarDistribution, y: ScalarDistribution, level: Numbers = 0.95
) -> tuple[Array, Array]:
    """The ends of the central interval of X / Y. Subtract 1 for the lift.

    A point mass of Y at 0 makes the ratio infinite, or NaN if X has one there too.
    """
    return _central(x, y, level, ratio=True)
