"""Sums in log space, whose derivatives stay finite when terms are impossible or NaN."""

import jax.numpy as jnp
from jax import Array, lax


def log_sum(terms: Array) -> Array:
    """log(sum(exp(terms))) over the first axis."""
    top = lax.stop_gradient(jnp.max(terms, axis=0))
    ordinary = jnp.isfinite(top)
    shifted = jnp.where(ordinary[None], terms - top[None], 0)
    return top + jnp.where(ordinary, jnp.log(jnp.sum(jnp.exp(shifted), axis=0)), 0)


def log_normalise(terms: Array) -> Array:
    """Log weights over the first axis that sum to 1, however large the terms are."""
    shifted = terms - lax.stop_gradient(jnp.max(terms, axis=0, keepdims=True))
    return shifted - log_sum(shifted)[None]
