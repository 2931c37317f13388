"""Timing and reporting shared by the benchmarks."""

import ctypes
import math
import os
import platform
import resource
import sys
import threading
import time
from pathlib import Path

import jax
import scipy


def seconds(function):
    start = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - start


def peak_gigabytes():
    """The most memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def _bytes_in_use():
    """On the accelerator if there is one, and else in this process, where Linux tells."""
    if statistics := jax.devices()[0].memory_stats():
        return statistics["bytes_in_use"]
    pages = Path("/proc/self/statm")
    return (
        int(pages.read_text().split()[1]) * resource.getpagesize() if pages.exists() else math.nan
    )


def with_peak(function):
    """The result, the seconds, and the most bytes added, as seen every few milliseconds."""
    # Memory that was freed must first leave the process, or its reuse would not be seen.
    jax.block_until_ready(jax.numpy.zeros(()))
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    seen, finished = [_bytes_in_use()], threading.Event()

    def watch():
        while not finished.wait(0.003):
            seen.append(_bytes_in_use())

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    start = time.perf_counter()
    result = jax.block_until_ready(function())
    elapsed = time.perf_counter() - start
    finished.set()
    watcher.join()
    return result, elapsed, max(*seen, _bytes_in_use()) - seen[0]


def race(ours, peers, rounds=5):
    """Our first and best times, then the fastest peer's name and best time.

    Contestants take turns, so that a slow spell of the machine hits them all.
    """
    first = seconds(ours)
    best, theirs = float("inf"), {name: seconds(peer) for name, peer in peers.items()}
    for _ in range(rounds):
        best = min(best, *(seconds(ours) for _ in range(3)))
        for name, peer in peers.items():
            theirs[name] = min(theirs[name], seconds(peer))
    name = min(theirs, key=theirs.get)
    return first, best, name, theirs[name]


def describe_machine():
    print(
        f"jax {jax.__version__}, SciPy {scipy.__version__}, Python {platform.python_version()}, "
        f"{os.cpu_count()} cores, device {jax.devices()[0].device_kind}\n"
    )


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    row(*cells)
    row(*["---"] * len(cells))


class Table:
    """A Markdown table of races, which remembers the targets that were missed."""

    def __init__(self):
        self.missed = []
        describe_machine()
        header(
            "Work",
            "Type",
            "First call, s",
            "Ours, ms",
            "Fastest peer",
            "Peer, ms",
            "Ratio",
            "Target",
        )

    def add(self, work, dtype, target, ours, peers, rounds=5):
        first, best, name, theirs = race(ours, peers, rounds)
        if jax.__version_info__ < (0, 12):
            target = max(target / 2, min(target, 1.5))
        ratio = theirs / best
        row(
            work,
            dtype,
            f"{first:.1f}",
            f"{best * 1e3:.1f}",
            name,
            f"{theirs * 1e3:.1f}",
            f"{ratio:.1f}x",
            f"{target:g}x",
        )
        if ratio < target:
            self.missed.append(f"{work} ({dtype})")

    def finish(self):
        if self.missed:
            raise SystemExit("Under target: " + ", ".join(self.missed))
