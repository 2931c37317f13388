"""Numbers and labels as people and spreadsheets write them."""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise
from operator import and_
from typing import Any

import numpy as np

from jaxconj.batch.checks import InputError
from jaxconj.batch.jobs.column import Column, Store, true_rows
from jaxconj.cli.tables.sql import literal
from jaxconj.cli.tables.table import Table

SPACES = " \t\u00a0\u202f"
PLAIN_MARKS = f"[{SPACES}'\u2019]"
LEAD = "[-+]?[1-9][0-9]{0,2}"
TOTAL = r"\W*((grand )?totals?|sum|all|overall)\W*"
OUTCOMES = {"true": 1, "yes": 1, "false": 0, "no": 0}


def _matching(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def _thousands_mark(table: Table, name: str, text: str, whole: bool) -> str:
    """Whether 1,234 or 1.234 is a thousand and more, if the file settles it."""
    for mark in ",.":
        group = re.escape(mark) + "[0-9]{3}"
        doubtful = table.first(text, _matching(text, LEAD + group))
        certain = (
            f"{LEAD}({group}){{2,}}|{LEAD}{group}{re.escape('.' if mark == ',' else ',')}[0-9]+"
        )
        if table.first(text, _matching(text, certain)):
            return mark
        decimal = f"contains({text}, '{mark}') AND NOT {_matching(text, LEAD + group)}"
        if not whole and ((mark, table.separator) == (".", ",") or table.first(text, decimal)):
            continue
        if doubtful and mark == table.separator:
            return mark
        if doubtful:
            problem = (
                f"is {doubtful[1]!r}, where {mark!r} may mark thousands or decimals; "
                f"say which with --thousands {mark!r} or --thousands none"
            )
            raise table.cell_error(name, doubtful[0], problem)
    return "none"


def _trimmed(column: str) -> str:
    return f"trim({column}::VARCHAR, {literal(SPACES)})"


def number_in(table: Table, name: str, thousands: str | None, whole: bool = False) -> str:
    """SQL for the number in a cell, or NULL."""
    column = table.column(name)
    if table.types[column] != "VARCHAR" or not table.count(f"NOT {_matching(column, '[0-9]+')}"):
        return f"TRY_CAST({column} AS DOUBLE)"
    text = f"replace({_trimmed(column)}, '\u2212', '-')"
    if whole and not table.count(f"lower({text}) NOT IN {tuple(OUTCOMES)}"):
        cases = (f"WHEN '{word}' THEN {x}" for word, x in OUTCOMES.items())
        return f"(CASE lower({text}) {' '.join(cases)} END)::DOUBLE"
    mark = thousands or _thousands_mark(table, name, text, whole)
    marks = PLAIN_MARKS + ("" if mark == "none" else "|" + re.escape(mark))
    grouped = _matching(text, f"{LEAD}(({marks})[0-9]{{2,3}})*({marks})[0-9]{{3}}([.,][0-9]+)?")
    joined = f"regexp_replace({text}, {literal(marks)}, '', 'g')"
    bare = f"CASE WHEN {grouped} THEN {joined} ELSE {text} END"
    if mark != "none":  # A mark for thousands is not also one for decimals.
        bare = f"CASE WHEN NOT contains({bare}, {literal(mark)}) THEN {bare} END"
    return f"TRY_CAST(replace({bare}, ',', '.') AS DOUBLE)"


def read_numbers(table: Table, store: Store, name: str, number: str, whole: bool = False) -> Column:
    """A column's numbers. If they are meant to be `whole`, the library checks that they are."""
    query = f"SELECT coalesce({number}, 'NaN') FROM {table.relation}"
    batches = table.batches(f"Reading {name!r:.30}", query)
    values = store.joined((batch[0].to_numpy() for batch in batches), table.length)
    checks = {"a count" if whole else "a number": np.isnan(values)}
    if whole:  # Past 2**53 a count, or the failures taken from it, would be rounded.
        checks["under 2**53"] = values >= 2**53
    for wanted, bad in checks.items():
        for row in true_rows(bad):
            ((_, cell),) = table.at(_trimmed(table.column(name)), [row])
            found = repr(cell[:40]) if cell else "empty"
            raise table.cell_error(name, row, f"is {found}, but must be {wanted}")
    return values


def label_in(table: Table, name: str, exact: bool) -> str:
    """SQL for the label in a cell. Unless they are `exact`, no two may be spellings of one."""
    text = _trimmed(table.column(name))
    if cell := table.first(text, f"coalesce({text}, '') = ''"):
        raise table.cell_error(name, cell[0], "is empty, but must be a label")
    if table.separator and not exact:
        spellings = f"GROUP BY rtrim(lower(nfc_normalize({text})), '.') HAVING a < b"
        for a, b in table.select(
            f"min({text}) AS a, max({text}) AS b", f"{spellings} ORDER BY 1 LIMIT 1"
        ):
            raise InputError(
                f"column {name!r} has both {a[:40]!r} and {b[:40]!r}; spell them alike "
                "or, if they do differ, say so with --exact-labels"
            )
    return text


def read_labels(table: Table, name: str, exact: bool) -> np.ndarray:
    """A number for each different label, from 0."""
    rank = f"dense_rank() OVER (ORDER BY {label_in(table, name, exact)}) - 1"
    query = f"SELECT {rank} AS label FROM {table.relation} ORDER BY rowid"
    return np.asarray(table.database.execute(query).fetchnumpy()["label"])


def _sums_of_the_rest(columns: Sequence[Any]) -> Iterator[int]:
    totals = zip(columns, [x.sum() for x in columns], strict=True)
    sums = (abs(2 * x - total) <= 1e-6 * abs(total) for x, total in totals)
    return true_rows(reduce(and_, sums, columns[-1] > 0))


def refuse_total_row(table: Table, columns: Sequence[Column]) -> None:
    """A spreadsheet's row of totals, of its own file or of all, would count every group twice."""
    spans = {*pairwise([*(start for start, _ in table.parts), table.length]), (0, table.length)}
    rows = [
        start + row
        for start, stop in spans
        if start < stop
        for row in _sums_of_the_rest([x.between(start, stop) for x in columns])
    ]
    for row, *cells in table.at("COLUMNS('^c')::VARCHAR", rows):
        if any(re.fullmatch(TOTAL, str(x), re.I) for x in cells):
            raise InputError(f"{table.place(row)} is the total of the other rows; remove it")
