"""Reading files into one table."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from jaxconj.batch.checks import InputError
from jaxconj.cli.progress import bar, note
from jaxconj.cli.tables.parts import Part, parquet_part, text_part
from jaxconj.cli.tables.sources import Source, prepared
from jaxconj.cli.tables.sql import Database, literal
from jaxconj.cli.tables.table import Table, listed, matches, plain, position

# Types that widen into one without loss.
ALIKE = dict.fromkeys(
    ["TINYINT", "SMALLINT", "INTEGER", "UTINYINT", "USMALLINT", "UINTEGER"], "BIGINT"
)
ALIKE["FLOAT"] = "DOUBLE"


class Dialect(NamedTuple):
    """What users may say of a text file."""

    encoding: str
    separator: str | None


def _explain(error: str) -> str:
    """DuckDB's cause and line, without its advice on options that only it has."""
    text = re.split(r"\n\s*(?:Possible (?:fixes|Solution)|LINE \d|file = )", error)[0]
    text = re.sub(r"Original Line:.*", "", text.split(" Error: ", 1)[-1])
    return "it has an unclosed quote" if "invalid state" in text else text[:400]


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError, duckdb.Error, pa.ArrowException) as error:
        raise InputError(f"cannot read {source}: {_explain(str(error))}") from error


def _with_keys(part: Part, source: Source) -> Part:
    keys = {key: x for key, x in source.keys.items() if not matches(part.names, key)}
    return part._replace(
        names=[*part.names, *keys],
        cells=[*part.cells, *map(literal, keys.values())],
        types=[*part.types, *["VARCHAR"] * len(keys)],
    )


def _union(queries: Sequence[str]) -> str:
    """In halves, as DuckDB limits the depth of a query."""
    if (half := len(queries) // 2) == 0:
        return queries[0]
    return f"({_union(queries[:half])}) UNION ALL ({_union(queries[half:])})"


class _Input:
    """Text is parsed once, into a table that spills to disk. Parquet is read where it lies."""

    def __init__(self, database: Database) -> None:
        self.database, self.size = database, 0
        self.first: Part | None = None
        self.types: dict[int, str] = {}
        self.queries: list[str] = []

    def _query(self, part: Part) -> str:
        """A file's rows in the first file's columns, which it may have in another order."""
        self.first = first = self.first or part
        if part.separator != first.separator:
            raise InputError("its format or separator is not that of the first file")
        if sorted(map(plain, part.names)) != sorted(map(plain, first.names)):
            raise InputError(
                f"it has {listed(part.names)}, but the first file {listed(first.names)}"
            )
        order: Any = range(len(first.names))
        if part.names != first.names:
            order = [position(part.names, name) for name in first.names]
        for index, place in enumerate(order):
            if kind := part.types[place]:
                before = self.types.setdefault(index, kind)
                if ALIKE.get(kind, kind) != ALIKE.get(before, before):
                    name = part.names[place]
                    raise InputError(f"column {name!r} is {kind}, but {before} in an earlier file")
        cells = (part.cells[place] if part.types[place] else "NULL" for place in order)
        return f"SELECT {', '.join(f'{x} AS c{i}' for i, x in enumerate(cells))} FROM {part.rows}"

    def add(self, part: Part) -> int:
        """Returns its number of rows."""
        self.size += part.size
        if part.separator is None:
            ((count,),) = self.database.execute(f"SELECT count(*) FROM {part.rows}").fetchall()
            self.queries += (
                [self._query(part)] if count else []
            )  # An empty file may have any types.
            return count
        verb = "INSERT INTO input" if self.first else "CREATE TABLE input AS"
        ((count,),) = self.database.execute(f"{verb} {self._query(part)}").fetchall()
        # The only misshapen lines that may be passed over are those with nothing on them.
        content = literal(f"[^\\s{re.escape(part.separator)}]")
        rejects = f"reject_errors WHERE regexp_matches(csv_line, {content}) ORDER BY line LIMIT 1"
        if found := self.database.execute(f"SELECT line, error_message FROM {rejects}").fetchone():
            raise InputError(f"line {found[0]}: {_explain(found[1])}")
        return count

    def table(self, parts: list[tuple[int, str]]) -> Table:
        assert self.first is not None
        names, separator = self.first.names, self.first.separator
        table = Table(self.database, "input", names, separator, parts, self.size)
        if separator is None:
            numbered = f"SELECT row_number() OVER () - 1 AS rowid, * FROM ({_union(self.queries)})"
            self.database.execute(f"CREATE VIEW input AS {numbered}")
        elif long := table.count(f"contains(concat({', '.join(table.types)}), chr(10))"):
            note(f"{long:,} rows span several lines inside quotes; check that no quote is stray")
        return table


def read_table(
    database: Database,
    folder: Path,
    sources: Sequence[Source],
    wanted: Sequence[str],
    dialect: Dialect,
) -> Table:
    whole, lengths = _Input(database), [0] * len(sources)
    size = sum(x.path.stat().st_size for x in sources if x.path.is_file())
    with bar("Reading", size, "B") as shown:
        for index, source in enumerate(sources):
            with _reading(source):
                path, is_parquet = prepared(source, dialect.encoding, folder / str(index), shown)
                if is_parquet:
                    part = parquet_part(database, path)
                elif len(sources) > 1 and not path.stat().st_size:
                    note(f"{source} is empty")
                    continue
                else:
                    own = [name for name in wanted if not matches(list(source.keys), name)]
                    part = text_part(path, own, dialect.separator)
                part = _with_keys(part, source)
                for name in wanted:
                    position(part.names, name)
                lengths[index] = whole.add(part)
                if not is_parquet:
                    path.unlink()
    if not any(lengths):
        raise InputError("there are no rows, so no group has any data")
    labels = [f"{x}, data row" if len(sources) > 1 else "data row" for x in sources]
    return whole.table(list(zip(accumulate([0, *lengths]), labels, strict=False)))
