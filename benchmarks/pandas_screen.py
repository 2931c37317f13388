"""The command's peer: pandas_screen.py INPUT OUTPUT SUCCESSES TRIALS THRESHOLD."""

import sys

import numpy as np
import pandas as pd
from peers import scipy_screen

source, target, successes, trials, threshold = sys.argv[1:]
table = pd.read_parquet(source) if source.endswith(".parquet") else pd.read_csv(source)
with np.errstate(invalid="ignore"):  # Rows without trials have no rate.
    results = scipy_screen(table[successes].to_numpy(), table[trials].to_numpy(), float(threshold))
table = table.assign(**dict(zip(("mean", "lower", "upper", "q_value"), results, strict=True)))
table["selected"] = table["q_value"] <= 0.05
(table.to_parquet if target.endswith(".parquet") else table.to_csv)(target, index=False)
