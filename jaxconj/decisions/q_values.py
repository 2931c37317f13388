"""Bayesian false discovery rates."""

from functools import partial

import numpy as np
from jax import Array, lax

from jaxconj.batch.record import namespace


def _running_means(ranked: Array, weights: Array | None) -> Array:
    """Infinite wherever the next value is a tie, as ties take the mean at the last of them."""
    xp = namespace(ranked)
    # NumPy adds in sequence, which float32 cannot do for millions of terms; XLA adds in a tree.
    total = partial(xp.cumsum, dtype=np.float64 if xp is np else None)
    if weights is None:
        means = total(ranked)
        means /= xp.arange(1, len(ranked) + 1, dtype=means.dtype)
    else:
        means = xp.where(ranked < xp.inf, total(weights * ranked) / total(weights), xp.inf)
    return xp.where(xp.append(ranked[1:] == ranked[:-1], False), xp.inf, means)


def q_values(error_prob: Array, has_data: Array, weights: Array | None = None) -> Array:
    """The mean error probability of all groups at least as convincing, ties included.

    Groups without data get 1 and bad groups NaN; neither counts towards the others. A row
    stands for its weight in groups, and without weight has no data.
    """
    xp = namespace(error_prob)
    has_data = has_data if weights is None else has_data & (weights > 0)
    bad = xp.isnan(error_prob)
    keys = xp.where(has_data & ~bad, error_prob, xp.inf)
    order = xp.argsort(keys)
    means = _running_means(keys[order], None if weights is None else weights[order])
    if xp is np:
        keys[order] = np.minimum.accumulate(means[::-1])[::-1]
    else:
        keys = keys.at[order].set(lax.cummin(means, reverse=True), unique_indices=True)
    return xp.where(bad, xp.nan, xp.where(has_data, keys, 1))
