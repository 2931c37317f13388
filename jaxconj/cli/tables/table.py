"""Rows in the scratch database, whose columns are found by the names that users give them."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jaxconj.batch.checks import InputError
from jaxconj.batch.jobs.column import SLICE
from jaxconj.cli.progress import counted
from jaxconj.cli.tables.sql import Database

MAX_COLUMNS = 10_000
BATCH_CELLS, BATCH_BYTES = 2**22, 2**26


@dataclass(frozen=True)
class Table:
    """A `relation` with a rowid from 0, whose columns c0, c1, ... have these names for users.

    `parts` holds the first row of each part, and what a message calls a row of that part.
    """

    database: Database
    relation: str
    names: list[str]
    separator: str | None  # None for Parquet.
    parts: list[tuple[int, str]]
    size: int  # About so many bytes.

    @cached_property
    def length(self) -> int:
        return self.count("true")

    @cached_property
    def types(self) -> dict[str, str]:
        found = self.database.execute(f"DESCRIBE {self.relation}").fetchall()
        return {name: kind for name, kind, *_ in found if name != "rowid"}

    def column(self, name: str) -> str:
        return f"c{position(self.names, name)}"

    def name(self, column: str) -> str:
        return self.names[int(column[1:])]

    def place(self, row: int) -> str:
        start, label = self.parts[bisect_right(self.parts, row, key=lambda part: part[0]) - 1]
        return f"{label} {row - start + 1}"

    def cell_error(self, name: str, row: int, problem: str) -> InputError:
        return InputError(f"{self.place(row)}, column {name!r} {problem}")

    def select(self, expressions: str, rest: str = "") -> list[Any]:
        return self.database.execute(f"SELECT {expressions} FROM {self.relation} {rest}").fetchall()

    def at(self, expressions: str, rows: list[int]) -> list[Any]:
        """Each of those rows' number and values, in the table's order."""
        rest = f"WHERE rowid IN {rows} ORDER BY rowid"
        return self.select(f"rowid, {expressions}", rest) if rows else []

    def count(self, condition: str) -> int:
        return self.select("count(*)", f"WHERE {condition}")[0][0]

    def first(self, expression: str, condition: str) -> tuple[int, Any] | None:
        """The earliest row where the condition holds, and the expression's value there."""
        found = self.select(f"rowid, {expression}", f"WHERE {condition} ORDER BY rowid LIMIT 1")
        return found[0] if found else None

    def batches(self, task: str, query: str) -> Iterator[Any]:
        """A query's rows as Arrow batches, which DuckDB prepares while the last is in use."""
        with self.database.cursor() as cursor:
            rows = cursor.sql(query)
            fitting = BATCH_BYTES * self.length // max(self.size, 1) + 1
            size = min(SLICE, BATCH_CELLS // len(rows.columns), fitting)
            yield from counted(task, rows.to_arrow_reader(size), self.length, size)


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:50]) + (", ..." if len(names) > 50 else "")


def plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def matches(names: Sequence[str], wanted: str) -> list[int]:
    """The columns of exactly this name or, failing that, of this name typed another way."""
    exact = [index for index, name in enumerate(names) if name == wanted]
    return exact or [index for index, name in enumerate(names) if plain(name) == plain(wanted)]


def position(names: Sequence[str], wanted: str) -> int:
    if len(found := matches(names, wanted)) != 1:
        problem = "more than one column" if found else "no column"
        raise InputError(f"there is {problem} {wanted!r}; the columns are {listed(names)}")
    return found[0]


def require_narrow(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"there are {count:,} columns, over the limit of {MAX_COLUMNS:,}")
