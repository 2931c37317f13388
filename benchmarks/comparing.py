"""`compare` against simulation, at scale and on uneven tests. Exits 1 if a target is missed."""

import argparse
import csv
import logging
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
from bayesian_testing.experiments import BinaryDataTest
from peers import each_test, numpy_loop
from timing import Table, header, peak_gigabytes, race, row, seconds

import jaxconj as jc

UPWORTHY = Path(__file__).parents[2] / "shared/data/upworthy.csv"
MOST_GIGABYTES, MOST_SLOWDOWN = 2, 1.25


def simulate(sizes, seed=0):
    """Clicks, impressions and test ids like Upworthy's, for tests of these many arms."""
    rng = np.random.default_rng(seed)
    tests = np.repeat(np.arange(len(sizes)), sizes)
    rates = rng.beta(2, 130, len(sizes))[tests] * rng.lognormal(0, 0.25, len(tests))
    trials = rng.integers(2000, 6000, len(sizes))[tests]
    return rng.binomial(trials, rates), trials, tests


def read(path):
    with path.open() as file:
        rows = list(csv.DictReader(file))
    k, n = (np.array([int(row[column]) for row in rows]) for column in ("clicks", "impressions"))
    return k, n, np.unique([row["test_id"] for row in rows], return_inverse=True)[1]


def posterior(k, n):
    return jc.update(jc.Beta(0.5, 0.5), jc.BinomialData(k, n))


def ours(k, n, tests):
    return jc.compare(posterior(k, n), tests)


def bayesian_testing(*table):
    for k, n in each_test(*table):
        test = BinaryDataTest()
        for arm, (clicks, impressions) in enumerate(zip(k.tolist(), n.tolist(), strict=True)):
            test.add_variant_data_agg(str(arm), impressions, clicks)
        test.evaluate(seed=0)


def peers(table, work, data):
    loop = {"NumPy, 2,000 draws": lambda: numpy_loop(*data)}
    for dtype in ("float64", "float32"):
        with jax.enable_x64(dtype == "float64"):
            table.add(work, dtype, 8, lambda: ours(*data), loop, rounds=2)
    package = {"bayesian-testing": lambda: bayesian_testing(*data)}
    table.add(work, "float64", 100, lambda: ours(*data), package, rounds=1)


def uneven(table):
    small, mixed = simulate([4] * 5000), simulate([4] * 2500 + [200] + [4] * 2500)
    _, with_large, _, without = race(lambda: ours(*mixed), {"small": lambda: ours(*small)}, 10)
    header("5,000 four-arm tests, ms", "With one of 200 arms, ms", "Slowdown", "At most")
    slowdown = with_large / without
    row(f"{without * 1e3:.0f}", f"{with_large * 1e3:.0f}", f"{slowdown:.2f}x", f"{MOST_SLOWDOWN}x")
    if slowdown > MOST_SLOWDOWN:
        table.missed.append("one large test among small ones")


def contrasts(pairs=2048):
    k, n, _ = simulate([2] * pairs)
    x, y = (posterior(k[side::2], n[side::2]) for side in (0, 1))
    arms = posterior(k.reshape(-1, 2), n.reshape(-1, 2))
    works = {
        "`prob_greater`": lambda: jc.prob_greater(x, y),
        "`prob_greater` with a margin": lambda: jc.prob_greater(x, y, 0.001),
        "`compare`, mixtures of two": lambda: jc.compare(jc.Mixture([arms, jc.Beta(2, 130)])),
        "`difference_interval`": lambda: jc.difference_interval(x, y),
        "`ratio_interval`": lambda: jc.ratio_interval(x, y),
    }
    header("Two betas, float64", "First call, s", "Microseconds a pair")
    for name, work in works.items():
        first, best = seconds(work), min(seconds(work) for _ in range(2))
        row(name, f"{first:.1f}", f"{best / pairs * 1e6:.0f}")


def million():
    data = simulate([4] * 10**6)
    header("Four-arm tests", "First call, s", "Peak of the process, GB", "At most")
    elapsed = seconds(lambda: ours(*data))
    row("1e+06", f"{elapsed:.1f}", f"{peak_gigabytes():.2f}", MOST_GIGABYTES)
    return int(peak_gigabytes() > MOST_GIGABYTES)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upworthy", type=Path, default=UPWORTHY, help="simulated if absent")
    parser.add_argument("--million", action="store_true", help="measure only the memory")
    args = parser.parse_args()
    logging.disable(logging.INFO)  # bayesian-testing turns on every library's messages.
    jax.config.update("jax_enable_x64", True)
    if args.million:
        raise SystemExit(million())
    table = Table()
    if args.upworthy.exists():
        peers(table, "all of Upworthy", read(args.upworthy))
    else:
        peers(table, "4,873 simulated tests", simulate(np.resize([4, 4, 6], 4873)))
    print()
    uneven(table)
    print()
    contrasts()
    print(flush=True)
    if subprocess.run([sys.executable, __file__, "--million"]).returncode:
        table.missed.append("memory for a million tests")
    table.finish()


if __name__ == "__main__":
    main()
