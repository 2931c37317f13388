"""Sums in log space, whose derivatives stay finite when terms are impossible or NaN."""

from typing import Any, NamedTuple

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


class RunningLogSum(NamedTuple):
    """`log_sum` a term at a time, as total * exp(top)."""

    top: Array
    total: Array

    @classmethod
    def empty(cls, shape: tuple[int, ...], dtype: Any) -> "RunningLogSum":
        return cls(jnp.full(shape, jnp.finfo(dtype).min, dtype), jnp.zeros(shape, dtype))

    def add(self, term: Array) -> "RunningLogSum":
        ordinary = term < jnp.inf
        top = lax.stop_gradient(jnp.where(ordinary & (term > self.top), term, self.top))
        part = jnp.where(ordinary, jnp.exp(jnp.where(ordinary, term, -jnp.inf) - top), term)
        return RunningLogSum(top, self.total * jnp.exp(self.top - top) + part)

    def value(self) -> Array:
        ordinary = (self.total > 0) & (self.total < jnp.inf)
        other = lax.stop_gradient(jnp.where(self.total == 0, -jnp.inf, self.total))
        return jnp.where(ordinary, self.top + jnp.log(jnp.where(ordinary, self.total, 1)), other)
