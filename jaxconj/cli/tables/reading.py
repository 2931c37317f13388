"""Reading files into one table, with every row and every cell's text kept."""

import csv
import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate, islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import duckdb

from jaxconj.batch.checks import InputError
from jaxconj.cli.progress import bar, note
from jaxconj.cli.tables.sources import MAX_LINE_BYTES, Source, prepared
from jaxconj.cli.tables.sql import Database, identifier, literal
from jaxconj.cli.tables.table import (
    MAX_COLUMNS,
    Table,
    listed,
    matches,
    plain,
    position,
    require_narrow,
)

SEPARATORS = ",\t;|"
HEADER_LINES = 100


class Dialect(NamedTuple):
    """What users may say of a text file."""

    encoding: str
    separator: str | None


class _Part(NamedTuple):
    """A file as SQL: its rows, and an expression for each of its named columns."""

    rows: str
    names: list[str]
    cells: list[str]
    separator: str | None


def _find_header(
    lines: Sequence[str], wanted: Sequence[str], separators: str
) -> tuple[int, str, list[str]]:
    """The records up to the header, its separator and its names: it has the wanted columns.

    DuckDB's own guess may skip data rows that it takes for a title, without a word.
    """
    candidates, widest = [], 0
    for separator in separators:
        with suppress(csv.Error):
            records = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
            for count, record in enumerate(records, 1):
                widest = max(widest, len(record))
                if len(record) > MAX_COLUMNS:
                    continue
                names = [name.strip() for name in record]
                found = sum(bool(matches(names, name)) for name in wanted)
                if found == len(wanted) and len(names) > 1:
                    return count, separator, names
                candidates.append(((found, sum(map(bool, names))), count, separator, names))
    require_narrow(widest)
    if not candidates:
        raise InputError("it has no header")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _text_part(path: Path, wanted: Sequence[str], given: str | None) -> _Part:
    with path.open(encoding="utf-8-sig") as file:
        lines = list(islice(file, HEADER_LINES))
    skip, separator, names = _find_header(lines, wanted, given or SEPARATORS)
    if len(names) == 1 and (missing := [name for name in wanted if not matches(names, name)]):
        problem = f"there is no column {missing[0]!r}, only {listed(names)}"
        raise InputError(f"{problem}; if that is several, name the --separator")
    cells = [f"c{index}" for index in range(len(names))]
    rows = (
        f"read_csv({literal(glob.escape(str(path)))}, auto_detect = false, header = false, "
        f"hive_partitioning = false, columns = {dict.fromkeys(cells, 'VARCHAR')}, skip = {skip}, "
        f"""delim = {literal(separator)}, quote = '"', escape = '"', """
        f"max_line_size = {MAX_LINE_BYTES}, store_rejects = true) "
        f"WHERE c0 >= '!' OR regexp_matches(concat({', '.join(cells)}), '\\S')"  # Not blank.
    )
    return _Part(rows, names, cells, separator)


def _parquet_part(database: Database, path: Path) -> _Part:
    rows = f"read_parquet({literal(glob.escape(str(path.resolve())))}, hive_partitioning = false)"
    names = database.sql(f"FROM {rows}").columns
    require_narrow(len(names))
    return _Part(rows, names, list(map(identifier, names)), None)


def _refuse_rejects(database: Database, separator: str) -> None:
    """The only misshapen lines that may be passed over are those with nothing on them."""
    content = literal(f"[^\\s{re.escape(separator)}]")
    query = "SELECT line, error_message FROM reject_errors WHERE regexp_matches(csv_line, {})"
    if reject := database.execute(query.format(content) + " ORDER BY line LIMIT 1").fetchone():
        raise InputError(f"line {reject[0]}: {_explain(reject[1])}")


def _explain(error: str) -> str:
    """DuckDB's cause and line, without its advice on options that only it has."""
    text = re.split(r"\n\s*(?:Possible (?:fixes|Solution)|LINE \d|file = )", error)[0]
    text = re.sub(r"Original Line:.*", "", text.split(" Error: ", 1)[-1])
    return "it has an unclosed quote" if "invalid state" in text else text[:400]


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError, duckdb.Error) as error:
        raise InputError(f"cannot read {source}: {_explain(str(error))}") from error


def _with_keys(part: _Part, source: Source) -> _Part:
    keys = {key: x for key, x in source.keys.items() if not matches(part.names, key)}
    cells = [literal(unquote(x)) for x in keys.values()]
    return part._replace(names=[*part.names, *keys], cells=[*part.cells, *cells])


def _query(part: _Part, first: _Part) -> str:
    """A file's rows in the first file's columns, which it may have in another order."""
    if part.separator != first.separator:
        raise InputError("its format or separator is not that of the first file")
    if sorted(map(plain, part.names)) != sorted(map(plain, first.names)):
        raise InputError(f"it has {listed(part.names)}, but the first file {listed(first.names)}")
    cells = part.cells
    if part.names != first.names:
        cells = [cells[position(part.names, name)] for name in first.names]
    return f"SELECT {', '.join(f'{x} AS c{i}' for i, x in enumerate(cells))} FROM {part.rows}"


def read_table(
    database: Database,
    folder: Path,
    sources: Sequence[Source],
    wanted: Sequence[str],
    dialect: Dialect,
) -> Table:
    """Text is parsed once, into a table that spills to disk. Parquet is read where it lies."""
    first, queries, lengths = None, [], []
    size = sum(x.path.stat().st_size for x in sources if x.path.is_file())
    with bar("Reading", size, "B") as shown:
        for index, source in enumerate(sources):
            with _reading(source):
                path, is_parquet = prepared(source, dialect.encoding, folder / str(index), shown)
                if is_parquet:
                    part = _with_keys(_parquet_part(database, path), source)
                else:
                    own = [name for name in wanted if not matches(list(source.keys), name)]
                    part = _with_keys(_text_part(path, own, dialect.separator), source)
                for name in wanted:
                    position(part.names, name)
                query = _query(part, first := first or part)
                if part.separator is None:
                    queries.append(query)
                    query = f"SELECT count(*) FROM {part.rows}"
                else:
                    query = f"{'INSERT INTO input' if index else 'CREATE TABLE input AS'} {query}"
                lengths.append(database.execute(query).fetchall()[0][0])
                if part.separator is not None:
                    _refuse_rejects(database, part.separator)
                    path.unlink()
    assert first is not None
    if queries:
        numbered = f"SELECT row_number() OVER () - 1 AS rowid, * FROM ({_union(queries)})"
        database.execute(f"CREATE VIEW input AS {numbered}")
    labels = [f"{x}, data row" if len(sources) > 1 else "data row" for x in sources]
    parts = list(zip(accumulate([0, *lengths]), labels, strict=False))
    table = Table(database, "input", first.names, first.separator, parts)
    if not queries and (
        long := table.count(f"contains(concat({', '.join(table.types)}), chr(10))")
    ):
        note(f"{long:,} rows span several lines inside quotes; check that no quote is stray")
    return table


def _union(queries: Sequence[str]) -> str:
    """In halves, as DuckDB limits the depth of a query."""
    if (half := len(queries) // 2) == 0:
        return queries[0]
    return f"({_union(queries[:half])}) UNION ALL ({_union(queries[half:])})"
