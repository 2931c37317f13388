"""One likelihood a file, with the formulas of its conjugate pair."""
