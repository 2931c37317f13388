"""Time per group up to 1e8 groups, and the time and memory of whole screens in new processes."""

import subprocess
import sys
from functools import partial

import jax
import numpy as np
from binomial import simulate
from timing import describe_machine, header, peak_gigabytes, row, seconds

import jaxconj as jc


@jax.jit
def copy(prior, data):
    return -data.successes, -data.failures


def kernels():
    header("Groups", "Type", "Copy, ns a group", "`update`, ns", "`log_marginal`, ns")
    million = simulate(10**6, 2.3, 30.7)
    for dtype in ("float64", "float32"):
        for copies in (1, 10, 100):
            with jax.enable_x64(dtype == "float64"):
                prior, data = (
                    jc.Beta(2.3, 30.7),
                    jc.BinomialData(*(np.tile(x, copies) for x in million)),
                )
                calls = (partial(verb, prior, data) for verb in (copy, jc.update, jc.log_marginal))
                times = [min(seconds(call) for _ in range(6)) * 1e3 / copies for call in calls]
            row(f"{copies * 10**6:.0e}", dtype, *(f"{t:.1f}" for t in times))


def screen(groups):
    jax.config.update("jax_enable_x64", True)
    k, n = simulate(groups, 2.3, 30.7)
    first, second = (seconds(lambda: jc.screen(jc.BinomialData(k, n), above=0.1)) for _ in range(2))
    row(f"{groups:.0e}", f"{first:.1f}", f"{second:.2f}", f"{peak_gigabytes():.2f}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        screen(int(sys.argv[1]))
    else:
        describe_machine()
        header("Groups", "First screen, s", "Next screen, s", "Peak of the process, GB")
        for groups in (10**4, 10**6, 10**7):
            subprocess.run([sys.executable, __file__, str(groups)], check=True)
        print()
        kernels()
