"""What the commands print: lines for people, or the same facts as JSON."""

import argparse
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxconj import Fit, FitStatus, InputError
from jaxconj.batch.jobs.column import take
from jaxconj.batch.printing import MOST_SHOWN
from jaxconj.cli.job import Job


def _plain(value: Any) -> Any:
    """JSON has no infinity and no NaN."""
    if isinstance(value, Mapping):
        return {key: _plain(x) for key, x in value.items()}
    value = np.asarray(value).tolist() if hasattr(value, "dtype") else value
    if isinstance(value, list | tuple):
        return [_plain(x) for x in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value


@dataclass
class Summary:
    lines: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)

    def add(self, term: str, text: str, **facts: Any) -> None:
        self.lines.append(f"{term + ':' * bool(term):<11}{text}")
        self.facts |= facts

    def add_prior(self, prior: Any) -> None:
        if prior.batch_shape:
            return self.add("Prior", "one for each row")
        if not hasattr(type(prior), "mean"):  # A flat or Jeffreys prior.
            return self.add("Prior", str(prior), prior=str(prior))
        mean = np.array2string(np.asarray(prior.mean), formatter={"all": "{:.6g}".format})
        count = len(getattr(prior, "weights", [1]))
        one_line = re.sub(r",?\n\s*(?=[])])|(?<=[([])\n\s*", "", str(prior))
        text = " ".join(one_line.split()) if count <= MOST_SHOWN else f"{count} components"
        return self.add("Prior", f"{text}, mean {mean}", prior=text, prior_mean=prior.mean)

    def add_fit(self, fit: Fit, covariates: Sequence[str], *notes: str) -> None:
        if fit.status == FitStatus.FAILED:
            raise InputError("the fit did not converge; try fewer components or covariates")
        self.add_prior(fit.prior)
        for name in fit.standard_errors:
            values, errors = np.asarray(fit.estimates[name]), np.asarray(fit.standard_errors[name])
            if name != "coefficients":
                self.add("", f"{name} {_terms([''] * values.size, values, errors)}")
            elif fit.prior.batch_shape:
                for row in zip(np.atleast_2d(values), np.atleast_2d(errors), strict=True):
                    self.add("", _terms(["intercept", *covariates], *row))
        status = FitStatus(int(fit.status)).name
        fields = "components", "log_marginal", "estimates", "standard_errors"
        facts = {name: getattr(fit, name) for name in fields}
        self.add("Status", "; ".join([status, *notes]), status=status, **facts)

    def add_rows(self, job: Job) -> None:
        rows, empty = job.table.length, int((~job.has_data).sum())
        text = f"{rows:,}, of which {empty:,} without data"
        self.add("Rows", text, rows=rows, rows_without_data=empty)

    def show(self, args: argparse.Namespace, top: Sequence[Sequence[str]] = ()) -> None:
        if args.json:
            print(json.dumps(_plain(self.facts), indent=2))
        else:
            print(*self.lines, *(["", *_aligned(top)] if top[1:] else []), sep="\n")


def _terms(names: Sequence[str], values: np.ndarray, errors: np.ndarray) -> str:
    terms = zip(names, np.ravel(values), np.ravel(errors), strict=True)
    return ", ".join(f"{name} {x:.6g} (se {se:.2g})".strip() for name, x, se in terms)


def _aligned(lines: Sequence[Sequence[str]]) -> Iterator[str]:
    lines = [
        ["".join(c if c.isprintable() else " " for c in cell[:30]) for cell in line]
        for line in lines
    ]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    for line in lines:
        yield "  ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True))


def label_column(args: argparse.Namespace, job: Job) -> list[str]:
    """The column that names a row, if there is one."""
    others = [column for column in job.table.types if column not in job.numbers]
    return [job.table.column(args.id)] if args.id else others[:1]


def top_table(
    args: argparse.Namespace, job: Job, results: Mapping[str, Any], rows: np.ndarray
) -> list[list[str]]:
    """A header, and each row's number, label, data and results."""
    table, labels = job.table, label_column(args, job)
    columns = [[str(row + 1) for row in rows]]
    for label in labels:
        found = dict(table.at(f"{label}::VARCHAR", rows.tolist()))
        columns.append([(found[row] or "").strip() for row in rows])
    for column, values in job.numbers.items():
        columns.append(
            [f"{x:.0f}" if column in job.counts else f"{x:.6g}" for x in take(values, rows)]
        )
    for values in results.values():
        is_flag = values.dtype == bool
        columns.append(
            [("no", "yes")[int(x)] if is_flag else f"{x:.4g}" for x in take(values, rows)]
        )
    header = ["row", *map(table.name, [*labels, *job.numbers]), *results]
    return [header, *map(list, zip(*columns, strict=True))]
