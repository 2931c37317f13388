"""Reading a CSV or Parquet file into a table, with every row and every cell's text kept."""

import csv
import glob
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb

from jaxconj.batch.checks import InputError
from jaxconj.cli.sql import Database, identifier, literal

SEPARATORS = ",\t;|"
HEADER_LINES = 100
MAX_COLUMNS = 10_000
MAX_LINE_BYTES = 2_000_000


@dataclass(frozen=True)
class Table:
    """The database's table `input`, whose columns c0, c1, ... have these names in the file."""

    database: Database
    names: list[str]
    separator: str | None  # None for Parquet.

    def column(self, name: str) -> str:
        matches = _matches(self.names, name)
        if len(matches) != 1:
            problem = "more than one column" if matches else "no column"
            raise InputError(f"there is {problem} {name!r}; the columns are {_listed(self.names)}")
        return f"c{matches[0]}"

    def has(self, name: str) -> bool:
        return bool(_matches(self.names, name))

    def count(self, condition: str) -> int:
        return self.database.execute(f"SELECT count(*) FROM input WHERE {condition}").fetchall()[0][
            0
        ]

    def types(self) -> dict[str, str]:
        return {row[0]: row[1] for row in self.database.execute("DESCRIBE input").fetchall()}


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:50]) + (", ..." if len(names) > 50 else "")


def _matches(names: Sequence[str], wanted: str) -> list[int]:
    """The columns of exactly this name or, failing that, of this name typed another way."""

    def plain(name: str) -> str:
        return re.sub(r"[\s_-]+", " ", name).strip().casefold()

    exact = [index for index, name in enumerate(names) if name == wanted]
    return exact or [index for index, name in enumerate(names) if plain(name) == plain(wanted)]


def _find_header(lines: Sequence[str], wanted: Sequence[str]) -> tuple[int, str, list[str]]:
    """The records up to the header, its separator and its names: it has the wanted columns.

    DuckDB's own guess may skip data rows that it takes for a title, without a word.
    """
    candidates = []
    for separator in SEPARATORS:
        with suppress(csv.Error):
            records = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            for count, record in enumerate(records, 1):
                names = [name.strip() for name in record]
                found = sum(bool(_matches(names, name)) for name in wanted)
                if found == len(wanted):
                    return count, separator, names
                candidates.append(((found, sum(map(bool, names))), count, separator, names))
    if not candidates:
        raise InputError("the file has no header")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _csv_source(path: str, encoding: str, columns: Sequence[str], **options: str | int) -> str:
    settings = {"encoding": encoding, "max_line_size": MAX_LINE_BYTES, "header": False, **options}
    listed = (f"{key} = {literal(x) if isinstance(x, str) else x}" for key, x in settings.items())
    return (
        f"read_csv({literal(path)}, auto_detect = false, hive_partitioning = false, "
        f"columns = {dict.fromkeys(columns, 'VARCHAR')}, {', '.join(listed)})"
    )


def _read_csv(database: Database, path: str, wanted: Sequence[str], encoding: str) -> Table:
    lines = _csv_source(
        path, encoding, ["line"], delim="\x1f", quote="", escape="", strict_mode=False
    )
    head = database.execute(f"FROM {lines} LIMIT {HEADER_LINES}").fetchall()
    skip, separator, names = _find_header([f"{line or ''}\n" for (line,) in head], wanted)
    if len(names) > MAX_COLUMNS:
        raise InputError(f"the file has {len(names)} columns, over the limit of {MAX_COLUMNS}")
    table = Table(database, names, separator)
    for name in wanted:
        table.column(name)

    columns = [f"c{index}" for index in range(len(names))]
    dialect = {"delim": separator, "quote": '"', "escape": '"'}
    rows = _csv_source(path, encoding, columns, skip=skip, store_rejects=True, **dialect)
    filled = f"regexp_matches(concat({', '.join(columns)}), '\\S')"
    database.execute(f"CREATE TABLE input AS FROM {rows} WHERE {filled}")
    # The only misshapen lines that may be passed over are those with nothing on them.
    content = literal(f"[^\\s{separator}]")
    query = (
        f"SELECT line, error_message FROM reject_errors WHERE regexp_matches(csv_line, {content})"
    )
    if reject := database.execute(f"{query} ORDER BY line LIMIT 1").fetchone():
        raise InputError(f"line {reject[0]}: {_explain(reject[1])}")
    return table


def _read_parquet(database: Database, path: str) -> Table:
    source = f"read_parquet({literal(path)}, hive_partitioning = false)"
    names = [row[0] for row in database.execute(f"DESCRIBE FROM {source}").fetchall()]
    renamed = ", ".join(f"{identifier(name)} AS c{index}" for index, name in enumerate(names))
    database.execute(f"CREATE TABLE input AS SELECT {renamed} FROM {source}")
    return Table(database, names, None)


def _explain(error: str) -> str:
    """DuckDB's cause and line, without its advice on options that only it has."""
    text = re.split(r"\n\s*(?:Possible (?:fixes|Solution)|LINE \d|file = )", error)[0]
    text = re.sub(r"Original Line:.*", "", text.split(" Error: ", 1)[-1])
    if "invalid state" in text:
        return "it has an unclosed quote, or lines that end in different ways"
    if "encod" in text.lower():
        return "its text is in another encoding: name that with --encoding, or save it as UTF-8"
    return text[:400]


def read_table(database: Database, path: Path, wanted: Sequence[str], encoding: str) -> Table:
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    exact_path = glob.escape(str(path.resolve()))
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return _read_parquet(database, exact_path)
        return _read_csv(database, exact_path, wanted, encoding)
    except duckdb.Error as error:
        raise InputError(f"cannot read {path}: {_explain(str(error))}") from error
