"""`jaxconj screen`."""

import argparse
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from jaxconj import Diagnosis, InputError, Screening, diagnose, screen
from jaxconj.batch.jobs.column import Column
from jaxconj.cli import cluster, options, printing, saved
from jaxconj.cli.job import Job, load
from jaxconj.cli.progress import bar
from jaxconj.decisions.diagnose import MOST_SPLIT, UNCHECKED, some_groups
from jaxconj.decisions.leaders import most_convincing

RESULTS = {
    "posterior_mean": "mean",
    "lower": "lower",
    "upper": "upper",
    "error_prob": "error_prob",
    "q_value": "q_value",
    "selected": "selected",
    "log_bayes_factor": "log_bayes_factor",
}
REPORTED_ROWS = 20


def add_command(commands: Any) -> None:
    parser = options.add_command(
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
    options.add_output_options(parser)
    add("--report", type=Path, metavar="HTML", help="a page of plots and checks to write")
    options.add_prior_options(parser)
    add = parser.add_argument_group("from run to run").add_argument
    add("--prior", type=Path, metavar="FILE", help="a saved prior, or posteriors to continue")
    add("--save-posteriors", type=Path, metavar="FILE", help="save them, for a later --prior")
    add("--id", metavar="COL", help="the ids by which posteriors are saved and continued")


def _summary(
    args: argparse.Namespace, job: Job, result: Screening, earlier: saved.Saved, prior: Any
) -> printing.Summary:
    summary, notes = printing.Summary(facts={"averaged": result.averaged}), []
    if result.fit is None:
        summary.add_prior(prior)
    else:
        if args.components is None and args.grid is None and args.strata is None:
            count = int(result.fit.components)
            notes.append(f"the data chose {count} component{'s' * (count > 1)}")
        if result.averaged:
            notes.append(
                "the prior is in doubt, so posteriors average over those that the data allow"
            )
        summary.add_fit(result.fit, args.covariate, *notes)
    summary.add_rows(job)
    if earlier.is_continued:
        new, absent = earlier.new_groups, earlier.absent_groups
        text = f"{job.table.length - new:,} groups; {new:,} are new, and {absent:,} have no row"
        summary.add("Continued", text, new_groups=new, absent_groups=absent)
    return summary


def _claim_in_words(args: argparse.Namespace) -> str:
    if args.null:
        ends = " to ".join(f"{x:g}" for x in args.null)
        return f"not at {ends}" if len(args.null) == 1 else f"not from {ends}"
    return f"above {args.above:g}" if args.below is None else f"below {args.below:g}"


def _screened(
    args: argparse.Namespace, job: Job, given: dict[str, Any]
) -> tuple[Screening, Diagnosis | None, int]:
    """The screen, its diagnosis and the rows that this rests on: for a report, perhaps a sample."""
    rows = job.table.length
    is_reported = bool(args.report) and all(given.get(name) is None for name in UNCHECKED)
    if args.diagnose or (is_reported and (rows <= MOST_SPLIT or args.strata)):
        diagnosis = diagnose(job.data, **given)
        return diagnosis.screening, diagnosis, rows
    result = screen(job.data, **given)
    if not is_reported:
        return result, None, 0
    data, given = some_groups(job.data, given)
    return result, diagnose(data, **given), MOST_SPLIT


def _report_module() -> Any:
    try:
        return import_module("jaxconj.cli.report")
    except ImportError as error:
        raise InputError(str(error)) from error


def run(args: argparse.Namespace) -> None:
    saved.check(args)
    reporting = _report_module() if args.report else None
    claim = {key: vars(args)[key] for key in ("above", "below", "fdr", "level")}
    claim["null"] = args.null[0] if args.null and len(args.null) == 1 else args.null
    with load(args) as job:
        earlier = saved.Saved(args, job)
        prior = earlier.priors()
        with bar("Screening"):
            result, diagnosis, checked = _screened(
                args, job, claim | job.options | {"prior": prior}
            )
        if not cluster.leave():
            return
        found = {name: getattr(result, field) for name, field in RESULTS.items()}
        found["robust"] = diagnosis.robust if diagnosis and args.diagnose else None
        results: dict[str, Any] = {
            name: x if isinstance(x, Column) else np.asarray(x)
            for name, x in found.items()
            if x is not None
        }
        summary, selected = _summary(args, job, result, earlier, prior), results["selected"].sum()
        text = f"{selected:,} {_claim_in_words(args)} at a false discovery rate of {args.fdr:g}"
        summary.add("Selected", text, selected=selected, **claim)
        side = next(x for x in ("above", "below", "null") if claim[x] is not None)
        count = max(args.top, REPORTED_ROWS * bool(reporting))
        rows = most_convincing(count, results.__getitem__, job.has_data.__getitem__, side)
        top = printing.top_table(args, job, results, rows)

        job.write(results)
        saved.save_prior(args, job, result.fit)
        earlier.save_posteriors(result.posterior, result.fit)
        if reporting:
            named = len(printing.label_column(args, job))
            cells, rows = top[: REPORTED_ROWS + 1], rows[:REPORTED_ROWS]
            page = reporting.report(
                ", ".join(Path(name).name for name in args.files),
                summary.lines,
                job.data,
                result,
                reporting.Top(rows, [line[named] for line in cells[1:]], cells),
                **claim,
                prior=prior,
                weights=job.options["weights"],
                truncation=args.truncation,
                diagnosis=diagnosis,
                diagnosed_rows=checked,
            )
            job.outputs.drafts["report"].write_text(page, "utf-8")
    if diagnosis:
        summary.facts["warnings"] = diagnosis.warnings
        summary.lines += [str(diagnosis)] * args.diagnose
    summary.show(args, top[: max(args.top, 0) + 1])
