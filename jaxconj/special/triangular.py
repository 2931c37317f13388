"""Small upper-triangular factors R of matrices R'R, on the last two axes.

Loops run over columns and vectorise over groups, where LAPACK would be called once a group.
They serve NumPy arrays too, so that constructors can factor before they round.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array


def _library(x: Array) -> Any:
    return jnp if isinstance(x, Array) else np


def diagonal(root: Array) -> Array:
    return _library(root).stack([root[..., j, j] for j in range(root.shape[-1])], -1)


def gram(root: Array) -> Array:
    """R'R. Plain products, as accelerators round the operands of a float32 matrix product."""
    return (root[..., :, :, None] * root[..., :, None, :]).sum(-3)


def has_full_rank(root: Array) -> Array:
    """Whether no column is, to rounding, a combination of those before it."""
    noise = (64 * float(jnp.finfo(root.dtype).eps)) ** 2 * (root * root).sum(-2)
    return (diagonal(root) ** 2 > noise).all(-1)


def times(root: Array, vector: Array) -> Array:
    return (root * vector[..., None, :]).sum(-1)


def _root_and_inverse(square: Array) -> tuple[Array, Array]:
    """Both are 0, with finite derivatives, for a square that is not positive."""
    xp = _library(square)
    root = xp.sqrt(xp.where(square <= 0, 1, square))
    return xp.where(square <= 0, 0, root), xp.where(square <= 0, 0, 1 / root)


def factor(matrix: Array) -> Array:
    """Cholesky's factor of a positive semi-definite matrix, with zero rows where it is singular."""
    xp, size = _library(matrix), matrix.shape[-1]
    noise = 4 * size * xp.finfo(matrix.dtype).eps * diagonal(matrix)
    rows = []
    for j in range(size):
        pivot = matrix[..., j, j]
        inverse = _root_and_inverse(xp.where(pivot <= noise[..., j], 0, pivot))[1]
        upper = (xp.arange(size) >= j).reshape(*[1] * pivot.ndim, size)
        rows.append(xp.where(upper, matrix[..., j, :] * inverse[..., None], 0))
        matrix = matrix - rows[-1][..., :, None] * rows[-1][..., None, :]
    return xp.stack(rows, -2)


def absorb(root: Array, rows: Array) -> tuple[Array, Array]:
    """The factor of R'R + rows'rows, and what each squared diagonal entry gained.

    Householder reflections, so that accuracy follows the condition of R and not of R'R.
    """
    xp, size = _library(root), root.shape[-1]
    factored, gains = [], []
    for j in range(size):
        head, column, rows = root[..., j, j], rows[..., 0], rows[..., 1:]
        gain = (column * column).sum(-1)
        norm, inverse = _root_and_inverse(head * head + gain)
        before, overlap = root[..., j, j + 1 :], (column[..., None] * rows).sum(-2)
        after = xp.where(
            norm[..., None] == 0, before, (head[..., None] * before + overlap) * inverse[..., None]
        )
        pull = (before + after) / xp.where(norm == 0, 1, head + norm)[..., None]
        rows = rows - column[..., None] * pull[..., None, :]
        zeros = xp.zeros((*norm.shape, j), norm.dtype)
        factored.append(xp.concatenate([zeros, norm[..., None], after], -1))
        gains.append(gain)
    return xp.stack(factored, -2), xp.stack(gains, -1)


def solve(root: Array, vector: Array) -> Array:
    """x such that R x = vector."""
    solution = []
    for j in reversed(range(root.shape[-1])):
        solution.append(vector[..., j] / root[..., j, j])
        vector = vector[..., :j] - root[..., :j, j] * solution[-1][..., None]
    return jnp.stack(solution[::-1], -1)


def solve_transposed(root: Array, vector: Array) -> Array:
    """x such that R' x = vector."""
    return solve(jnp.swapaxes(root, -1, -2)[..., ::-1, ::-1], vector[..., ::-1])[..., ::-1]
