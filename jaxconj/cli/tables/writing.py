"""Writing the input's rows with their results."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jaxconj.batch.checks import InputError
from jaxconj.cli.progress import note
from jaxconj.cli.tables.sql import identifier, literal
from jaxconj.cli.tables.table import Table

TEXTS = {".csv": "FORMAT csv", ".tsv": "FORMAT csv, DELIMITER '\t'"}
CODECS = {"": "none", ".gz": "gzip", ".zst": "zstd"}
# Results seldom repeat, so a long search for a dictionary would take a third of the time.
FORMATS = {".parquet": "FORMAT parquet, DICTIONARY_SIZE_LIMIT 4096"} | {
    suffix + ending: f"{options}, COMPRESSION {codec}"
    for suffix, options in TEXTS.items()
    for ending, codec in CODECS.items()
}
FORMULA_STARTS = ("-", "=", "+", "@", "\t", "\r", "\n")


def format_of(path: Path) -> str:
    for suffix in FORMATS:
        if path.name.lower().endswith(suffix):
            return suffix
    raise InputError(f"the output {path} must end in one of {', '.join(FORMATS)}")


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


def _is_formula(text: str) -> str:
    """Not with IN, which DuckDB would turn into a join that loses the rows' order."""
    starts = literal(f"^[{''.join(FORMULA_STARTS)}]")
    number = f"regexp_full_match({text}, '[-+]?[0-9.,]*([eE][-+]?[0-9]+)?%?')"
    return f"(regexp_matches({text}, {starts}) AND NOT {number})"


def _with_results(table: Table, results: Mapping[str, Any]) -> Iterator[Any]:
    start, query = 0, f"SELECT {', '.join(table.types)} FROM {table.relation}"
    for batch in table.batches("Writing", query):
        rows = slice(start, start := start + len(batch))
        for name, values in results.items():
            batch = batch.append_column(name, pa.array(np.asarray(values[rows])))
        yield batch


def write_table(
    table: Table, counts: Mapping[str, Any], results: Mapping[str, Any], path: Path, suffix: str
) -> None:
    """`counts` holds the numbers read from some columns, which replace their text."""
    types, names = table.types, table.names
    parsed = {f"{column}_count": x for column, x in counts.items() if types[column] == "VARCHAR"}
    cells = {column: column for column in types}
    if suffix != ".parquet":
        texts = (c for c in types if types[c] in ("VARCHAR", "BLOB") and c not in counts)
        tests = {column: _is_formula(f"{column}::VARCHAR") for column in texts}
        cells |= {c: f"if({test}, '''' || {c}::VARCHAR, {c}::VARCHAR)" for c, test in tests.items()}
        if guarded := table.count(f"greatest({', '.join(['false', *tests.values()])})"):
            note(
                f"in {guarded:,} rows an apostrophe now keeps a cell from running as a "
                "formula; Parquet needs none"
            )
        names = ["'" * name.startswith(FORMULA_STARTS) + name for name in names]
    cells |= {name.removesuffix("_count"): f"{name}::BIGINT" for name in parsed}
    kept = zip(cells.values(), _distinct(names, list(results)), strict=True)
    select = ", ".join([*(f"{cell} AS {identifier(name)}" for cell, name in kept), *results])

    batches = _with_results(table, {**parsed, **results})
    first = next(batches)
    rows = pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))
    table.database.register("results", rows)
    target = literal(str(path))
    table.database.execute(f"COPY (SELECT {select} FROM results) TO {target} ({FORMATS[suffix]})")
