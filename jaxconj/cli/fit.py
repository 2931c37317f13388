"""`jaxconj fit`."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxconj import FitStatus, InputError, fit, hyperposterior
from jaxconj.cli import inputs, printing


def add_command(commands: Any) -> None:
    parser = inputs.add_command(commands, "fit", "learn the groups' prior and print it", run)
    add = parser.add_argument
    add("--categories", nargs="+", metavar="COL", help="columns of multinomial counts")
    add("--full-bayes", action="store_true", help="also integrate over the prior's parameters")
    inputs.add_prior_options(parser)


def _full_bayes(job: inputs.Job) -> Iterator[str]:
    found = hyperposterior(job.data._families[0], job.data, weights=job.options.get("weights"))
    weights, concentrations = np.asarray(found.weights), job.data._hyperparameters(found.priors)[1]
    yield "Full Bayes:"
    for name, values in ("mean", found.priors.mean), ("concentration", concentrations):
        low, median, high = np.quantile(
            values, [0.025, 0.5, 0.975], weights=weights, method="inverted_cdf"
        )
        yield f"           {name} about {median:.2g}, 95% from {low:.2g} to {high:.2g}"


def run(args: argparse.Namespace) -> None:
    with inputs.load(args) as job:
        options = dict(job.options)
        if args.full_bayes:
            if other := [key for key, x in options.items() if x is not None and key != "weights"]:
                raise InputError("cannot be combined with --full-bayes", other[0])
            options["components"] = 1
        result = fit(job.data._families[0], job.data, **options)
        printing.require_success(result)
        lines = [
            *printing.describe_fit(result, args.covariate),
            f"Status:    {FitStatus(int(result.status)).name}",
            f"Evidence:  log marginal {float(result.log_marginal):.10g}",
            printing.describe_rows(job),
            *(_full_bayes(job) if args.full_bayes else []),
        ]
        print(*lines, sep="\n")
