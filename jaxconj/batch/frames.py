"""Data frames and their columns, known by what they can do, as no such library is imported."""

from typing import Any


def column_names(table: Any) -> tuple[str, ...] | None:
    """Those of a data frame whose columns all have different texts for names."""
    names = tuple(getattr(table, "columns", ()))
    named = all(isinstance(name, str) for name in names) and 0 < len(set(names)) == len(names)
    return names if named else None
