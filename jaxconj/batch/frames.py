"""Data frames and their columns, known by what they can do, as no such library is imported."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jax import Array

from jaxconj.batch.supports import Support

PLAIN = (np.ndarray, float, int, Array)  # Ruled out first, as calls on a few groups must be quick.


def _is_pandas(value: Any) -> bool:
    return hasattr(type(value), "isna")


def _is_polars_column(value: Any) -> bool:
    return hasattr(type(value), "to_physical") and hasattr(type(value), "dtype")


def is_frame(value: Any) -> bool:
    return hasattr(type(value), "get_columns") or (_is_pandas(value) and value.ndim == 2)


def columns_in(frame: Any) -> list[Any]:
    return [column for _, column in frame.items()] if _is_pandas(frame) else frame.get_columns()


def column_names(table: Any) -> tuple[str, ...] | None:
    """Those of a data frame whose columns all have different texts for names."""
    names = tuple(table.columns) if is_frame(table) else ()
    named = all(isinstance(name, str) for name in names) and 0 < len(set(names)) == len(names)
    return names if named else None


def on_host(column: Any) -> Any:
    """A pandas or polars column as an array with NaN or None for gaps; anything else as it is."""
    if isinstance(column, PLAIN) or not (_is_pandas(column) or _is_polars_column(column)):
        return column
    # These would become an object for each row, if they had gaps or in any case.
    slow = str(column.dtype).lower().startswith(("boolean", "bool[", "decimal"))
    if _is_polars_column(column):
        is_wide = str(column.dtype).endswith("Int128")
        return np.asarray(column.cast(float) if slow or is_wide else column)
    if slow:
        return column.astype("Float64").to_numpy(float, na_value=np.nan)
    array = np.asarray(column)
    return np.where(column.isna(), np.nan, array) if array.dtype == object else array


def float_types(value: Any) -> list[Any]:
    """The NumPy types of the floats in an array, a column or a frame."""
    if not isinstance(value, PLAIN) and is_frame(value):
        return [dtype for column in columns_in(value) for dtype in float_types(column)]
    dtype = getattr(value, "dtype", None)
    if isinstance(dtype, np.dtype):
        return [dtype] if dtype.kind == "f" and not getattr(value, "weak_type", False) else []
    name = str(dtype).lower()
    if name.startswith(("float64", "double", "decimal")):
        return [np.dtype(np.float64)]
    return [np.dtype(np.float32)] if name.startswith("float") else []


def mismatch(arguments: Mapping[str, tuple[Any, Support]]) -> tuple[str, str] | None:
    """The problem and the field, if pairing the arguments by position is likely a mistake."""
    given = {field: x for field, (x, _) in arguments.items() if not isinstance(x, PLAIN)}
    indexed = [(field, x.index) for field, x in given.items() if hasattr(type(x), "iloc")]
    for field, index in indexed[1:]:
        other, first = indexed[0]
        if len(index) == len(first) and not index.equals(first) and index.isin(first).all():
            advice = "align them, or pass arrays to pair them by position"
            return f"has the index of {other} in another order; {advice}", field
    for field, x in given.items():
        if is_frame(x) and not arguments[field][1].rank and x.shape[0] > 1 == x.shape[1]:
            for other, (y, _) in arguments.items():
                if getattr(y, "shape", None) == x.shape[:1]:
                    return (
                        f"is a frame, so each row would meet all of {other}; pass its column",
                        field,
                    )
    return None
