"""Reading a screen's groups in bounded memory.

A column may lie on disk. It needs only `len`, `shape`, `dtype`, slices and sorted rows as indices.
"""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxconj.batch.checks import InputError, Numbers, numbers
from jaxconj.batch.jobs.column import slices, take
from jaxconj.batch.record import Batch, Shape
from jaxconj.decisions.screen import Screening
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.pairing import check_data

SAMPLE = 2**15


def flat(name: str, given: Any, shape: Shape) -> Any:
    """A column or a batch, with one row for each group of that shape."""
    is_batch = isinstance(given, Batch)
    if not is_batch and (hasattr(given, "iloc") or not hasattr(given, "shape")):
        given = numbers(name, given)
    # Indexing a JAX array would compile.
    given = jax.tree.map(lambda x: np.asarray(x) if isinstance(x, jax.Array) else x, given)
    own = given.batch_shape if is_batch else tuple(given.shape)
    if own == (math.prod(shape),):
        return given
    try:
        whole: Any = given._broadcast(shape) if is_batch else np.broadcast_to(given, shape)
    except ValueError:
        raise InputError(f"has shape {own}, but the screen's groups have {shape}", name) from None
    return whole._flatten() if is_batch else whole.ravel()


class Sample(NamedTuple):
    """Rows with data, and the share of all groups that each stands for."""

    rows: np.ndarray
    shares: np.ndarray

    def drawn(self, count: int) -> np.ndarray:
        """So many rows, each as often as its share."""
        places = (np.arange(count) + 0.5) / count
        return self.rows[np.searchsorted(np.cumsum(self.shares)[:-1], places)]


class Screened:
    """A screen's results and weights, and its data if they are needed, as flat columns."""

    def __init__(self, result: Screening, data: Data | None, weights: Numbers) -> None:
        if not isinstance(result, Screening):
            raise TypeError(f"result must be what screen returned, not {type(result).__name__}")
        self.result, self.shape = result, tuple(result.mean.shape)
        self.count = math.prod(self.shape)
        self.weights = None if weights is None else flat("weights", weights, self.shape)
        if data is not None:
            check_data(data)
            self.data = flat("data", data, self.shape)

    def column(self, name: str) -> Any:
        return flat(name, getattr(self.result, name), self.shape)

    def counted(self, rows: slice) -> np.ndarray:
        """Each row's weight, which is 0 without data."""
        has_data = take(self.data, rows)._size > 0
        return has_data if self.weights is None else has_data * take(self.weights, rows)

    def sample(self) -> Sample:
        """All rows with data if they are few; else the same draw each time, by their weights."""
        parts = list(slices(self.count))
        tallies = [(x.sum(dtype=float), np.count_nonzero(x)) for x in map(self.counted, parts)]
        totals, present = np.reshape(tallies, (-1, 2)).T
        if not present.any():
            raise InputError("has no group with data to plot", "data")
        is_partial, starts = present.sum() > SAMPLE, np.append(0, np.cumsum(totals))
        # One mark at random in each equal part of the total weight, so that no period can bias it.
        marks = (np.arange(SAMPLE) + np.random.default_rng(0).random(SAMPLE)) / SAMPLE * starts[-1]
        bounds, rows, shares = np.searchsorted(marks, starts), [], []
        for index, part in enumerate(parts):
            counted = self.counted(part)
            found = np.flatnonzero(counted)
            if is_partial:
                own = marks[bounds[index] : bounds[index + 1]] - starts[index]
                if self.weights is not None:
                    own = np.searchsorted(np.cumsum(counted[found], dtype=float), own)
                places = np.minimum(own.astype(int), len(found) - 1)
                found, times = np.unique(found[places], return_counts=True)
            rows.append(part.start + found)
            shares.append(times / SAMPLE if is_partial else counted[found] / starts[-1])
        return Sample(np.concatenate(rows), np.concatenate(shares))
