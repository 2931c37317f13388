"""Bayesian false discovery rates."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxconj.batch.devices import device_axes, device_count, per_device
from jaxconj.batch.jobs.column import Column, slices
from jaxconj.batch.record import namespace

MARKS = 1024  # Values that stand for each sorted run, when the runs are to be merged.


def _ranked(keys: Any) -> tuple[Any, Any]:
    """The order of keys that are not negative, and the keys in it."""
    if (xp := namespace(keys)) is not np:
        order = xp.argsort(keys)
        return order, keys[order]
    # NumPy sorts values much faster than it finds an order, so the last bits carry the index.
    mask = (1 << len(keys).bit_length()) - 1
    order = keys.astype(np.float64, copy=False).view(np.int64) & ~mask
    order |= np.arange(len(keys))
    order.sort()
    order &= mask
    ranked = keys[order]
    if len(swapped := np.flatnonzero(ranked[1:] < ranked[:-1])):
        heads = ranked.astype(np.float64, copy=False).view(np.int64) & ~mask
        ends = np.searchsorted(heads, [heads[swapped[0]], heads[swapped[-1]] + 1])
        part = slice(*ends)
        exact = np.argsort(ranked[part], kind="stable")  # Quick, as it is nearly in order.
        order[part], ranked[part] = order[part][exact], ranked[part][exact]
    return order, ranked


@jax.custom_jvp
def _least_onward(values: Array) -> Array:
    return lax.cummin(values, reverse=True)


@_least_onward.defjvp
def _least_onward_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """JAX's own rule needs to know the length."""
    least = _least_onward(*primals)
    places = jnp.where(primals[0] == least, jnp.arange(least.size), least.size - 1)
    return least, tangents[0][lax.cummin(places, reverse=True)]


def _running_means(keys: Any, weights: Any, before: Any = (0, 0)) -> Any:
    """The mean of the keys up to each. Smaller ones elsewhere have the sum and weight `before`."""
    xp, (order, ranked) = namespace(keys), _ranked(keys)
    # NumPy adds in sequence, which float32 cannot do for millions of terms; XLA adds in a tree.
    total = partial(xp.cumsum, dtype=np.float64 if xp is np else None)
    if weights is None:
        means = total(ranked)
        means /= xp.arange(1, ranked.size + 1, dtype=means.dtype)
    else:
        weights = weights[order]
        means = (before[0] + total(weights * ranked)) / (before[1] + total(weights))
        means = xp.where(ranked < xp.inf, means, xp.inf)
    # Ties take the mean at the last of them.
    means = xp.where(xp.append(ranked[1:] == ranked[:-1], False), xp.inf, means)
    if xp is not np:
        return keys.at[order].set(_least_onward(means), unique_indices=True)
    ranked[order] = np.minimum.accumulate(means[::-1])[::-1]
    return ranked


def _merged_means(keys: Column, weights: Column | None) -> Column:
    """`_running_means` out of memory: sort runs of rows, then merge one range of values at a time.

    A run keeps each of its values once, so that no tie can make a range too long.
    """
    store, runs = keys.store, list(slices(len(keys), keys.store.rows))
    values, masses, places = (store.empty(keys.shape, np.dtype(x)) for x in ("f8", "f8", "i4"))
    distinct, marks = [], []
    for run in runs:
        order, ranked = _ranked(keys[run])
        is_first = np.append(True, ranked[1:] != ranked[:-1])
        firsts, place = np.flatnonzero(is_first), np.empty(len(order), np.int32)
        place[order] = np.cumsum(is_first, dtype=np.int32) - 1
        counted = np.ones(len(order)) if weights is None else weights[run][order]
        values[run] = ranked[firsts]
        masses[run] = np.add.reduceat(counted, firsts, dtype=np.float64)
        places[run] = place
        distinct.append(slice(run.start, run.start + len(firsts)))
        marks.append(ranked[firsts[:: -(-store.rows // MARKS)]])

    cuts = np.unique(np.concatenate(marks))[:: min(MARKS, store.rows) // 2 + 1]
    edges = np.array([[*(x.start + np.searchsorted(values[x], cuts)), x.stop] for x in distinct])
    before = np.zeros(2)
    for starts, stops in zip(edges.T[:-1], edges.T[1:], strict=True):
        key, mass = (
            np.concatenate([x[a:b] for a, b in zip(starts, stops, strict=True)])
            for x in (values, masses)
        )
        parts = np.split(_running_means(key, mass, before), np.cumsum(stops - starts)[:-1])
        for start, part in zip(starts, parts, strict=True):
            values[start:] = part
        before += (key * mass).sum(), mass.sum()

    pairs = zip(runs, distinct, strict=True)
    return store.joined((values[x][places[run]].astype(keys.dtype) for run, x in pairs), len(keys))


def _means_across(axes: tuple[str, ...], rows: tuple[Array, Array | None]) -> Array:
    """`_running_means` for one device's keys. Each sorts its own, then shows them to the others.

    None holds more than two devices' keys. All add in the same order, so ties get equal means.
    """
    (order, ranked), weights = _ranked(rows[0]), rows[1]
    counts = ranked < jnp.inf
    masses = (
        counts.astype(ranked.dtype) if weights is None else jnp.where(counts, weights[order], 0)
    )
    running = jnp.cumsum(jnp.stack([masses * jnp.where(counts, ranked, 0), masses]), 1)
    own = jnp.concatenate([ranked[None], running])

    def add(device: Array, totals: Array) -> Array:
        shown = lax.psum(jnp.where(lax.axis_index(axes) == device, own, 0), axes)
        last = jnp.searchsorted(shown[0], ranked, side="right") - 1
        return totals + jnp.where(last[None] < 0, 0, shown[1:, last])

    sums, masses = lax.fori_loop(0, device_count(axes), add, jnp.zeros_like(running))
    return ranked.at[order].set(sums / jnp.where(counts, masses, 1), unique_indices=True)


def q_values(error_prob: Any, has_data: Any, weights: Any = None) -> Array:
    """The mean error probability of all groups at least as convincing, ties included.

    Groups without data get 1 and bad groups NaN; neither counts towards the others. A row
    stands for its weight in groups, and without weight has no data.
    """
    xp = namespace(error_prob)
    has_data = has_data if weights is None else has_data & (weights > 0)
    bad = xp.isnan(error_prob)
    keys = xp.where(has_data & ~bad, error_prob, xp.inf)
    if xp is jnp and (axes := device_axes(keys.shape[0])):
        means: Any = per_device(partial(_means_across, axes), axes, (keys, weights))
    else:
        means = (_merged_means if isinstance(keys, Column) else _running_means)(keys, weights)
    return xp.where(bad, xp.nan, xp.where(has_data, means, 1))
