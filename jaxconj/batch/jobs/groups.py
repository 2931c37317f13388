"""What a job may do with its groups, and the lengths of their chunks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

import jax
import numpy as np

from jaxconj.batch.record import Batch
from jaxconj.special.sizes import exceeds

CHUNK = 2**15
SHORT_CHUNKS = (2**8, 2**12)
ACCELERATED = 8  # Chunks that an accelerator takes at once.

B = TypeVar("B", bound=Batch)
T = TypeVar("T")


def are_many(count: int) -> bool:
    """Whether so many groups are worth sampling, or taking in blocks."""
    return exceeds(count, 2 * CHUNK)


def short_chunk(count: int) -> int:
    """For slow work and many passes, which are worth a compilation to pad few groups less."""
    if not exceeds(count, SHORT_CHUNKS[0]):
        return SHORT_CHUNKS[0]
    return CHUNK if exceeds(count, CHUNK // 2) else SHORT_CHUNKS[-1]


def padded(xp: Any, x: Any, length: int) -> Any:
    return x if len(x) == length else xp.pad(x, [(0, length - len(x))] + [(0, 0)] * (x.ndim - 1))


def chunks_at_once() -> int:
    return 1 if jax.default_backend() == "cpu" else ACCELERATED


class Groups(ABC, Generic[B]):
    """A flat batch, with the array library `xp` and the control flow that suit it."""

    xp: Any

    def __init__(self, batch: B, chunk: int = CHUNK) -> None:
        self.batch, self.chunk = batch._flatten(), chunk
        (self.count,) = self.batch.batch_shape
        self._samples: dict[int, Groups[B]] = {}

    def sample(self, size: int) -> "Groups[B]":
        """At most so many groups, spread over the batch with no period that data could share."""
        if not exceeds(self.count, size):
            return self
        if size in self._samples:
            return self._samples[size]
        offsets = np.arange(size) + np.arange(size) * (5**0.5 - 1) / 2 % 1
        rows = (offsets * (self.count / size)).astype(int)
        sample = type(self)(self._take(rows), min(size, self.chunk, CHUNK))
        if self.xp is np:  # A traced one might outlive the branch that made it.
            self._samples[size] = sample
        return sample

    def _take(self, rows: np.ndarray) -> B:
        return jax.tree.map(lambda x: x[rows], self.batch)

    def select(self, condition: Any, if_true: T, if_false: T) -> T:
        return jax.tree.map(partial(self.xp.where, condition), if_true, if_false)

    @abstractmethod
    def total(self, function: Callable[..., Any], *args: Any) -> Any:
        """function(batch, *args), a jitted sum over groups to which a group of zeros adds 0."""

    def expect_many_totals(self) -> None:
        """Lets equal groups be merged for them, where that halves their number."""

    def total_in_blocks(self, function: Callable[..., Any], *args: Any) -> Any:
        """`total`, for a function whose temporaries are many times the size of its groups."""
        return self.total(function, *args)

    @abstractmethod
    def map(self, function: Callable[..., T], *batches: Batch) -> T:
        """function(*batches), jitted and groupwise; each has these groups or no batch axes."""

    def map_in_blocks(self, function: Callable[..., T], *shared: Batch) -> T:
        """`map` of these groups, for a function whose temporaries are many times their size."""
        return self.map(function, self.batch, *shared)

    @abstractmethod
    def loop(self, proceed: Callable[[T], Any], step: Callable[[T], T], state: T) -> T: ...

    @abstractmethod
    def choose(self, condition: Any, if_true: Callable[[], T], if_false: Callable[[], T]) -> T: ...

    @abstractmethod
    def each(self, function: Callable[[Any], Any], rows: Any) -> Any: ...
