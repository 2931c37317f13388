"""Writing the input's rows with their results, whole or not at all."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from jaxconj.batch.checks import InputError
from jaxconj.cli.reading import Table
from jaxconj.cli.sql import identifier, literal

FORMATS = {".csv": "FORMAT csv", ".tsv": "FORMAT csv, DELIMITER '\t'", ".parquet": "FORMAT parquet"}
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_destination(path: Path, source: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"the output {path} must end in one of {', '.join(FORMATS)}")
    if not path.resolve().parent.is_dir() or path.is_dir():
        raise InputError(f"the output {path} must be a file in a folder that exists")
    if path.exists() and source.exists() and path.samefile(source):
        raise InputError(f"the output {path} would replace the input")


def _distinct(names: Sequence[str], taken: Sequence[str]) -> list[str]:
    """The input's names, extended where a result or an earlier column has the same one."""
    used, result = {name.casefold() for name in taken}, []
    for index, name in enumerate(names):
        name = name or f"column_{index + 1}"
        while name.casefold() in used:
            name += "_input"
        used.add(name.casefold())
        result.append(name)
    return result


def _is_formula(column: str) -> str:
    starts = ", ".join(map(literal, FORMULA_STARTS))
    number = f"regexp_full_match({column}, '[-+]?[0-9.,]*([eE][-+]?[0-9]+)?%?')"
    return f"({column}[1] IN ({starts}) AND NOT {number})"


def write_table(
    table: Table, counts: Mapping[str, np.ndarray], results: Mapping[str, np.ndarray], path: Path
) -> int:
    """Returns how many rows have a cell that a leading apostrophe keeps from running as a formula.

    `counts` holds the numbers read from some columns, which replace their text.
    """
    suffix, types = path.suffix.lower(), table.types()
    cells = {column: column for column in types}
    names, guarded = table.names, 0
    if suffix != ".parquet":
        tests = {column: _is_formula(column) for column in types if types[column] == "VARCHAR"}
        cells |= {c: f"CASE WHEN {test} THEN '''' || {c} ELSE {c} END" for c, test in tests.items()}
        guarded = table.count(" OR ".join(["false", *tests.values()]))
        names = ["'" * name.startswith(FORMULA_STARTS) + name for name in names]
    parsed = {f"{column}_count": x for column, x in counts.items() if types[column] == "VARCHAR"}
    cells |= {name.removesuffix("_count"): f"{name}::BIGINT" for name in parsed}
    kept = zip(cells.values(), _distinct(names, list(results)), strict=True)
    select = ", ".join([*(f"{cell} AS {identifier(name)}" for cell, name in kept), *results])

    table.database.register("results", {**parsed, **results})
    path = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".jaxconj-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        query = f"SELECT {select} FROM input POSITIONAL JOIN results"
        table.database.execute(f"COPY ({query}) TO {literal(str(draft))} ({FORMATS[suffix]})")
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    return guarded
