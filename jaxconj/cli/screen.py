"""`jaxconj screen`."""

import argparse
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxconj import BinomialData, FitStatus, InputError, Screening, screen
from jaxconj.cli.counts import cell_error, read_counts, refuse_total_row
from jaxconj.cli.reading import Table, read_table
from jaxconj.cli.sql import scratch_database
from jaxconj.cli.writing import check_destination, write_table

RESULTS = {
    "posterior_mean": "mean",
    "lower": "lower",
    "upper": "upper",
    "error_prob": "error_prob",
    "q_value": "q_value",
    "selected": "selected",
}


def add_command(commands: Any) -> None:
    summary = "list the groups whose rate is above or below a threshold"
    parser = commands.add_parser("screen", help=summary, description=summary.capitalize() + ".")
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("file", type=Path, help="a CSV, TSV or Parquet file with one row for each group")
    add("--successes", required=True, metavar="COL", help="the column of successes")
    add("--trials", required=True, metavar="COL", help="the column of trials")
    claim = parser.add_mutually_exclusive_group(required=True)
    claim.add_argument("--above", type=float, metavar="X", help="select rates above X")
    claim.add_argument("--below", type=float, metavar="X", help="select rates below X")
    add("--fdr", type=float, default=0.05, metavar="Q", help="false discovery rate (0.05)")
    add("--level", type=float, default=0.95, metavar="P", help="interval probability (0.95)")
    add("--components", type=int, metavar="K", help="components of the learnt prior")
    add("-o", "--output", type=Path, metavar="OUT", help="a .csv, .tsv or .parquet file to write")
    add("--top", type=int, default=10, metavar="N", help="rows to print (10)")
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


def _screen(args: argparse.Namespace, counts: Mapping[str, np.ndarray]) -> Screening:
    """Runs the library, and words its errors in rows, columns and options."""
    options = {key: vars(args)[key] for key in ("above", "below", "fdr", "level", "components")}
    try:
        return screen(BinomialData(**counts), **options)
    except InputError as error:
        if error.field in counts:
            raise cell_error(vars(args)[error.field], error.index[0], error.problem) from error
        raise InputError(error.problem, error.field and f"--{error.field}") from error


def _top_rows(
    table: Table,
    counts: Mapping[str, np.ndarray],
    results: Mapping[str, np.ndarray],
    rows: np.ndarray,
) -> Iterator[str]:
    labels = [column for column in table.types() if column not in counts][:1]
    query = f"SELECT {', '.join(['rowid', *labels])} FROM input WHERE rowid IN {rows.tolist()}"
    found = {row: cells for row, *cells in table.database.execute(query).fetchall()}
    lines = [["row", *(table.names[int(column[1:])] for column in [*labels, *counts]), *results]]
    for row in rows:
        label = ["" if cell is None else str(cell).strip() for cell in found[row]]
        numbers = [f"{x[row]:.0f}" for x in counts.values()]
        outcomes = [
            ("no", "yes")[int(x[row])] if x.dtype == bool else f"{x[row]:.4g}"
            for x in results.values()
        ]
        lines.append([str(row + 1), *label, *numbers, *outcomes])
    lines = [
        ["".join(c if c.isprintable() else " " for c in cell[:30]) for cell in line]
        for line in lines
    ]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    for line in lines:
        yield "  ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True))


def _summary(args: argparse.Namespace, result: Screening, has_data: np.ndarray) -> Iterator[str]:
    assert result.fit is not None
    yield f"Prior:     {result.fit.prior}, mean {float(result.fit.prior.mean):.6g}"
    note = "; the prior is in doubt, so posteriors average over those that the data allow"
    yield f"Status:    {FitStatus(int(result.fit.status)).name}" + note * bool(result.averaged)
    yield f"Rows:      {has_data.size:,}, of which {np.sum(~has_data):,} without data"
    claim = f"above {args.above:g}" if args.below is None else f"below {args.below:g}"
    selected = np.count_nonzero(result.selected)
    yield f"Selected:  {selected:,} {claim} at a false discovery rate of {args.fdr:g}"


def _note(text: str) -> None:
    print(f"jaxconj: note: {text}", file=sys.stderr)


def run(args: argparse.Namespace) -> None:
    if args.output:
        check_destination(args.output, args.file)
    names = {"successes": args.successes, "trials": args.trials}
    with scratch_database() as database:
        table = read_table(database, args.file, list(names.values()), args.encoding)
        counts = {field: read_counts(table, name, args.thousands) for field, name in names.items()}
        refuse_total_row(table, list(counts.values()))
        result = _screen(args, counts)
        results = {name: np.asarray(getattr(result, field)) for name, field in RESULTS.items()}
        by_column = {table.column(names[field]): values for field, values in counts.items()}
        if table.separator and (
            long := table.count(f"contains(concat({', '.join(table.types())}), chr(10))")
        ):
            _note(f"{long:,} rows span several lines inside quotes; check that no quote is stray")
        if args.output and (guarded := write_table(table, by_column, results, args.output)):
            _note(
                f"in {guarded:,} rows an apostrophe now keeps a cell from running as a "
                "formula; Parquet needs none"
            )

        has_data = counts["trials"] > 0
        print(*_summary(args, result, has_data), sep="\n")
        if (top := min(args.top, int(has_data.sum()))) > 0:
            errors = np.where(has_data, results["error_prob"], np.inf)
            rows = np.flatnonzero(errors <= np.partition(errors, top - 1)[top - 1])
            # Many groups may be certain; among them the most extreme come first.
            nearness = -results["lower"][rows] if args.below is None else results["upper"][rows]
            rows = rows[np.lexsort([nearness, errors[rows]])[:top]]
            print("", *_top_rows(table, by_column, results, rows), sep="\n")
