"""The command, from start to exit, against pandas with SciPy. Exits 1 if a target is missed."""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from timing import describe_machine, header, row, seconds

import jaxconj as jc

HERE = Path(__file__).parent
LAHMAN = HERE.parents[1] / "shared/data/lahman_career.csv"
PART, THRESHOLD = 10**6, 0.1
TARGETS = {10**4: 2, 10**7: 5}
MOST_GIGABYTES, LEAST_RATE = 3, 0.5


def simulate(count, seed):
    rng = np.random.default_rng(seed)
    trials = np.exp(rng.uniform(0, np.log(1e6), count)).astype(np.int64)
    return rng.binomial(trials, rng.beta(2.3, 30.7, count)), trials


def write(path, count):
    schema = pa.schema({"id": pa.string(), "k": pa.int64(), "n": pa.int64()})
    writer = pa.parquet.ParquetWriter if path.suffix == ".parquet" else pa.csv.CSVWriter
    with writer(path, schema) as file:
        for start in range(0, count, PART):
            ids = pa.array(np.arange(start, min(start + PART, count))).cast(pa.string())
            file.write_table(pa.table([ids, *simulate(len(ids), start)], schema))
    return path


def run(*call):
    """The seconds and the peak gigabytes of a process."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, call)], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert not status, call
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * unit / 1e9


def ours(path, output, successes="k", trials="n", threshold=THRESHOLD, *options):
    columns = "--successes", successes, "--trials", trials, "--above", threshold
    return run("-m", "jaxconj", "screen", path, *columns, "-o", output, *options)


def race(name, folder, path, columns, rounds, *options):
    """Our first run has an empty compilation cache."""
    output = folder / f"out{path.suffix}"
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(dir=folder)
    cold, _ = ours(path, output, *columns, *options)
    peer = HERE / "pandas_screen.py", path, output, *columns
    turns = [(ours(path, output, *columns, *options), run(*peer)) for _ in range(rounds)]
    (warm, memory), (theirs, their_memory) = map(min, zip(*turns, strict=True))
    times = (f"{x:.2f}" for x in (cold, warm, memory, theirs, their_memory))
    row(name, *times, f"{theirs / warm:.2f}x")
    return theirs / warm


def streamed(folder, count):
    """Whether a long file keeps to its memory, and to its share of the rate in memory."""
    took, memory = ours(write(folder / "long.parquet", count), folder / "out.parquet")
    with jax.enable_x64(True):
        k, n = simulate(10**7, 0)
        best = min(
            seconds(lambda: jc.screen(jc.BinomialData(k, n), above=THRESHOLD)) for _ in "123"
        )
    rate = (best / len(k)) / (took / count)
    print(
        f"\n{count:.0e} rows of Parquet: {took:.0f} s and {memory:.2f} GB. That is {rate:.2f} of "
        f"the rate of `screen` on 1e7 groups in memory, which takes {best:.2f} s."
    )
    return memory < MOST_GIGABYTES and rate >= LEAST_RATE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, nargs="*", default=[10, 1e4, 1e7])
    parser.add_argument("--formats", nargs="+", default=["parquet", "csv"])
    parser.add_argument("--streamed", type=float, default=0, help="rows of a longer file, as 1e8")
    args, missed = parser.parse_args(), []
    compileall.compile_dir(Path(jc.__file__).parent, quiet=1)  # As installing it would.
    describe_machine()
    header("Input", "First run, s", "Later, s", "GB", "pandas and SciPy, s", "GB", "Ratio")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for count, suffix in ((int(x), suffix) for x in args.rows for suffix in args.formats):
            path, label = write(folder / f"in.{suffix}", count), f"{count:,} rows, {suffix}"
            ratio = race(label, folder, path, ("k", "n", THRESHOLD), 1 if count > PART else 3)
            missed += [label] * (ratio < TARGETS.get(count, 0))
        if LAHMAN.exists():
            batting = folder, LAHMAN, ("hits", "at_bats", 0.3), 3
            missed += ["Lahman"] * (race("Lahman", *batting) < 1)
            race("Lahman, `--components 1`", *batting, "--components", 1)
        if args.streamed and not streamed(folder, int(args.streamed)):
            missed.append("the streamed file")
    if missed:
        raise SystemExit("Under target: " + "; ".join(missed))


if __name__ == "__main__":
    main()
