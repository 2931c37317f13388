"""Write a CSV of simulated experiments, with each one's true rate: simulate.py OUT [GROUPS]."""

import sys

import numpy as np

groups = int(sys.argv[2]) if len(sys.argv) > 2 else 100_000
rng = np.random.default_rng(0)
rates = rng.beta(4, 96, groups)
visitors = np.exp(rng.uniform(np.log(10), np.log(1e5), groups)).astype(int)
table = np.column_stack([np.arange(groups), rng.binomial(visitors, rates), visitors, rates])
header = "experiment,conversions,visitors,true_rate"
np.savetxt(sys.argv[1], table, fmt="%07d,%d,%d,%.6f", header=header, comments="")
