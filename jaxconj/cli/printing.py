"""What the commands print."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from jaxconj import Fit, FitStatus, InputError
from jaxconj.cli.inputs import Job
from jaxconj.cli.writing import write_table

MOST_PRINTED = 20  # Components.


def require_success(fit: Fit) -> None:
    if fit.status == FitStatus.FAILED:
        raise InputError("the fit did not converge; try fewer components or covariates")


def _terms(names: Sequence[str], values: np.ndarray, errors: np.ndarray) -> str:
    terms = zip(names, np.ravel(values), np.ravel(errors), strict=True)
    return ", ".join(f"{name} {x:.6g} (se {se:.2g})".strip() for name, x, se in terms)


def describe_fit(fit: Fit, covariates: Sequence[str]) -> Iterator[str]:
    prior = fit.prior
    if prior.batch_shape:
        yield "Prior:     one for each row"
    else:
        mean = np.array2string(np.asarray(prior.mean), formatter={"all": "{:.6g}".format})
        text = prior if fit.components <= MOST_PRINTED else f"{fit.components} components"
        yield f"Prior:     {text}, mean {mean}"
    for name in fit.standard_errors:
        values, errors = np.asarray(fit.estimates[name]), np.asarray(fit.standard_errors[name])
        if name != "coefficients":
            yield f"           {name} {_terms([''] * values.size, values, errors)}"
        elif prior.batch_shape:
            for row in zip(np.atleast_2d(values), np.atleast_2d(errors), strict=True):
                yield f"           {_terms(['intercept', *covariates], *row)}"


def describe_rows(job: Job) -> str:
    return f"Rows:      {job.has_data.size:,}, of which {np.sum(~job.has_data):,} without data"


def top_rows(job: Job, results: Mapping[str, np.ndarray], rows: np.ndarray) -> Iterator[str]:
    table, numbers = job.table, job.numbers
    labels = [column for column in table.types() if column not in numbers][:1]
    query = f"SELECT {', '.join(['rowid', *labels])} FROM input WHERE rowid IN {rows.tolist()}"
    found = {row: cells for row, *cells in table.database.execute(query).fetchall()}
    lines = [["row", *(table.names[int(column[1:])] for column in [*labels, *numbers]), *results]]
    for row in rows:
        label = ["" if cell is None else str(cell).strip() for cell in found[row]]
        given = [
            f"{x[row]:.0f}" if column in job.counts else f"{x[row]:.6g}"
            for column, x in numbers.items()
        ]
        outcomes = [
            ("no", "yes")[int(x[row])] if x.dtype == bool else f"{x[row]:.4g}"
            for x in results.values()
        ]
        lines.append([str(row + 1), *label, *given, *outcomes])
    lines = [
        ["".join(c if c.isprintable() else " " for c in cell[:30]) for cell in line]
        for line in lines
    ]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    for line in lines:
        yield "  ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True))


def _note(text: str) -> None:
    print(f"jaxconj: note: {text}", file=sys.stderr)


def save(job: Job, results: Mapping[str, np.ndarray], path: Path | None) -> None:
    """Writes the table if asked to, and notes what a reader of it should know."""
    table = job.table
    if table.separator and (
        long := table.count(f"contains(concat({', '.join(table.types())}), chr(10))")
    ):
        _note(f"{long:,} rows span several lines inside quotes; check that no quote is stray")
    if path and (guarded := write_table(table, job.counts, results, path)):
        _note(
            f"in {guarded:,} rows an apostrophe now keeps a cell from running as a "
            "formula; Parquet needs none"
        )
