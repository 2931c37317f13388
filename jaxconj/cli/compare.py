"""`jaxconj compare`."""

import argparse
from typing import Any

import numpy as np

from jaxconj import FitStatus, InputError, compare_experiments
from jaxconj.cli import inputs, printing
from jaxconj.cli.columns import cell_error, read_labels
from jaxconj.cli.writing import check_destination
from jaxconj.decisions.comparing.blocks import MAX_ARMS
from jaxconj.decisions.comparing.experiments import traffic_prob

IMPLAUSIBLE = 1e-3


def add_command(commands: Any) -> None:
    summary = "give each arm's probability of being best in its test"
    parser = inputs.add_command(commands, "compare", summary, run)
    add = parser.add_argument
    add("--test", metavar="COL", help="labels of the tests; without it the rows are one test")
    add("--smaller-is-better", action="store_true", help="the best arm has the least value")
    inputs.add_output_options(parser)


def _tests(args: argparse.Namespace, job: inputs.Job) -> np.ndarray:
    if args.test is None:
        if job.has_data.size > MAX_ARMS:
            raise InputError(f"a test has at most {MAX_ARMS:,} arms; name the tests with --test")
        return np.zeros(job.has_data.size, int)
    tests = read_labels(job.table, args.test)
    arms = np.bincount(tests)[tests]
    if (arms > MAX_ARMS).any():
        raise cell_error(args.test, int(arms.argmax()), f"names a test of over {MAX_ARMS:,} arms")
    if arms.size and arms.max() == 1:
        raise InputError(
            f"no two rows share a label in column {args.test!r}, so nothing is compared"
        )
    return tests


def run(args: argparse.Namespace) -> None:
    if args.output:
        check_destination(args.output, args.file)
    with inputs.load(args) as job:
        tests = _tests(args, job)
        found = compare_experiments(job.data, tests, larger_is_better=not args.smaller_is_better)
        printing.require_success(found.fit)
        columns = {
            "posterior_mean": found.mean,
            "prob_best": found.prob_best,
            "expected_loss": found.expected_loss,
        }
        results = {name: np.asarray(x) for name, x in columns.items()}
        lines = [
            *printing.describe_fit(found.fit, []),
            f"Status:    {FitStatus(int(found.fit.status)).name}",
            printing.describe_rows(job),
            f"Tests:     {tests.max() + 1:,}",
        ]
        if units := args.trials or (args.mean and args.count):
            unequal = traffic_prob(job.counts[job.table.column(units)], tests) < IMPLAUSIBLE
            results["unequal_traffic"] = unequal
            lines[-1] += (
                f", of which {len(np.unique(tests[unequal])):,} with implausibly unequal traffic"
            )
        printing.save(job, results, args.output)

        print(*lines, sep="\n")
        if args.top > 0:
            contested = np.bincount(tests)[tests] > 1
            rows = np.argsort(-results["prob_best"] * contested, kind="stable")[: args.top]
            print("", *printing.top_rows(job, results, rows), sep="\n")
