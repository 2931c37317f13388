"""The groups that a prior is learnt from, with their weights, covariates and strata."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxconj.batch.checks import InputError, Numbers, numbers, require
from jaxconj.batch.devices import stays_in_jax
from jaxconj.batch.fields import Fields
from jaxconj.batch.frames import column_names
from jaxconj.batch.jobs.column import Column, stored, summed
from jaxconj.batch.jobs.groups import CHUNK, SHORT_CHUNKS, Groups, are_many, short_chunk
from jaxconj.batch.labels import numbered
from jaxconj.batch.record import Batch, Shape, is_traced, namespace
from jaxconj.batch.supports import FINITE, NON_NEGATIVE
from jaxconj.likelihoods.fittable import FittableData, MeanData
from jaxconj.likelihoods.pairing import check_data
from jaxconj.priors.fitting.scaling import Scaling

MAX_COVARIATES, MAX_CATEGORIES = 100, 64
# By precision: the least deviation of a covariate as a share of its mean, and the least share of
# its variance that the covariates before it may leave.
LEAST_DEVIATION, LEAST_UNEXPLAINED = {32: 1e-6, 64: 1e-14}, {32: 1e-5, 64: 1e-10}
LONG_CHUNK = 4 * CHUNK  # Long enough for XLA to share a loop between cores.


class Observations(Batch):
    """A flat batch. Each covariate has mean 0 and variance 1, and strata are numbered from 0."""

    data: Any
    weights: Array | None
    covariates: tuple[Array, ...]
    strata: Array | None

    @property
    def batch_shape(self) -> Shape:
        return self.data.batch_shape

    @property
    def counted(self) -> Array:
        """Each group's weight, which is 0 without data."""
        size = self.data._size
        if self.weights is None:
            return (size > 0).astype(size.dtype)
        return namespace(size).where(size > 0, self.weights, 0)

    @property
    def have_own_priors(self) -> bool:
        return bool(self.covariates) or self.strata is not None

    def weighted(self, values: Array) -> Array:
        return values if self.weights is None else self.weights * values

    def cleaned(self) -> "Observations":
        """A group without weight, or NaN from bad traced input, becomes one without data."""
        xp = namespace(*jax.tree.leaves(self))
        good = (self.counted > 0) & ~self._any(xp.isnan)
        kept = Observations(self.data, self.weights, self.covariates, None)._where(good, 0)
        return Observations(kept.data, kept.weights, kept.covariates, self.strata)

    def without_bad(self) -> "Observations":
        """Unlike `cleaned`, this keeps the data that a weight of 0 needs for its derivative."""
        return self._where(~self._any(jnp.isnan), 0)

    def _merged(self, most: int) -> "Observations | None":
        leaves = jax.tree.leaves(self.data)
        if self.have_own_priors or not all(isinstance(x, np.ndarray) for x in leaves):
            return None
        table = np.column_stack(leaves)
        # Equal rows have equal keys. Unequal ones that share a key only merge less.
        keys = table @ np.sqrt(np.arange(2.0, table.shape[1] + 2) * np.pi)
        if np.count_nonzero(np.diff(np.sort(keys))) >= most:
            return None
        order = np.argsort(keys)
        firsts = np.flatnonzero(np.append(True, np.diff(table[order], axis=0).any(1)))
        weights: Any = np.add.reduceat(self.counted[order], firsts, dtype=float).astype(table.dtype)
        return Observations(jax.tree.map(lambda x: x[order[firsts]], self.data), weights, (), None)

    def with_weights(self, weights: Array) -> "Observations":
        return Observations(self.data, weights, self.covariates, self.strata)


def _readable(values: Any) -> Any:
    """In NumPy, which needs no compilation, if that takes no copy."""
    return values if stays_in_jax(values) or isinstance(values, Column) else np.asarray(values)


def _per_group(field: str, values: Any, shape: Shape) -> Any:
    if values.shape != shape:
        raise InputError(f"has shape {values.shape}, but the groups have {shape}", field)
    return values.ravel()


def _centred(centres: Any, table: Any, empty: Any) -> Any:
    """The columns, on the first axis. A missing value is 0 without data, and otherwise NaN."""
    xp = namespace(table, empty)
    columns = xp.array(table.T, float, order="C" if xp is np else "K")
    if xp is jnp or not _are_finite(columns):
        missing = xp.where(empty[None], centres[:, None], xp.nan)
        columns = xp.where(FINITE.holds(columns), columns, missing)
    columns -= centres[:, None]
    return columns


def _apart_from_nan(function: Callable[[Array], Array], x: Array) -> Array:
    """function(x), whose NaN does not reach any derivative."""
    return jnp.where(jnp.isnan(x), jnp.nan, function(jnp.where(jnp.isnan(x), 0, x)))


def _are_finite(values: Any) -> bool:
    return bool(FINITE.holds(np.array([values.min(), values.max()])).all())


def _sums(table: Any, empty: Any) -> tuple[Any, Any]:
    xp = namespace(table, empty)
    if xp is np and _are_finite(table):
        return (1.0 - empty) @ table, np.full(table.shape[1], np.count_nonzero(~empty))
    counted = FINITE.holds(table) & ~empty[:, None]
    return xp.where(counted, table, 0).sum(0, float), counted.sum(0, float)


def _products(centres: Any, table: Any, empty: Any) -> Any:
    columns = _centred(centres, table, empty)
    if isinstance(columns, np.ndarray):
        columns[:, empty] = 0
        return columns @ columns.T
    columns = jnp.where(empty[None] | jnp.isnan(columns), 0, columns)
    return jnp.matmul(columns, columns.T, precision="highest")


def _standardised(given: Numbers, data: FittableData, shape: Shape) -> tuple[list[Any], Scaling]:
    """The columns, and how they were made from the given ones.

    Groups without data do not count. One may lack a covariate, such as log(trials), and then gets
    its mean.
    """
    table: Any = given if isinstance(given, Column) else numbers("covariates", given)
    table = table[..., None] if table.shape == shape else table
    if table.shape[:-1] != shape or not 0 < table.shape[-1] <= MAX_COVARIATES:
        wanted = f"the groups' shape, {shape}, and then 1 to {MAX_COVARIATES} columns"
        raise InputError(f"has shape {table.shape}, but must have {wanted}", "covariates")
    empty: Any = data._size == 0
    if isinstance(table, np.ndarray) and not is_traced(empty) and isinstance(empty, Array):
        empty = np.asarray(empty) if empty.is_fully_addressable else empty  # To centre in float64.
    xp = namespace(table, empty)
    if xp is jnp or not _are_finite(table):
        allowed = FINITE.holds(table) | empty.reshape((*shape, 1))
        require("covariates", table, allowed, FINITE.description)
    table = table.reshape((math.prod(shape), table.shape[-1]))
    sums, counts = summed(_sums, table, empty)
    centres = sums / counts
    gram = summed(partial(_products, centres), table, empty) / counts[None]
    if not is_traced(gram):
        _require_distinct(*jax.device_get((gram, centres)))
    scales = xp.sqrt(xp.diagonal(gram))
    dtype = jax.tree.leaves(data)[0].dtype

    def scaled(*rows: Any) -> list[Any]:
        columns = _centred(centres, *rows)
        if xp is np:
            columns /= scales[:, None]
        else:
            columns = _apart_from_nan(lambda x: x / scales[:, None], columns)
        return [columns[index].astype(dtype, copy=False) for index in range(len(scales))]

    return stored(scaled, table, empty), Scaling.of(centres, scales, dtype, column_names(given))


def _require_distinct(gram: np.ndarray, centres: np.ndarray) -> None:
    bits, gram = np.finfo(gram.dtype).bits, gram.astype(float)
    for index, variance in enumerate(np.diagonal(gram)):
        if variance <= (LEAST_DEVIATION[bits] * centres[index]) ** 2:
            raise InputError(
                f"column {index} is constant, but the intercept is added", "covariates"
            )
        before = gram[:index, index]
        left = variance - before @ np.linalg.solve(gram[:index, :index], before)
        if left < LEAST_UNEXPLAINED[bits] * variance:
            raise InputError(f"column {index} follows from the columns before it", "covariates")


def _numbered(labels: Numbers, shape: Shape) -> Any:
    if stays_in_jax(labels):
        require("strata", labels, labels == labels, "a label")
        flat = labels.ravel()  # `jnp.unique` needs to know the length.
        order = jnp.argsort(flat)
        ranks = jnp.cumsum(flat[order] != flat[order[(jnp.arange(flat.size) - 1).clip(0)]])
        ids = ranks.at[order].set(ranks)
    else:
        return _per_group("strata", numbered("strata", labels), shape).astype(np.int32)
    return _per_group("strata", ids.reshape(labels.shape), shape).astype(np.int32)


def observe(
    data: Any, weights: Numbers = None, covariates: Numbers = None, strata: Numbers = None
) -> tuple[Observations, Scaling]:
    """The checked groups, and how their covariates were scaled."""
    check_data(data)
    name, shape = type(data).__name__, data.batch_shape
    if not isinstance(data, FittableData):
        raise TypeError(f"a prior cannot be learnt from {name}; give one")
    if not isinstance(data, MeanData) and not (covariates is None and strata is None):
        raise TypeError(f"{name} has no single mean for covariates or strata to explain")
    if math.prod(data._parameter_shape) > MAX_CATEGORIES:
        raise InputError(f"a prior can be learnt for at most {MAX_CATEGORIES} categories")
    data = jax.tree.map(_readable, data)._flatten()
    leaves = jax.tree.leaves(data)
    dtype = leaves[0].dtype
    if isinstance(weights, Column):
        require("weights", weights, NON_NEGATIVE.holds(weights), NON_NEGATIVE.description)
    elif weights is not None:
        (weights,) = Fields(weights=(weights, NON_NEGATIVE)).finish()
    if weights is not None:
        weights = _per_group("weights", weights, shape).astype(dtype)
    if leaves[0].size == 0 or not (any(map(is_traced, [*leaves, weights])) or _any(data, weights)):
        raise InputError("no group has any data to learn a prior from")
    if not any(map(is_traced, leaves)):
        data._check_learnable()
    if covariates is None:
        columns: list[Any] = []
        scaling = Scaling.of(np.zeros(0), np.ones(0), dtype, None)
    else:
        columns, scaling = _standardised(covariates, data, shape)
    ids = None if strata is None else _numbered(strata, shape)
    return Observations(data, weights, tuple(columns), ids), scaling


def _any(data: FittableData, weights: Any) -> bool:
    rows = jax.tree.map(_readable, Observations(data, weights, (), None))
    if any(map(stays_in_jax, jax.tree.leaves(rows))):
        return bool(rows.counted.any())
    # The first groups nearly always settle it.
    return any(part.counted.any() for part in (jax.tree.map(lambda x: x[:64], rows), rows))


def in_groups(kind: type[Groups[Any]], rows: Observations) -> Groups[Observations]:
    """Strata may not be cut, so they get one chunk of a length that many batches share."""
    (count,) = rows.batch_shape
    if math.prod(rows.data._parameter_shape) > 8:  # Each group's Hessian is then large.
        return kind(rows, min(short_chunk(count), SHORT_CHUNKS[-1]))
    whole = 0 if rows.strata is None or kind.xp is jnp else 1 << (count - 1).bit_length()
    return kind(rows, max(LONG_CHUNK if are_many(count) else short_chunk(count), whole))


def usable(kind: type[Groups[Any]], rows: Observations) -> Groups[Observations]:
    is_clean = (
        kind.xp is np
        and rows.weights is None
        and not np.isnan(jax.tree.leaves(rows)[0].max())
        and not (rows.covariates and (rows.data._size == 0).any())  # Theirs may be far out.
    )
    return in_groups(kind, rows if is_clean else rows.cleaned())
