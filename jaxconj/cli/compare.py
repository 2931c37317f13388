"""`jaxconj compare`."""

import argparse
from typing import Any

import jax
import numpy as np

from jaxconj import BinomialData, InputError, NormalData, compare_experiments
from jaxconj.cli import cluster, options, printing
from jaxconj.cli.job import Job, load
from jaxconj.cli.progress import bar
from jaxconj.cli.tables.columns import read_labels
from jaxconj.decisions.comparing.blocks import MAX_ARMS
from jaxconj.decisions.comparing.experiments import traffic_prob
from jaxconj.decisions.leaders import least_rows

IMPLAUSIBLE = 1e-3


def add_command(commands: Any) -> None:
    summary = "give each arm's probability of being best in its test"
    parser = options.add_command(commands, "compare", summary, run)
    add = parser.add_argument
    add("--test", metavar="COL", help="labels of the tests; without it the rows are one test")
    add("--smaller-is-better", action="store_true", help="the best arm has the least value")
    options.add_output_options(parser)


def _tests(args: argparse.Namespace, job: Job) -> np.ndarray:
    if args.test is None:
        if job.has_data.size > MAX_ARMS:
            raise InputError(f"a test has at most {MAX_ARMS:,} arms; name the tests with --test")
        return np.zeros(job.has_data.size, int)
    tests = read_labels(job.table, args.test, args.exact_labels)
    arms = np.bincount(tests)[tests]
    if (arms > MAX_ARMS).any():
        raise job.table.cell_error(
            args.test, int(arms.argmax()), f"names a test of over {MAX_ARMS:,} arms"
        )
    if arms.size and arms.max() == 1:
        raise InputError(
            f"no two rows share a label in column {args.test!r}, so nothing is compared"
        )
    return tests


def run(args: argparse.Namespace) -> None:
    with load(args, in_memory=True) as job:
        tests, summary = _tests(args, job), printing.Summary()
        with bar("Comparing"):
            found = compare_experiments(
                job.data, tests, larger_is_better=not args.smaller_is_better
            )
        if not cluster.leave():
            return
        summary.add_fit(found.fit, [])
        summary.add_rows(job)
        columns = {
            "posterior_mean": found.mean,
            "prob_best": found.prob_best,
            "expected_loss": found.expected_loss,
        }
        results = {name: np.asarray(x) for name, x in columns.items()}
        text, facts = f"{tests.max() + 1:,}", {"tests": tests.max() + 1}
        if isinstance(job.data, BinomialData | NormalData):
            unequal = traffic_prob(jax.device_get(job.data)._size, tests) < IMPLAUSIBLE
            results["unequal_traffic"] = unequal
            facts["tests_with_unequal_traffic"] = count = len(np.unique(tests[unequal]))
            text += f", of which {count:,} with implausibly unequal traffic"
        summary.add("Tests", text, **facts)
        keys = -results["prob_best"] * (np.bincount(tests)[tests] > 1)
        rows = least_rows(args.top, len(keys), lambda rows: (keys[rows], tests[rows]))
        top = printing.top_table(args, job, results, rows)
        job.write(results)
    summary.show(args, top)
