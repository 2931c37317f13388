"""One file of text or Parquet as SQL, with every row and every cell's text kept."""

import csv
import glob
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from jaxconj.batch.checks import InputError
from jaxconj.cli.tables.sources import MAX_LINE_BYTES
from jaxconj.cli.tables.sql import Database, identifier, literal
from jaxconj.cli.tables.table import MAX_COLUMNS, listed, matches, require_narrow

SEPARATORS = ",\t;|"
HEADER_LINES = 100
MOST_DIGITS = 38  # DuckDB would round a longer decimal.


class Part(NamedTuple):
    """A file's rows, and for each of its named columns an expression and its type."""

    rows: str
    names: list[str]
    cells: list[str]
    types: list[str | None]  # None for a column that holds nothing.
    separator: str | None
    size: int  # In bytes, without compression.


class _Header(NamedTuple):
    lines: int  # Up to its end.
    separator: str
    names: list[str]


def _refuse_data_above(records: Sequence[tuple[int, list[str]]], wanted: Sequence[str]) -> None:
    *title, (end, names) = records
    places = [matches(names, name)[0] for name in wanted]
    for line, cells in title:
        if len(cells) == len(names) and all(cells):
            numbers = sum(bool(re.fullmatch(r"-?[0-9][0-9.,]*", cells[x])) for x in places)
            if numbers >= min(len(places), 2):
                raise InputError(f"line {line} looks like data, but the header is line {end}")


def _find_header(lines: Sequence[str], wanted: Sequence[str], separators: str) -> _Header:
    """The first record that has the wanted columns, or else the likeliest.

    DuckDB's own guess may skip data rows that it takes for a title, without a word.
    """
    candidates, widest = [], 0
    for separator in separators:
        records, seen = (
            csv.reader(lines, delimiter=separator, skipinitialspace=separator != " "),
            [],
        )
        with suppress(csv.Error):
            for record in records:
                widest = max(widest, len(record))
                if len(record) > MAX_COLUMNS:
                    continue
                header = _Header(records.line_num, separator, [x.strip() for x in record])
                found = sum(bool(matches(header.names, name)) for name in wanted)
                seen.append((header.lines, header.names))
                if found == len(wanted) and len(record) > 1:
                    _refuse_data_above(seen, wanted)
                    return header
                candidates.append(((found, sum(map(bool, header.names))), header))
    require_narrow(widest)
    if not candidates:
        raise InputError("it has no header")
    return max(candidates, key=lambda candidate: candidate[0])[1]


def text_part(copy: Path, wanted: Sequence[str], given: str | None) -> Part:
    with copy.open("r+b") as file:
        head = list(islice(file, HEADER_LINES))
        lines = [line.decode("utf-8-sig") for line in head]
        skip, separator, names = _find_header(lines, wanted, given or SEPARATORS)
        # Blanked, as a quote in a title could make DuckDB skip rows with it.
        file.seek(0)
        file.write(re.sub(rb"[^\n]", b"#", b"".join(head[:skip])))
    if len(names) == 1 and (missing := [name for name in wanted if not matches(names, name)]):
        problem = f"there is no column {missing[0]!r}, only {listed(names)}"
        raise InputError(f"{problem}; if that is several, name the --separator")
    cells = [f"c{index}" for index in range(len(names))]
    rows = (
        f"read_csv({literal(glob.escape(str(copy)))}, auto_detect = false, header = false, "
        f"hive_partitioning = false, columns = {dict.fromkeys(cells, 'VARCHAR')}, skip = {skip}, "
        f"""delim = {literal(separator)}, quote = '"', escape = '"', """
        f"max_line_size = {MAX_LINE_BYTES}, store_rejects = true) "
        f"WHERE c0 >= '!' OR regexp_matches(concat({', '.join(cells)}), '\\S')"  # Not blank.
    )
    return Part(rows, names, cells, ["VARCHAR"] * len(cells), separator, copy.stat().st_size)


def parquet_part(database: Database, path: Path) -> Part:
    """The names are Arrow's, as DuckDB alters those that differ only in case."""
    with pa.OSFile(str(path)) as file:
        described: Any = pq.read_metadata(file)
    fields = list(described.schema.to_arrow_schema())
    require_narrow(len(fields))
    for field in fields:
        if getattr(field.type, "precision", 0) > MOST_DIGITS:
            raise InputError(f"column {field.name!r} has decimals of over {MOST_DIGITS} digits")
    rows = f"read_parquet({literal(glob.escape(str(path.resolve())))}, hive_partitioning = false)"
    found = database.sql(f"FROM {rows}")
    kinds = zip(fields, found.types, strict=True)
    types = [None if pa.types.is_null(field.type) else str(kind) for field, kind in kinds]
    size = sum(described.row_group(x).total_byte_size for x in range(described.num_row_groups))
    names, cells = [field.name for field in fields], list(map(identifier, found.columns))
    return Part(rows, names, cells, types, None, size)
