"""The groups that a command's options name in its input."""

import argparse
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

import jaxconj as jc
from jaxconj.batch.checks import InputError, require
from jaxconj.batch.jobs.column import Column, Store, deferred, slices, true_rows
from jaxconj.cli import cluster
from jaxconj.cli.options import COLUMNS
from jaxconj.cli.outputs import Outputs
from jaxconj.cli.scratch import Scratch
from jaxconj.cli.tables.columns import (
    label_in,
    number_in,
    read_labels,
    read_numbers,
    refuse_total_row,
)
from jaxconj.cli.tables.grouping import grouped
from jaxconj.cli.tables.reading import Dialect, read_table
from jaxconj.cli.tables.sources import find_sources
from jaxconj.cli.tables.sql import scratch_database
from jaxconj.cli.tables.table import Table, matches
from jaxconj.cli.tables.writing import write_table


def _normal(count: Any, mean: Any, sd: Any) -> jc.NormalData:
    require("sd", sd, sd >= 0, "0 or more")
    return jc.NormalData(count, mean, np.maximum(count - 1, 0) * sd**2)


# The options that give each kind of data, for a row that is a group and for a raw row.
Kinds = dict[tuple[str, ...], Callable[..., jc.Data]]
SUMMED: Kinds = {
    ("successes", "trials"): jc.BinomialData,
    ("count", "exposure"): jc.PoissonData,
    ("count",): jc.PoissonData,
}
KINDS: Kinds = SUMMED | {("estimate", "se"): jc.NormalMeanData, ("count", "mean", "sd"): _normal}
RAW_KINDS: Kinds = SUMMED | {
    ("successes",): lambda successes: jc.BinomialData(successes, 1),
    ("value",): lambda value: _normal(1, value, 0),
}
WHOLE = ("successes", "trials", "count")


@dataclass(frozen=True)
class Job:
    """An input's groups. `numbers` and `counts` hold the data's columns, by their names in SQL."""

    table: Table
    store: Store
    is_streamed: bool
    outputs: Outputs
    data: Any
    numbers: dict[str, Column]
    counts: dict[str, Column]
    options: dict[str, Any]  # Of `fit`.

    @cached_property
    def has_data(self) -> Any:
        data = self.data if self.is_streamed else jax.device_get(self.data)
        return data._size > 0  # In NumPy, or each length of file would compile.

    def held(self, columns: Any) -> Any:
        """In memory, unless the job is streamed."""
        return columns if self.is_streamed else jax.tree.map(lambda x: x[:], columns)

    def write(self, results: Mapping[str, Any]) -> None:
        """The input's rows with these columns, if they were asked for."""
        if draft := self.outputs.drafts.get("output"):
            write_table(self.table, self.counts, results, draft, self.outputs.format)


def _data_columns(args: argparse.Namespace) -> dict[str, str]:
    names = {option: name for option in COLUMNS if (name := vars(args)[option]) is not None}
    kinds = RAW_KINDS if args.group_by else KINDS
    if args.categories and not names:
        return {}
    if args.categories or tuple(names) not in kinds:
        listed = "; ".join(" ".join(f"--{option}" for option in kind) for kind in kinds)
        hint = "" if args.group_by else ". Raw rows need --group-by"
        args.usage_error(f"name the columns with one of: {listed}{hint}")
    if args.group_by and args.weights:
        args.usage_error("--weights cannot be combined with --group-by")
    return names


def _logged(table: Table, term: str) -> str | None:
    """The column of a covariate log(COL)."""
    found = re.fullmatch(r"\s*log\((.+)\)\s*", term, re.I)
    return found[1] if found and not matches(table.names, term) else None


class _Reader:
    """A table's columns, as the options name them."""

    def __init__(self, args: argparse.Namespace, table: Table, names: dict[str, str]) -> None:
        self.args, self.table, self.names = args, table, names
        self.store = Scratch(args.memory_rows)
        self.wholes = [x for field, x in names.items() if field in WHOLE] + args.categories
        self.sql = {x: self.number(x) for x in [*names.values(), *args.categories]}
        self.values: dict[str, Column] = {}
        for name in self.sql:
            self.values[name] = self.read(name)

    def number(self, name: str) -> str:
        return number_in(self.table, name, self.args.thousands, name in self.wholes)

    def read(self, name: str) -> Column:
        if name in self.values:  # As for the covariate log(trials).
            return self.values[name]
        sql = self.sql.get(name) or self.number(name)
        return read_numbers(self.table, self.store, name, sql, name in self.wholes)

    def parts(self) -> Iterator[jc.Data]:
        """The checked data, a slice at a time."""
        refuse_total_row(self.table, [self.values[x] for x in self.wholes or self.values])
        for rows in slices(self.table.length):
            fields = {field: self.values[name][rows] for field, name in self.names.items()}
            counts = [self.values[name][rows] for name in self.args.categories]
            with self.in_rows(rows.start):
                if counts:
                    yield jc.MultinomialData(np.column_stack(counts))
                else:
                    yield (KINDS | RAW_KINDS)[tuple(fields)](**fields)

    def covariate(self, term: str, has_data: Any) -> Any:
        if (name := _logged(self.table, term)) is None:
            return self.read(term)
        values: Any = self.read(name)
        for row in true_rows((values <= 0) & has_data):
            problem = f"is {values[row : row + 1][0]:g}, which has no logarithm"
            raise self.table.cell_error(name, row, problem)
        return np.log(np.where(values > 0, values, np.nan))

    def grouped(self) -> "_Reader":
        args, table, names = self.args, self.table, self.names
        for _ in self.parts():  # A bad raw row could hide in a sum.
            pass
        keys = {
            table.name(table.column(x)): label_in(table, x, args.exact_labels)
            for x in [args.test, *args.group_by]
            if x
        }
        sums = {x: f"sum({sql}){'::BIGINT' * (x in self.wholes)}" for x, sql in self.sql.items()}
        if "value" in names:
            value, names = self.sql[names["value"]], {x: x for x in ("count", "mean", "sd")}
            deviation = f"coalesce(stddev_samp({value}), 0)"
            sums = {"count": "count(*)", "mean": f"favg({value})", "sd": deviation}
        elif len(names) == 1:
            size = "trials" if "successes" in names else "exposure"
            name = "rows" if size in [*sums, *keys] else size
            names, sums = names | {size: name}, sums | {name: "count(*)"}
        terms = [_logged(table, x) or x for x in args.covariate]
        constants = [(x, self.number(x)) for x in terms if not matches(list(sums), x)]
        for name, _ in constants:
            self.read(name)
        if args.strata:
            constants.append((args.strata, label_in(table, args.strata, args.exact_labels)))
        return _Reader(args, grouped(table, keys, sums, constants), names)

    @contextmanager
    def in_rows(self, start: int = 0) -> Iterator[None]:
        """Gives the library's errors in rows, columns and options."""
        try:
            yield
        except InputError as error:
            raise self._reworded(error, start) from error
        except TypeError as error:  # An option that does not suit this kind of data.
            raise InputError(str(error)) from error

    def _reworded(self, error: InputError, start: int) -> InputError:
        args, problem, given = self.args, error.problem, vars(self.args) | self.names
        renamed = {"sum_sq_dev": "sd", "covariates": "covariate", "counts": "categories"}
        field = renamed.get(error.field, error.field)
        field = "value" if field == "mean" and "value" in self.names else field
        if field == "covariate" and (column := re.match(r"column (\d+)", problem)):
            return InputError(
                f"--covariate {args.covariate[int(column[1])]!r}{problem[column.end() :]}"
            )
        name = given.get(field)
        name = name[error.index[1]] if isinstance(name, list) and error.index[1:] else name
        if error.index and isinstance(name, str):
            return self.table.cell_error(name, start + error.index[0], problem)
        return InputError(problem, f"--{field.replace('_', '-')}") if field in given else error


def _job(reader: _Reader, outputs: Outputs, in_memory: bool) -> Job:
    args, table, store = reader.args, reader.table, reader.store
    data = store.joined(reader.parts(), table.length)
    numbers = {table.column(name): reader.values[name] for name in reader.names.values()}
    counts = {table.column(name): reader.values[name] for name in reader.wholes}
    cluster.require_one_input(table.length, reader.values.values())
    per_group = {"weights": reader.read(args.weights) if args.weights else None}
    if args.covariate:
        columns = [reader.covariate(term, data._size > 0) for term in args.covariate]
        per_group["covariates"] = deferred(lambda *x: np.column_stack(x), *columns)

    is_long = table.length > args.memory_rows or not cluster.is_one_cpu()
    is_streamed = is_long and not (in_memory or args.strata)
    job = Job(table, store, is_streamed, outputs, data, numbers, counts, {})
    options = job.held(per_group) | {x: vars(args)[x] for x in ("components", "grid", "truncation")}
    if args.strata:
        options["strata"] = read_labels(table, args.strata, args.exact_labels)
    data = data if is_streamed else jax.device_put(job.held(data))
    return replace(job, data=data, options=options)


@contextmanager
def load(args: argparse.Namespace, in_memory: bool = False) -> Iterator[Job]:
    """The job's outputs appear when the block ends, and only if it ends well."""
    names, sources = _data_columns(args), find_sources(args.files)
    wanted = [*names.values(), *args.categories, *args.group_by]
    with Outputs(args, sources) as outputs, scratch_database() as (database, folder):
        dialect = Dialect(args.encoding, args.separator)
        reader = _Reader(args, read_table(database, folder, sources, wanted, dialect), names)
        reader = reader.grouped() if args.group_by else reader
        with reader.in_rows():
            yield _job(reader, outputs, in_memory)
