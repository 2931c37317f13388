"""`jaxconj screen`."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxconj import FitStatus, Screening, diagnose, screen
from jaxconj.cli import inputs, printing
from jaxconj.cli.writing import check_destination

RESULTS = {
    "posterior_mean": "mean",
    "lower": "lower",
    "upper": "upper",
    "error_prob": "error_prob",
    "q_value": "q_value",
    "selected": "selected",
    "log_bayes_factor": "log_bayes_factor",
}


def add_command(commands: Any) -> None:
    parser = inputs.add_command(
        commands, "screen", "list the groups that lie beyond a threshold", run
    )
    claim = parser.add_mutually_exclusive_group(required=True).add_argument
    claim("--above", type=float, metavar="X", help="select groups above X")
    claim("--below", type=float, metavar="X", help="select groups below X")
    claim(
        "--null",
        type=float,
        nargs="+",
        metavar="X",
        help="select groups not at X, or not from X to a second X",
    )
    add = parser.add_argument
    add("--fdr", type=float, default=0.05, metavar="Q", help="false discovery rate (0.05)")
    add("--level", type=float, default=0.95, metavar="P", help="interval probability (0.95)")
    add("--diagnose", action="store_true", help="check the prior, and try others")
    inputs.add_output_options(parser)
    inputs.add_prior_options(parser)


def _summary(args: argparse.Namespace, job: inputs.Job, result: Screening) -> Iterator[str]:
    assert result.fit is not None
    yield from printing.describe_fit(result.fit, args.covariate)
    notes = [FitStatus(int(result.fit.status)).name]
    if args.components is None and args.grid is None and args.strata is None:
        count = int(result.fit.components)
        notes.append(f"the data chose {count} component{'s' * (count > 1)}")
    if result.averaged:
        notes.append("the prior is in doubt, so posteriors average over those that the data allow")
    yield f"Status:    {'; '.join(notes)}"
    yield printing.describe_rows(job)
    if args.null:
        claim = "not at " * (len(args.null) == 1) or "not from "
        claim += " to ".join(f"{x:g}" for x in args.null)
    else:
        claim = f"above {args.above:g}" if args.below is None else f"below {args.below:g}"
    selected = np.count_nonzero(result.selected)
    yield f"Selected:  {selected:,} {claim} at a false discovery rate of {args.fdr:g}"


def _most_convincing(
    args: argparse.Namespace, job: inputs.Job, results: dict[str, Any], top: int
) -> np.ndarray:
    errors = np.where(job.has_data, results["error_prob"], np.inf)
    rows = np.flatnonzero(errors <= np.partition(errors, top - 1)[top - 1])
    # Many groups may be certain; among them the most extreme come first.
    if args.null:
        nearness = -results["log_bayes_factor"]
    else:
        nearness = -results["lower"] if args.below is None else results["upper"]
    return rows[np.lexsort([nearness[rows], errors[rows]])[:top]]


def run(args: argparse.Namespace) -> None:
    if args.output:
        check_destination(args.output, args.file)
    claim = {key: vars(args)[key] for key in ("above", "below", "fdr", "level")}
    claim["null"] = args.null[0] if args.null and len(args.null) == 1 else args.null
    with inputs.load(args) as job:
        diagnosis = diagnose(job.data, **claim, **job.options) if args.diagnose else None
        result = diagnosis.screening if diagnosis else screen(job.data, **claim, **job.options)
        assert result.fit is not None
        printing.require_success(result.fit)
        found = {name: getattr(result, field) for name, field in RESULTS.items()}
        results = {name: np.asarray(x) for name, x in found.items() if x is not None}
        if diagnosis:
            results["robust"] = diagnosis.robust
        printing.save(job, results, args.output)

        print(*_summary(args, job, result), *[diagnosis] * args.diagnose, sep="\n")
        if (top := min(args.top, int(job.has_data.sum()))) > 0:
            rows = _most_convincing(args, job, results, top)
            print("", *printing.top_rows(job, results, rows), sep="\n")
