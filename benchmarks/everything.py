"""Every public feature against its fastest peer and a plain copy, as a Markdown table.

Each pass times all the features in one setting, on workloads that take turns. The first three
passes cover every size, precision and interface, and more follow until the time is up.
"""

import argparse
import contextlib
import itertools
import math
import re
import subprocess
import sys
import time
import warnings
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
from features import FEATURES
from timing import describe_machine, header, row, seconds, with_peak
from workloads import POPULATIONS, Workload

SIZES, TYPES, INTERFACES = (10**7, 10**4, 10), ("float64", "float32"), ("eager", "jit")
FIRST = [(10**7, "float64", "eager"), (10, "float64", "eager"), (10**4, "float32", "jit")]
SETTINGS = list(dict.fromkeys([*FIRST, *itertools.product(SIZES[::-1], TYPES, INTERFACES)]))
PATIENCE = 0.15  # Seconds of repeats for each contestant.
TRIAL, SLOW = 10**5, 0.5  # The most groups for a peer that would take so many seconds on all.
COMMAND = Path(__file__).with_name("command.py")
COLUMNS = (
    "Feature",
    "Groups",
    "Type",
    "Interface",
    "Workload",
    "Compiling, s",
    "Ours, ms",
    "Fastest peer",
    "Ratio",
    "Target",
    "Peak, MB",
    "Share of a copy's speed",
)


def best(function, limit=PATIENCE, warm_up=False):
    if warm_up:
        seconds(function)
    times = [seconds(function)]
    while sum(times) < limit and len(times) < 30:
        times.append(seconds(function))
    return min(times)


def fastest_peer(feature, work, case, names):
    """Its name, its seconds for all the groups, and how many it was timed on.

    Peers are tried on more and more groups, and only the fastest goes on to them all.
    """
    times, trying, last = {}, set(names), min(work.groups, TRIAL)
    for groups in (10**x for x in range(1, 8) if min(feature.least, last) <= 10**x <= last):
        fewer = Workload(work.population, groups, work.dtype)
        trial = case if groups == work.groups else feature.case(fewer)
        for name, peer in (trial.host | (trial.jitted if groups == last else {})).items():
            if name in trying:
                with contextlib.suppress(ValueError, RuntimeError):  # SciPy can give up.
                    elapsed = best(peer, PATIENCE / 8, warm_up=name in case.jitted)
                    before, whole = times.get(name, [math.inf])[0], elapsed * work.groups / groups
                    times[name] = whole, groups
                    # Until its time grows with the groups, a peer's fixed cost would be scaled up.
                    if elapsed > SLOW or (elapsed > PATIENCE / 3 and whole > before / 1.5):
                        trying.remove(name)
        if not trying:
            break
    if not times:
        return None
    name = min(times, key=times.get)
    if times[name][0] < SLOW and times[name][1] < work.groups:
        peer = (case.host | case.jitted)[name]
        return name, best(peer, warm_up=name in case.jitted), work.groups
    return name, *times[name]


@cache
def copy_seconds(size):
    """Reading and writing so many bytes in all, on the default device."""
    copy = partial(jax.jit(jnp.negative), jnp.zeros(size // 8 + 1, jnp.float32))
    return min(seconds(copy) for _ in range(4))


def bytes_in(tree):
    return sum(getattr(x, "nbytes", 0) for x in jax.tree.leaves(tree))


class Result(NamedTuple):
    cells: tuple
    margin: float  # The ratio over its target.


def measure(name, groups, dtype, interface, population):
    feature = FEATURES[name]
    work = Workload(POPULATIONS[population], int(min(groups, feature.most)), dtype)
    case = feature.case(work)
    ours = partial(case.function, *case.args)
    if interface == "jit":
        ours = partial(jax.jit(case.function), *jax.device_put(case.args))
    first = seconds(ours)
    result, elapsed, peak = with_peak(ours)
    size = bytes_in([case.args, result])
    peak = max(peak, bytes_in(result))  # The allocator may hand out memory that it had kept.
    del result
    elapsed = min(elapsed, best(ours)) if elapsed < 2 * PATIENCE else elapsed

    names, target = [*case.host, *case.jitted], feature.target
    if groups < 10**4:  # Here the aim is only to be no slower than scipy.stats.
        names, target = (["scipy.stats"], 1) if "scipy.stats" in names else (names, 0)
    peer, ratio, margin = "", "", math.inf
    if found := names and fastest_peer(feature, work, case, names):
        peer, theirs, timed = found
        peer += f", on {timed:,}" * (timed < work.groups)
        ratio, margin = f"{theirs / elapsed:.2f}x", theirs / elapsed / target if target else margin
    cells = (
        name,
        f"{work.groups:,}" + "*" * (work.groups < groups),
        dtype,
        interface,
        population,
        f"{max(first - elapsed, 0):.1f}",
        f"{elapsed * 1e3:.3f}",
        peer,
        ratio,
        f"{target:.2g}x" if found and target else "",
        f"{peak / 1e6:.0f}",
        f"{copy_seconds(size) / elapsed:.2%}" if groups > 10 else "",
    )
    return Result(cells, margin)


def planned(args):
    settings = [
        (size, dtype, interface)
        for size, dtype, interface in SETTINGS
        if size in args.groups and dtype in args.type and interface in args.interface
    ]
    names = [name for name in FEATURES if re.search(args.feature, name)]
    workloads, seen = args.workload, set()
    for shift in range(len(workloads) if args.every_workload else 1):
        for turn in range(len(settings)):
            for index, name in enumerate(names):
                # The second and third passes are mixed, so that both appear if time runs out.
                swapped = index % 2 and turn in (1, 2) and len(settings) > 2
                size, dtype, interface = settings[3 - turn if swapped else turn]
                feature = FEATURES[name]
                population = workloads[(index // 4 + index + turn + shift) % len(workloads)]
                key = name, min(size, feature.most), dtype, interface, shift
                if key not in seen and (feature.traceable or interface == "eager"):
                    seen.add(key)
                    yield name, size, dtype, interface, population


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--feature", default="", help="a regular expression for their names")
    parser.add_argument("--groups", nargs="+", type=float, choices=SIZES, default=SIZES)
    parser.add_argument("--type", nargs="+", choices=TYPES, default=TYPES)
    interfaces = (*INTERFACES, "command")
    parser.add_argument("--interface", nargs="+", choices=interfaces, default=interfaces)
    parser.add_argument("--workload", nargs="+", choices=POPULATIONS, default=list(POPULATIONS))
    parser.add_argument("--every-workload", action="store_true", help="rather than one a row")
    parser.add_argument("--minutes", type=float, default=8.3, help="no row starts later; or inf")
    parser.add_argument("--worst", type=int, default=15, help="rows to list again at the end")
    parser.add_argument("--list", action="store_true", help="only name the features")
    return parser.parse_args()


def main():
    args, start = arguments(), time.monotonic()
    if args.list:
        print(*FEATURES, sep="\n")
        return
    warnings.simplefilter("ignore", RuntimeWarning)  # The peers' formulas overflow.
    describe_machine()
    if "command" in args.interface and re.search(args.feature, "command"):
        sys.stdout.flush()
        subprocess.run(
            [sys.executable, COMMAND, "--formats", "parquet", "--rows", *map(str, args.groups)],
            check=False,
        )
        print()
    header(*COLUMNS)
    plan, results, failures = list(planned(args)), [], 0
    for setting in plan:
        if time.monotonic() - start > 60 * args.minutes:
            break
        with jax.enable_x64(setting[2] == "float64"):
            try:
                results.append(measure(*setting))
            except Exception as error:  # One broken row should not cost the others.
                print(f"{setting} failed: {error!r}", file=sys.stderr)
                failures += 1
                continue
        row(*results[-1].cells)
    under = sum(result.margin < 1 for result in results)
    print(f"\n{len(results)} of {len(plan)} rows were timed, and {under} are under their target.")
    print("A * marks a slow feature, timed on fewer groups than asked. The worst rows:\n")
    header(*COLUMNS)
    for result in sorted(results, key=lambda result: result.margin)[: args.worst]:
        row(*result.cells)
    if failures:
        raise SystemExit(f"{failures} rows failed")


if __name__ == "__main__":
    main()
