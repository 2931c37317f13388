"""Bayesian false discovery rates."""

import numpy as np
from jax import Array

from jaxconj.batch.record import namespace


def q_values(error_prob: Array, has_data: Array) -> Array:
    """The mean error probability of all groups at least as convincing, ties included.

    Groups without data get 1 and bad groups NaN; neither counts towards the others.
    """
    xp = namespace(error_prob)
    bad = xp.isnan(error_prob)
    keys = xp.where(has_data & ~bad, error_prob, xp.inf)
    order = xp.argsort(keys)
    ranked = keys[order]
    ranks = xp.searchsorted(ranked, ranked, side="right")
    # NumPy adds in sequence, which float32 cannot do for millions of terms; XLA adds in a tree.
    sums = xp.cumsum(ranked, dtype=np.float64 if xp is np else None)
    means = xp.minimum(sums[ranks - 1] / ranks.astype(sums.dtype), ranked).astype(keys.dtype)
    if xp is np:
        keys[order] = means
    else:
        keys = keys.at[order].set(means, unique_indices=True)
    return xp.where(bad, xp.nan, xp.where(has_data, keys, 1))
