"""What a file says of itself, and how its rows become distributions."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jaxconj.batch.checks import InputError
from jaxconj.batch.record import Shape
from jaxconj.likelihoods.pairing import Prior
from jaxconj.priors.fitting.covariate_model import CovariateModel
from jaxconj.storage.conforming import conformed
from jaxconj.storage.files import FilePath
from jaxconj.storage.ids import ID, TEXT, first
from jaxconj.storage.layout import Layout
from jaxconj.storage.metadata import decoded, precision_in, shared_prior
from jaxconj.storage.structure import Structure, checked_shape, entry, in_words


@contextmanager
def blamed(path: FilePath) -> Iterator[None]:
    """Names the file in whatever is wrong with it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path} cannot be loaded: {error}") from error
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, MemoryError):
            raise
        cause = f"it is cut short, damaged or not Parquet ({str(error).strip()})"
        cause = os.strerror(code) if (code := getattr(error, "errno", None)) else cause
        raise InputError(f"{path} cannot be loaded: {cause}") from error


@contextmanager
def opened(path: FilePath) -> Iterator[tuple["Header", Any]]:
    """The header and the Parquet file. Arrow would take some paths for addresses on a network."""
    with blamed(path), pa.OSFile(os.fspath(path)) as source:
        file = pq.ParquetFile(source, page_checksum_verification=True)
        yield Header(file), file


def read_header(path: FilePath) -> "Header":
    """What a file holds, without reading its rows."""
    with opened(path) as (header, _):
        return header


class Header:
    """A file's `structure`, `batch_shape`, `precision` and parameter `columns`.

    `prior` is the distribution or covariate model stored for new ids, or None. `covariate_names`
    are those of the file's model, be it the content or that prior.
    """

    def __init__(self, file: Any) -> None:
        self._content = content = decoded(file.metadata.metadata or {})
        self._layout = Layout(entry(content, "structure", dict))
        self.structure: Structure = self._layout.structure
        self.columns: list[str] = self._layout.columns
        self.batch_shape = checked_shape("batch_shape", entry(content, "batch_shape", list), 0)
        self.precision = precision_in(content)
        self.prior: Prior | CovariateModel | None = None
        if "prior" in content:
            self.prior = shared_prior(entry(content, "prior", dict))
        names = getattr(self.prior, "names", None)
        if "covariates" in content:
            names = entry(content, "covariates", dict).get("names")
        self.covariate_names = tuple(names) if isinstance(names, list | tuple) else None
        self.has_ids = ID in file.schema_arrow.names
        self._check(file.schema_arrow, file.metadata.num_rows)

    def __repr__(self) -> str:
        details = f"batch_shape={self.batch_shape}, {self.precision}, has_ids={self.has_ids}"
        return f"Header({in_words(self.structure)}, {details}, prior={self.prior})"

    def _check(self, schema: Any, rows: int) -> None:
        number, types = pa.from_numpy_dtype(self.precision), {x.name: x.type for x in schema}
        if len(types) < len(schema):
            raise InputError("two of its columns have the same name")
        for name in self.columns:
            if types.get(name) != number:
                raise InputError(f"it has no column {name} of {self.precision}")
        if self.has_ids and (types[ID] not in TEXT or len(self.batch_shape) != 1):
            raise InputError("its ids must be text, for groups on one axis")
        if rows != math.prod(self.batch_shape) if self.columns else self.batch_shape:
            raise InputError(f"it has {rows:,} rows, but groups of shape {self.batch_shape}")

    def distribution(self, batch: Any, prior: Prior | None = None) -> Any:
        """The groups in an Arrow record batch or table that has the parameter columns.

        Rows of nulls get the `prior`, which may have a group for each row, or else the stored one.
        """
        shape = (batch.num_rows,)
        new = pc.is_null(batch.column(self.columns[0]))
        for name in self.columns:
            if (odd := first(pc.xor(pc.is_null(batch.column(name)), new))) >= 0:
                raise InputError(f"row {odd} has only some of its parameters")
        if not batch.column(self.columns[0]).null_count:
            return self._joined(batch, shape)
        fill, is_new = self._filling(prior, shape, first(new)), np.asarray(new)

        def column(name: str) -> np.ndarray:
            return np.where(is_new, fill[name], np.asarray(batch.column(name)))

        return jax.device_put(self._layout.joined(column, shape, self.precision))

    def _joined(self, batch: Any, shape: Shape) -> Any:
        def column(name: str) -> np.ndarray:
            return np.asarray(batch.column(name))

        return jax.device_put(self._layout.joined(column, shape, self.precision))

    def _filling(self, given: Prior | None, shape: Shape, row: int) -> dict[str, np.ndarray]:
        prior = self.prior if given is None else given
        if prior is None:
            raise InputError("is new, but no prior was stored or given", "ids", (row,))
        if isinstance(prior, CovariateModel):
            raise InputError("is new, so it needs prior=model.priors(covariates)", "ids", (row,))
        prior = conformed(prior, self.structure)
        if prior.batch_shape not in ((), shape):
            raise InputError(f"has shape {prior.batch_shape}, but the ids have {shape}", "prior")
        return self._layout.split(jax.tree.leaves(prior))
