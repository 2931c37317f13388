"""Small upper-triangular factors R of matrices R'R, on the last two axes.

Loops run over columns and vectorise over groups, where LAPACK would be called once a group.
They serve NumPy arrays too, so that constructors can factor before they round.
"""

from functools import reduce
from operator import add
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxconj.special.elementwise import once

UNROLLED = 400  # Rows times columns squared; past it, compiling would take many seconds.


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
    return reduce(add, (root[..., j] * vector[..., j, None] for j in range(root.shape[-1])))


def _root_and_inverse(square: Array) -> tuple[Array, Array]:
    """Both are 0, with finite derivatives, for a square that is not positive."""
    xp = _library(square)
    inverse = xp.sqrt(1 / xp.where(square <= 0, 1, square))
    inverse = xp.where(square <= 0, 0, inverse if xp is np else once(inverse))
    return square * inverse, inverse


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


def columns_of(*matrices: Array) -> list[list[Array]]:
    """The columns of matrices set one above another, each left in its parts to spare a copy."""
    return [[matrix[..., j] for matrix in matrices] for j in range(matrices[0].shape[-1])]


def _blocks(column: list[Array], size: int) -> list[Array]:
    """A column's parts with the row first or, if rows are few, its entries, so that all fuses."""
    if 0 < sum(part.shape[-1] for part in column) * size**2 <= UNROLLED:
        return [part[..., i] for part in column for i in range(part.shape[-1])]
    return [_library(part).moveaxis(part, -1, 0) for part in column]


def absorb(root: Array, columns: list[list[Array]]) -> tuple[Array, list[Array]]:
    """The factor of R'R + X'X, given the columns of X, and what each squared diagonal entry gained.

    Householder reflections, so that accuracy follows the condition of R and not of R'R.
    """
    xp, columns = _library(root), [_blocks(column, len(columns)) for column in columns]
    row_axes = tuple(range(columns[0][0].ndim - (root.ndim - 2)))

    def dot(first: list[Array], second: list[Array]) -> Array:
        return reduce(add, ((x * y).sum(row_axes) for x, y in zip(first, second, strict=True)))

    factored, gains = [], []
    for j, column in enumerate(columns):
        head, gain = root[..., j, j], dot(column, column)
        norm, inverse = _root_and_inverse(head * head + gain)
        reach = 1 / xp.where(norm == 0, 1, head + norm)
        reach = reach if xp is np else once(reach)
        row = [xp.zeros_like(norm)] * j + [norm]
        for k in range(j + 1, len(columns)):
            before = root[..., j, k]
            row.append(
                xp.where(norm == 0, before, (head * before + dot(column, columns[k])) * inverse)
            )
            pull = xp.expand_dims((before + row[-1]) * reach, row_axes)
            columns[k] = [y - x * pull for x, y in zip(column, columns[k], strict=True)]
        factored.append(xp.stack(row if xp is np else lax.optimization_barrier(row), -1))
        gains.append(gain)
    return xp.stack(factored, -2), gains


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
