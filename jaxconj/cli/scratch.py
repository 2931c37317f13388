"""Columns in temporary files, which have no name and so vanish however the process ends."""

import math
import tempfile
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import IO, Any

import numpy as np

from jaxconj.batch.jobs.column import Store, Stored
from jaxconj.batch.record import Shape, aligned_empty
from jaxconj.cli.progress import counted


@dataclass
class Scratch(Store):
    rows: int

    def empty(self, shape: Shape, dtype: np.dtype) -> Stored:
        return _FileColumn(self, shape, np.dtype(dtype))

    def watched(self, parts: Iterable[Any], length: int, each: int) -> Iterable[Any]:
        return counted("A pass over the groups", parts, length, each)


def _read(file: IO[bytes], lock: Lock, shape: Shape, dtype: np.dtype, rows: slice) -> np.ndarray:
    values = aligned_empty((max(rows.stop - rows.start, 0), *shape[1:]), dtype)
    with lock:
        file.seek(rows.start * math.prod(shape[1:]) * dtype.itemsize)
        if file.readinto(values.reshape(-1).view(np.uint8)) != values.nbytes:  # type: ignore[attr-defined]
            raise OSError("a scratch file is shorter than what was written to it")
    return values


class _FileColumn(Stored):
    """Read and written by copying, as the pages of a mapped file would count as memory."""

    def __init__(self, store: Store, shape: Shape, dtype: np.dtype) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        super().__init__(store, shape[0], partial(_read, self._file, self._lock, shape, dtype))

    def __setitem__(self, rows: slice, values: np.ndarray) -> None:
        with self._lock:
            self._file.seek(rows.start * math.prod(self.shape[1:]) * self.dtype.itemsize)
            self._file.write(np.ascontiguousarray(values, self.dtype).data)
            self._file.flush()
