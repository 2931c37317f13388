"""The options that every command shares, and the groups that they name in a file."""

import argparse
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxconj as jc
from jaxconj.batch.checks import InputError, require
from jaxconj.cli.columns import cell_error, read_labels, read_numbers, refuse_total_row
from jaxconj.cli.reading import Table, read_table
from jaxconj.cli.sql import scratch_database


def _normal(count: Any, mean: Any, sd: Any) -> jc.NormalData:
    require("sd", sd, sd >= 0, "0 or more")
    return jc.NormalData(count, mean, np.maximum(count - 1, 0) * sd**2)


# The options that give each kind of data.
KINDS: dict[tuple[str, ...], Callable[..., jc.Data]] = {
    ("successes", "trials"): jc.BinomialData,
    ("count", "exposure"): jc.PoissonData,
    ("count",): jc.PoissonData,
    ("estimate", "se"): jc.NormalMeanData,
    ("count", "mean", "sd"): _normal,
}
COLUMNS = {
    "successes": "successes out of --trials",
    "trials": "trials",
    "count": "events in an --exposure, or observations with a --mean and an --sd",
    "exposure": "exposures; 1 if left out",
    "estimate": "estimates with a known --se",
    "se": "standard errors",
    "mean": "means",
    "sd": "sample standard deviations",
}
WHOLE = ("successes", "trials", "count")


def add_command(commands: Any, name: str, summary: str, run: Callable[..., None]) -> Any:
    parser = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
    parser.set_defaults(run=run, usage_error=parser.error, covariate=[], categories=[])
    parser.add_argument(
        "file", type=Path, help="a CSV, TSV or Parquet file with a row for each group"
    )
    add = parser.add_argument_group("columns of the data").add_argument
    for option, meaning in COLUMNS.items():
        add(f"--{option}", metavar="COL", help=meaning)
    add = parser.add_argument_group("reading").add_argument
    add(
        "--thousands",
        choices=[",", ".", "none"],
        metavar="MARK",
        help="',' or '.' or none, if unclear",
    )
    add(
        "--encoding",
        default="utf-8",
        choices=["utf-8", "utf-16", "latin-1"],
        help="of a text file (utf-8)",
    )
    return parser


def add_prior_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the learnt prior").add_argument
    add("--components", type=int, metavar="K", help="components; by default the data choose")
    add("--grid", type=int, metavar="K", help="a nonparametric prior of K fixed components")
    add(
        "--covariate",
        action="append",
        metavar="COL",
        help="COL or log(COL), which the mean follows; repeatable",
    )
    add("--strata", metavar="COL", help="labels of the strata, each with its own mean")
    add("--weights", metavar="COL", help="how many groups each row stands for")
    add("--truncation", choices=["component", "mixture"], help="if zero counts are left out")


def add_output_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="OUT", help="a .csv, .tsv or .parquet file to write")
    add("--top", type=int, default=10, metavar="N", help="rows to print (10)")


@dataclass(frozen=True)
class Job:
    """A file's groups. `numbers` and `counts` hold the data's columns, by their names in SQL."""

    table: Table
    data: Any
    numbers: dict[str, np.ndarray]
    counts: dict[str, np.ndarray]
    options: dict[str, Any]  # Of `fit`.

    @cached_property
    def has_data(self) -> np.ndarray:
        return _has_data(self.data)


def _has_data(data: jc.Data) -> np.ndarray:
    return jax.device_get(data)._size > 0  # In NumPy, or each length of file would compile.


def _data_columns(args: argparse.Namespace) -> dict[str, str]:
    names = {option: name for option in COLUMNS if (name := vars(args)[option]) is not None}
    if args.categories and not names:
        return {}
    if args.categories or tuple(names) not in KINDS:
        kinds = (" ".join(f"--{option}" for option in kind) for kind in KINDS)
        args.usage_error(f"name the columns with one of: {'; '.join(kinds)}")
    return names


def _covariate(table: Table, term: str, thousands: str | None, data: jc.Data) -> np.ndarray:
    logged = re.fullmatch(r"\s*log\((.+)\)\s*", term, re.I)
    if not logged or table.has(term):
        return read_numbers(table, term, thousands)
    values = read_numbers(table, logged[1], thousands)
    if (bad := (values <= 0) & _has_data(data)).any():
        row = int(bad.argmax())
        raise cell_error(logged[1], row, f"is {values[row]:g}, which has no logarithm")
    return np.log(np.where(values > 0, values, np.nan))


def _read(args: argparse.Namespace, table: Table, names: dict[str, str]) -> Job:
    def read(name: str, whole: bool = False) -> np.ndarray:
        return read_numbers(table, name, args.thousands, whole)

    fields = {field: read(name, field in WHOLE) for field, name in names.items()}
    numbers = {table.column(names[field]): x for field, x in fields.items()}
    counts = {table.column(names[field]): x for field, x in fields.items() if field in WHOLE}
    counts |= {table.column(name): read(name, True) for name in args.categories}
    refuse_total_row(table, list((counts or numbers).values()))
    if args.categories:
        data: Any = jc.MultinomialData(np.column_stack(list(counts.values())))
    else:
        data = KINDS[tuple(names)](**fields)

    given = vars(args)
    options = {key: given.get(key) for key in ("components", "grid", "truncation")}
    if args.covariate:
        options["covariates"] = np.column_stack(
            [_covariate(table, x, args.thousands, data) for x in args.covariate]
        )
    if given.get("strata") is not None:
        options["strata"] = read_labels(table, args.strata)
    if given.get("weights") is not None:
        options["weights"] = read(args.weights)
    return Job(table, data, numbers, counts, options)


def _reworded(error: InputError, args: argparse.Namespace) -> InputError:
    """The library's error in rows, columns and options."""
    field = {"sum_sq_dev": "sd", "covariates": "covariate"}.get(error.field, error.field)
    if field == "counts" and len(error.index) == 2:
        return cell_error(args.categories[error.index[1]], error.index[0], error.problem)
    if field == "covariate" and (column := re.match(r"column (\d+)", error.problem)):
        return InputError(
            f"--covariate {args.covariate[int(column[1])]!r}{error.problem[column.end() :]}"
        )
    if field == "covariate" and len(error.index) == 2:
        return cell_error(args.covariate[error.index[1]], error.index[0], error.problem)
    if error.index and isinstance(name := vars(args).get(field), str):
        return cell_error(name, error.index[0], error.problem)
    return InputError(error.problem, f"--{field}") if field in vars(args) else error


@contextmanager
def load(args: argparse.Namespace) -> Iterator[Job]:
    names = _data_columns(args)
    with scratch_database() as database:
        table = read_table(database, args.file, [*names.values(), *args.categories], args.encoding)
        try:
            yield _read(args, table, names)
        except InputError as error:
            raise _reworded(error, args) from error
        except TypeError as error:  # An option that does not suit this kind of data.
            raise InputError(str(error)) from error
