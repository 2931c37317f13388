"""Writing a file, a row group at a time."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jaxconj.batch.checks import InputError
from jaxconj.batch.record import Shape
from jaxconj.likelihoods.pairing import Prior
from jaxconj.priors.fitting.covariate_model import CovariateModel
from jaxconj.storage.conforming import conformed
from jaxconj.storage.files import FilePath, whole_file
from jaxconj.storage.ids import ID, IdReader, all_texts, require_unique
from jaxconj.storage.layout import Layout
from jaxconj.storage.metadata import described, distribution_in, encoded, shared_described
from jaxconj.storage.structure import outline

MOST_ROWS, MOST_NUMBERS = 2**20, 2**23  # In a row group.
OPTIONS: dict[str, Any] = {
    "write_page_checksum": True,
    # These would only cost time and room, as neither ids nor parameters repeat or are in order.
    "use_dictionary": False,
    "write_statistics": False,
    "store_schema": False,
}


def _row_groups(record: Any, shape: Shape, layout: Layout, dtype: str) -> Iterator[dict[str, Any]]:
    leaves = jax.tree.leaves(record)
    if not shape:
        yield layout.split([np.asarray(x).astype(dtype) for x in leaves])
    elif math.prod(shape):
        inner = math.prod(shape[1:])
        step = max(1, min(MOST_ROWS, MOST_NUMBERS // len(layout.columns)) // inner)
        # Slicing a JAX array would compile, and on a CPU NumPy's view of it costs nothing.
        leaves = [np.asarray(x) if isinstance(x, jax.Array) else x for x in leaves]
        for start in range(0, shape[0], step):
            parts = (np.asarray(x[start : min(start + step, shape[0])]) for x in leaves)
            yield layout.split([x.astype(dtype, copy=False) for x in parts], start * inner)


def save(
    path: FilePath,
    value: Prior | CovariateModel,
    *,
    ids: Any = None,
    prior: Prior | CovariateModel | None = None,
    covariate_names: Sequence[str] | None = None,
    assume_unique: bool = False,
) -> None:
    """Write a prior, the groups' posteriors or a covariate model, whole or not at all.

    `ids` holds a different text for each group; it may be an iterable of Arrow arrays. They are all
    kept in memory to be compared, unless `assume_unique`. `prior` is stored for groups that `load`
    does not find. `covariate_names` names the covariates of the model that is given as either.

    Leaves need only `shape`, `dtype` and slices of their first axis that NumPy can convert.
    """
    if covariate_names is not None and CovariateModel not in (type(value), type(prior)):
        raise InputError("needs a covariate model", "covariate_names")
    content, record = described(value, covariate_names), distribution_in(value)
    layout, shape = Layout(content["structure"]), tuple(outline(record).batch_shape)
    layout.check_shapes(record, shape)
    content["batch_shape"] = list(shape)
    if ids is not None and len(shape) != 1:
        raise InputError(f"need groups on one axis, but their shape is {shape}", "ids")
    if prior is not None:
        if ids is None:
            raise InputError("is for new ids, so it needs ids", "prior")
        content["prior"] = shared_described(prior, covariate_names)
        conformed(distribution_in(prior), layout.structure)

    number = pa.from_numpy_dtype(content["precision"])
    types = ({} if ids is None else {ID: pa.large_string()}) | dict.fromkeys(layout.columns, number)
    schema = pa.schema([pa.field(name, kind, nullable=False) for name, kind in types.items()])
    with (
        whole_file(path) as draft,
        pa.OSFile(str(draft), "wb") as file,
        pq.ParquetWriter(file, schema, **OPTIONS) as writer,
    ):
        groups = _row_groups(record, shape, layout, content["precision"])
        for columns in groups if ids is None else _with_ids(groups, ids, shape[0], assume_unique):
            writer.write_table(pa.table(columns, schema))
        writer.add_key_value_metadata(encoded(content))


def _with_ids(
    groups: Iterator[dict[str, Any]], ids: Any, count: int, assume_unique: bool
) -> Iterator[dict[str, Any]]:
    reader, seen = IdReader(ids), []
    for columns in groups:
        rows = len(next(iter(columns.values())))
        if len(taken := reader.take(rows)) < rows:
            raise InputError(f"are fewer than the {count:,} groups", "ids")
        if not assume_unique:
            seen.append(taken)
        yield {ID: taken, **columns}
    if len(reader.take(1)):
        raise InputError(f"are more than the {count:,} groups", "ids")
    require_unique(all_texts(seen))
