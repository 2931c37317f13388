"""Numbers and labels as people and spreadsheets write them."""

import re
from collections.abc import Sequence

import numpy as np

from jaxconj.batch.checks import InputError
from jaxconj.cli.reading import Table
from jaxconj.cli.sql import literal

SPACES = " \t\u00a0\u202f"
PLAIN_MARKS = f"[{SPACES}'\u2019]"
LEAD = "[-+]?[1-9][0-9]{0,2}"


def cell_error(name: str, index: int, problem: str) -> InputError:
    return InputError(f"data row {index + 1}, column {name!r} {problem}")


def _first(table: Table, text: str, condition: str) -> tuple[int, str | None] | None:
    query = f"SELECT rowid, {text} FROM input WHERE {condition} ORDER BY rowid LIMIT 1"
    return table.database.execute(query).fetchone()


def _matching(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def _thousands_mark(table: Table, name: str, text: str, whole: bool) -> str:
    """Whether 1,234 or 1.234 is a thousand and more, if the file settles it."""
    for mark in ",.":
        group = re.escape(mark) + "[0-9]{3}"
        doubtful = _first(table, text, _matching(text, LEAD + group))
        certain = (
            f"{LEAD}({group}){{2,}}|{LEAD}{group}{re.escape('.' if mark == ',' else ',')}[0-9]+"
        )
        if _first(table, text, _matching(text, certain)):
            return mark
        decimal = f"contains({text}, '{mark}') AND NOT {_matching(text, LEAD + group)}"
        if not whole and ((mark, table.separator) == (".", ",") or _first(table, text, decimal)):
            continue
        if doubtful and mark == table.separator:
            return mark
        if doubtful:
            problem = (
                f"is {doubtful[1]!r}, where {mark!r} may mark thousands or decimals; "
                f"say which with --thousands {mark!r} or --thousands none"
            )
            raise cell_error(name, doubtful[0], problem)
    return "none"


def _parser(table: Table, name: str, text: str, thousands: str | None, whole: bool) -> str:
    """SQL for the number in a text cell, or NULL."""
    if not _first(table, text, f"NOT {_matching(text, '[0-9]+')}"):
        return f"TRY_CAST({text} AS DOUBLE)"
    text = f"replace({text}, '\u2212', '-')"
    mark = thousands or _thousands_mark(table, name, text, whole)
    marks = PLAIN_MARKS + ("" if mark == "none" else "|" + re.escape(mark))
    grouped = _matching(text, f"{LEAD}(({marks})[0-9]{{2,3}})*({marks})[0-9]{{3}}([.,][0-9]+)?")
    joined = f"regexp_replace({text}, {literal(marks)}, '', 'g')"
    bare = f"CASE WHEN {grouped} THEN {joined} ELSE {text} END"
    if mark != "none":  # A mark for thousands is not also one for decimals.
        bare = f"CASE WHEN NOT contains({bare}, {literal(mark)}) THEN {bare} END"
    return f"TRY_CAST(replace({bare}, ',', '.') AS DOUBLE)"


def _trimmed(column: str) -> str:
    return f"trim({column}::VARCHAR, {literal(SPACES)})"


def read_labels(table: Table, name: str) -> np.ndarray:
    """A number for each different label, from 0."""
    text = _trimmed(table.column(name))
    if cell := _first(table, text, f"coalesce({text}, '') = ''"):
        raise cell_error(name, cell[0], "is empty, but must be a label")
    plain = f"rtrim(lower(nfc_normalize({text})), '.')"
    twins = f"SELECT min({text}) AS a, max({text}) AS b FROM input GROUP BY {plain} HAVING a < b"
    if table.separator and (pair := table.database.execute(f"{twins} ORDER BY 1").fetchone()):
        raise InputError(
            f"column {name!r} has both {pair[0][:40]!r} and {pair[1][:40]!r}; spell them alike "
            "or, if they do differ, use Parquet, whose labels are taken as they are"
        )
    query = f"SELECT dense_rank() OVER (ORDER BY {text}) - 1 AS label FROM input ORDER BY rowid"
    return np.asarray(table.database.execute(query).fetchnumpy()["label"])


def read_numbers(table: Table, name: str, thousands: str | None, whole: bool = False) -> np.ndarray:
    """A column's numbers. If they are meant to be `whole`, the library checks that they are."""
    column = table.column(name)
    text, number = _trimmed(column), f"TRY_CAST({column} AS DOUBLE)"
    if table.types()[column] == "VARCHAR":
        number = _parser(table, name, text, thousands, whole)
    query = f"SELECT coalesce({number}, 'NaN') AS number FROM input"
    values = np.asarray(table.database.execute(query).fetchnumpy()["number"])
    # Past 2**53 a count, or the failures taken from it, would be rounded.
    checks = (
        (np.isnan(values), "a count" if whole else "a number"),
        (whole & (values >= 2**53), "under 2**53"),
    )
    for bad, wanted in checks:
        if bad.any() and (cell := _first(table, text, f"rowid = {bad.argmax()}")):
            found = repr(cell[1][:40]) if cell[1] else "empty"
            raise cell_error(name, cell[0], f"is {found}, but must be {wanted}")
    return values


def refuse_total_row(table: Table, columns: Sequence[np.ndarray]) -> None:
    """A spreadsheet's row of totals would count every group twice."""
    sums = np.all([np.isclose(2 * x, x.sum(), rtol=1e-6, atol=0) for x in columns], axis=0)
    for row in np.flatnonzero(sums & (columns[-1] > 0)):
        cells = table.database.execute(f"FROM input WHERE rowid = {row}").fetchall()[0]
        if any(
            re.fullmatch(r"\W*((grand )?totals?|sum|all|overall)\W*", str(x), re.I) for x in cells
        ):
            raise InputError(f"data row {row + 1} is the total of the other rows; remove it")
