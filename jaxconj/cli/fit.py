"""`jaxconj fit`."""

import argparse
from typing import Any

import numpy as np

from jaxconj import InputError, fit, hyperposterior
from jaxconj.cli import cluster, options, saved
from jaxconj.cli.job import Job, load
from jaxconj.cli.printing import Summary
from jaxconj.cli.progress import bar


def add_command(commands: Any) -> None:
    parser = options.add_command(commands, "fit", "learn the groups' prior and print it", run)
    add = parser.add_argument
    add("--categories", nargs="+", metavar="COL", help="columns of multinomial counts")
    add("--full-bayes", action="store_true", help="also integrate over the prior's parameters")
    options.add_prior_options(parser)


def _add_full_bayes(summary: Summary, job: Job) -> None:
    found = hyperposterior(job.data._families[0], job.data, weights=job.options.get("weights"))
    weights, concentrations = np.asarray(found.weights), job.data._hyperparameters(found.priors)[1]
    summary.add("Full Bayes", "")
    for name, values in ("mean", found.priors.mean), ("concentration", concentrations):
        low, median, high = np.quantile(
            values, [0.025, 0.5, 0.975], weights=weights, method="inverted_cdf"
        )
        summary.facts[f"posterior_{name}"] = {"lower": low, "median": median, "upper": high}
        # The nodes place these to about a tenth of the interval.
        digits = 2 + int(np.log10(max(1, abs(median) / max(high - low, 1e-300))))
        low, median, high = (f"{x:.{digits}g}" for x in (low, median, high))
        summary.add("", f"{name} about {median}, 95% from {low} to {high}")


def run(args: argparse.Namespace) -> None:
    saved.check(args)
    with load(args, in_memory=args.full_bayes) as job, bar("Fitting"):
        given, summary = dict(job.options), Summary()
        if args.full_bayes:
            if other := [key for key, x in given.items() if x is not None and key != "weights"]:
                raise InputError("cannot be combined with --full-bayes", other[0])
            given["components"] = 1
        result = fit(job.data._families[0], job.data, **given)
        if not cluster.leave():
            return
        summary.add_fit(result, args.covariate)
        summary.add("Evidence", f"log marginal {float(result.log_marginal):.10g}")
        summary.add_rows(job)
        if args.full_bayes:
            _add_full_bayes(summary, job)
        saved.save_prior(args, job, result)
    summary.show(args)
