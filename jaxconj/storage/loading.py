"""Reading a whole file, or the groups with given ids."""

from typing import Any

import jax
import numpy as np

from jaxconj.batch.checks import InputError
from jaxconj.likelihoods.pairing import Prior
from jaxconj.storage.files import FilePath
from jaxconj.storage.header import Header, opened
from jaxconj.storage.ids import ID, all_texts, first, places, require_unique
from jaxconj.storage.metadata import with_covariates


def _rows(header: Header, file: Any, names: list[str]) -> Any:
    table = file.read(names)
    if names and table.num_rows != file.metadata.num_rows:
        raise InputError(f"it has {table.num_rows:,} rows, but groups of {header.batch_shape}")
    for name in names:
        if table[name].null_count:
            raise InputError("is missing", name, (first(table[name].is_null()),))
    return table


def _ids(header: Header, file: Any) -> Any:
    if not header.has_ids:
        raise InputError("it was saved without ids")
    column = _rows(header, file, [ID])[ID]
    column.validate(full=True)
    return all_texts(column)


def load(path: FilePath, *, ids: Any = None, prior: Prior | None = None) -> Any:
    """What was saved or, given `ids`, those groups in that order.

    An id that the file lacks gets the `prior`, which may have a group for each id, or else the
    prior that was saved. With x64 off, float64 is rounded to float32.
    """
    if ids is None:
        if prior is not None:
            raise InputError("is for new ids, so it needs ids", "prior")
        with opened(path) as (header, file):
            record = header._joined(_rows(header, file, header.columns), header.batch_shape)
            return jax.device_put(with_covariates(record, header._content))
    wanted = all_texts(ids)
    with opened(path) as (header, file):
        rows = places(wanted, _ids(header, file))
        return header.distribution(_rows(header, file, header.columns).take(rows), prior)


def load_ids(path: FilePath) -> np.ndarray:
    """The saved groups' ids in their order, as an array of Python strings."""
    with opened(path) as (header, file):
        require_unique(ids := _ids(header, file), ID)
        return ids.to_numpy()
